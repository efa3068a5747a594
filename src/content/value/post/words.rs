//! Merging one line by word.

use std::collections::{HashMap, HashSet};

use super::footnotes::leading_marker;
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, pick};
use crate::content::order::{equal_items, merge_order};
use crate::content::splice::range_of;
use crate::content::{MAX_SEQUENCE, html};

/// Edits merge if a word that neither side changed lies between them. A tag, a shortcode or a
/// footnote's marker counts as one word. `None` if the whole line is disputed.
pub fn merge(lines: [&[u8]; 3], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let words = lines.map(words_of);
    if words.iter().any(|words| words.len() > MAX_SEQUENCE) {
        return None;
    }
    let [in_source, in_target] = [SOURCE, TARGET].map(|side| places(&words[BASE], &words[side]));
    let unchanged = (0..words[BASE].len()).filter_map(|at| {
        let found = [at, *in_source.get(&at)?, *in_target.get(&at)?];
        Some([BASE, SOURCE, TARGET].map(|it| range_of(lines[it], words[it][found[it]])))
    });
    let (mut merged, mut starts, mut is_disputed) = (Vec::new(), [0; 3], false);
    for word in unchanged.chain([lines.map(|line| line.len()..line.len())]) {
        let stretches = [BASE, SOURCE, TARGET].map(|at| &lines[at][starts[at]..word[at].start]);
        let undisputed = merge_stretch(stretches, OnDispute::Conflict);
        is_disputed |= undisputed.is_none();
        merged.extend(undisputed.or_else(|| merge_stretch(stretches, on_dispute))?);
        merged.extend_from_slice(&lines[BASE][word[BASE].clone()]);
        starts = word.map(|range| range.end);
    }
    (is_disputed || keeps_counts(&words, &words_of(&merged))).then_some(merged)
}

/// Merges what lies between two unchanged words. Markers at either end merge apart from the text.
fn merge_stretch(
    stretches @ [base, source, target]: [&[u8]; 3],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    if let Some(whole) = pick(base, source, target) {
        return Some(whole.into());
    }
    let parts = stretches.map(Stretch::new);
    let is_adrift =
        parts.iter().any(|it| !it.trailing.is_empty()) && parts.iter().any(|it| it.text.is_empty());
    if is_adrift || parts.iter().all(|it| it.leading.is_empty() && it.trailing.is_empty()) {
        return on_dispute.settle(source, target).map(Vec::from);
    }
    let [base, source, target] = &parts;
    let (text, space) = on_dispute.pick(
        (base.text, base.space),
        (source.text, source.space),
        (target.text, target.space),
    )?;
    let leading = merge_markers(parts.each_ref().map(|it| &it.leading[..]), on_dispute)?;
    let trailing = merge_markers(parts.each_ref().map(|it| &it.trailing[..]), on_dispute)?;
    Some([&leading, text, &trailing, space].concat())
}

fn merge_markers([base, source, target]: [&[&[u8]]; 3], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let [had, theirs, ours] =
        [base, source, target].map(|it| it.iter().copied().collect::<HashSet<_>>());
    if had.len() + theirs.len() + ours.len() < base.len() + source.len() + target.len() {
        return on_dispute.pick(base, source, target).map(<[_]>::concat);
    }
    let mut markers = merge_order(base, source, target, on_dispute)?;
    markers.retain(|it| !had.contains(it) || theirs.contains(it) && ours.contains(it));
    Some(markers.concat())
}

/// Markers, text, more markers and white space. The markers touch what comes before them.
struct Stretch<'a> {
    leading: Vec<&'a [u8]>,
    text: &'a [u8],
    trailing: Vec<&'a [u8]>,
    space: &'a [u8],
}

impl<'a> Stretch<'a> {
    fn new(whole: &'a [u8]) -> Self {
        let (mut text, space) = whole.split_at(whole.trim_ascii_end().len());
        let (mut leading, mut trailing) = (Vec::new(), Vec::new());
        while let Some(marker) = leading_marker(text) {
            leading.push(marker);
            text = &text[marker.len()..];
        }
        for word in words_of(text).into_iter().rev() {
            let Some(rest) = text.strip_suffix(word).filter(|_| leading_marker(word).is_some())
            else {
                break;
            };
            trailing.push(word);
            text = rest;
        }
        trailing.reverse();
        Self { leading, text, trailing, space }
    }
}

fn words_of(line: &[u8]) -> Vec<&[u8]> {
    let mut end = 0;
    let word = |token: html::Token<'_>| {
        let range = Some(range_of(line, token.text)).filter(|it| it.start >= end)?;
        end = leading_marker(&line[range.start..]).map_or(range.end, |it| range.start + it.len());
        Some(&line[range.start..end])
    };
    html::tokens(line).filter_map(word).collect()
}

/// Where each word of `old` is in `new`. With repeated words a diff has several right answers, so
/// only those count on which reading from either end agrees.
fn places(old: &[&[u8]], new: &[&[u8]]) -> HashMap<usize, usize> {
    let [old_back, new_back] = [old, new].map(|it| it.iter().rev().collect::<Vec<_>>());
    let from_end: HashSet<_> = equal_items(&old_back, &new_back).into_iter().collect();
    let is_agreed =
        |&(i, j): &(usize, usize)| from_end.contains(&(old.len() - 1 - i, new.len() - 1 - j));
    equal_items(old, new).into_iter().filter(is_agreed).collect()
}

/// Whether each word of the base whose count at most one side changed is in the result that many
/// times. A diff sees a move as a removal and an insertion, so without this check a move would
/// bring back what the other side deleted, and two moves would make two copies.
fn keeps_counts([base, source, target]: &[Vec<&[u8]>; 3], result: &[&[u8]]) -> bool {
    let mut counts: HashMap<&[u8], [usize; 4]> = HashMap::new();
    for (version, words) in [base, source, target, result].into_iter().enumerate() {
        words.iter().for_each(|word| counts.entry(word).or_default()[version] += 1);
    }
    counts.into_values().all(|[base, source, target, result]| {
        base == 0 || (source != base && target != base) || result + base == source + target
    })
}
