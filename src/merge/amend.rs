//! Rewrites single places of a base, where history knows that the sides share another version.

use super::application::Setting;
use super::places::{by_table, read};
use super::rules::{Role, Rules};
use super::state::{Mode, State};
use super::{counters, schema_renames, scratch};
use crate::content::OnDispute;
use crate::history::Amendment;
use crate::plan::{Action, Place, RowChange, Step, TableChange};
use crate::sqlite::diff::{Reader, RowDiff};
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Table};
use crate::tree::{Entry, FileChange};
use crate::{Result, content};

/// Returns the places where a change does not fit.
pub fn amend(
    setting: Setting<'_>,
    base: &mut State,
    mut amendments: Vec<Amendment<State>>,
) -> Result<Vec<Place>> {
    let mut misfits = Vec::new();
    for Amendment { from, to, places } in &mut amendments {
        let (mut old, has_tables) = (
            from.as_ref().unwrap_or(base).clone(),
            places.iter().any(|it| matches!(it, Place::Table(_))),
        );
        if has_tables {
            schema_renames::align([&mut old, to, base], &mut Vec::new(), &mut Vec::new())?;
        }
        let step = schema(&base.database, [&old.database, &to.database], places, &mut misfits)?;
        take(base, step, &to.database, &mut misfits)?;
    }
    // In one step, since a unique value may pass from a row of one amendment to a row of another.
    let (mut step, mut files) = (Step::default(), Vec::new());
    for Amendment { from, to, places } in &amendments {
        let states = [base, from.as_ref().unwrap_or(base), to];
        rows(setting, states, places, &mut step, &mut misfits)?;
        for place in places {
            let Place::Path(path) = place else { continue };
            let change = file(setting, states, path)?;
            misfits.extend(change.is_none().then(|| place.clone()));
            files.extend(change);
        }
    }
    let origin = base.database.clone();
    take(base, step, &origin, &mut misfits)?;
    files.sort_by(|a, b| a.path.cmp(&b.path));
    base.tree = setting.trees.edit(base.tree, &files)?;
    Ok(misfits)
}

/// `None` if the change from the second state to the third does not fit the first.
fn file(setting: Setting<'_>, states: [&State; 3], path: &[u8]) -> Result<Option<FileChange>> {
    let trees = setting.trees;
    let [before, old, after] = states.map(|state| trees.entry(state.tree, path));
    let (before, old, mut after) = (before?, old?, after?);
    if before != old && before != after && after.is_some() {
        let [old, new, own] = [&old, &after, &before].map(|it| trees.read_file(it.as_ref()));
        let texts = old?.zip(new?).zip(own?);
        let merged = texts.and_then(|((old, new), own)| {
            content::merge_file(&old, &new, &own, OnDispute::Conflict)
        });
        let (Some(merged), Some(Entry::File { mode, .. })) = (merged, &after) else {
            return Ok(None);
        };
        after = Some(Entry::file(*mode, trees.put_content(&merged)?));
    }
    Ok(Some(FileChange { path: path.into(), before, after }))
}

/// Where the schema refuses the step, the tables that it writes are no longer known.
fn take(
    base: &mut State,
    mut step: Step,
    origin: &Database,
    misfits: &mut Vec<Place>,
) -> Result<()> {
    counters::follow_rows(&mut step, &base.database, origin)?;
    match scratch::rehearse(&base.database, &step)? {
        Ok(database) => base.database = database,
        Err(_) => misfits.extend(step.names().map(|name| Place::Table(name.to_ascii_lowercase()))),
    }
    Ok(())
}

