//! Reads, compares and rewrites single places of a state, for corrections of a base.

use std::collections::{BTreeMap, BTreeSet};

use super::application::Setting;
use super::rules::{Role, Rules};
use super::state::{Mode, State};
use super::{aliases, counters, schema_renames, scratch};
use crate::content::OnDispute;
use crate::history::{Digest, Spot};
use crate::plan::{Action, Name, Place, RowChange, Step, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Table, Value};
use crate::tree::{Entry, FileChange};
use crate::{Error, Result, content};

type Key = Vec<Value>;

/// The rows with each of these identities.
fn read(
    database: &Database,
    rules: &dyn Rules,
    keys: &BTreeSet<&Key>,
) -> Result<BTreeMap<Key, Vec<Row>>> {
    let reader = Reader::new(database, &rules.name, &rules.layout)?;
    let positions = if rules.naming.is_empty() { &rules.layout.key } else { &rules.naming };
    let columns: Vec<_> =
        positions.iter().map(|at| rules.layout.columns[*at].name.clone()).collect();
    let has = |name: &String| {
        database.schema.table(&rules.name).is_some_and(|it| it.column(name).is_some())
    };
    let mut rows = Vec::new();
    if rules.ignores_case
        || !columns.iter().all(has)
        || keys.iter().any(|key| key.len() != columns.len())
    {
        rows = reader.all()?;
    } else {
        for key in keys {
            rows.extend(reader.matching(&match_all(&columns), key)?);
        }
    }
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (key, row) in rows.into_iter().map(|row| (rules.identity(&row), row)) {
        if keys.contains(&key) {
            found.entry(key).or_default().push(row);
        }
    }
    Ok(found)
}

fn by_table<'a>(places: impl Iterator<Item = &'a Place>) -> BTreeMap<&'a str, BTreeSet<&'a Key>> {
    let mut tables = BTreeMap::<_, BTreeSet<_>>::new();
    for place in places {
        if let Place::Row(table, key) = place {
            tables.entry(table.as_str()).or_default().insert(key);
        }
    }
    tables
}

/// What people wrote in these rows, whatever their keys are and whichever columns are unused.
fn said<'r>(rules: &'r dyn Rules, rows: &'r [Row]) -> Result<Vec<Vec<(&'r str, &'r Value)>>> {
    let (layout, defaults) = (&rules.layout, rules.layout.defaults()?);
    let cells = |row: &'r Row| {
        let is_said = |at: &usize| {
            rules.roles[*at] == Role::Data
                && !layout.key.contains(at)
                && row.cells[*at] != defaults[*at]
        };
        (0..defaults.len())
            .filter(is_said)
            .map(|at| (&*layout.columns[at].name, &row.cells[at]))
            .collect()
    };
    let mut said: Vec<_> = rows.iter().map(cells).collect();
    said.sort();
    Ok(said)
}

fn digest(value: &impl serde::Serialize) -> Result<Digest> {
    let bytes = postcard::to_stdvec(value).map_err(Error::internal)?;
    Ok(twox_hash::XxHash3_128::oneshot(&bytes).to_le_bytes())
}

/// `None` for a place that is empty. Of a table, only the definition counts.
pub fn digests(
    setting: Setting<'_>,
    state: &State,
    places: &[&Place],
) -> Result<Vec<Option<Digest>>> {
    let (database, mut rows) = (&state.database, BTreeMap::new());
    let app = setting.installation(Mode::Merge, [state; 3]);
    for (name, keys) in by_table(places.iter().copied()) {
        let Some(table) = database.schema.table(name) else { continue };
        let rules = app.rules(table, database);
        for (key, found) in read(database, &*rules, &keys)? {
            rows.insert(Place::Row(name.into(), key), digest(&said(&*rules, &found)?)?);
        }
    }
    let shape = |table: &Table| {
        let columns = table.columns.iter().map(|it| &it.definition).chain(&table.constraints);
        digest(&(
            columns.map(|it| &it.structure).collect::<BTreeSet<_>>(),
            table.layout().names().collect::<BTreeSet<_>>(),
        ))
    };
    let of = |place: &&Place| match place {
        Place::Path(path) => {
            setting.trees.entry(state.tree, path)?.as_ref().map(digest).transpose()
        }
        Place::Table(name) => database.schema.table(name).map(shape).transpose(),
        Place::Object(kind, name) => {
            let object = database.schema.objects.get(&(*kind, name.clone()));
            object.map(|it| digest(&it.definition.structure)).transpose()
        }
        Place::UserVersion => digest(&database.user_version()?).map(Some),
        _ => Ok(rows.get(*place).copied()),
    };
    places.iter().map(of).collect()
}

