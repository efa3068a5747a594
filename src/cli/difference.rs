//! Shows how one value differs from another.

use std::time::Duration;

use forkpress::content::outline;
use similar::{ChangeTag, TextDiff};

use super::text::{BAD, DIM, GOOD, Text};

const MAX_LINES: usize = 40;
const MAX_CHARS: usize = 160;
/// Kept in front of the first difference, in a line that is too long.
const LEAD_CHARS: usize = 40;

pub fn is_one_line(value: &str) -> bool {
    value.len() <= MAX_CHARS && !value.contains('\n') && outline(value.as_bytes()).is_none()
}

/// The lines that differ, each after `prefix`, with one line around them.
pub fn show(text: &mut Text, prefix: &str, old: Option<&str>, new: &str) {
    let [old, new] = [old.unwrap_or_default(), new].map(|value| {
        let lines = outline(value.as_bytes()).unwrap_or_else(|| value.into());
        if lines.is_empty() || lines.ends_with('\n') { lines } else { lines + "\n" }
    });
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
    let mut lines = Vec::new();
    for op in diff.grouped_ops(1).iter().flatten() {
        let changes: Vec<_> = diff.iter_changes(op).collect();
        let replaced = op.old_range().len();
        for (at, change) in changes.iter().enumerate() {
            let twin = match change.tag() {
                ChangeTag::Delete => changes.get(at + replaced),
                ChangeTag::Insert => changes[..replaced].get(at - replaced),
                ChangeTag::Equal => None,
            };
            lines.push((change.tag(), change.value(), twin.map_or("", |twin| twin.value())));
        }
    }
    for (tag, line, twin) in lines.iter().take(MAX_LINES) {
        let style = match tag {
            ChangeTag::Delete => BAD,
            ChangeTag::Insert => GOOD,
            ChangeTag::Equal => DIM,
        };
        text.styled(
            style,
            format_args!("{prefix}{tag} {}", clipped(line.trim_end_matches('\n'), twin)),
        );
    }
    if lines.len() > MAX_LINES {
        text.styled(DIM, format_args!("{prefix}  and {} more lines", lines.len() - MAX_LINES));
    }
}

/// The part of a long line where it begins to differ from its `twin`.
fn clipped(line: &str, twin: &str) -> String {
    let length = line.chars().count();
    let shared = line.chars().zip(twin.chars()).take_while(|(a, b)| a == b).count();
    let start = if length > MAX_CHARS { shared.saturating_sub(LEAD_CHARS) } else { 0 };
    let [before, after] =
        [start > 0, start + MAX_CHARS < length].map(|cut| if cut { "…" } else { "" });
    format!("{before}{}{after}", line.chars().skip(start).take(MAX_CHARS).collect::<String>())
}
