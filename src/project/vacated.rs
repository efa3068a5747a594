//! IDs that a line of work has let go of.
//!
//! Without `AUTOINCREMENT`, a deleted row's ID goes to the next insert if it was above all that
//! remain, or to a row that a merge brings. Two states alone would show that as an edit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::plan::Name;
use crate::sqlite::Database;

/// By table name in lower case.
pub type IdsByTable = BTreeMap<String, BTreeSet<i64>>;

/// What happened to IDs between a parent and its child. Tables go by their names in lower case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vacated {
    /// Whatever had one of these IDs in the parent, or before it, does not have it in the child.
    /// The first and last of each range, in order.
    ranges: BTreeMap<String, Vec<(i64, i64)>>,
    /// Rows whose IDs had been vacated, and that a merge kept all the same: from each ID to the new.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    kept: BTreeMap<String, BTreeMap<i64, i64>>,
}

/// A snapshot, one of its parents, and what was vacated between the two.
pub type Vacancy = (i64, i64, Vacated);

impl Vacated {
    /// `filled` are the IDs that went to a row that `parent` does not have under them.
    pub fn between(parent: &Database, child: &Database, filled: &IdsByTable) -> Result<Self> {
        let mut tables = BTreeMap::new();
        for (name, table) in child.schema.tables.iter().filter(|(_, table)| table.reuses_ids()) {
            let old = parent.schema.table(name).filter(|old| old.reuses_ids());
            let Some(was) = old.map_or(Ok(None), |old| parent.last_id(old))? else { continue };
            let is = child.last_id(table)?;
            // The IDs above the parent's last were vacated when that fell, if they were ever used.
            let gaps =
                filled.get(name).into_iter().flatten().filter(|id| Some(**id) <= is.min(Some(was)));
            let top = (is < Some(was)).then(|| (is.map_or(i64::MIN, |id| id + 1), was));
            let mut ranges = Vec::<(i64, i64)>::new();
            for (first, last) in gaps.map(|id| (*id, *id)).chain(top) {
                match ranges.last_mut() {
                    Some((_, end)) if *end + 1 == first => *end = last,
                    _ => ranges.push((first, last)),
                }
            }
            tables.extend((!ranges.is_empty()).then(|| (name.clone(), ranges)));
        }
        Ok(Self { ranges: tables, kept: BTreeMap::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.kept.is_empty()
    }

    pub fn keep(&mut self, old: &Name, new: &Name) {
        if let (Name::Id(table, old), Name::Id(_, new)) = (old, new) {
            self.kept.entry(table.clone()).or_default().insert(*old, *new);
        }
    }

    /// What the row that had lost the ID `old` is called again, if it was kept.
    pub fn kept(&self, old: &Name) -> Option<Name> {
        let Name::Id(table, old) = old else { return None };
        Some(Name::Id(table.clone(), *self.kept.get(table)?.get(old)?))
    }

    pub fn contains(&self, name: &Name) -> bool {
        let Name::Id(table, id) = name else { return false };
        self.ranges.get(table).is_some_and(|ranges| {
            let next = ranges.partition_point(|(_, last)| last < id);
            ranges.get(next).is_some_and(|(first, _)| first <= id)
        })
    }

    /// The rows of `database` that have one of these IDs.
    pub fn rows_in(&self, database: &Database) -> Result<Vec<Name>> {
        let mut found = Vec::new();
        for (name, ranges) in &self.ranges {
            let Some(table) = database.schema.table(name).filter(|table| table.reuses_ids()) else {
                continue;
            };
            for (first, last) in ranges {
                let ids = database.ids(table, *first..=*last)?;
                found.extend(ids.into_iter().map(|id| Name::Id(name.clone(), id)));
            }
        }
        Ok(found)
    }
}