/// Makes the keys of rows follow the IDs that they hold.
pub fn rekey(
    setting: Setting<'_>,
    state: &State,
    places: &mut [Place],
    names: &BTreeMap<Name, Name>,
) -> Result<()> {
    let (app, mut keys) = (setting.installation(Mode::Merge, [state; 3]), BTreeMap::new());
    let replace = &mut |table: &str, id| match names.get(&Name::Id(table.into(), id))? {
        Name::Id(_, new) => Some(*new),
        _ => None,
    };
    for (name, wanted) in by_table(places.iter().filter(|place| place.thing().is_none())) {
        let Some(table) = state.database.schema.table(name) else { continue };
        let (rules, ids) =
            (app.rules(table, &state.database), aliases::id_columns(&state.database, table)?);
        for (key, rows) in read(&state.database, &*rules, &wanted)? {
            let new = rules.identity(&aliases::with_ids(&*rules, &ids, &rows[0], replace));
            keys.insert(Place::Row(name.into(), key), Place::Row(name.into(), new));
        }
    }
    places.iter_mut().for_each(|place| *place = keys.get(place).unwrap_or(place).clone());
    Ok(())
}

/// The rows, paths, tables and objects in which two states differ.
pub fn differences(setting: Setting<'_>, old: &State, new: &State) -> Result<Vec<Place>> {
    let (app, mut places) = (setting.installation(Mode::Merge, [old, new, old]), BTreeSet::new());
    let (before, after) = (&old.database, &new.database);
    let differ = Differ::new(before, after);
    for name in
        before.schema.tables.keys().chain(after.schema.tables.keys()).collect::<BTreeSet<_>>()
    {
        let (was, is) = (before.schema.table(name), after.schema.table(name));
        places.extend((was != is).then(|| Place::Table(name.clone())));
        let Some(table) = is.filter(|_| was.is_some()) else { continue };
        let (rules, mut rows) = (app.rules(table, after), BTreeMap::<_, [Vec<Row>; 2]>::new());
        let RowDiff { removed, added } = differ.rows(name, &rules.layout)?;
        for (version, found) in [removed, added].into_iter().enumerate() {
            found
                .into_iter()
                .for_each(|row| rows.entry(rules.identity(&row)).or_default()[version].push(row));
        }
        for (key, [was, is]) in rows {
            places.extend(
                (said(&*rules, &was)? != said(&*rules, &is)?)
                    .then(|| Place::Row(name.clone(), key)),
            );
        }
    }
    let objects = [before, after].map(|database| &database.schema.objects);
    let keys = objects
        .iter()
        .flat_map(|it| it.keys())
        .filter(|key| objects[0].get(key) != objects[1].get(key));
    places.extend(keys.map(|(kind, name)| Place::Object(*kind, name.clone())));
    places.extend((before.user_version()? != after.user_version()?).then_some(Place::UserVersion));
    let files = setting.trees.diff(Some(old.tree), Some(new.tree))?;
    Ok(places.into_iter().chain(files.into_iter().map(|file| Place::Path(file.path))).collect())
}

