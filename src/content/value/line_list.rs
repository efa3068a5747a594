//! Text that is a list with one item on each line, as the option `disallowed_keys` is.

use std::collections::HashSet;

use bstr::ByteSlice;

use crate::content::dispute::OnDispute;
use crate::content::php;
use crate::content::tree::{Entry, Key, Node};

/// Merges the lines as the entries of a list. A line that both sides added is kept once.
pub fn merge_line_list(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    on_dispute.merge(base, source, target, || {
        let [old, mut theirs, ours] =
            [base.unwrap_or_default(), source, target].map(|it| it.lines().collect::<Vec<_>>());
        let [had, has] = [&old, &ours].map(|lines| lines.iter().collect::<HashSet<_>>());
        theirs.retain(|line| had.contains(line) || !has.contains(line));
        let [old, theirs, ours] = [old, theirs, ours].map(|lines| {
            let item = |(line, at): (&[u8], i64)| Entry::new(Key::Int(at), php::string(line));
            Node::from(php::array().with_entries(lines.into_iter().zip(0..).map(item).collect()))
                .to_bytes()
        });
        let merged = super::merge(Some(&old), &theirs, &ours, on_dispute)?;
        let list = php::parse(&merged)?;
        let lines: Vec<_> = list.entries().filter_map(|(_, line)| line.as_bytes()).collect();
        let newline =
            if [source, target].iter().any(|it| it.contains_str("\r\n")) { "\r\n" } else { "\n" };
        let mut text = bstr::join(newline, lines);
        if target.ends_with(b"\n") && !text.is_empty() {
            text.extend(newline.bytes());
        }
        Some(text)
    })
}
