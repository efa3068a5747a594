//! PHP-serialized data.

pub(in crate::content) mod scan;

use bstr::ByteSlice;

use super::{Collection, Entry, Format, Key, Node, Shape};
use crate::content::splice::{number, split_while};
use crate::content::{MAX_DEPTH, MAX_ITEMS};
use scan::Token;

/// Reads one serialized value; `None` if it is opaque.
pub fn parse(bytes: &[u8]) -> Option<Node<'_>> {
    struct Unfinished<'a> {
        start: usize,
        collection: Collection<'a>,
        /// The key that waits for its value, and how it was written.
        key: Option<(Key<'a>, &'a [u8])>,
    }

    let mut stack: Vec<Unfinished> = Vec::new();
    let mut root = None;
    let mut budget = MAX_ITEMS;
    scan::walk(bytes, |token, range| {
        let raw = &bytes[range.clone()];
        let free_key = stack.last_mut().map(|top| &mut top.key).filter(|key| key.is_none());
        let value = match (token, free_key) {
            (Token::Int(digits), Some(key)) => {
                *key = Some((Key::Int(number(digits)?), raw));
                return Some(());
            }
            (Token::String(name), Some(key)) => {
                *key = Some((name.into(), raw));
                return Some(());
            }
            (Token::Reference, _) => return None,
            (Token::Custom { payload, .. }, _) if may_hold_reference(payload) => return None,
            (Token::Open { shape, .. }, _) => {
                let collection = Collection::new(shape);
                stack.push(Unfinished { start: range.start, collection, key: None });
                return (stack.len() <= MAX_DEPTH).then_some(());
            }
            (Token::Close, _) => {
                let Unfinished { start, mut collection, .. } = stack.pop()?;
                collection.original = Some(&bytes[start..range.end]);
                collection.has_distinct_keys().then(|| collection.into())?
            }
            _ => Node::leaf(Format::Php, raw),
        };
        budget = budget.checked_sub(1)?;
        match stack.last_mut() {
            Some(parent) => {
                let (key, label) = parent.key.take()?;
                let entry = Entry { label: Some(label), ..Entry::new(key, value) };
                parent.collection.entries.push(entry);
            }
            None => root = Some(value),
        }
        Some(())
    })?;
    root
}

/// References in a `C:` payload count positions in the enclosing value too.
fn may_hold_reference(payload: &[u8]) -> bool {
    ["r:", "R:"].iter().flat_map(|tag| payload.find_iter(tag)).any(|at| {
        let (digits, rest) = split_while(&payload[at + 2..], |byte| byte.is_ascii_digit());
        !digits.is_empty() && rest.starts_with(b";")
    })
}

/// Whether `bytes` is meant as serialized data, be it well-formed or not.
pub fn looks_serialized(bytes: &[u8]) -> bool {
    match bytes.trim_ascii() {
        b"N;" => true,
        [b'b' | b'i' | b'd', b':', text @ .., b';'] => !text.iter().any(u8::is_ascii_whitespace),
        [b'a' | b's' | b'S' | b'O' | b'C' | b'E', b':', rest @ ..] => {
            let (length, rest) = split_while(rest, |byte| byte.is_ascii_digit() || byte == b'+');
            !length.is_empty() && matches!(rest, [b':', b'{' | b'"' | b'\\', ..])
        }
        _ => false,
    }
}

pub fn int(value: i64) -> Node<'static> {
    Node::leaf(Format::Php, format!("i:{value};").into_bytes())
}

pub fn string(content: &[u8]) -> Node<'static> {
    Node::leaf(Format::Php, encode_string(content))
}

/// A value that is already serialized, to be written as it stands.
pub fn verbatim(serialized: Vec<u8>) -> Node<'static> {
    Node::leaf(Format::Php, serialized)
}

/// An empty array.
pub fn array<'a>() -> Collection<'a> {
    Collection::new(Shape::PhpArray)
}

pub(in crate::content) fn decode_string(raw: &[u8]) -> Option<&[u8]> {
    match scan::first_token(raw)? {
        Token::String(content) => Some(content),
        _ => None,
    }
}

pub(in crate::content) fn encode_string(content: &[u8]) -> Vec<u8> {
    [format!("s:{}:\"", content.len()).as_bytes(), content, b"\";"].concat()
}

pub(in crate::content) fn encode_custom(class: &[u8], payload: &[u8]) -> Vec<u8> {
    [&class_header('C', class, payload.len()), payload, b"}"].concat()
}

fn class_header(tag: char, class: &[u8], size: usize) -> Vec<u8> {
    [format!("{tag}:{}:\"", class.len()).as_bytes(), class, format!("\":{size}:{{").as_bytes()]
        .concat()
}

pub(in crate::content) fn write_collection(collection: &Collection, output: &mut Vec<u8>) {
    match collection.shape {
        Shape::PhpObject { class } => output.extend(class_header('O', class, collection.len())),
        _ => output.extend(format!("a:{}:{{", collection.len()).bytes()),
    }
    for entry in &collection.entries {
        match (entry.label, &entry.key) {
            (Some(label), _) => output.extend_from_slice(label),
            (None, Key::Int(key)) => int(*key).write(output),
            (None, Key::Name(key)) => string(key).write(output),
        }
        entry.value.write(output);
    }
    output.push(b'}');
}
