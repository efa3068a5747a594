//! Rewrites a state so that it uses the IDs and names that its things have on the other side.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::ErrorCode;

use super::rules::Rules;
use super::{Installation, Mode, Setting, State, counters, rehearse_exactly};
use crate::Result;
use crate::plan::{Alias, Decision, Name, RowChange, Step, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::sql::{match_all, quote, tokenize};
use crate::sqlite::{Database, Row, Schema, Scratch, Table};
use crate::tree::{FileChange, path};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// By a rule.
    Found,
    /// By keeping both sides of a conflict.
    Chosen,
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
    Decision { needs_attention: origin == Origin::Chosen, ..decision }
}

pub fn recall(alias: &Alias) -> Decision {
    let (subject, to) = match alias {
        Alias::Id { table, from, to } => (format!("row {from} of {table}"), to.to_string()),
        Alias::Widget { option, from, to, .. } => (format!("{option} {from}"), to.to_string()),
        Alias::Upload { from, to } | Alias::Slug { from, to, .. } => {
            (format!("file {from}"), to.to_string())
        }
    };
    Decision::new("alias", subject, format!("it is {to}, to agree with an earlier merge"))
}

/// The one list that does what `first` and then `second` do.
pub fn compose(first: &[Alias], second: &[Alias]) -> Vec<Alias> {
    let mut names = Alias::by_name(second);
    let onward = |(from, to)| (from, names.get(&to).cloned().unwrap_or(to));
    let followed: Vec<_> = first.iter().filter_map(Alias::names).map(onward).collect();
    names.extend(followed);
    let slugs = first.iter().chain(second).filter(|alias| alias.names().is_none());
    Alias::all(names).into_iter().chain(slugs.cloned()).collect()
}

/// The same as `aliases`, when they are carried out one by one.
fn in_sequence(aliases: &[Alias]) -> Vec<Alias> {
    let (slugs, names) = (
        aliases.iter().filter(|alias| alias.names().is_none()).cloned(),
        aliases.iter().filter_map(Alias::names).filter(|(from, _)| !matches!(from, Name::Id(..))),
    );
    let vacated: BTreeSet<_> = names.clone().map(|(from, _)| from).collect();
    let (mut now, mut later) = (Vec::new(), Vec::new());
    for (number, (from, to)) in (1..).zip(names) {
        let parked = match &from {
            _ if !vacated.contains(&to) => to.clone(),
            Name::Widget(table, option, _) => Name::Widget(table.clone(), option.clone(), -number),
            Name::Upload(file) => Name::Upload(path::join(
                path::split(file).0,
                format!("forkpress-moving-{number}").as_bytes(),
            )),
            Name::Id(..) => to.clone(),
        };
        now.push((from, parked.clone()));
        later.push((parked, to));
    }
    slugs.chain(Alias::all(now.into_iter().chain(later))).collect()
}

/// `state` under `aliases`, and the step that takes its database there. It reads the rows that one
/// of `others` lacks, and those whose foreign keys hold an old ID.
pub fn apply(
    setting: Setting<'_>,
    state: &State,
    others: &[&State],
    aliases: &[Alias],
) -> Result<(State, Step)> {
    let mut step = Step::default();
    if aliases.is_empty() {
        return Ok((state.clone(), step));
    }
    let app = setting.installation(Mode::Merge, [others[0], state, others[0]]);
    let (database, sequence) = (&state.database, in_sequence(aliases));
    let mut ids = HashMap::new();
    for alias in aliases {
        if let Alias::Id { table, from, to } = alias {
            ids.insert((table.as_str(), *from), *to);
        }
    }
    let differs: Vec<_> =
        others.iter().map(|other| Differ::new(&other.database, database)).collect();
    for (name, table) in &database.schema.tables {
        let rules = app.rules(table, database);
        let id_columns = id_columns(database, table)?;
        let renamed = |before: &Row| {
            let mut after = with_ids(&*rules, &id_columns, before, &mut |table, id| {
                ids.get(&(table, id)).copied()
            });
            sequence.iter().for_each(|alias| rules.rename(&mut after, alias));
            (after != *before).then_some(after)
        };
        let mut suspects = rules.rows_to_rename(database, aliases)?;
        let mut found = vec![referrers(database, &*rules, &id_columns, &ids)?];
        for differ in &differs {
            let mut diff = RowDiff::default();
            differ.each(name, &rules.layout, &mut |[old, new]| {
                for (row, rows) in [(old, &mut diff.removed), (new, &mut diff.added)] {
                    rows.extend(row.filter(|row| renamed(row).is_some()));
                }
                Ok(())
            })?;
            found.push(RowDiff::cancelled(diff.removed, diff.added).added);
        }
        for rows in found {
            suspects.extend(RowDiff::cancelled(suspects.clone(), rows).added);
        }
        let change = |row: Row| Some(RowChange { after: Some(renamed(&row)?), before: Some(row) });
        let mut rows = Vec::from_iter(suspects.into_iter().filter_map(change));
        drop_duplicates(database, table, &mut rows)?;
        step.tables.extend((!rows.is_empty()).then(|| TableChange::edit(table, rows)));
    }
    counters::follow_rows(&mut step, database, database)?;

    let trees = setting.trees;
    let relinked = super::linking_files::follow(&*app, trees, state, others, &sequence)?;
    let tree = trees.edit(state.tree, &relinked)?;
    let (mut moves, mut arrivals) = (Vec::new(), Vec::new());
    for alias in aliases {
        if let Alias::Upload { from, to, .. } = alias
            && let Some(entry) = trees.entry(tree, from)?
        {
            if let Some((folder, content)) = state.folder.as_ref().zip(entry.content()) {
                trees.note_location(content, folder.path_of(from));
            }
            moves.push(FileChange { path: from.clone(), before: Some(entry.clone()), after: None });
            arrivals.push(FileChange { path: to.clone(), before: None, after: Some(entry) });
        }
    }
    moves.append(&mut arrivals);
    let (database, tree) = (rehearse_exactly(database, &step)?, trees.edit(tree, &moves)?);
    Ok((State { database, tree, folder: state.folder.clone() }, step))
}