/// Makes in `base` the change that leads from one state to another, at these spots only. Returns
/// the places where it does not fit.
pub fn replay(
    setting: Setting<'_>,
    base: &mut State,
    change: [&State; 2],
    spots: &[Spot],
) -> Result<Vec<Place>> {
    let ([mut from, mut to], mut misfits) = (change.map(State::clone), Vec::new());
    if spots.iter().any(|spot| matches!(spot.base, Place::Table(_))) {
        schema_renames::align([&mut from, &mut to, base], &mut misfits, &mut Vec::new())?;
    }
    let step = schema(&base.database, [&from.database, &to.database], spots, &mut misfits)?;
    take(base, step, &to.database, &mut misfits)?;
    let step = rows(setting, [base, &from, &to], spots, &mut misfits)?;
    take(base, step, &to.database, &mut misfits)?;

    let (trees, mut files) = (setting.trees, Vec::new());
    for spot in spots {
        let (Place::Path(path), Place::Path(old), Place::Path(new)) =
            (&spot.base, &spot.from, &spot.to)
        else {
            continue;
        };
        let before = trees.entry(base.tree, path)?;
        let (old, mut after) = (trees.entry(from.tree, old)?, trees.entry(to.tree, new)?);
        if before != old && before != after && after.is_some() {
            let [old, new, own] = [&old, &after, &before].map(|it| trees.read_file(it.as_ref()));
            let texts = old?.zip(new?).zip(own?);
            let merged = texts.and_then(|((old, new), own)| {
                content::merge_file(&old, &new, &own, OnDispute::Conflict)
            });
            let (Some(merged), Some(Entry::File { mode, .. })) = (merged, &after) else {
                misfits.push(spot.base.clone());
                continue;
            };
            after = Some(Entry::file(*mode, trees.put_content(&merged)?));
        }
        files.push(FileChange { path: path.clone(), before, after });
    }
    base.tree = trees.edit(base.tree, &files)?;
    Ok(misfits)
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
    spots: &[Spot],
    misfits: &mut Vec<Place>,
) -> Result<Step> {
    let (mut step, mut objects) = (Step::default(), base.schema.objects.clone());
    for Spot { base: place, .. } in spots {
        match place {
            Place::Table(name) => match [base, from, to].map(|it| it.schema.table(name)) {
                [own, _, new] if own == new => {}
                [Some(own), _, None] => {
                    objects.retain(|_, object| object.table != *name);
                    step.tables.push(TableChange {
                        action: Action::Drop,
                        ..TableChange::edit(own, vec![])
                    });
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
    Ok(TableChange { table: table.clone(), action: Action::Replace, rows })
}

fn rows(
    setting: Setting<'_>,
    states: [&State; 3],
    spots: &[Spot],
    misfits: &mut Vec<Place>,
) -> Result<Step> {
    let (app, mut step) = (setting.installation(Mode::Merge, states), Step::default());
    let [base, from, to] = states.map(|state| &state.database);
    let olds = by_table(spots.iter().map(|spot| &spot.from));
    let news = by_table(spots.iter().map(|spot| &spot.to));
    for (name, keys) in by_table(spots.iter().map(|spot| &spot.base)) {
        let Some(table) = base.schema.table(name) else { continue };
        let (rules, mut changes) = (app.rules(table, base), Vec::<RowChange>::new());
        let mut own = read(base, &*rules, &keys)?;
        let (mut olds, mut news) =
            (read(from, &*rules, &olds[name])?, read(to, &*rules, &news[name])?);
        for spot in spots {
            let [Place::Row(table, key), Place::Row(_, old), Place::Row(_, new)] =
                [&spot.base, &spot.from, &spot.to]
            else {
                continue;
            };
            if table != name {
                continue;
            }
            let [removed, old, mut new] = [own.remove(key), olds.remove(old), news.remove(new)]
                .map(Option::unwrap_or_default);
            if let (Some(row), [at]) =
                (new.first_mut().filter(|_| spot.to != spot.base), &rules.layout.key[..])
            {
                row.cells[*at] = key[0].clone();
            }
            let added = match (&removed[..], &old[..], &new[..]) {
                (_, _, []) | ([], [], _) => Some(new),
                ([own], [old], [new]) => replay_cells(&*rules, own, old, new).map(|row| vec![row]),
                _ if rules.meaning(&removed) == rules.meaning(&new) => Some(removed.clone()),
                _ => (rules.meaning(&removed) == rules.meaning(&old)).then_some(new),
            };
            match added {
                Some(added) => changes.extend(Vec::from(RowDiff::cancelled(removed, added))),
                None => misfits.push(spot.base.clone()),
            }
        }
        step.tables.extend((!changes.is_empty()).then(|| TableChange::edit(table, changes)));
    }
    Ok(step)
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
