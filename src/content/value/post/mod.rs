//! Merging post content: by block, inside a block by row, item and line, and inside a line by word.

mod footnotes;
mod table;
mod tree;
mod words;

use std::cell::Cell;

use super::{Descent, looks_structured};
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, other_side, pick};
use crate::content::entries::{Arrangement, Document, ROOT};
use crate::content::{MAX_POST_BYTES, blocks, html, json};
pub use footnotes::notes_for;
use tree::{Form, Markup, Tables};

/// What the block editor writes between two blocks, and the classic one between two paragraphs.
const BLANK_LINE: &[u8] = b"\n\n";

/// Merges `post_content`.
///
/// An edit follows a block that the other side moved or wrapped. Blocks that both sides added at
/// one place are all kept, the target's first. Attributes merge by key. Edits to one tag, one
/// shortcode or neighbouring words are disputes, and so is all of a content whose block delimiters
/// are not balanced. Content that is JSON or serialized, as global styles are, goes to
/// [`merge`](super::merge).
pub fn merge_post_content(
    base: &[u8],
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    let texts = [base, source, target];
    if texts.into_iter().any(looks_structured) {
        return super::merge(Some(base), source, target, on_dispute);
    }
    on_dispute.merge(Some(base), source, target, || merge_markup(texts, Descent::new(on_dispute)))
}

/// `None` for a conflict, or if only the whole can be settled.
pub(super) fn merge_markup(texts: [&[u8]; 3], descent: Descent) -> Option<Vec<u8>> {
    if texts.iter().any(|text| text.len() > MAX_POST_BYTES) {
        return None;
    }
    let texts = texts.map(footnotes::unnumbered);
    let merged = merge_tree(texts.each_ref().map(|text| &**text), Tables::Closed, descent)?;
    blocks::parse(&merged)?;
    Some(footnotes::numbered(&merged).into_owned())
}

fn merge_tree(texts: [&[u8]; 3], tables: Tables, descent: Descent) -> Option<Vec<u8>> {
    let [base, source, target] = texts.map(|text| tree::read(text, tables));
    let (base, source, target) = (base?, source?, target?);
    let documents = [base.0, source.0, target.0];
    let writer = Writer {
        arrangement: Arrangement::new(&documents, descent.on_dispute)?,
        documents: &documents,
        markup: [base.1, source.1, target.1],
        has_disputed_tag: Cell::new(false),
    };
    writer.in_parts(ROOT, descent)
}

struct Writer<'a> {
    arrangement: Arrangement<'a>,
    documents: &'a [Document<'a>; 3],
    markup: [Vec<Markup<'a>>; 3],
    /// Whether a tag of the block that is being written came from the side that wins disputes.
    has_disputed_tag: Cell<bool>,
}

impl<'a> Writer<'a> {
    fn markups(&self, identity: usize) -> [Option<Markup<'a>>; 3] {
        let versions = self.arrangement.versions(identity);
        [BASE, SOURCE, TARGET].map(|at| Some(self.markup[at][versions[at]?]))
    }