/// The rows that refer to one of `ids`. Such a row may be the same in a state where that ID is
/// another row's.
fn referrers(
    database: &Database,
    rules: &dyn Rules,
    id_columns: &[(String, String)],
    ids: &HashMap<(&str, i64), i64>,
) -> Result<Vec<Row>> {
    let is_own = |column: &str, referent: &str| {
        referent == rules.name && rules.layout.position(column).as_slice() == rules.layout.key
    };
    let holds_one = |(column, referent): &(String, String)| {
        let old: Vec<_> =
            ids.keys().filter(|it| it.0 == referent).map(|it| it.1.to_string()).collect();
        (!old.is_empty() && !is_own(column, referent))
            .then(|| format!("{} IN ({})", quote(column), old.join(",")))
    };
    match &id_columns.iter().filter_map(holds_one).collect::<Vec<_>>()[..] {
        [] => Ok(Vec::new()),
        any => Reader::new(database, &rules.name, &rules.layout)?.matching(&any.join(" OR "), &[]),
    }
}

/// Renames things in the base and in the yielder. Returns the step that did it to the yielder.
pub fn apply_to_both(
    setting: Setting<'_>,
    keeper: &State,
    (base, in_base): (&mut State, &[Alias]),
    (yielder, in_yielder): (&mut State, &[Alias]),
) -> Result<Step> {
    let (renamed, step) = apply(setting, yielder, &[keeper, base], in_yielder)?;
    (*base, _) = apply(setting, base, &[keeper, yielder], in_base)?;
    *yielder = renamed;
    Ok(step)
}

/// The rows that `state` has added or edited since `base`, and those that they refer to.
pub fn mentioned(app: &dyn Installation, base: &State, state: &State) -> Result<HashSet<Name>> {
    let (database, mut names) = (&state.database, HashSet::new());
    let differ = Differ::new(&base.database, database);
    for (name, table) in &database.schema.tables {
        let (rules, id_columns) = (app.rules(table, database), id_columns(database, table)?);
        for row in differ.rows(name, &rules.layout)?.added {
            with_ids(&*rules, &id_columns, &row, &mut |table, id| {
                names.insert(Name::Id(table.into(), id));
                None
            });
        }
    }
    Ok(names)
}

/// `row`, with what `replace` gives for each ID in it and that ID's table.
pub fn with_ids(
    rules: &dyn Rules,
    id_columns: &[(String, String)],
    row: &Row,
    replace: &mut dyn FnMut(&str, i64) -> Option<i64>,
) -> Row {
    let mut changed = row.clone();
    for (column, referent) in id_columns {
        let id = rules.layout.integer(row, column).and_then(|id| replace(referent, id));
        if let Some((position, id)) = rules.layout.position(column).zip(id) {
            changed.cells[position] = row.cells[position].with_integer(id);
        }
    }
    for (position, value) in rules.with_ids(row, replace) {
        changed.cells[position] = value;
    }
    changed
}

/// Whether a table's key is a mere number, which a row can trade for another. A key that refers to
/// another row says what the row is about, so two rows with it are about the same thing. So does one
/// that a `CHECK` pins, and one that MySQL would never have handed out.
pub fn has_plain_ids(database: &Database, table: &Table, rules: &dyn Rules) -> Result<bool> {
    if !table.keyed_by_rowid || !rules.is_identified_by_key() {
        return Ok(false);
    }
    // A plugin may count up an `id` by itself, and to keep both rows loses neither.
    let names_another = || !table.key[0].eq_ignore_ascii_case("id") && rules.is_from_mysql();
    let is_chosen = !table.autoincrement && (names_another() || is_pinned(database, table)?);
    let keys = Schema::foreign_keys(&database.connection, table)?;
    Ok(!is_chosen && keys.iter().all(|key| key.columns != table.key))
}

/// Whether a `CHECK` keeps the table's rows from taking a high ID. SQLite judges, on a scratch copy.
fn is_pinned(database: &Database, table: &Table) -> Result<bool> {
    if !tokenize(&table.sql).iter().any(|token| token.is_any(&["check"])) {
        return Ok(false);
    }
    let (name, key) = (quote(&table.name), quote(&table.key[0]));
    let raise = format!(
        "UPDATE {name} SET {key} = max({key}, 1 << 30) WHERE {key} = (SELECT max({key}) FROM {name})"
    );
    match Scratch::of(database)?.connection.execute(&raise, []) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Ok(true),
        raised => Ok(raised.map(|_| false)?),
    }
}

/// The columns that the schema declares to hold IDs, each with the table whose IDs they are.
pub fn id_columns(database: &Database, table: &Table) -> Result<Vec<(String, String)>> {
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
