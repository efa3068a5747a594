//! Decides what becomes of each table, and gathers the rows that either side changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::application::Installation;
use super::attempt::{Attempt, Findings};
use super::counters::Ids;
use super::live::Flow;
use super::rules::{Columns, Role};
use super::rulings::Likeness;
use super::table::{TableMerge, Tables};
use super::virtual_tables::Shadows;
use super::{definitions, streaming};
use crate::Result;
use crate::plan::{Action, Conflict, ConflictKind, Place, RowChange, Side, Sides, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff, Spot};
use crate::sqlite::sql::quote;
use crate::sqlite::{Row, Table, Value};

pub fn shape<'a>(
    attempt: &Attempt<'_>,
    app: &'a dyn Installation,
    shadows: &Shadows,
    findings: &mut Findings,
) -> Result<Tables<'a>> {
    let names: BTreeSet<_> =
        attempt.databases().iter().flat_map(|database| database.schema.tables.keys()).collect();
    Side::BOTH.into_iter().for_each(|side| attempt.differ(side).read_ahead());
    let (mut tables, mut streamed) = (BTreeMap::new(), streaming::choose(attempt, app)?);
    for name in names {
        let [base, source, target] = attempt.definitions(name);
        let (place, streamed) = (
            Place::Table(name.clone()),
            Sides { source: streamed.source.remove(name), target: streamed.target.remove(name) },
        );
        let spots = Sides::from_fn(|side| streamed[side].as_ref().map_or(&[][..], |it| &it.spots));
        let ruled = shadows.sides.get(name).copied().or(attempt.rulings.side(&place));
        let merged = match (ruled, source, target) {
            (None, Some(source), Some(target))
                if source.has_same_key(target)
                    && base.is_none_or(|base| base.has_same_key(target))
                    && !attempt.rulings.is_disputed(&place) =>
            {
                let table =
                    definitions::merge(attempt, app, name, (base, source, target), findings)?;
                Some(by_row(attempt, app, (name, spots), table)?)
            }
            _ => match ruled.map_or_else(|| pick_whole(attempt, app, name, findings), Ok)? {
                Side::Source => from_source(
                    attempt,
                    app,
                    (name, spots.source),
                    shadows.recreated.contains(name),
                )?,
                Side::Target => None,
            },
        };
        let Some(mut merged) = merged else { continue };
        merged.has_work |= base != source;
        merged.streamed = streamed;
        tables.insert(name.clone(), merged);
    }
    Ok(tables)
}

/// For a table that one side lacks, or whose rows have no identity in common.
fn pick_whole(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    name: &str,
    findings: &mut Findings,
) -> Result<Side> {
    let versions @ [base, source, target] = attempt.definitions(name);
    let is_base = |side: Side| -> Result<bool> {
        let rows_matter = !app.is_volatile_table(name);
        Ok(side.pick(source, target) == base
            && !(rows_matter && attempt.differ(side).table_differs(name)?))
    };
    // Orders are the live site's work even if they are older than the branch.
    let select = format!("SELECT 1 FROM {} LIMIT 1", quote(name));
    let drops_live_rows = attempt.flow == Flow::ToLive
        && source.is_none()
        && target.is_some()
        && app.is_live_table(name)
        && attempt.target.database.value(&select, &[])?.is_some();
    let likeness = Likeness {
        sides: !Differ::new(&attempt.source.database, &attempt.target.database)
            .table_differs(name)?,
        source_is_base: is_base(Side::Source)?,
        target_is_base: !drops_live_rows && is_base(Side::Target)?,
    };
    let place = Place::Table(name.into());
    if app.is_volatile_table(name) && target == base {
        findings.waive("volatile", place.clone());
    }
    Ok(attempt.rulings.pick(&place, likeness).unwrap_or_else(|| {
        let reason = match versions.map(|table| table.is_some()) {
            _ if drops_live_rows => attempt.contrast(Side::Source, "dropped", "has live-only rows"),
            [_, false, _] => attempt.contrast(Side::Source, "dropped", "edited"),
            [_, _, false] => attempt.contrast(Side::Target, "dropped", "edited"),
            present => attempt.disagreement(present),
        };
        let conflict = Conflict::new(
            ConflictKind::SchemaTableConflict,
            place,
            format!("table {name}"),
            reason,
        );
        findings.conflicts.push(
            conflict.showing("definition", versions.map(|table| Some(table?.sql.as_str().into()))),
        );
        Side::Target
    }))
}

/// A table is altered in place if it only gains plain columns at its end, and rebuilt otherwise.
fn action(target: Option<&Table>, table: &Table) -> Action {
    match target.and_then(|target| table.appended_to(target)) {
        Some(columns) if columns.iter().all(|column| column.addable) => {
            Action::Edit(columns.into())
        }
        _ if target == Some(table) => Action::Edit(Vec::new()),
        _ => Action::Replace,
    }
}

fn begin<'a>(
    attempt: &Attempt<'_>,
    app: &'a dyn Installation,
    table: Table,
    action: Action,
) -> TableMerge<'a> {
    let rules = app.rules(&table, &attempt.target.database);
    TableMerge {
        table,
        action,
        rules,
        diffs: Default::default(),
        rows: BTreeMap::new(),
        streamed: Sides::default(),
        has_work: false,
    }
}

