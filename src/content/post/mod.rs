//! Merging post content: by block, inside a block by line, and inside a line by word.

mod pieces;

use std::collections::HashSet;
use std::ops::Range;

use super::blocks::{self, Block};
use super::sequence::{self, BASE, Closeness, SOURCE, Slot, TARGET};
use super::structured::{self, looks_structured};
use super::{MAX_POST_BYTES, html, json, pick, pick_bytes};
use pieces::{Form, Piece, Pieces};

/// What the block editor writes between two blocks.
const BLOCK_GAP: &[u8] = b"\n\n";

/// Merges `post_content`.
///
/// Blocks that both sides added at one place are all kept, the target's first. Attributes merge
/// by key. Edits to one tag, one shortcode or neighbouring words conflict, and so does content
/// whose block delimiters are not balanced. Content that is JSON or serialized, as global styles
/// are, goes to [`merge`](super::merge).
pub fn merge_post_content(base: &[u8], source: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    if let Some(whole) = pick_bytes(Some(base), source, target) {
        return Some(whole);
    }
    let texts = [base, source, target];
    if texts.into_iter().any(looks_structured) {
        return structured::merge(Some(base), source, target);
    }
    if texts.iter().any(|text| text.len() > MAX_POST_BYTES) {
        return None;
    }
    let trees = [blocks::parse(base)?, blocks::parse(source)?, blocks::parse(target)?];
    let versions = [BASE, SOURCE, TARGET].map(|at| Pieces::blocks(texts[at], 0, &trees[at]));
    let merged = merge_pieces(&versions, Level::Blocks)?;

    // A block can move between parents, which no single level sees.
    let [base, source, target] = [BASE, SOURCE, TARGET].map(|at| leaves(texts[at], &trees[at]));
    let result = leaves(&merged, &blocks::parse(&merged)?);
    sequence::keeps_counts([&base, &source, &target], &result).then_some(merged)
}

/// The text of every block that has no children.
fn leaves<'a>(content: &'a [u8], blocks: &[Block]) -> Vec<&'a [u8]> {
    let of_block = |block: &Block| match &block.children[..] {
        [] => vec![&content[block.range.clone()]],
        children => leaves(content, children),
    };
    blocks.iter().flat_map(of_block).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Blocks stand alone, and the space between them means nothing.
    Blocks,
    /// Lines and words depend on their neighbours, and their spacing is content.
    Prose,
}

fn merge_pieces(versions: &[Pieces; 3], level: Level) -> Option<Vec<u8>> {
    let texts = versions.each_ref().map(|v| v.pieces.iter().map(|piece| piece.text).collect());
    let is_block = |version: usize, index: usize| versions[version].pieces[index].block().is_some();
    let closeness = match level {
        Level::Blocks => Closeness::SharingAPlace(&is_block),
        Level::Prose => Closeness::Apart,
    };
    let find_revisions = |side: usize, removed: Range<usize>, added: Range<usize>| {
        pieces::find_revisions(&versions[BASE].pieces[removed], &versions[side].pieces[added])
    };
    let slots = sequence::align(texts.each_ref().map(Vec::as_slice), closeness, &find_revisions)?;
    if revives_a_piece(versions, &slots) {
        return None;
    }

    let mut merged = Vec::new();
    let mut after_previous: Slot = [Some(0); 3];
    for slot in slots {
        merged.extend_from_slice(merge_gap(versions, after_previous, slot, level)?);
        match [BASE, SOURCE, TARGET].map(|at| slot[at].map(|index| versions[at].pieces[index])) {
            [Some(base), Some(source), Some(target)] => {
                merged.extend(merge_piece([base, source, target])?);
            }
            [_, source, target] => merged.extend_from_slice(target.or(source)?.text),
        }
        after_previous = slot.map(|index| index.map(|index| index + 1));
    }
    let end = versions.each_ref().map(|version| Some(version.pieces.len()));
    merged.extend_from_slice(merge_gap(versions, after_previous, end, level)?);

    // Each side may have marked up a range of its own, and the two ranges may cross.
    let broke_markup = !html::is_well_nested(&merged)
        && [SOURCE, TARGET].iter().all(|&side| html::is_well_nested(versions[side].text));
    (!broke_markup).then_some(merged)
}