    fn form(&self, identity: usize) -> Option<Form<'a>> {
        self.markups(identity).into_iter().flatten().next_back().map(|markup| markup.form)
    }

    fn texts(&self, identity: usize) -> [Option<&'a [u8]>; 3] {
        let versions = self.arrangement.versions(identity);
        [BASE, SOURCE, TARGET].map(|at| Some(self.documents[at].entry(versions[at]?).text))
    }

    fn entry(&self, identity: usize, descent: Descent) -> Option<Vec<u8>> {
        let texts = self.texts(identity);
        let in_parts = || self.in_parts(identity, descent.deeper()?);
        if !texts.iter().flatten().all(|text| self.arrangement.is_self_contained(text)) {
            return in_parts();
        }
        let (base, source, target) = as_three(texts)?;
        descent.on_dispute.merge(base, source, target, in_parts)
    }

    fn in_parts(&self, identity: usize, descent: Descent) -> Option<Vec<u8>> {
        let (base, source, target) = as_three(self.markups(identity))?;
        let on_dispute = descent.on_dispute;
        // Each side may have marked up a range of its own, and the two ranges may cross.
        let keeps_markup_whole = |merged: &Vec<u8>| {
            html::is_well_nested(merged)
                || !html::is_well_nested(source.inner)
                || !html::is_well_nested(target.inner)
        };
        if target.form == Form::Line {
            let lines = [base?.inner, source.inner, target.inner];
            return words::merge(lines, on_dispute).filter(keeps_markup_whole);
        }
        if target.form == Form::Table {
            let (base, source, target) = as_three(self.texts(identity))?;
            return table::merge([base?, source, target], descent);
        }
        let children = self.arrangement.list(identity, 0)?;
        if self.mixes_up_columns(identity, &children) {
            return None;
        }
        let is_block = matches!(target.form, Form::Block { .. });
        let outer_dispute = is_block.then(|| self.has_disputed_tag.take());
        let inner = self.inner(identity, &children, descent);
        let has_disputed_tag = self.has_disputed_tag.get();
        self.has_disputed_tag.set(outer_dispute.unwrap_or(has_disputed_tag));
        let has_lines = children.iter().any(|&child| self.form(child) == Some(Form::Line));
        let inner = inner.filter(|inner| !has_lines || keeps_markup_whole(inner))?;
        if is_block {
            return write_block((base, source, target), &inner, has_disputed_tag, descent);
        }
        let tags = |markup: Markup<'a>| (markup.opener, markup.closer);
        let [old, theirs, ours] = [base, Some(source), Some(target)].map(|it| it.map(tags));
        self.has_disputed_tag.set(has_disputed_tag || pick(old, theirs, ours).is_none());
        let (opener, closer) = on_dispute.pick(old, theirs, ours)??;
        Some([opener, &inner, closer].concat())
    }

    fn inner(&self, identity: usize, children: &[usize], descent: Descent) -> Option<Vec<u8>> {
        let inners = self.markups(identity).map(|markup| markup.map(|markup| markup.inner));
        let (base, source, target) = as_three(inners)?;
        if children.is_empty() {
            let blank = [target, source].into_iter().find(|it| it.trim_ascii().is_empty());
            return Some(blank.unwrap_or_default().into());
        }
        let margin = |of: fn(&[u8]) -> &[u8]| {
            let margins = [base, Some(source), Some(target)]
                .map(|inner| inner.filter(|it| !it.trim_ascii().is_empty()).map(of));
            merge_space(margins, OnDispute::Target).flatten().unwrap_or_default()
        };
        let mut merged = margin(|it| &it[..it.len() - it.trim_ascii_start().len()]).to_vec();
        for (position, &child) in children.iter().enumerate() {
            if position > 0 {
                merged.extend_from_slice(self.gap(children[position - 1], child, descent)?);
            }
            merged.extend(self.entry(child, descent)?);
        }
        merged.extend_from_slice(margin(|it| &it[it.trim_ascii_end().len()..]));
        Some(merged)
    }

    /// White space belongs to the entry after it. Only before a line does it mean something.
    fn gap(&self, previous: usize, next: usize, descent: Descent) -> Option<&'a [u8]> {
        let gaps = self.markups(next).map(|markup| markup?.gap);
        let forms = (self.form(previous)?, self.form(next)?);
        let on_dispute = if forms.1 == Form::Line { descent.on_dispute } else { OnDispute::Target };
        Some(match (forms, merge_space(gaps, on_dispute)?) {
            ((Form::Line, Form::Line), Some(gap)) if !gap.contains(&b'\n') => b"\n",
            (_, Some(gap)) => gap,
            ((_, Form::Element("li" | "tr" | "td")), None) => {
                self.markups(previous).into_iter().find_map(|it| it?.gap).unwrap_or_default()
            }
            (_, None) => BLANK_LINE,
        })
    }

    /// In a table that is no regular grid, a cell can only be placed by its neighbours.
    fn mixes_up_columns(&self, identity: usize, children: &[usize]) -> bool {
        let cells = |version, row| self.arrangement.list_in(version, row, 0);
        let is_in = |version: usize, it: usize| self.arrangement.versions(it)[version].is_some();
        let rearranges = |side, row| is_in(BASE, row) && cells(side, row) != cells(BASE, row);
        let mut rows = children.to_vec();
        match self.form(identity) {
            // Cells that seem to have shifted may just have been given their neighbours' values.
            Some(Form::Element("tr")) => {
                return [SOURCE, TARGET].into_iter().any(|side| {
                    let (old, new) = (cells(BASE, identity), cells(side, identity));
                    old.len() == new.len()
                        && new.iter().any(|&cell| !is_in(BASE, cell) && !old.contains(&cell))
                });
            }
            Some(Form::Element("table")) => {
                let sections = children.iter().filter_map(|&it| self.arrangement.list(it, 0));
                rows.extend(sections.flatten());
            }
            _ => return false,
        }
        rows.retain(|&row| self.form(row) == Some(Form::Element("tr")));
        [SOURCE, TARGET].into_iter().any(|side| {
            rows.iter().any(|&row| rearranges(side, row))
                && rows.iter().any(|&row| is_in(other_side(side), row) && !is_in(side, row))
        })
    }
}

/// An entry that only one side has merges as if both had added it.
fn as_three<T: Copy>([base, source, target]: [Option<T>; 3]) -> Option<(Option<T>, T, T)> {
    Some((base, source.or(target)?, target.or(source)?))
}

/// A version without this white space has no opinion on it.
fn merge_space(spaces: [Option<&[u8]>; 3], on_dispute: OnDispute) -> Option<Option<&[u8]>> {
    let [base, source, target] = spaces;
    on_dispute.pick(base, source.or(base).or(target), target.or(base).or(source))
}

fn write_block(
    (base, source, target): (Option<Markup>, Markup, Markup),
    inner: &[u8],
    has_disputed_tag: bool,
    descent: Descent,
) -> Option<Vec<u8>> {
    let Form::Block { name, .. } = target.form else { return None };
    let versions = [base, Some(source), Some(target)];
    let [old, theirs, ours] = versions.map(|it| it.map(|it| (it.opener, it.closer)));
    // The editor rejects a block whose attributes do not match its tags.
    let delimiters = if has_disputed_tag {
        descent.on_dispute.settle(theirs, ours)
    } else {
        pick(old, theirs, ours)
    };
    if let Some(Some((opener, closer))) = delimiters
        && (!closer.is_empty() || inner.is_empty())
    {
        return Some([opener, inner, closer].concat());
    }
    let [old, theirs, ours] = versions.map(|markup| match markup?.form {
        Form::Block { attributes, .. } => Some(attributes.unwrap_or(b"{}")),
        _ => None,
    });
    let attributes = super::merge_value(old, theirs?, ours?, descent)?;
    json::parse(&attributes)?;
    let mut block = format!("<!-- wp:{name} ").into_bytes();
    if attributes != b"{}" {
        block.extend(attributes);
        block.push(b' ');
    }
    if inner.is_empty() && (source.closer.is_empty() || target.closer.is_empty()) {
        block.extend_from_slice(b"/-->");
    } else {
        block.extend([b"-->", inner, format!("<!-- /wp:{name} -->").as_bytes()].concat());
    }
    Some(block)
}
