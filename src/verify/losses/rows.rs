//! The rows of one table that the target wrote, and what the plan leaves of them.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::{Losses, Naming, unasked, words};
use crate::Result;
use crate::plan::{Action, Place, RowChange, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Layout, Row, Table, Value};

pub fn check(
    losses: &Losses<'_>,
    name: &str,
    written: &Differ<'_>,
    source: &Database,
    result: &Database,
    changes: &[&TableChange],
) -> Result<()> {
    let Some(ours) = written.new.schema.table(name) else { return Ok(()) };
    let Some(table) = result.schema.table(name) else {
        let is_untouched = written.rows(name, &ours.layout())?.is_empty();
        return if is_untouched {
            Ok(())
        } else {
            Err(unasked(format_args!("the rows of {name}")))
        };
    };
    check_dropped_columns(losses, name, written, ours, table)?;
    let layout = table.layout();
    let rows = Rows {
        losses,
        name,
        layout: &layout,
        naming: (losses.naming)(table),
        ours,
        source,
        result,
    };
    // Either side may be too large to hold, so they are matched by hashes of their identities.
    let hasher = RandomState::new();
    let hash = |row: &Row| hasher.hash_one(rows.identity(row));
    let mut identities = HashSet::new();
    written.preview(name, &layout, &mut |change| {
        identities.extend(change.iter().flatten().map(hash));
        Ok(())
    })?;
    if identities.is_empty() {
        return Ok(());
    }
    let mut planned = Met { identities, hash: &hash, rows: RowDiff::default() };
    // The steps have been reconciled with the result, so they need not be read from it again.
    if changes.iter().all(|change| matches!(change.action, Action::Edit(_))) {
        for change in changes {
            change.each_row(|RowChange { before, after }| planned.add([before, after]))?;
        }
    } else {
        Differ::new(written.new, result)
            .each(name, &layout, &mut |it| planned.add(it.each_ref()))?;
    }
    let planned = RowDiff::cancelled(planned.rows.removed, planned.rows.added);
    if planned.is_empty() {
        return Ok(());
    }
    let identities = planned.removed.iter().chain(&planned.added).map(hash).collect();
    let mut wrote = Met { identities, hash: &hash, rows: RowDiff::default() };
    written.each(name, &layout, &mut |change| wrote.add(change.each_ref()))?;
    let wrote = RowDiff::cancelled(wrote.rows.removed, wrote.rows.added);
    rows.check(&wrote, &planned, table.autoincrement)
}

/// Gathers the changes to rows with certain identities.
struct Met<'a> {
    identities: HashSet<u64>,
    hash: &'a dyn Fn(&Row) -> u64,
    rows: RowDiff,
}

impl Met<'_> {
    fn add(&mut self, [before, after]: [&Option<Row>; 2]) -> Result<()> {
        if before.iter().chain(after).any(|row| self.identities.contains(&(self.hash)(row))) {
            self.rows.removed.extend(before.clone());
            self.rows.added.extend(after.clone());
        }
        Ok(())
    }
}

fn check_dropped_columns(
    losses: &Losses<'_>,
    name: &str,
    written: &Differ<'_>,
    ours: &Table,
    table: &Table,
) -> Result<()> {
    let layout = ours.layout();
    for (at, column) in
        layout.names().enumerate().filter(|(_, column)| table.column(column).is_none())
    {
        let RowDiff { removed, added } = written.rows(name, &layout)?;
        let cell = |row: &Row| (layout.key_of(&row.cells), row.cells[at].clone());
        let (old, default): (HashSet<_>, _) =
            (removed.iter().map(cell).collect(), &layout.defaults()?[at]);
        if added.iter().any(|row| row.cells[at] != *default && !old.contains(&cell(row))) {
            let place = Place::Column(name.into(), column.to_ascii_lowercase());
            losses.require(&place, format_args!("column {column} of {name}"))?;
        }
    }
    Ok(())
}

struct Rows<'a> {
    losses: &'a Losses<'a>,
    name: &'a str,
    /// The result's.
    layout: &'a Layout,
    naming: Naming,
    /// The table as the target has it.
    ours: &'a Table,
    source: &'a Database,
    result: &'a Database,
}

type Groups<'r> = HashMap<Vec<Value>, Vec<&'r Row>>;

