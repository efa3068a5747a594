//! Changes to derived rows of the merged state, on their way to becoming a step.

use std::collections::{BTreeMap, HashSet};

use super::TableRules;
use crate::merge::attempt::Findings;
use crate::plan::{Place, RowChange, Step, TableChange};
use crate::sqlite::{Database, Row, Value};

pub struct Edits<'e> {
    pub merged: &'e Database,
    pub findings: &'e mut Findings,
    changes: BTreeMap<String, (Vec<RowChange>, Changed)>,
}

/// The rows by their rowid and their identity, since a table may lack either.
type Changed = HashSet<(Option<i64>, Vec<Value>)>;

impl<'e> Edits<'e> {
    pub fn new(merged: &'e Database, findings: &'e mut Findings) -> Self {
        Self { merged, findings, changes: BTreeMap::new() }
    }

    /// False if that is no change, or the row has had one already.
    pub fn change(
        &mut self,
        rules: &TableRules<'_>,
        before: Option<Row>,
        after: Option<Row>,
    ) -> bool {
        let Some(row) = before.as_ref().or(after.as_ref()).filter(|_| before != after) else {
            return false;
        };
        let (changes, done) = self.changes.entry(rules.name.clone()).or_default();
        if before.is_some() && !done.insert((row.rowid, rules.identity(row))) {
            return false;
        }
        self.findings.waive("derived", Place::Row(rules.name.clone(), rules.identity(row)));
        changes.push(RowChange { before, after });
        true
    }

    pub fn into_step(self) -> Step {
        let tables = &self.merged.schema.tables;
        let edit = |(name, (rows, _)): (String, _)| TableChange::edit(&tables[&name], rows);
        Step { tables: self.changes.into_iter().map(edit).collect(), ..Step::default() }
    }
}