/// Whether a piece that both sides seem to have removed was in fact moved and edited by one.
fn revives_a_piece(versions: &[Pieces; 3], slots: &[Slot]) -> bool {
    let kept: HashSet<_> = slots.iter().filter_map(|slot| slot[BASE]).collect();
    let in_a_side: HashSet<_> =
        [SOURCE, TARGET].iter().flat_map(|&side| &versions[side].pieces).map(|p| p.text).collect();
    let removed = (versions[BASE].pieces.iter().enumerate())
        .filter(|(index, piece)| !kept.contains(index) && !in_a_side.contains(piece.text))
        .map(|(_, piece)| *piece);
    let added = slots.iter().filter_map(|slot| match *slot {
        [None, Some(index), None] => Some(versions[SOURCE].pieces[index]),
        [None, None, Some(index)] => Some(versions[TARGET].pieces[index]),
        _ => None,
    });
    pieces::may_have_copy(&removed.collect::<Vec<_>>(), &added.collect::<Vec<_>>())
}

/// The white space between two pieces of the result. `left` and `right` index, in each version,
/// the gap after the first piece and the gap before the second.
fn merge_gap<'a>(
    versions: &[Pieces<'a>; 3],
    left: Slot,
    right: Slot,
    level: Level,
) -> Option<&'a [u8]> {
    let gap = |slot: Slot, version: usize| slot[version].map(|index| versions[version].gap(index));
    // Only a version in which the two are neighbours has this very gap.
    let [base, source, target] =
        [BASE, SOURCE, TARGET].map(|at| gap(left, at).filter(|_| left[at] == right[at]));
    if level == Level::Blocks {
        let at_edge = left == [Some(0); 3]
            || right[TARGET].is_some_and(|index| index == versions[TARGET].pieces.len());
        let fallback = if at_edge { &[] } else { BLOCK_GAP };
        return Some(
            pick(base, source, target).flatten().or(target).or(source).unwrap_or(fallback),
        );
    }
    let respaced = |side: usize| {
        [left, right]
            .into_iter()
            .any(|slot| slot[BASE].is_some() && gap(slot, side) != gap(slot, BASE))
    };
    match (source, target) {
        (Some(_), Some(_)) => pick(base, source, target)?,
        (Some(_), None) => source.filter(|_| !respaced(TARGET)),
        (None, Some(_)) => target.filter(|_| !respaced(SOURCE)),
        (None, None) => None,
    }
}

fn merge_piece(pieces: [Piece; 3]) -> Option<Vec<u8>> {
    let texts = pieces.map(|piece| piece.text);
    if let Some(whole) = pick_bytes(Some(texts[BASE]), texts[SOURCE], texts[TARGET]) {
        return Some(whole);
    }
    match pieces.map(|piece| piece.form) {
        [Form::Block(base), Form::Block(source), Form::Block(target)] => {
            merge_block(texts, [base, source, target])
        }
        [Form::Html, ..] => merge_pieces(&texts.map(Pieces::lines), Level::Prose),
        [Form::Line, ..] => merge_pieces(&texts.map(Pieces::words), Level::Prose),
        _ => None,
    }
}

/// Merges three versions of one block; `texts` holds the bytes of each.
fn merge_block(texts: [&[u8]; 3], blocks: [&Block; 3]) -> Option<Vec<u8>> {
    let parts = [BASE, SOURCE, TARGET].map(|at| {
        let (opener, rest) = texts[at].split_at(blocks[at].inner.start - blocks[at].range.start);
        let (inner, closer) = rest.split_at(blocks[at].inner.len());
        (opener, inner, closer)
    });
    let [base, source, target] = parts;
    let inner = match pick_bytes(Some(base.1), source.1, target.1) {
        Some(whole) => whole,
        None => {
            let children = |at: usize| {
                Pieces::blocks(parts[at].1, blocks[at].inner.start, &blocks[at].children)
            };
            merge_pieces(&[BASE, SOURCE, TARGET].map(children), Level::Blocks)?
        }
    };
    let closer = pick(base.2, source.2, target.2)?;
    let is_void = closer.is_empty();
    if is_void && !inner.is_empty() {
        return None;
    }
    let opener = pick_bytes(Some(base.0), source.0, target.0);
    Some([&opener.or_else(|| merge_opener(blocks, is_void))?, &inner, closer].concat())
}

fn merge_opener(blocks: [&Block; 3], is_void: bool) -> Option<Vec<u8>> {
    let [base, source, target] = blocks.map(|block| block.attributes.unwrap_or(b"{}"));
    let attributes = structured::merge(Some(base), source, target)?;
    json::parse(&attributes)?;
    let mut opener = format!("<!-- wp:{} ", blocks[TARGET].name).into_bytes();
    if attributes != b"{}" {
        opener.extend(attributes);
        opener.push(b' ');
    }
    opener.extend_from_slice(if is_void { b"/-->" } else { b"-->" });
    Some(opener)
}
