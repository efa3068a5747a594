//! Merging one line by word.

use std::collections::{HashMap, HashSet};

use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, pick};
use crate::content::order::equal_items;
use crate::content::splice::range_of;
use crate::content::{MAX_SEQUENCE, html};

/// Edits merge if a word that neither side changed lies between them. A tag or a shortcode counts
/// as one word. `None` if the whole line is disputed.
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
        let [base, source, target] =
            [BASE, SOURCE, TARGET].map(|at| &lines[at][starts[at]..word[at].start]);
        is_disputed |= pick(base, source, target).is_none();
        merged.extend_from_slice(on_dispute.pick(base, source, target)?);
        merged.extend_from_slice(&lines[BASE][word[BASE].clone()]);
        starts = word.map(|range| range.end);
    }
    (is_disputed || keeps_counts(&words, &words_of(&merged))).then_some(merged)
}

fn words_of(line: &[u8]) -> Vec<&[u8]> {
    html::tokens(line).map(|token| token.text).collect()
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
