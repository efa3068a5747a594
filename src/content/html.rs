//! Just enough HTML to keep tags and shortcodes in one piece.

use bstr::ByteSlice;

use super::splice::split_while;

const VOID_ELEMENTS: [&str; 13] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track",
    "wbr",
];
/// Elements that hold code, where neither tags nor words mean what they do in prose.
const CODE_ELEMENTS: [&str; 2] = ["script", "style"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OpeningTag,
    ClosingTag,
    /// A comment, or a whole script or style element.
    Verbatim,
    Shortcode,
    Word,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
}

impl<'a> Token<'a> {
    /// The name of a tag or shortcode.
    pub fn name(&self) -> &'a [u8] {
        name(self.text)
    }

    /// The `name=value` pairs of a tag or shortcode, values without their quotes.
    pub fn attributes(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let (before, after) = rest.split_once_str("=")?;
            let name = before.trim_ascii_end().rsplit(|&byte| !is_name_byte(byte)).next()?;
            let value;
            (value, rest) = match after.trim_ascii_start() {
                [quote @ (b'"' | b'\''), quoted @ ..] => quoted.split_once_str(&[*quote])?,
                bare => split_while(bare, |b| !b.is_ascii_whitespace() && b != b'>' && b != b']'),
            };
            Some((name, value))
        })
    }
}

/// Everything in `text` but the white space between tokens. Markup that never ends takes the rest.
pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let (kind, length) = match text {
            [] => return None,
            [b'<', b'!', b'-', b'-', ..] => (Kind::Verbatim, text.find("-->").map(|at| at + 3)),
            [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => {
                (Kind::ClosingTag, tag_length(text))
            }
            [b'<', letter, ..] if letter.is_ascii_alphabetic() => {
                if is_one_of(name(text), &CODE_ELEMENTS) {
                    (Kind::Verbatim, code_element_length(text))
                } else {
                    (Kind::OpeningTag, tag_length(text))
                }
            }
            _ => match shortcode_length(text) {
                Some(length) => (Kind::Shortcode, Some(length)),
                None => {
                    let in_word = |b: u8| !b.is_ascii_whitespace() && b != b'<' && b != b'[';
                    (Kind::Word, Some(1 + split_while(&text[1..], in_word).0.len()))
                }
            },
        };
        Some(Token { kind, text: text.split_off(..length.unwrap_or(text.len()))? })
    })
}

/// Whether every element is closed, in order, and no link is inside another.
pub fn is_well_nested(text: &[u8]) -> bool {
    let mut open = Vec::new();
    let mut in_link = false;
    for token in tokens(text) {
        let is_tag = matches!(token.kind, Kind::OpeningTag | Kind::ClosingTag);
        if !is_tag || token.text.ends_with(b"/>") || is_one_of(token.name(), &VOID_ELEMENTS) {
            continue;
        }
        let opens = token.kind == Kind::OpeningTag;
        if is_one_of(token.name(), &["a"]) && std::mem::replace(&mut in_link, opens) == opens {
            return false;
        }
        if opens {
            open.push(token.name());
        } else if !open.pop().is_some_and(|name| name.eq_ignore_ascii_case(token.name())) {
            return false;
        }
    }
    open.is_empty()
}

fn name(markup: &[u8]) -> &[u8] {
    let (_, rest) = split_while(markup, |byte| b"<[/".contains(&byte));
    split_while(rest, is_name_byte).0
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_:".contains(&byte)
}

pub fn is_one_of(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

fn tag_length(text: &[u8]) -> Option<usize> {
    let mut rest = text;
    loop {
        rest = match &rest[rest.find_byteset(b"=>")?..] {
            [b'>', after @ ..] => return Some(text.len() - after.len()),
            assignment => match assignment[1..].trim_ascii_start() {
                [quote @ (b'"' | b'\''), quoted @ ..] => quoted.split_once_str(&[*quote])?.1,
                bare => bare,
            },
        };
    }
}

fn code_element_length(text: &[u8]) -> Option<usize> {
    let element = name(text);
    let closes = |&at: &usize| {
        text.get(at + 2..at + 2 + element.len()).is_some_and(|n| n.eq_ignore_ascii_case(element))
    };
    let closer = text.find_iter("</").find(closes)?;
    Some(closer + tag_length(&text[closer..])?)
}

fn shortcode_length(text: &[u8]) -> Option<usize> {
    let inside = text.strip_prefix(b"[")?;
    inside.strip_prefix(b"/").unwrap_or(inside).first().filter(|b| b.is_ascii_alphabetic())?;
    let end = inside.find_byteset(b"[]<")?;
    (inside[end] == b']').then_some(end + 2)
}
