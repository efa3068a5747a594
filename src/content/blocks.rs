//! The block structure of post content, read by the grammar of WordPress's `WP_Block_Parser`.

use std::ops::Range;

use bstr::ByteSlice;

use super::splice::{range_of, split_while};
use super::{MAX_DEPTH, MAX_ITEMS};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    /// The name as written, without `core/`: `paragraph`, `acme/chart`.
    pub name: &'a str,
    /// The attribute JSON, which is not checked.
    pub attributes: Option<&'a [u8]>,
    /// The whole block, delimiters included.
    pub range: Range<usize>,
    /// What lies between the delimiters. For a void block, the empty range at its end.
    pub inner: Range<usize>,
    pub children: Vec<Block<'a>>,
}

/// The top-level blocks of `content`. `None` if its delimiters are not balanced, or past a limit.
pub fn parse(content: &[u8]) -> Option<Vec<Block<'_>>> {
    let mut top = Vec::new();
    let mut open: Vec<Block> = Vec::new();
    for (count, Delimiter { role, name, attributes, range }) in delimiters(content).enumerate() {
        if count == MAX_ITEMS {
            return None;
        }
        let block = if role == Role::Closer {
            let mut block = open.pop().filter(|block| block.name == name)?;
            block.inner.end = range.start;
            block.range.end = range.end;
            block
        } else if open.len() < MAX_DEPTH {
            Block { name, attributes, inner: range.end..range.end, range, children: Vec::new() }
        } else {
            return None;
        };
        match open.last_mut() {
            _ if role == Role::Opener => open.push(block),
            Some(parent) => parent.children.push(block),
            None => top.push(block),
        }
    }
    open.is_empty().then_some(top)
}

/// Whether `text` starts with a block, as a template or a widget does. A PHP file does not.
pub(super) fn is_markup(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    text.starts_with(b"<!--") && delimiters(text).next().is_some_and(|first| first.range.start == 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Opener,
    Closer,
    Void,
}

/// One `<!-- wp:… -->` comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delimiter<'a> {
    pub role: Role,
    pub name: &'a str,
    pub attributes: Option<&'a [u8]>,
    pub range: Range<usize>,
}

/// Every delimiter in order, whether or not they are balanced.
pub fn delimiters(content: &[u8]) -> impl Iterator<Item = Delimiter<'_>> {
    let mut scanner = Scanner { content, attributes_can_end: true };
    let mut end = 0;
    content.find_iter("<!--").filter_map(move |start| {
        let delimiter = (start >= end).then(|| scanner.delimiter_at(start))??;
        end = delimiter.range.end;
        Some(delimiter)
    })
}

struct Scanner<'a> {
    content: &'a [u8],
    /// Cleared once a search for the end of attributes fails: later ones would too, each at the
    /// cost of reading the rest of the content.
    attributes_can_end: bool,
}

impl<'a> Scanner<'a> {
    fn delimiter_at(&mut self, start: usize) -> Option<Delimiter<'a>> {
        let rest = after_space(&self.content[start + "<!--".len()..])?;
        let closer = rest.strip_prefix(b"/");
        let (name, rest) = split_while(
            closer.unwrap_or(rest).strip_prefix(b"wp:")?,
            |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'/'),
        );
        let is_part = |part: &[u8]| part.first().is_some_and(u8::is_ascii_lowercase);
        if name.split_str("/").count() > 2 || name.is_empty() || !name.split_str("/").all(is_part) {
            return None;
        }
        let mut rest = after_space(rest)?;
        let mut attributes = None;
        if rest.starts_with(b"{") {
            let json = self.attributes(rest)?;
            attributes = Some(json);
            rest = rest[json.len()..].trim_ascii_start();
        }
        let void = rest.strip_prefix(b"/");
        let rest = void.unwrap_or(rest).strip_prefix(b"-->")?;
        let role = match (void, closer) {
            (Some(_), _) => Role::Void,
            (None, Some(_)) => Role::Closer,
            (None, None) => Role::Opener,
        };
        let name = str::from_utf8(name.strip_prefix(b"core/").unwrap_or(name)).ok()?;
        Some(Delimiter { role, name, attributes, range: start..range_of(self.content, rest).start })
    }

    /// Attributes run to the first `}` that white space and the end of a comment follow.
    fn attributes(&mut self, rest: &'a [u8]) -> Option<&'a [u8]> {
        if !self.attributes_can_end {
            return None;
        }
        let found = rest.find_iter("-->").find_map(|end| {
            let spaced = rest[..end].strip_suffix(b"/").unwrap_or(&rest[..end]);
            let json = spaced.trim_ascii_end();
            (json.len() < spaced.len() && json.ends_with(b"}")).then_some(json)
        });
        self.attributes_can_end = found.is_some();
        found
    }
}

/// Skips white space, of which there must be some.
fn after_space(bytes: &[u8]) -> Option<&[u8]> {
    Some(bytes.trim_ascii_start()).filter(|rest| rest.len() < bytes.len())
}