fn schema(
    base: &Database,
    [from, to]: [&Database; 2],
    places: &[Place],
    misfits: &mut Vec<Place>,
) -> Result<Step> {
    let (mut step, mut objects) = (Step::default(), base.schema.objects.clone());
    for place in places {
        match place {
            Place::Table(name) => match [base, from, to].map(|it| it.schema.table(name)) {
                [own, _, new] if own == new => {}
                [Some(own), _, None] => {
                    objects.retain(|_, object| object.table != *name);
                    step.tables.push(TableChange::new(own, Action::Drop, Vec::new()));
                }
                [None, _, Some(new)] => step.tables.push(TableChange::replace(to, new)?),
                [own, old, Some(new)] if own == old => step.tables.push(reshaped(base, to, new)?),
                _ => misfits.push(place.clone()),
            },
            Place::Object(kind, name) => {
                let key = (*kind, name.clone());
                objects.remove(&key);
                objects.extend(to.schema.objects.get(&key).map(|object| (key, object.clone())));
            }
            Place::UserVersion => step.user_version = Some(to.user_version()?),
            _ => {}
        }
    }
    for (key, object) in &base.schema.objects {
        let is_remade = step.table(&object.table).is_some();
        step.dropped_objects
            .extend((is_remade || objects.get(key) != Some(object)).then(|| object.clone()));
    }
    objects.retain(|key, it| {
        step.table(&it.table).is_some() || base.schema.objects.get(key) != Some(it)
    });
    step.created_objects = objects.into_values().collect();
    Ok(step)
}

/// The base's rows in the shape that the table has in `to`, which supplies the columns they lack.
fn reshaped(base: &Database, to: &Database, table: &Table) -> Result<TableChange> {
    let layout = table.layout();
    let lacks =
        |name: &str| base.schema.table(&table.name).is_some_and(|it| it.column(name).is_none());
    let lacking: Vec<_> =
        layout.names().enumerate().filter(|it| lacks(it.1)).map(|it| it.0).collect();
    let (mut added, other) =
        (Reader::new(base, &table.name, &layout)?.all()?, Reader::new(to, &table.name, &layout)?);
    for row in added.iter_mut().filter(|_| !lacking.is_empty()) {
        let Some(key) = layout.key_of(&row.cells) else { continue };
        if let Some(whole) = other.matching(&match_all(&table.key), &key)?.pop() {
            lacking.iter().for_each(|&at| row.cells[at] = whole.cells[at].clone());
        }
    }
    let rows = RowDiff { removed: Vec::new(), added }.into();
    Ok(TableChange::new(table, Action::Replace, rows))
}

fn rows(
    setting: Setting<'_>,
    states: [&State; 3],
    places: &[Place],
    step: &mut Step,
    misfits: &mut Vec<Place>,
) -> Result<()> {
    let (app, base) = (setting.installation(Mode::Merge, states), &states[0].database);
    for (name, keys) in by_table(places) {
        let Some(table) = base.schema.table(name) else { continue };
        let (rules, mut changes) = (app.rules(table, base), Vec::<RowChange>::new());
        let [own, olds, news] = states.map(|state| read(&state.database, &*rules, &keys));
        let mut found = [own?, olds?, news?];
        for key in keys {
            let [removed, old, new] = found.each_mut().map(|it| it.remove(key).unwrap_or_default());
            let added = match (&removed[..], &old[..], &new[..]) {
                (_, _, []) | ([], [], _) => Some(new),
                ([own], [old], [new]) => replay_cells(&*rules, own, old, new).map(|row| vec![row]),
                _ if rules.meaning(&removed) == rules.meaning(&new) => Some(removed.clone()),
                _ => (rules.meaning(&removed) == rules.meaning(&old)).then_some(new),
            };
            match added {
                Some(added) => changes.extend(Vec::from(RowDiff::cancelled(removed, added))),
                None => misfits.push(Place::Row(name.into(), key.clone())),
            }
        }
        match step.tables.iter_mut().find(|change| change.table == *table) {
            Some(change) => change.rows.extend(changes),
            None => {
                step.tables.extend((!changes.is_empty()).then(|| TableChange::edit(table, changes)))
            }
        }
    }
    Ok(())
}

fn replay_cells(rules: &dyn Rules, own: &Row, old: &Row, new: &Row) -> Option<Row> {
    let mut row = own.clone();
    for at in (0..rules.roles.len()).filter(|at| !rules.layout.key.contains(at)) {
        let (from, to) = (&old.cells[at], &new.cells[at]);
        if from == to || own.cells[at] == *to {
            continue;
        }
        row.cells[at] = match rules.roles[at] {
            Role::Data if own.cells[at] != *from => {
                rules.merge_inside(at, Some(from), new, own, OnDispute::Conflict)?
            }
            _ => to.clone(),
        };
    }
    Some(row)
}
