//! Text that a page builder keeps in Base64, where a search for an address would miss it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::{ByteSlice, Finder};

use crate::content;
use crate::rules::Rule;

/// The marks around such text, each with whether the text follows it.
#[derive(Default)]
pub struct Encodings(Vec<(Finder<'static>, bool)>);

impl Encodings {
    pub fn of<'r>(rules: impl Iterator<Item = &'r Rule>) -> Self {
        let marks = rules.flat_map(|rule| {
            rule.opens.iter().map(|it| (it, true)).chain(rule.closes.iter().map(|it| (it, false)))
        });
        Self(marks.map(|(mark, opens)| (Finder::new(mark).into_owned(), opens)).collect())
    }

    /// `value` with each decoded text replaced, if `replace` changes any.
    pub fn rewrite(
        &self,
        value: &[u8],
        mut replace: impl FnMut(&[u8]) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        self.0.iter().find(|(mark, _)| mark.find(value).is_some())?;
        let rewritten = content::rewrite_strings(value, |text| {
            self.0.iter().fold(None, |done: Option<Vec<u8>>, (mark, opens)| {
                rewrite_at(done.as_deref().unwrap_or(text), mark, *opens, &mut replace).or(done)
            })
        });
        (*rewritten != *value).then(|| rewritten.into_owned())
    }
}

fn rewrite_at(
    text: &[u8],
    mark: &Finder<'_>,
    opens: bool,
    replace: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let is_digit = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let (mut output, mut done) = (Vec::new(), 0);
    for at in text.find_iter(mark.needle()) {
        let after = at + mark.needle().len();
        let range = match opens {
            true => after..after + text[after..].iter().take_while(is_digit).count(),
            false => at - text[..at].iter().rev().take_while(is_digit).count()..at,
        };
        let decoded = STANDARD.decode(&text[range.clone()]).ok().filter(|_| range.start >= done);
        if let Some(new) = decoded.and_then(|decoded| replace(&decoded)) {
            output.extend([&text[done..range.start], STANDARD.encode(new).as_bytes()].concat());
            done = range.end;
        }
    }
    (done > 0).then(|| [&output, &text[done..]].concat())
}
