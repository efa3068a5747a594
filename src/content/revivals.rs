//! Texts that one side deleted, and that the other moved to where no matching looks for them: to
//! another list, another key or another part of a file. A merge would bring them back.

use std::collections::{HashMap, HashSet};

use super::dispute::{BASE, OnDispute, SOURCE, TARGET, other_side};
use super::likeness::is_wordy;

/// Most pairs of texts that are compared.
const MAX_COMPARISONS: usize = 1_000_000;

/// A text of the base, and what it became.
pub struct Revival<'t> {
    pub old: &'t [u8],
    pub new: &'t [u8],
    deleter: usize,
}

/// Those that are in `merged`. `is_edit` tells whether its second text may have come of the first.
pub fn find<'t>(
    versions: [&[&'t [u8]]; 3],
    merged: &[&[u8]],
    is_edit: impl Fn(&[u8], &[u8]) -> bool,
) -> Vec<Revival<'t>> {
    let counts = versions.map(|texts| {
        let mut counts = HashMap::<_, usize>::new();
        texts.iter().for_each(|text| *counts.entry(*text).or_default() += 1);
        counts
    });
    let merged: HashSet<_> = merged.iter().copied().collect();
    let mut revivals = Vec::new();
    for deleter in [SOURCE, TARGET] {
        let mover = other_side(deleter);
        let only_in = |version: usize, other: usize| {
            let is_own =
                |text: &&[u8]| counts[version][text] == 1 && !counts[other].contains_key(text);
            versions[version].iter().copied().filter(is_own).collect::<Vec<_>>()
        };
        let (gone, written, mut brought) =
            (only_in(BASE, deleter), only_in(deleter, BASE), only_in(mover, deleter));
        brought.retain(|text| merged.contains(text));
        if gone.len() * (written.len() + brought.len()) > MAX_COMPARISONS {
            continue;
        }
        for old in gone.into_iter().filter(|it| is_wordy(it)) {
            let is_heir = |new: &&&[u8]| match counts[mover].contains_key(old) {
                true => **new == old,
                false => !counts[BASE].contains_key(*new) && is_edit(old, new),
            };
            let heir =
                brought.iter().find(is_heir).filter(|_| !written.iter().any(|it| is_edit(old, it)));
            revivals.extend(heir.map(|new| Revival { old, new, deleter }));
        }
    }
    revivals
}

/// The texts that have to go from the result. `None` for a conflict.
pub fn settle<'t>(revivals: &[Revival<'t>], on_dispute: OnDispute) -> Option<HashSet<&'t [u8]>> {
    let mut losers = HashSet::new();
    for revival in revivals {
        losers.extend((on_dispute.winner()? == revival.deleter).then_some(revival.new));
    }
    Some(losers)
}
