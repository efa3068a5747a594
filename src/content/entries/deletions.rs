//! Second thoughts about entries of the base, which take both sides' matches.

use std::collections::HashMap;

use super::matching::{Grade, Matching};
use super::{Document, ROOT};
use crate::content::likeness::{Stem, overlap};

/// Most new entries that are remembered for one stem.
const MAX_CANDIDATES: usize = 16;

/// A placeholder that each side filled or deleted is gone, and what they wrote in it is new.
pub fn release_placeholders(matchings: &mut [Matching; 2]) {
    let base = matchings[0].old;
    for old in base.subtree(ROOT).filter(|&at| base.entry(at).is_placeholder) {
        let is_used_up = |it: &Matching| {
            it.to_new[old].is_none_or(|new| {
                it.new.subtree(new).skip(1).any(|at| !it.new.entry(at).words.is_empty())
            })
        };
        if matchings.iter().all(is_used_up) {
            for matching in matchings.iter_mut() {
                base.subtree(old).for_each(|at| matching.unpair(at));
            }
        }
    }
}

/// An entry that both sides seem to have deleted may live on in one, moved and edited. To take
/// that for a new entry would undo the other side's deletion.
pub fn find_survivors(matchings: &mut [Matching; 2]) {
    let base = matchings[0].old;
    let is_gone = |&old: &usize| matchings.iter().all(|it| it.to_new[old].is_none());
    let gone: Vec<_> = base.subtree(ROOT).filter(is_gone).collect();
    for matching in matchings.iter_mut().filter(|_| !gone.is_empty()) {
        let side = matching.new;
        let mut holders = HashMap::<_, Vec<_>>::new();
        for new in side.subtree(ROOT).filter(|&at| matching.to_old[at].is_none()) {
            for stem in stems(side, new) {
                let holders = holders.entry((side.entry(new).kind, stem)).or_default();
                holders.extend((holders.len() < MAX_CANDIDATES).then_some(new));
            }
        }
        for &old in &gone {
            let (entry, before) = (base.entry(old), stems(base, old));
            let known = before.iter().filter_map(|&stem| holders.get(&(entry.kind, stem)));
            let mut candidates: Vec<_> = known.flatten().copied().collect();
            candidates.sort_unstable();
            candidates.dedup();
            for new in candidates {
                let home = (Some(side.entry(new).parent), side.entry(new).list);
                let can_reach = side.entry(new).role == entry.role
                    && (base.is_free(old) || home == (matching.to_new[entry.parent], entry.list));
                if can_reach
                    && matching.to_new[old].is_none()
                    && overlap(before.clone(), stems(side, new))
                {
                    matching.pair(old, new, Grade::Guess);
                }
            }
        }
    }
}

fn stems(document: &Document, index: usize) -> Vec<Stem> {
    let mut stems: Vec<_> =
        document.body(index).flat_map(|at| &document.entry(at).stems).copied().collect();
    stems.sort_unstable();
    stems.dedup();
    stems
}
