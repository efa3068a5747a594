//! Footnotes. The editor numbers their markers in the text, and lists the notes in the same order
//! in the meta `footnotes`.

use std::borrow::Cow;
use std::collections::HashMap;

use bstr::ByteSlice;

use crate::content::html::{self, Kind};
use crate::content::json;
use crate::content::splice::{Splice, range_of};

/// The ID and the digits of each `<sup data-fn="ID"><a>1</a></sup>`.
fn markers(content: &[u8]) -> Vec<(&[u8], &[u8])> {
    let (mut markers, mut id) = (Vec::new(), None);
    let content = if content.contains_str("data-fn") { content } else { b"" };
    for token in html::tokens(content) {
        match (token.kind, token.name()) {
            (Kind::OpeningTag, b"sup") => id = token.attributes().find(|it| it.0 == b"data-fn"),
            (Kind::OpeningTag, b"a") => {}
            (Kind::Word, _) if token.text.iter().all(u8::is_ascii_digit) => {
                markers.extend(id.take().map(|(_, id)| (id, token.text)));
            }
            _ => id = None,
        }
    }
    markers
}

fn with_numbers(content: &[u8], number: impl Fn(usize) -> usize) -> Cow<'_, [u8]> {
    let mut splice = Splice::new(content);
    for (position, (_, digits)) in markers(content).into_iter().enumerate() {
        splice.replace(range_of(content, digits), number(position).to_string().as_bytes());
    }
    splice.finish()
}

/// With all markers alike, so that a number that only moved up is no edit.
pub fn unnumbered(content: &[u8]) -> Cow<'_, [u8]> {
    with_numbers(content, |_| 0)
}

pub fn numbered(content: &[u8]) -> Cow<'_, [u8]> {
    with_numbers(content, |position| position + 1)
}

/// The JSON list `notes` in the order of their markers in `content`, with those that have none
/// last. `None` if that changes nothing.
pub fn sort_footnotes(notes: &[u8], content: &[u8]) -> Option<Vec<u8>> {
    let places: HashMap<_, _> = markers(content).into_iter().map(|(id, _)| id).zip(0..).collect();
    let mut root = json::parse(notes)?;
    let list = root.as_collection_mut().filter(|list| list.is_list())?;
    list.entries.sort_by_cached_key(|note| {
        let id = note.value.get("id").and_then(|id| id.as_bytes());
        id.and_then(|id| places.get(&*id).copied()).unwrap_or(usize::MAX)
    });
    Some(root.to_bytes()).filter(|sorted| sorted != notes)
}
