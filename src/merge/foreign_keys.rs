//! Finds foreign keys that the merge breaks. Those that a side had already broken are its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::application::Installation;
use super::attempt::{Attempt, Findings};
use super::draft::Draft;
use super::table::TableMerge;
use super::versions::show;
use crate::Result;
use crate::plan::{Conflict, ConflictKind, Place, Side, Step};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, ForeignKey, Layout, Row, Schema, Table, Value};

pub fn check(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    step: &Step,
    result: &Database,
    findings: &mut Findings,
) -> Result<()> {
    for (name, child) in &result.schema.tables {
        for key in Schema::foreign_keys(&result.connection, child)? {
            if step.table(name).is_none() && step.table(&key.parent).is_none() {
                continue;
            }
            let rules = app.rules(child, result);
            let values = |row: &Row| {
                key.columns
                    .iter()
                    .filter_map(|name| rules.layout.cell(row, name))
                    .cloned()
                    .collect()
            };
            let broken_link = |row: &Row| -> (_, Vec<Value>) { (rules.identity(row), values(row)) };
            let mut orphans = orphans(result, child, &rules.layout, &key)?;
            for side in Side::BOTH {
                let database = &attempt.state(side).database;
                if !orphans.is_empty() && declares(database, name, &key)? {
                    let known: HashSet<_> = self::orphans(database, child, &rules.layout, &key)?
                        .iter()
                        .map(broken_link)
                        .collect();
                    orphans.retain(|row| !known.contains(&broken_link(row)));
                }
            }
            let changes = step
                .table(name)
                .filter(|_| !orphans.is_empty())
                .map_or(&[][..], |change| &change.rows);
            let incoming: HashSet<_> =
                changes.iter().filter_map(|change| Some(&change.after.as_ref()?.cells)).collect();
            for row in orphans {
                let place = Place::Row(name.clone(), rules.identity(&row));
                let reason = format!("it refers to a row of {} that would be gone", key.parent);
                let mut conflict = Conflict::new(
                    ConflictKind::ForeignKeyViolation,
                    place,
                    rules.describe(&row),
                    reason,
                );
                conflict.last_resort.push(Place::Definition(name.clone()));
                let parent = match result.schema.table(&key.parent) {
                    Some(parent) => find_parent(attempt, app, parent, &key, &values(&row))?,
                    None => {
                        Some((Place::Table(key.parent.clone()), format!("table {}", key.parent)))
                    }
                };
                if let Some((place, subject)) = parent {
                    conflict.reason =
                        format!("it would be gone, but {} refers to it", conflict.subject);
                    (conflict.about, conflict.subject) = (place.clone(), subject);
                    conflict.places.push(place);
                }
                let shown = show(&rules.layout, std::slice::from_ref(&row));
                let versions = if incoming.contains(&row.cells) {
                    [None, shown, None]
                } else {
                    [None, None, shown]
                };
                findings.conflicts.push(conflict.showing(format!("row of {name}"), versions));
            }
        }
    }
    Ok(())
}

/// A choice that keeps a deleted row also keeps the rows that referred to it and were deleted by the
/// same side, such as the items of an order.
pub fn keep_children(attempt: &Attempt<'_>, draft: &mut Draft<'_>) -> Result<()> {
    let (tables, base) = (&draft.tables, &attempt.base.database);
    let mut children = HashMap::<_, Vec<_>>::new();
    for (name, child) in tables.iter().filter(|_| !draft.findings.conflicts.is_empty()) {
        let Some(table) = base.schema.table(name) else { continue };
        for key in Schema::foreign_keys(&base.connection, table)? {
            let Some(parent) = tables.get(&key.parent) else { continue };
            let Some(columns) = parent_columns(&parent.table, &key) else { continue };
            for deleter in Side::BOTH {
                let parents: HashMap<_, _> = deleted(parent, deleter, columns).collect();
                for (values, place) in deleted(child, deleter, &key.columns) {
                    let Some(parent) = parents.get(&values) else { continue };
                    children.entry((parent.clone(), deleter.index())).or_default().push(place);
                }
            }
        }
    }
    for conflict in draft.findings.conflicts.iter_mut().filter(|_| !children.is_empty()) {
        for deleter in Side::BOTH {
            let (mut waiting, mut found) = (conflict.places.clone(), BTreeSet::new());
            while let Some(place) = waiting.pop() {
                let below = children.get(&(place, deleter.index())).into_iter().flatten();
                waiting.extend(below.filter(|it| found.insert(*it)).cloned());
            }
            conflict.along[deleter.other()].extend(found.into_iter().cloned());
        }
    }
    Ok(())
}