impl Rows<'_> {
    fn identity(&self, row: &Row) -> Vec<Value> {
        let name = |&at: &usize| {
            if self.naming.ignores_case { row.cells[at].folded() } else { row.cells[at].clone() }
        };
        match &self.naming.columns[..] {
            [] => self.layout.key_of(&row.cells).unwrap_or_else(|| row.cells.to_vec()),
            columns => columns.iter().map(name).collect(),
        }
    }

    fn grouped<'r>(&self, rows: &'r [Row]) -> Groups<'r> {
        let mut groups = Groups::new();
        rows.iter().for_each(|row| groups.entry(self.identity(row)).or_default().push(row));
        groups
    }

    /// The columns that hold the target's work. The ID of a row that has a name does not.
    fn columns(&self) -> impl Iterator<Item = (usize, &str)> {
        let is_spare = |at| !self.naming.columns.is_empty() && self.layout.key == [at];
        self.layout
            .names()
            .enumerate()
            .filter(move |&(at, name)| !is_spare(at) && self.ours.column(name).is_some())
    }

    /// The row in `groups` that is another version of `row`.
    fn counterpart<'r>(&self, groups: &Groups<'r>, row: &Row) -> Option<&'r Row> {
        let (rows, key) = (groups.get(&self.identity(row))?, self.layout.key_of(&row.cells)?);
        let same =
            rows.iter().find(|other| self.layout.key_of(&other.cells).as_ref() == Some(&key));
        same.or(rows.first().filter(|_| rows.len() == 1)).copied()
    }

    /// The rows of `database` that have the same values as `row` in `columns`.
    fn find(&self, database: &Database, row: &Row, columns: &[(usize, &str)]) -> Result<Vec<Row>> {
        let Some(table) = database.schema.table(self.name) else { return Ok(Vec::new()) };
        let known = || columns.iter().filter(|(_, name)| table.column(name).is_some());
        let values: Vec<_> = known().map(|&(at, _)| row.cells[at].clone()).collect();
        let condition =
            if values.is_empty() { "1".into() } else { match_all(known().map(|it| it.1)) };
        let mut found =
            Reader::new(database, self.name, self.layout)?.matching(&condition, &values)?;
        found.retain(|other| known().all(|&(at, _)| other.cells[at] == row.cells[at]));
        Ok(found)
    }

    fn check(&self, wrote: &RowDiff, planned: &RowDiff, has_lasting_ids: bool) -> Result<()> {
        let [old, ours, gone, new] =
            [&wrote.removed, &wrote.added, &planned.removed, &planned.added]
                .map(|rows| self.grouped(rows));
        let is_in = |groups: &Groups<'_>, identity, row: &Row| {
            groups
                .get::<Vec<Value>>(identity)
                .map_or(0, |rows| rows.iter().filter(|it| it.cells == row.cells).count())
        };
        let refuse = |identity: &[Value]| {
            let key: Vec<_> = identity.iter().map(Value::literal).collect();
            Err(unasked(format_args!("row {:.80} of {}", key.join(", "), self.name)))
        };
        let is_allowed = |identity: &[Value]| {
            self.losses.allowed.contains(&Place::Row(self.name.into(), identity.into()))
        };
        for (identity, rows) in ours
            .iter()
            .filter(|(identity, _)| gone.contains_key(*identity) && !is_allowed(identity))
        {
            for row in rows.iter().filter(|row| is_in(&gone, identity, row) > 0) {
                let before = self.counterpart(&old, row);
                let is_kept = match self.counterpart(&new, row) {
                    Some(after) => self.keeps_cells(identity, before, row, after)?,
                    None => false,
                };
                // The target may only have written an old row anew, or the result have it under another ID.
                let columns: Vec<_> = self.columns().collect();
                let copies = |groups: &Groups<'_>| {
                    let is_same =
                        |it: &Row| columns.iter().all(|&(at, _)| it.cells[at] == row.cells[at]);
                    groups.get(identity).into_iter().flatten().filter(|it| is_same(it)).count()
                };
                if !is_kept
                    && copies(&old) < copies(&ours)
                    && self.find(self.result, row, &columns)?.len() < is_in(&ours, identity, row)
                {
                    return refuse(identity);
                }
            }
        }
        // A deletion is work too. But a name, or an ID that can be used again, may be a new row's.
        for (identity, rows) in new
            .iter()
            .filter(|(identity, _)| old.contains_key(*identity) && !ours.contains_key(*identity))
        {
            let is_back = |row: &&Row| {
                self.layout.key_of(&row.cells).is_some()
                    && (has_lasting_ids && self.naming.columns.is_empty()
                        || is_in(&old, identity, row) > 0)
            };
            if rows.iter().any(is_back) && !is_allowed(identity) {
                return refuse(identity);
            }
        }
        Ok(())
    }

    fn keeps_cells(
        &self,
        identity: &[Value],
        before: Option<&Row>,
        ours: &Row,
        after: &Row,
    ) -> Result<bool> {
        for (at, column) in self.columns() {
            let (old, own, new) =
                (before.map(|row| &row.cells[at]), &ours.cells[at], &after.cells[at]);
            let place =
                || Place::Cell(self.name.into(), identity.into(), column.to_ascii_lowercase());
            if old == Some(own) || new == own || self.losses.allowed.contains(&place()) {
                continue;
            }
            let (Some(own), Some(new)) = (own.as_text(), new.as_text()) else { return Ok(false) };
            let is_sources = || {
                let named = if self.naming.columns.is_empty() {
                    &self.layout.key
                } else {
                    &self.naming.columns
                };
                let columns: Vec<_> = self
                    .layout
                    .names()
                    .enumerate()
                    .filter(|it| it.0 == at || named.contains(&it.0))
                    .collect();
                Ok(!self.find(self.source, after, &columns)?.is_empty())
            };
            if !words::has_edit(
                old.and_then(Value::as_text).unwrap_or_default(),
                own,
                new,
                is_sources,
            )? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
