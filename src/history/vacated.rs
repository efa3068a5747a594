//! IDs that a line of work has let go of.
//!
//! Without `AUTOINCREMENT`, a deleted row's ID goes to the next insert if it was above all that
//! remain, or to a row that a merge brings. Two states alone would show that as an edit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::plan::Name;

/// What happened to IDs between a parent and its child, by table name in lower case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vacated(BTreeMap<String, Turnover>);

/// The rows of one table that a child has, and its parent has not.
#[derive(Clone, Default)]
pub struct Gains {
    /// The IDs of those that are new to the parent's line.
    pub new: BTreeSet<i64>,
    /// Those that the line had deleted: from the ID that each had to the one that it has.
    pub restored: BTreeMap<i64, i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Turnover {
    /// Whatever had one of these IDs in the parent, or before it, does not have it in the child.
    vacated: Ranges,
    /// Rows that are back under their own IDs, and those that are back under another.
    restored: Ranges,
    moved: BTreeMap<i64, i64>,
}

/// The first and last ID of each, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Ranges(Vec<(i64, i64)>);

impl Ranges {
    /// They must come in order.
    fn push(&mut self, first: i64, last: i64) {
        match self.0.last_mut() {
            Some((_, end)) if *end + 1 == first => *end = last,
            _ => self.0.push((first, last)),
        }
    }

    fn contains(&self, id: i64) -> bool {
        let next = self.0.partition_point(|(_, last)| *last < id);
        self.0.get(next).is_some_and(|(first, _)| *first <= id)
    }
}

impl Vacated {
    /// Notes what happened in a table, whose last ID `was` one in the parent and `is` one now.
    pub fn add(&mut self, table: &str, was: Option<i64>, is: Option<i64>, gains: &Gains) {
        let mut turnover = Turnover::default();
        // The IDs above the parent's last were vacated when that fell, if they were ever used.
        for &id in gains.new.iter().filter(|id| Some(**id) <= is.min(was)) {
            turnover.vacated.push(id, id);
        }
        if let Some(was) = was.filter(|_| is < was) {
            turnover.vacated.push(is.map_or(i64::MIN, |id| id + 1), was);
        }
        for (&old, &new) in &gains.restored {
            if old == new {
                turnover.restored.push(old, old);
            } else {
                turnover.moved.insert(old, new);
            }
        }
        if !turnover.vacated.0.is_empty() || !gains.restored.is_empty() {
            self.0.insert(table.into(), turnover);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: &Name) -> bool {
        let Name::Id(table, id) = name else { return false };
        self.0.get(table).is_some_and(|turnover| turnover.vacated.contains(*id))
    }

    /// What the row that had lost the ID `old` is called, if it is back.
    pub fn restored(&self, old: &Name) -> Option<Name> {
        let Name::Id(table, old) = old else { return None };
        let Turnover { restored, moved, .. } = self.0.get(table)?;
        let new = if restored.contains(*old) { old } else { moved.get(old)? };
        Some(Name::Id(table.clone(), *new))
    }

    /// Each table, with the first and last of a run of vacated IDs.
    pub fn ranges(&self) -> impl Iterator<Item = (&str, (i64, i64))> {
        self.0.iter().flat_map(|(name, it)| it.vacated.0.iter().map(|ids| (name.as_str(), *ids)))
    }
}
