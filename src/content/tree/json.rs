//! JSON. `serde_json` judges the syntax; this only finds where each part of a valid text lies.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use bstr::ByteSlice;
use serde::de::IgnoredAny;

use super::{Collection, Entry, Format, Key, Node, Shape};
use crate::content::splice::split_while;
use crate::content::{MAX_DEPTH, MAX_ITEMS};

/// Reads one JSON text; `None` if it is opaque.
pub fn parse(bytes: &[u8]) -> Option<Node<'_>> {
    if !is_valid(bytes) {
        return None;
    }
    if !matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]) {
        return Some(Node::leaf(Format::Json, bytes));
    }
    Reader { bytes, at: 0, budget: MAX_ITEMS }.collection(1)
}

pub(in crate::content) fn is_valid(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// Whether `bytes` is meant as a JSON object or array, be it well-formed or not. Text that opens
/// with a shortcode or a `{placeholder}` is not.
pub fn looks_like_json(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Some((bracket, rest)) = bytes.trim_ascii_start().split_first() else { return false };
    let (word, _) = split_while(rest.trim_ascii_start(), |byte| byte.is_ascii_alphabetic());
    match (bracket, rest.trim_ascii_start()) {
        (b'{', [b'"' | b'}' | b'\\', ..]) => true,
        (b'[', [b'"' | b'{' | b'[' | b']' | b'\\' | b'-' | b'0'..=b'9', ..]) => true,
        (b'[', _) => matches!(word, b"true" | b"false" | b"null"),
        _ => false,
    }
}

pub fn int(value: i64) -> Node<'static> {
    Node::leaf(Format::Json, value.to_string().into_bytes())
}

pub fn string(content: &str) -> Node<'static> {
    Node::leaf(Format::Json, encode_string(content, &[]))
}

/// Walks a text that is known to be valid.
struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    budget: usize,
}

impl<'a> Reader<'a> {
    fn collection(&mut self, depth: usize) -> Option<Node<'a>> {
        self.budget = self.budget.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
        let start = self.at;
        let opening = self.punctuation()?;
        let shape = if opening.contains(&b'{') { Shape::JsonObject } else { Shape::JsonArray };
        let mut collection = Collection::new(shape);
        while !matches!(self.rest().trim_ascii_start(), [b'}' | b']', ..]) {
            let comma = if collection.is_empty() { b"," } else { self.punctuation()? };
            let key_start = self.at;
            let key = if shape == Shape::JsonObject {
                let name = decode_string(self.leaf()?)?;
                self.punctuation()?;
                name.into()
            } else {
                Key::Int(collection.len().try_into().ok()?)
            };
            let label = Some(&self.bytes[key_start..self.at]);
            let value = if matches!(self.rest(), [b'{' | b'[', ..]) {
                self.collection(depth + 1)?
            } else {
                self.budget = self.budget.checked_sub(1)?;
                Node::leaf(Format::Json, self.leaf()?)
            };
            collection.entries.push(Entry { key, label, comma, value });
        }
        // White space after a nested collection belongs to its parent.
        let closing = if depth == 1 { self.punctuation()? } else { self.take(self.space() + 1)? };
        if let [first, second, ..] = &mut collection.entries[..] {
            first.comma = second.comma;
        }
        collection.brackets = [opening, closing];
        collection.original = Some(&self.bytes[start..self.at]);
        collection.has_distinct_keys().then(|| collection.into())
    }

    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    fn space(&self) -> usize {
        self.rest().len() - self.rest().trim_ascii_start().len()
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.rest().get(..count)?;
        self.at += count;
        Some(taken)
    }

    /// One bracket, comma or colon, with the white space on both sides.
    fn punctuation(&mut self) -> Option<&'a [u8]> {
        let start = self.at;
        self.take(self.space() + 1)?;
        self.take(self.space())?;
        Some(&self.bytes[start..self.at])
    }

    fn leaf(&mut self) -> Option<&'a [u8]> {
        let length = match self.rest() {
            rest @ [b'"', ..] => string_length(rest)?,
            rest => rest.find_byteset(b",]} \t\r\n")?,
        };
        self.take(length)
    }
}

/// The length of the string that `bytes` opens with, quotes included.
fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += bytes.get(at..)?.find_byteset(b"\"\\")?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Where the strings of a valid text lie, keys included.
pub(in crate::content) fn string_ranges(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + bytes[end..].find_byte(b'"')?;
        end = start + string_length(&bytes[start..])?;
        Some(start..end)
    })
}

pub(in crate::content) fn decode_string(raw: &[u8]) -> Option<Cow<'_, [u8]>> {
    let content = raw.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if !content.contains(&b'\\') {
        return Some(Cow::Borrowed(content));
    }
    serde_json::from_slice::<String>(raw).ok().map(|text| Cow::Owned(text.into_bytes()))
}

/// Encodes a string with the escapes that the encoded strings in `models` use. PHP, the block
/// editor and JavaScript each escape different characters, and an edit must not switch style.
pub(in crate::content) fn encode_string(content: &str, models: &[&[u8]]) -> Vec<u8> {
    let spellings: HashMap<char, &[u8]> = models.iter().flat_map(|raw| escapes(raw)).collect();
    // Inside a block's attributes, this would end the comment that holds them.
    let may_end_comment = models.iter().any(|raw| raw.contains_str("-->"));
    let mut output = vec![b'"'];
    let mut characters = content.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, spellings.get(&character)) {
            // The block editor escapes dashes only in pairs.
            ('-', Some(dash)) => match characters.next_if_eq(&'-') {
                Some(_) => output.extend(dash.repeat(2)),
                None => output.push(b'-'),
            },
            (_, Some(spelling)) => output.extend_from_slice(spelling),
            ('>', None) if !may_end_comment && output.ends_with(b"--") => output.extend(br"\u003e"),
            ('"' | '\\' | '\0'..='\u{1f}', None) => {
                let quoted = serde_json::Value::from(character.to_string()).to_string();
                output.extend_from_slice(&quoted.as_bytes()[1..quoted.len() - 1]);
            }
            _ => output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    output.push(b'"');
    output
}

/// The escape sequences of an encoded string, each with the character it stands for.
fn escapes(mut raw: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        raw = &raw[raw.find_byte(b'\\')?..];
        let length = match raw {
            [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [_, b'u', ..] => 6,
            _ => 2,
        };
        let spelling = raw.split_off(..length)?;
        Some((serde_json::from_slice(&[b"\"", spelling, b"\""].concat()).ok()?, spelling))
    })
}

pub(in crate::content) fn write_collection(collection: &Collection, output: &mut Vec<u8>) {
    output.extend_from_slice(collection.brackets[0]);
    for (index, entry) in collection.entries.iter().enumerate() {
        if index > 0 {
            output.extend_from_slice(entry.comma);
        }
        if let Some(label) = entry.label {
            output.extend_from_slice(label);
        } else if collection.shape == Shape::JsonObject {
            match &entry.key {
                Key::Int(key) => string(&key.to_string()).write(output),
                Key::Name(key) => string(&key.to_str_lossy()).write(output),
            }
            output.push(b':');
        }
        entry.value.write(output);
    }
    output.extend_from_slice(collection.brackets[1]);
}
