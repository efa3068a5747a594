//! Merging a value by what it is. Blocks hold JSON, whose strings may hold blocks again, so each
//! format comes back here for what it cannot read.

mod data;
mod grids;
mod indexed;
mod items;
mod leaves;
mod line_list;
mod numbered_keys;
mod numbering;
mod places;
mod post;
mod slots;
mod strays;
mod ties;

use bstr::ByteSlice;

use super::dispute::{BASE, OnDispute};
use super::tree::{Format, Node};
use super::{MAX_DEPTH, MAX_LAYERS, blocks, json, lines, php};
pub use line_list::merge_line_list;
pub use numbered_keys::has_number;
pub use post::{merge_post_content, notes_for};
pub use ties::{Fields, Tie, ties};

/// Merges any value: serialized data and JSON by key, blocks as in a post, other text by line.
/// `base` is `None` when both sides created the value.
pub fn merge(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    merge_value(base, source, target, Descent::new(on_dispute))
}

/// Merges the meta `footnotes`. A note's text merges by word, as the post's does.
pub fn merge_footnotes(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    merge_value(base, source, target, Descent { is_prose: true, ..Descent::new(on_dispute) })
}

/// Merges a file that both sides created. Only JSON objects have parts that add up.
pub fn merge_new_file(source: &[u8], target: &[u8], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let is_object = |text: &[u8]| text.trim_ascii_start().starts_with(b"{") && is_json(text);
    on_dispute.merge(None, source, target, || {
        (is_object(source) && is_object(target)).then(|| merge(None, source, target, on_dispute))?
    })
}

fn is_json(text: &[u8]) -> bool {
    json::looks_like_json(text) && json::parse(text).is_some()
}

/// Merges a file: JSON and block templates as the same text in a cell, anything else by line.
/// The result never holds conflict markers of this merge. Binary data, meaning any with a NUL, is
/// only taken whole.
pub fn merge_file(
    base: &[u8],
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    let texts = [base, source, target];
    if base.trim_ascii().is_empty() && is_json(source) && is_json(target) {
        return merge_new_file(source, target, on_dispute);
    }
    if texts.into_iter().all(is_json) || texts.into_iter().all(blocks::is_markup) {
        return merge(Some(base), source, target, on_dispute);
    }
    on_dispute.merge(Some(base), source, target, || lines::merge_in_parts(texts, on_dispute))
}

/// Whether a value is meant as serialized data or JSON, and so must never be merged as text.
fn looks_structured(bytes: &[u8]) -> bool {
    php::looks_serialized(bytes) || json::looks_like_json(bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Option<Node<'_>> {
    if json::looks_like_json(bytes) { json::parse(bytes) } else { php::parse(bytes) }
}

/// How far a merge has descended. The depth carries across layers, since they share one stack.
#[derive(Clone, Copy)]
struct Descent {
    pub on_dispute: OnDispute,
    depth: usize,
    layers: usize,
    /// Whether plain text is merged by word.
    is_prose: bool,
}

impl Descent {
    pub fn new(on_dispute: OnDispute) -> Self {
        Self { on_dispute, depth: 0, layers: 0, is_prose: false }
    }

    /// For a part that is read anew.
    pub fn into_layer(self) -> Option<Self> {
        (self.layers < MAX_LAYERS).then_some(Self { layers: self.layers + 1, ..self })
    }

    /// A block and its element are a level each.
    pub fn deeper(self) -> Option<Self> {
        (self.depth <= 2 * MAX_DEPTH).then_some(Self { depth: self.depth + 1, ..self })
    }
}

fn merge_value(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    descent: Descent,
) -> Option<Vec<u8>> {
    descent.on_dispute.merge(base, source, target, || {
        let descent = descent.into_layer()?;
        let texts = [base.unwrap_or_default(), source, target];
        if texts.into_iter().any(looks_structured) {
            // WordPress stores an unset option as an empty string.
            let base = if texts[BASE].is_empty() { None } else { Some(parse(texts[BASE])?) };
            let (source, target) = (parse(source)?, parse(target)?);
            let merged = data::merge(base.as_ref(), &source, &target, descent)?.to_bytes();
            if target.as_collection().is_none() {
                return Some(merged);
            }
            // Two moves can nest deeper than either did.
            let tree = parse(&merged)?;
            let Some(base) = base else { return Some(merged) };
            return strays::settle([&base, &source, &target], &tree, descent.on_dispute);
        }
        if descent.is_prose || blocks::is_markup(source) && blocks::is_markup(target) {
            return post::merge_markup(texts, descent);
        }
        lines::merge_in_parts([base?, source, target], descent.on_dispute)
    })
}

fn string(format: Format, text: &[u8]) -> Node<'static> {
    match format {
        Format::Php => php::string(text),
        Format::Json => json::string(&text.to_str_lossy()),
    }
}

/// What stands in for a collection before its first entry. PHP writes an empty map as `[]`.
fn holds_nothing(node: &Node) -> bool {
    match node.as_collection() {
        Some(collection) => collection.is_empty(),
        None => matches!(
            &*node.encoded(),
            b"N;" | b"b:0;" | b"s:0:\"\";" | b"null" | b"false" | b"\"\""
        ),
    }
}