/// The rows that only `deleter` has deleted, each with its values in these columns.
fn deleted<'t>(
    merge: &'t TableMerge<'_>,
    deleter: Side,
    columns: &'t [String],
) -> impl Iterator<Item = (Vec<Option<&'t Value>>, Place)> {
    merge.rows.iter().filter_map(move |(identity, versions)| {
        let is_deleted =
            versions.side(deleter).is_empty() && !versions.side(deleter.other()).is_empty();
        let row = versions.base.first().filter(|_| is_deleted)?;
        let values = columns.iter().map(|name| merge.rules.layout.cell(row, name)).collect();
        Some((values, Place::Row(merge.rules.name.clone(), identity.clone())))
    })
}

fn declares(database: &Database, table: &str, key: &ForeignKey) -> Result<bool> {
    let keys =
        database.schema.table(table).map(|table| Schema::foreign_keys(&database.connection, table));
    Ok(keys.transpose()?.is_some_and(|keys| keys.contains(key)))
}

fn parent_columns<'a>(parent: &'a Table, key: &'a ForeignKey) -> Option<&'a [String]> {
    let columns = if key.parent_columns.is_empty() { &parent.key } else { &key.parent_columns };
    (columns.len() == key.columns.len() && columns.iter().all(|name| parent.column(name).is_some()))
        .then_some(columns)
}

fn orphans(
    database: &Database,
    child: &Table,
    layout: &Layout,
    key: &ForeignKey,
) -> Result<Vec<Row>> {
    let own = |column: &String| format!("{}.{}", quote(&child.name), quote(column));
    let mut conditions: Vec<_> =
        key.columns.iter().map(|column| format!("{} IS NOT NULL", own(column))).collect();
    if let Some(columns) =
        database.schema.table(&key.parent).and_then(|parent| parent_columns(parent, key))
    {
        // The unary plus leaves the comparison to the parent's type and collation, as SQLite does.
        let pairs = columns
            .iter()
            .zip(&key.columns)
            .map(|(to, from)| format!("\" parent\".{} = +{}", quote(to), own(from)));
        let pairs = pairs.collect::<Vec<_>>().join(" AND ");
        conditions.push(format!(
            "NOT EXISTS (SELECT 1 FROM {} AS \" parent\" WHERE {pairs})",
            quote(&key.parent)
        ));
    }
    Reader::new(database, &child.name, layout)?.matching(&conditions.join(" AND "), &[])
}

/// The row that `values` refer to on the side that still has it.
fn find_parent(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    parent: &Table,
    key: &ForeignKey,
    values: &[Value],
) -> Result<Option<(Place, String)>> {
    for database in [&attempt.target.database, &attempt.source.database] {
        let columns =
            database.schema.table(&key.parent).and_then(|table| parent_columns(table, key));
        let Some(columns) = columns.filter(|columns| columns.len() == values.len()) else {
            continue;
        };
        let rules = app.rules(parent, database);
        if let Some(row) = Reader::new(database, &key.parent, &rules.layout)?
            .matching(&match_all(columns), values)?
            .first()
        {
            let place = Place::Row(key.parent.clone(), rules.identity(row));
            return Ok(Some((place, rules.describe(row))));
        }
    }
    Ok(None)
}
