//! Rewrites a state so that it uses the IDs and names that its things have on the other side.

use std::collections::{HashMap, HashSet};

use super::wordpress::{self, WordPress};
use super::{Mode, Setting, State, counters, rehearse_exactly};
use crate::Result;
use crate::plan::{Alias, Decision, RowChange, Step, TableChange};
use crate::sqlite::diff::{Differ, Reader};
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Schema, Table, Value};
use crate::tree::{FileChange, Trees};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// By a rule.
    Found,
    /// By keeping both sides of a conflict.
    Chosen,
    /// By an earlier merge into the source, which the target now follows.
    Earlier,
}

pub fn explain(alias: &Alias, origin: Origin) -> Decision {
    let decision = match alias {
        Alias::Id { table, from, to } if origin == Origin::Found => Decision::new(
            "unified",
            format!("row {from} of {table}"),
            format!("it is the other side's row {to}, and what refers to it follows"),
        ),
        Alias::Id { table, from, to } => Decision::new(
            "renumbered",
            format!("row {from} of {table}"),
            format!(
                "it is now {to}. Foreign keys and known references follow it; check any other place that holds the ID"
            ),
        ),
        Alias::Slug { table, id, from, to } => Decision::new(
            "renamed-slug",
            format!("row {id} of {table}"),
            format!("the slug {from} was taken, so it is now {to}; check links to it"),
        ),
        Alias::Widget { option, from, to, .. } => Decision::new(
            "renumbered-widget",
            format!("{option} {from}"),
            format!("the number was taken, so it is now {to}"),
        ),
        Alias::Upload { from, to, .. } => Decision::new(
            "renamed-upload",
            format!("file {from}"),
            format!("the name was taken, so it is now {to}"),
        ),
    };
    Decision { needs_attention: origin != Origin::Found, ..decision }
}

/// The aliases whose thing the base has. Where it has not, the old ID means something else.
pub fn still_needed(trees: &Trees, base: &State, aliases: &[Alias]) -> Result<Vec<Alias>> {
    let mut needed = Vec::new();
    for alias in aliases {
        let has_thing = match alias {
            Alias::Id { table, from, .. } => {
                needed.iter().any(|earlier| matches!(earlier, Alias::Id { table: t, to, .. } if t == table && to == from))
                    || has_row(&base.database, table, *from)?
            }
            _ => wordpress::has_aliased_thing(trees, base, alias)?,
        };
        needed.extend(has_thing.then(|| alias.clone()));
    }
    Ok(needed)
}

fn has_row(database: &Database, name: &str, id: i64) -> Result<bool> {
    let Some(table) = database.schema.table(name).filter(|table| table.keyed_by_rowid) else {
        return Ok(false);
    };
    let select = format!("SELECT 1 FROM {} WHERE {} = ?", quote(&table.name), quote(&table.key[0]));
    Ok(database.value(&select, &[Value::Integer(id)])?.is_some())
}

/// From each old ID to the last that it was given.
fn id_map(aliases: &[Alias]) -> HashMap<(&str, i64), i64> {
    let mut map = HashMap::new();
    for alias in aliases.iter().rev() {
        if let Alias::Id { table, from, to } = alias {
            let last = map.get(&(table.as_str(), *to)).copied().unwrap_or(*to);
            map.insert((table.as_str(), *from), last);
        }
    }
    map
}

/// `state` under `aliases`, and the step that takes its database there. Only rows that `other`
/// lacks can hold an old ID, so only those are read.
pub fn apply(
    setting: Setting<'_>,
    state: &State,
    other: &State,
    aliases: &[Alias],
) -> Result<(State, Step)> {
    let mut step = Step::default();
    if aliases.is_empty() {
        return Ok((state.clone(), step));
    }
    let wordpress = WordPress::detect(setting, Mode::Merge, [other, state, other]);
    let (database, ids) = (&state.database, id_map(aliases));
    let differ = Differ::new(&other.database, database);
    for (name, table) in &database.schema.tables {
        let rules = wordpress.rules(table, database);
        let id_columns = id_columns(database, table)?;
        let mut rows = Vec::new();
        for before in differ.rows(name, &rules.layout)?.added {
            let mut after = before.clone();
            for (column, referent) in &id_columns {
                let id = rules
                    .layout
                    .integer(&before, column)
                    .and_then(|id| ids.get(&(referent.as_str(), id)));
                if let Some((position, id)) = rules.layout.position(column).zip(id) {
                    after.cells[position] = before.cells[position].with_integer(*id);
                }
            }
            for (position, value) in
                rules.rewritten(&before, &mut |to| ids.get(&(to.table, to.id)).copied())
            {
                after.cells[position] = value;
            }
            aliases.iter().for_each(|alias| rules.rename(&mut after, alias));
            if after != before {
                rows.push(RowChange { before: Some(before), after: Some(after) });
            }
        }
        drop_duplicates(database, table, &mut rows)?;
        step.tables.extend((!rows.is_empty()).then(|| TableChange::edit(table, rows)));
    }
    counters::follow_rows(&mut step, database, database)?;

    let trees = setting.trees;
    let mut moves = Vec::new();
    for alias in aliases {
        if let Alias::Upload { from, to, .. } = alias
            && let Some(entry) = trees.entry(state.tree, from)?
        {
            if let Some((folder, content)) = state.folder.as_ref().zip(entry.content()) {
                trees.note_location(content, crate::tree::path::below(folder, from));
            }
            moves.push(FileChange { path: from.clone(), before: Some(entry.clone()), after: None });
            moves.push(FileChange { path: to.clone(), before: None, after: Some(entry) });
        }
    }
    let (database, tree) = (rehearse_exactly(database, &step)?, trees.edit(state.tree, &moves)?);
    Ok((State { database, tree, folder: state.folder.clone() }, step))
}

/// The columns that the schema declares to hold IDs, each with the table whose IDs they are.
fn id_columns(database: &Database, table: &Table) -> Result<Vec<(String, String)>> {
    let own = table.keyed_by_rowid.then(|| (table.key[0].clone(), table.name.to_ascii_lowercase()));
    let mut columns = Vec::from_iter(own);
    for key in Schema::foreign_keys(&database.connection, table)? {
        let Some(parent) =
            database.schema.table(&key.parent).filter(|parent| parent.keyed_by_rowid)
        else {
            continue;
        };
        let referred =
            if key.parent_columns.is_empty() { &parent.key } else { &key.parent_columns };
        let pairs = key
            .columns
            .iter()
            .zip(referred)
            .filter(|(_, to)| to.eq_ignore_ascii_case(&parent.key[0]));
        columns.extend(pairs.map(|(from, _)| (from.clone(), key.parent.clone())));
    }
    Ok(columns)
}

/// When two things become one, a row may take a key that is in use. The row that has it stays.
fn drop_duplicates(database: &Database, table: &Table, rows: &mut [RowChange]) -> Result<()> {
    let layout = table.layout();
    let key = |row: &Option<Row>| layout.key_of(&row.as_ref()?.cells);
    let mut moving: Vec<_> =
        rows.iter_mut().filter(|row| key(&row.before) != key(&row.after)).collect();
    let freed: HashSet<_> = moving.iter().filter_map(|row| key(&row.before)).collect();
    let (reader, mut claimed) = (Reader::new(database, &table.name, &layout)?, HashSet::new());
    for row in &mut moving {
        if let Some(key) = key(&row.after)
            && (!freed.contains(&key) && !reader.matching(&match_all(&table.key), &key)?.is_empty()
                || !claimed.insert(key))
        {
            row.after = None;
        }
    }
    Ok(())
}
