//! Weighs the claims that the two sides of a merge disagree about, one place at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::Id;
use super::records::{Claim, Claims, Undo};
use super::sites::{Digest, Spot};
use crate::plan::{Place, Side, Sides};

/// One undo's part in a [`Case`].
pub struct Entry {
    pub undo: Id,
    /// The position of the place in that undo's list.
    pub at: usize,
    /// From the state with the work to the one without it.
    pub spot: Spot,
    pub work: Option<Digest>,
    pub undone: Option<Digest>,
}

/// A place about whose claims the base and the sides do not all agree.
#[derive(Default)]
pub struct Case {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub base: Option<Digest>,
    pub sides: Sides<Option<Digest>>,
    /// What each side calls the place, if it still has what the base has there.
    pub names: Sides<Option<Place>>,
}

/// What is to be done to the base at one place.
#[derive(Default)]
pub struct Corrections<'a> {
    /// Work that both sides have got back, so that it is common to them again. Newest first.
    pub restore: Vec<&'a Entry>,
    /// Undos of one side's work by the other. Taken out of the base too, the work is new again.
    pub withdraw: Vec<&'a Entry>,
    pub is_in_doubt: bool,
}

/// The claims of a merge's three states.
pub struct Evidence<'a> {
    pub base: &'a Claims,
    pub sides: Sides<&'a Claims>,
    pub undos: &'a BTreeMap<Id, Undo>,
    pub keeps: &'a dyn Fn(Side, Claim) -> bool,
}

impl Entry {
    pub fn open_in(&self, claims: &Claims) -> BTreeSet<Claim> {
        let all = Claim(self.undo, self.at, 0)..=Claim(self.undo, self.at, usize::MAX);
        claims.open.range(all).copied().collect()
    }

    fn is_doubted_in(&self, claims: &Claims) -> bool {
        claims.doubts.contains(&(self.undo, self.at))
    }
}

impl Case {
    /// `claims` starts as those of both sides. This closes the ones that the merge answers.
    pub fn weigh(&self, evidence: &Evidence<'_>, claims: &mut Claims) -> Corrections<'_> {
        let (mut corrections, mut base) = (Corrections::default(), self.base);
        for entry in self.entries.iter().rev() {
            let is_answered = !entry.open_in(evidence.base).is_empty()
                && evidence.sides.iter().all(|side| entry.open_in(side).is_empty());
            let was_conflict = evidence.undos[&entry.undo].places[entry.at].was_conflict;
            if is_answered && !was_conflict && entry.work.is_some() && base == entry.undone {
                base = entry.work;
                corrections.restore.push(entry);
            }
        }
        for side in Side::BOTH {
            self.weigh_side(side, base, evidence, claims, &mut corrections);
        }
        corrections.withdraw.sort_by_key(|entry| entry.undo);
        corrections.withdraw.dedup_by_key(|entry| entry.undo);
        corrections
    }

    /// For the claims that only `side` has open.
    fn weigh_side<'a>(
        &'a self,
        side: Side,
        base: Option<Digest>,
        evidence: &Evidence<'_>,
        claims: &mut Claims,
        corrections: &mut Corrections<'a>,
    ) {
        let (own, other) = (evidence.sides[side], evidence.sides[side.other()]);
        let (value, theirs) = (self.sides[side], self.sides[side.other()]);
        let only = |entry: &Entry, a, b| &entry.open_in(a) - &entry.open_in(b);
        let is_undone_too =
            self.entries.iter().any(|it| it.undone == theirs && !only(it, other, own).is_empty());
        let has_acted = theirs != base
            || self.entries.iter().any(|it| !only(it, evidence.base, other).is_empty());
        // The other side made, by a write of its own, what the undo made.
        let is_rewritten = value == theirs && has_acted && !is_undone_too;
        for entry in &self.entries {
            let (old, new): (Vec<_>, Vec<_>) =
                only(entry, own, other).into_iter().partition(|it| evidence.base.open.contains(it));
            let keeps = |claim: &Claim| (evidence.keeps)(side.other(), *claim);
            let (is_kept, had_work) = (new.iter().any(keeps), base == entry.work);
            let is_answered = |claim: &&Claim| match value == theirs {
                true => is_rewritten && had_work,
                false => keeps(claim) || is_kept && had_work,
            };
            for claim in old.iter().filter(|_| !is_undone_too).chain(new.iter().filter(is_answered))
            {
                claims.open.remove(claim);
            }
            claims
                .doubts
                .extend((is_rewritten && !new.is_empty()).then_some((entry.undo, entry.at)));
            if is_kept && value != base {
                match is_undone_too || entry.is_doubted_in(own) {
                    true => corrections.is_in_doubt = true,
                    false => corrections.withdraw.push(entry),
                }
            } else if is_kept && !is_undone_too && !entry.is_doubted_in(own) {
                // Both sides wrote the same, and the merge made more of it, as of two counts.
                let was_conflict = evidence.undos[&entry.undo].places[entry.at].was_conflict;
                let was_blended = base == entry.undone && entry.work.is_some() && !had_work;
                if base.is_some() && was_blended && !was_conflict {
                    corrections.withdraw.push(entry);
                }
            }
            // This side's emptiness may be a deletion, which the base cannot show.
            corrections.is_in_doubt |= value.is_none()
                && base.is_none()
                && entry.is_doubted_in(own)
                && !entry.is_doubted_in(other);
        }
    }

    /// Closes the claims whose work is in the `result` of the merge.
    pub fn review(&self, result: Option<Digest>, claims: &mut Claims) {
        for entry in &self.entries {
            let open = entry.open_in(claims);
            if result == entry.work && entry.work != entry.undone {
                open.iter().for_each(|claim| _ = claims.open.remove(claim));
            } else if !open.is_empty() && entry.undone.is_none() && result.is_some() {
                claims.doubts.insert((entry.undo, entry.at));
            }
        }
    }
}
