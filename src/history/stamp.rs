//! Which writes have reached one place, and which of them are in force.
//!
//! A write is named by the snapshot that first had it. Equal values prove nothing, as two branches
//! may both have deleted a row; equal stamps do.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::Id;
use crate::plan::{Side, Sides};

pub type Writes = BTreeSet<Id>;

#[derive(Clone, Default, PartialEq)]
pub struct Stamp(BTreeMap<Id, Standing>);

#[derive(Clone, Default, PartialEq)]
struct Standing {
    /// How often the write was taken out or put back. It is in force while that is even.
    turns: u32,
    /// The sources of the merges whose undoing made the last turn. They may turn it back.
    owed: BTreeSet<Id>,
}

impl Standing {
    fn is_in_force(&self) -> bool {
        self.turns.is_multiple_of(2)
    }
}

/// What the branches of a merge may insist on.
pub trait Rights {
    /// Whether the side made this write, or was forked from a branch other than `main` that did.
    fn is_author(&self, side: Side, write: Id) -> bool;

    /// Whether the side is the branch that this snapshot was taken of, or such a fork of it.
    fn is_owed(&self, side: Side, source: Id) -> bool;
}

impl Stamp {
    pub fn in_force(&self) -> Writes {
        self.0.iter().filter(|(_, it)| it.is_in_force()).map(|(write, _)| *write).collect()
    }

    pub fn write(&mut self, id: Id) {
        self.0.insert(id, Standing::default());
    }

    /// Takes back what a run did between these stamps. `source` is the snapshot that it merged.
    pub fn undo(&mut self, before: &Self, after: &Self, source: Option<Id>) {
        let (before, after) = (before.in_force(), after.in_force());
        for write in before.symmetric_difference(&after) {
            let standing = self.0.entry(*write).or_default();
            if standing.is_in_force() == after.contains(write) {
                *standing =
                    Standing { turns: standing.turns + 1, owed: source.into_iter().collect() };
            }
        }
    }

    /// The later turn of each write wins, unless a side has the right to the earlier one.
    pub fn join(sides: Sides<&Self>, rights: &dyn Rights) -> Self {
        let mut joined = sides.target.clone();
        for (&write, theirs) in &sides.source.0 {
            let ours = joined.0.entry(write).or_insert(theirs.clone());
            if ours.turns == theirs.turns {
                let is_final =
                    ours.is_in_force() && (ours.owed.is_empty() || theirs.owed.is_empty());
                ours.owed = if is_final { BTreeSet::new() } else { &ours.owed | &theirs.owed };
                continue;
            }
            let behind = if theirs.turns < ours.turns { Side::Source } else { Side::Target };
            let (earlier, later) = behind.pick((theirs, &*ours), (&*ours, theirs));
            let insists = |side, own: &Standing| own.is_in_force() && rights.is_author(side, write);
            let turns = match later.is_in_force() {
                false if insists(behind, earlier) => 1,
                // An author overrules what is owed to others, and for good.
                true if insists(behind, earlier) || insists(behind.other(), later) => {
                    2 * u32::from(!later.owed.is_empty())
                }
                is_in_force if is_in_force == earlier.is_in_force() => 0,
                _ => u32::from(later.owed.iter().any(|source| rights.is_owed(behind, *source))),
            };
            let owed = if turns == 0 { later.owed.clone() } else { BTreeSet::new() };
            *ours = Standing { turns: later.turns + turns, owed };
        }
        joined
    }

    /// Puts back the writes of a side whose value a merge has kept, since that may rest on them.
    pub fn put_back(&mut self, side: &Self) {
        for write in &side.in_force() - &self.in_force() {
            let turns = self.0[&write].turns + 1;
            self.0.insert(write, Standing { turns, owed: BTreeSet::new() });
        }
    }

    /// The writes of a base from which a three-way merge of `sides` leads to this stamp: those that
    /// both have, and those that one is to lose.
    pub fn base_for(&self, sides: Sides<&Self>) -> Writes {
        let Sides { source, target } = sides.map(Self::in_force);
        &(&source & &target) | &(&(&source | &target) - &self.in_force())
    }

    /// The writes that are in force here, and that `other` has taken out.
    pub fn undone_in(&self, other: &Self) -> Writes {
        let is_out = |write: &Id| other.0.get(write).is_some_and(|it| !it.is_in_force());
        self.in_force().into_iter().filter(is_out).collect()
    }
}
