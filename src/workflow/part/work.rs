//! A branch's work, cut into the smallest changes that can be shipped or left out.
//!
//! | Place | Change |
//! |---|---|
//! | `Row` | The rows with one identity. |
//! | `Cell` | One plugin's entry in the list of active ones. |
//! | `Table` | The definition of a table or a view, with its indexes and triggers. |
//! | `Path` | One file or folder. |

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use crate::Result;
use crate::merge::rules::Treatment;
use crate::merge::{self, State};
use crate::plan::{Action, Place, Step, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::{Database, Object, Row, Value};
use crate::tree::{FileChange, Trees};
use crate::wordpress::{TableRules, WordPress};

pub struct TableWork<'a> {
    pub rules: TableRules<'a>,
    /// By identity.
    pub rows: BTreeMap<Vec<Value>, RowDiff>,
}

pub struct Work<'a> {
    pub wordpress: &'a WordPress<'a>,
    pub base: &'a State,
    pub source: &'a State,
    /// Each table that the source has. Names are in lower case.
    pub tables: BTreeMap<String, TableWork<'a>>,
    /// The tables and views whose definitions, indexes or triggers changed.
    pub redefined: BTreeSet<String>,
    pub files: BTreeMap<BString, FileChange>,
}

pub fn objects_of<'d>(database: &'d Database, table: &str) -> Vec<&'d Object> {
    database.schema.objects.values().filter(|object| object.table == table).collect()
}

impl<'a> Work<'a> {
    pub fn between(
        wordpress: &'a WordPress<'a>,
        base: &'a State,
        source: &'a State,
    ) -> Result<Self> {
        let (old, new) = (&base.database, &source.database);
        let (differ, mut tables) = (Differ::new(old, new), BTreeMap::new());
        for (name, table) in &new.schema.tables {
            let (rules, mut rows) = (wordpress.rules(table, old), BTreeMap::<_, RowDiff>::new());
            let RowDiff { removed, added } = differ.rows(name, &rules.layout)?;
            for row in removed {
                rows.entry(rules.identity(&row)).or_default().removed.push(row);
            }
            for row in added {
                rows.entry(rules.identity(&row)).or_default().added.push(row);
            }
            tables.insert(name.clone(), TableWork { rules, rows });
        }
        let mut redefined = BTreeSet::new();
        for [own, other] in [[&old.schema, &new.schema], [&new.schema, &old.schema]] {
            let tables = own.tables.iter().filter(|(name, it)| other.table(name) != Some(it));
            redefined.extend(tables.map(|(name, _)| name.clone()));
            let objects = own.objects.iter().filter(|(key, it)| other.objects.get(key) != Some(it));
            redefined.extend(objects.map(|(_, object)| object.table.clone()));
        }
        let files = wordpress.setting.trees.diff(Some(base.tree), Some(source.tree))?;
        let files = files.into_iter().map(|change| (change.path.clone(), change)).collect();
        Ok(Self { wordpress, base, source, tables, redefined, files })
    }

    pub fn rows(&self) -> impl Iterator<Item = (Place, &TableRules<'a>, &RowDiff)> {
        self.tables.iter().flat_map(|(name, table)| {
            let place = |identity: &Vec<_>| Place::Row(name.clone(), identity.clone());
            table.rows.iter().map(move |(identity, diff)| (place(identity), &table.rules, diff))
        })
    }

    pub fn row(&self, place: &Place) -> Option<(&TableRules<'a>, &RowDiff)> {
        let Place::Row(table, identity) = place else { return None };
        let table = self.tables.get(table)?;
        Some((&table.rules, table.rows.get(identity)?))
    }

    pub fn is_new(&self, place: &Place) -> bool {
        match place {
            Place::Path(path) => self.files.get(path).is_some_and(|file| file.before.is_none()),
            _ => self.row(place).is_some_and(|(_, diff)| diff.removed.is_empty()),
        }
    }

    pub fn is_deleted(&self, place: &Place) -> bool {
        match place {
            Place::Path(path) => self.files.get(path).is_some_and(|file| file.after.is_none()),
            _ => self.row(place).is_some_and(|(_, diff)| diff.added.is_empty()),
        }
    }

    /// The changes to `folder` and to all that is in it.
    pub fn files_in(&self, folder: &BString) -> impl Iterator<Item = &FileChange> {
        let edge = |end: u8| BString::from([folder.as_slice(), &[end]].concat());
        let inside = self.files.range(edge(b'/')..edge(b'/' + 1)).map(|(_, change)| change);
        self.files.get(folder).into_iter().chain(inside)
    }