fn by_row<'a>(
    attempt: &Attempt<'_>,
    app: &'a dyn Installation,
    (name, streamed): (&str, Sides<&[Spot]>),
    table: Table,
) -> Result<TableMerge<'a>> {
    let [base, source, target] = attempt.definitions(name);
    let action = action(target, &table);
    let mut merged = begin(attempt, app, table, action);
    let Columns { layout, roles, .. } = &mut **merged.rules;
    for (side, definition) in [(Side::Source, source), (Side::Target, target)] {
        merged.diffs[side] = attempt.differ(side).rows_but(name, layout, streamed[side])?;
        // A column that one side dropped, and that was kept all the same, has the other's values.
        for (column, role) in layout.names().zip(roles.iter_mut()) {
            let has =
                |table: Option<&Table>| table.is_some_and(|table| table.column(column).is_some());
            if has(base) && !has(definition) {
                *role = Role::From(side.other());
            }
        }
    }
    merged.rules.find_backfills(&attempt.base.database, &merged.diffs)?;
    Ok(merged)
}

/// Makes the table as it is in the source, by merging as if the target were the base.
fn from_source<'a>(
    attempt: &Attempt<'_>,
    app: &'a dyn Installation,
    (name, streamed): (&str, &[Spot]),
    recreate: bool,
) -> Result<Option<TableMerge<'a>>> {
    let [_, source, target] = attempt.definitions(name);
    let Some(source) = source else {
        return Ok(target.map(|table| begin(attempt, app, table.clone(), Action::Drop)));
    };
    let action = if recreate { Action::Replace } else { action(target, source) };
    let mut merged = begin(attempt, app, source.clone(), action);
    let differ = Differ::new(&attempt.target.database, &attempt.source.database);
    merged.diffs.source = differ.rows_but(name, &merged.rules.layout, streamed)?;
    Ok(Some(merged))
}

/// `None` if the target stays as it is.
pub fn change(
    attempt: &Attempt<'_>,
    merge: &TableMerge<'_>,
    ids: &mut Ids,
) -> Result<Option<TableChange>> {
    let mut rows: Vec<_> =
        merge.rows.values().flat_map(|versions| versions.changes(&merge.rules.layout)).collect();
    if let Some(position) = merge.rules.roles.iter().position(|role| *role == Role::Surrogate) {
        free_surrogates(attempt, merge, position, &mut rows, ids)?;
    }
    let action = match &merge.action {
        Action::Edit(columns)
            if columns.is_empty() && rows.is_empty() && merge.streamed.source.is_none() =>
        {
            return Ok(None);
        }
        action => action.clone(),
    };
    Ok(Some(TableChange {
        streamed: merge.streamed.source.clone(),
        ..TableChange::new(&merge.table, action, rows)
    }))
}

/// Nothing refers to an option's or a meta row's ID, so one that is taken is simply replaced.
fn free_surrogates(
    attempt: &Attempt<'_>,
    merge: &TableMerge<'_>,
    position: usize,
    rows: &mut [RowChange],
    ids: &mut Ids,
) -> Result<()> {
    let id = |row: &Option<Row>| row.as_ref().map(|row| row.cells[position].clone());
    let mut moving: Vec<_> =
        rows.iter_mut().filter(|row| id(&row.before) != id(&row.after)).collect();
    let freed: HashSet<_> = moving.iter().filter_map(|row| id(&row.before)).collect();
    let target = Reader::new(&attempt.target.database, &merge.table.name, &merge.rules.layout)?;
    let condition = format!("{} = ?", quote(&merge.table.key[0]));
    let mut claimed = HashSet::new();
    for row in moving.iter_mut().filter_map(|row| row.after.as_mut()) {
        let id = &mut row.cells[position];
        let is_taken = !claimed.insert(id.clone())
            || !freed.contains(id)
                && !target.matching(&condition, std::slice::from_ref(id))?.is_empty();
        if is_taken && let Some(fresh) = ids.fresh(attempt.sides(), &merge.rules.name)? {
            *id = Value::Integer(fresh);
        }
    }
    Ok(())
}

/// The way for SQLite to copy the rows of a table that is made anew, if they need no other values
/// than it would give them.
pub fn rebuild(old: &Table, new: &Table) -> Option<Action> {
    let layout = new.layout();
    let (kept, added): (Vec<_>, Vec<_>) =
        layout.columns.iter().partition(|column| old.column(&column.name).is_some());
    let can_copy = new.shadow_of.is_none()
        && old.rowid == new.rowid
        && old.has_same_key(new)
        && !kept.is_empty()
        && added.iter().all(|column| column.addable);
    can_copy.then(|| Action::Rebuild(kept.into_iter().map(|it| it.name.clone()).collect()))
}

/// A replaced table lists all its rows, not only those that change.
pub fn list_all_rows(
    attempt: &Attempt<'_>,
    merge: &TableMerge<'_>,
    change: &mut TableChange,
) -> Result<()> {
    change.action = Action::Replace;
    let kept =
        Reader::new(&attempt.target.database, &change.table.name, &merge.rules.layout)?.all()?;
    let (before, after): (Vec<_>, Vec<_>) =
        change.rows.drain(..).map(|row| (row.before, row.after)).unzip();
    let all = RowDiff::cancelled(
        before.into_iter().flatten(),
        kept.into_iter().chain(after.into_iter().flatten()),
    );
    change
        .rows
        .extend(all.added.into_iter().map(|row| RowChange { before: None, after: Some(row) }));
    Ok(())
}
