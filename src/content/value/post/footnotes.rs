//! Footnotes. The editor numbers their markers in the text, and lists the notes in the same order
//! in the meta `footnotes`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use crate::content::html::{self, Kind};
use crate::content::json;
use crate::content::splice::{Splice, range_of};
use crate::content::tree::{Collection, Format, Node};

/// Two elements around a number.
const MARKER_TOKENS: usize = 5;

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

/// The marker that `text` starts with.
pub fn leading_marker(text: &[u8]) -> Option<&[u8]> {
    let tag = text.starts_with(b"<sup ").then(|| html::tokens(text).next())??;
    tag.attributes().find(|it| it.0 == b"data-fn")?;
    let mut parts = html::tokens(text).take(MARKER_TOKENS);
    let closer = parts.find(|it| it.kind == Kind::ClosingTag && it.name() == b"sup")?;
    Some(&text[..range_of(text, closer.text).end])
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

/// The JSON list `notes` as `content` needs it. `None` if that changes nothing.
///
/// Notes are in the order of their markers, with those that have none last. A choice settles the
/// text apart from the list. So a marker that lacks its note gets it from a side, and a note that a
/// side added goes if its marker did. `contents` and `lists` are of the base, source and target.
pub fn notes_for(
    content: &[u8],
    notes: &[u8],
    contents: [&[u8]; 3],
    lists: [&[u8]; 3],
) -> Option<Vec<u8>> {
    let places: HashMap<_, _> = markers(content).into_iter().map(|(id, _)| id).zip(0..).collect();
    let id = |note: &Node| note.get("id").and_then(|id| Some(id.as_bytes()?.into_owned()));
    let place = |note: &Node| places.get(&id(note)?[..]).copied();
    let root = if notes.is_empty() {
        Collection::empty(Format::Json, true).into()
    } else {
        json::parse(notes)?
    };
    let list = root.as_collection().filter(|list| list.is_list())?;
    let [base, source, target] = lists.map(|it| {
        json::parse(it)
            .iter()
            .flat_map(Node::entries)
            .map(|(_, note)| note.clone())
            .collect::<Vec<_>>()
    });
    let old: HashSet<_> = base.iter().map(id).collect();
    let mut wanted: Vec<_> = root.entries().map(|(_, note)| note.clone()).collect();
    let marked: HashSet<_> = contents.into_iter().flat_map(markers).map(|(id, _)| id).collect();
    let lost_its_marker =
        |note: &Node| place(note).is_none() && id(note).is_some_and(|id| marked.contains(&id[..]));
    wanted.retain(|note| !lost_its_marker(note) || old.contains(&id(note)));
    let mut known: HashSet<_> = wanted.iter().map(id).collect();
    let spare = target.into_iter().chain(source);
    wanted.extend(spare.filter(|note| place(note).is_some() && known.insert(id(note))));
    wanted.sort_by_cached_key(|note| place(note).unwrap_or(usize::MAX));
    let is_unchanged = wanted.iter().eq(root.entries().map(|(_, note)| note));
    (!is_unchanged).then(|| Node::from(list.with_values(wanted)).to_bytes())
}