    /// Test orders never reach main, but the merge reads from them what stock they took.
    fn stays_behind(&self, place: &Place) -> bool {
        let is_live = |(rules, diff): (&TableRules<'_>, &RowDiff)| {
            let treatment = diff.added.first().map(|row| rules.treatment(row));
            treatment == Some(Treatment::Live { takes_first: false })
                && !self.redefined.contains(&rules.name)
        };
        self.wordpress.setting.destination.is_main && self.row(place).is_some_and(is_live)
    }

    /// The base, with the changes that are `shipped`.
    pub fn state_with(&self, trees: &Trees, shipped: &dyn Fn(&Place) -> bool) -> Result<State> {
        let (old, new) = (&self.base.database, &self.source.database);
        let shipped = &|place: &Place| shipped(place) || self.stays_behind(place);
        let mut step = Step::default();
        let redefined: BTreeSet<_> =
            self.redefined.iter().filter(|name| shipped(&Place::Table((*name).clone()))).collect();
        for name in &redefined {
            let [before, after] = [old, new].map(|database| objects_of(database, name));
            let is_remade = old.schema.table(name) != new.schema.table(name);
            let only_in = |own: &[&Object], other: &[&Object]| {
                let own = own.iter().filter(|object| is_remade || !other.contains(object));
                Vec::from_iter(own.map(|object| (*object).clone()))
            };
            step.dropped_objects.extend(only_in(&before, &after));
            step.created_objects.extend(only_in(&after, &before));
            if let (Some(table), None) = (old.schema.table(name), new.schema.table(name)) {
                let (table, action) = (table.clone(), Action::Drop);
                step.tables.push(TableChange::new(&table, action, Vec::new()));
            }
        }
        step.dropped_objects.sort_by_key(Object::key);
        step.created_objects.sort_by_key(Object::key);
        for (name, table) in &new.schema.tables {
            let RowDiff { removed, added } = self.tables[name].shipped_rows(shipped);
            // Making a virtual table anew empties the tables that hold its data.
            let is_remade = table.shadow_of.as_ref().is_some_and(|of| redefined.contains(of))
                || redefined.contains(name) && old.schema.table(name) != Some(table);
            if is_remade {
                let kept = Reader::new(old, name, &table.layout())?.all()?;
                let rows = RowDiff::cancelled(removed, kept.into_iter().chain(added)).into();
                step.tables.push(TableChange::new(table, Action::Replace, rows));
            } else if !removed.is_empty() || !added.is_empty() {
                step.tables.push(TableChange::edit(table, RowDiff { removed, added }.into()));
            }
        }
        let version = new.user_version()?;
        let is_set = old.user_version()? != version && shipped(&Place::Table(SETTINGS.into()));
        step.user_version = is_set.then_some(version);
        merge::follow_rows(&mut step, old, new)?;
        let files = self.files.values().filter(|file| shipped(&Place::Path(file.path.clone())));
        Ok(State {
            database: merge::rehearse_exactly(old, &step)?,
            tree: trees.edit(self.base.tree, &Vec::from_iter(files.cloned()))?,
            folder: self.source.folder.clone(),
        })
    }
}

/// The table that stands for `PRAGMA user_version`, as in the ledger.
pub const SETTINGS: &str = "sqlite_schema";

impl TableWork<'_> {
    fn shipped_rows(&self, shipped: &dyn Fn(&Place) -> bool) -> RowDiff {
        let (rules, mut rows) = (&self.rules, RowDiff::default());
        for (identity, diff) in &self.rows {
            let (switches, mut added) = (rules.switched_plugins(diff), None::<Row>);
            let is_shipped = |slug: &String| {
                shipped(&Place::Cell(rules.name.clone(), identity.clone(), slug.clone()))
            };
            let (taken, left): (Vec<_>, Vec<_>) = switches.into_iter().partition(is_shipped);
            match (taken.is_empty(), left.is_empty()) {
                (true, true) if !shipped(&Place::Row(rules.name.clone(), identity.clone())) => {
                    continue;
                }
                (true, false) => continue,
                (false, false) => added = rules.without_switches(diff, &left),
                _ => {}
            }
            rows.removed.extend_from_slice(&diff.removed);
            rows.added.extend(added.map_or_else(|| diff.added.clone(), |row| vec![row]));
        }
        rows
    }
}
