//! The step that leads from one state of a database to another.

use super::{Action, RowChange, Step, TableChange};
use crate::Result;
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::{Database, Table};

impl From<RowDiff> for Vec<RowChange> {
    fn from(RowDiff { removed, added }: RowDiff) -> Self {
        let deletes = removed.into_iter().map(|row| RowChange { before: Some(row), after: None });
        let inserts = added.into_iter().map(|row| RowChange { before: None, after: Some(row) });
        deletes.chain(inserts).collect()
    }
}

impl TableChange {
    /// Makes the table anew, as it is in `database`.
    pub fn replace(database: &Database, table: &Table) -> Result<Self> {
        let added = Reader::new(database, &table.name, &table.layout())?.all()?;
        let rows = RowDiff { removed: Vec::new(), added }.into();
        Ok(Self::new(table, Action::Replace, rows))
    }
}

impl Step {
    /// What the page diff takes the difference to be.
    pub fn between(old: &Database, new: &Database) -> Result<Self> {
        let (differ, mut tables) = (Differ::new(old, new), Vec::new());
        for (name, table) in &new.schema.tables {
            tables.push(match differ.comparable(name) {
                Some(_) => TableChange::edit(table, differ.rows(name, &table.layout())?.into()),
                None => TableChange::replace(new, table)?,
            });
        }
        for table in old.schema.tables.values().filter(|at| new.schema.table(&at.name).is_none()) {
            tables.push(TableChange::new(table, Action::Drop, Vec::new()));
        }
        let only_in = |a: &Database, b: &Database| {
            let objects = a.schema.objects.iter();
            let own = objects.filter(|(key, object)| b.schema.objects.get(key) != Some(object));
            own.map(|(_, object)| object.clone()).collect()
        };
        let (dropped_objects, created_objects) = (only_in(old, new), only_in(new, old));
        let version = new.user_version()?;
        Ok(Self {
            renames: Vec::new(),
            tables,
            dropped_objects,
            created_objects,
            counters: new.counters()?,
            user_version: (old.user_version()? != version).then_some(version),
        })
    }
}
