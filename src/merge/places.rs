//! Reads and compares single places of states, for [`crate::history`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use super::aliases;
use super::application::Setting;
use super::paths::is_new_media_folder;
use super::rules::{Role, Rules};
use super::state::{Mode, State};
use crate::history::{Digest, Log};
use crate::plan::{Name, Place};
use crate::sqlite::diff::{Differ, Pair, Reader, RowDiff};
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Table, Value};
use crate::tree::{Entry, path};
use crate::{Error, Result};

type Key = Vec<Value>;

/// The rows with each of these identities.
pub(super) fn read(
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

pub(super) fn by_table(places: &[Place]) -> BTreeMap<&str, BTreeSet<&Key>> {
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
    places: &[Place],
) -> Result<Vec<Option<Digest>>> {
    let (database, mut rows) = (&state.database, BTreeMap::new());
    let app = setting.installation(Mode::Merge, [state; 3]);
    for (name, keys) in by_table(places) {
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
    let of = |place: &Place| match place {
        Place::Path(path) => {
            setting.trees.entry(state.tree, path)?.as_ref().map(digest).transpose()
        }
        Place::Table(name) => database.schema.table(name).map(shape).transpose(),
        Place::Object(kind, name) => {
            let object = database.schema.objects.get(&(*kind, name.clone()));
            object.map(|it| digest(&it.definition.structure)).transpose()
        }
        Place::UserVersion => digest(&database.user_version()?).map(Some),
        _ => Ok(rows.get(place).copied()),
    };
    places.iter().map(of).collect()
}

/// Gives places new names, and makes the keys of rows follow the IDs that they hold.
pub fn rename(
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
    for (name, old) in by_table(places) {
        let Some(table) = state.database.schema.table(name) else { continue };
        let (rules, ids) =
            (app.rules(table, &state.database), aliases::id_columns(&state.database, table)?);
        let mut row = Row { rowid: None, cells: rules.layout.defaults()?.to_vec().into() };
        let named = [&rules.naming, &rules.layout.key].into_iter().find(|it| !it.is_empty());
        let positions = named.cloned().unwrap_or_else(|| (0..row.cells.len()).collect());
        for key in old.into_iter().filter(|key| key.len() == positions.len()) {
            positions.iter().zip(key).for_each(|(at, value)| row.cells[*at] = value.clone());
            let new = rules.identity(&aliases::with_ids(&*rules, &ids, &row, replace));
            keys.insert(Place::Row(name.into(), key.clone()), Place::Row(name.into(), new));
        }
    }
    places.iter_mut().for_each(|it| *it = keys.get(it).cloned().unwrap_or_else(|| it.under(names)));
    Ok(())
}

/// The tables in which a new row may take the ID of a deleted one, and be another thing.
pub fn reusing_ids<'d>(setting: Setting<'_>, database: &'d Database) -> Vec<&'d String> {
    let tables = database.schema.tables.iter();
    let tables = tables.filter(|(_, it)| it.reuses_ids() && it.shadow_of.is_none());
    let mut names = Vec::from_iter(tables.map(|(name, _)| name));
    if !names.is_empty() {
        // A row that a plugin writes again under a key of its choosing is about the same thing.
        let is_plugins = setting.application.plugin_tables(&database.schema);
        names.retain(|name| !is_plugins(name));
    }
    names
}

/// Visits the old and the new rows of each identity that differs. It holds only those of identities
/// with several changes.
fn each_identity(
    differ: &Differ<'_>,
    rules: &dyn Rules,
    mut visit: impl FnMut(Vec<Value>, [Vec<Row>; 2]) -> Result<()>,
) -> Result<()> {
    let hasher = RandomState::new();
    let hashes = |change: &Pair| {
        change.each_ref().map(|row| row.as_ref().map(|row| hasher.hash_one(rules.identity(row))))
    };
    let mut counts = HashMap::<_, u32>::new();
    differ.preview(&rules.name, &rules.layout, &mut |change| {
        let own = BTreeSet::from_iter(hashes(&change).into_iter().flatten());
        own.iter().for_each(|hash| *counts.entry(*hash).or_default() += own.len() as u32);
        Ok(())
    })?;
    let mut held = BTreeMap::<_, [Vec<Row>; 2]>::new();
    if !counts.is_empty() {
        differ.each(&rules.name, &rules.layout, &mut |change| {
            let is_alone = hashes(&change).iter().flatten().all(|hash| counts[hash] == 1);
            if let Some(row) = change.iter().flatten().next().filter(|_| is_alone) {
                return visit(rules.identity(row), change.map(Vec::from_iter));
            }
            for (version, row) in change.into_iter().enumerate() {
                row.into_iter()
                    .for_each(|it| held.entry(rules.identity(&it)).or_default()[version].push(it));
            }
            Ok(())
        })?;
    }
    held.into_iter().try_for_each(|(key, [was, is])| {
        let RowDiff { removed, added } = RowDiff::cancelled(was, is);
        visit(key, [removed, added])
    })
}

/// The rows, paths, tables and objects in which two states differ.
pub fn compare(setting: Setting<'_>, old: &State, new: &State) -> Result<Log> {
    let (app, mut log) = (setting.installation(Mode::Merge, [old, new, old]), Log::default());
    let (before, after) = (&old.database, &new.database);
    let (differ, reusing) = (Differ::new(before, after), reusing_ids(setting, after));
    let note = |log: &mut Log, place: Place, is_thing: bool, [was, is]: [bool; 2]| {
        let list = if is { &mut log.born } else { &mut log.removed };
        list.extend(place.thing().filter(|_| is_thing && was != is));
        log.written.push(place);
    };
    let tables: BTreeMap<_, _> = before.schema.tables.iter().chain(&after.schema.tables).collect();
    for (name, table) in tables {
        let (was, is) = (before.schema.table(name), after.schema.table(name));
        log.written.extend((was != is).then(|| Place::Table(name.clone())));
        log.has_work |= was != is;
        let database = if is.is_some() { after } else { before };
        let (rules, mut is_thing) = (app.rules(table, database), None);
        each_identity(&differ, &*rules, |key, [was, is]| {
            if said(&*rules, &was)? != said(&*rules, &is)? {
                log.has_work = log.has_work || rules.is_work(&was, &is);
                let [old, new] = [&was, &is].map(|rows| rules.widgets(rows));
                log.born.extend(new.difference(&old).cloned());
                log.removed.extend(old.difference(&new).cloned());
                let ask = || aliases::has_plain_ids(database, table, &*rules);
                let can_move = *is_thing.insert(is_thing.map_or_else(ask, Ok)?);
                // A plugin's key outlives its row. But two branches can each take it, and one is then renumbered.
                let is_thing =
                    can_move && (table.autoincrement || reusing.contains(&name) || !is.is_empty());
                let present = [&was, &is].map(|it| !it.is_empty());
                note(&mut log, Place::Row(name.clone(), key), is_thing, present);
            }
            Ok(())
        })?;
    }
    let (objects, count) = ([before, after].map(|it| &it.schema.objects), log.written.len());
    let keys = BTreeSet::from_iter(objects.iter().flat_map(|it| it.keys()));
    let keys = keys.into_iter().filter(|key| objects[0].get(key) != objects[1].get(key));
    log.written.extend(keys.map(|(kind, name)| Place::Object(*kind, name.clone())));
    log.written
        .extend((before.user_version()? != after.user_version()?).then_some(Place::UserVersion));
    log.has_work |= log.written.len() > count;
    let scope = &setting.trees.scope;
    let files = setting.trees.diff(Some(old.tree), Some(new.tree))?;
    for file in files.into_iter().filter(|file| !scope.is_private(&file.path)) {
        let versions = [&file.before, &file.after];
        log.has_work |= !is_new_media_folder(scope, &file.path, versions);
        // A host may set the modes of uploads at any time, which must not count as a write that outlives an undo.
        if scope.is_hash_only(&file.path) && file.is_of_mode_alone() {
            continue;
        }
        let is_upload = path::is_within(&file.path, scope.folders.uploads.as_bytes());
        let are_files = versions.map(|it| it.as_ref().and_then(Entry::content).is_some());
        note(&mut log, Place::Path(file.path), is_upload, are_files);
    }
    Ok(log)
}
