//! Finds the ties among the changes of a branch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::BString;

use super::select;
use super::ties::{Tie, Ties};
use super::work::{Work, objects_of};
use crate::Result;
use crate::plan::Place;
use crate::sqlite::diff::RowDiff;
use crate::sqlite::sql::tokenize;
use crate::sqlite::{ForeignKey, Row, Schema, Value};
use crate::tree::{Entry, FileChange, path};
use crate::wordpress::{Link, TableRules};

pub fn ties(work: &Work<'_>) -> Result<Ties> {
    let mut survey = Survey { work, ties: Ties::default(), new_uploads: BTreeSet::new() };
    survey.folders();
    survey.definitions();
    survey.foreign_keys()?;
    survey.slugs();
    survey.attachments()?;
    let has_switches = work.rows().any(|(_, rules, diff)| !rules.switched_plugins(diff).is_empty());
    let plugins = if has_switches { select::plugins(work)? } else { BTreeSet::new() };
    for (place, rules, diff) in work.rows() {
        survey.links(&place, rules, diff);
        survey.switches(&place, rules, diff, &plugins);
    }
    Ok(survey.ties)
}

struct Survey<'w, 'a> {
    work: &'w Work<'a>,
    ties: Ties,
    /// The files of new attachments, which may have taken the names of deleted ones.
    new_uploads: BTreeSet<Place>,
}

impl Survey<'_, '_> {
    fn folders(&mut self) {
        let is_folder = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
        for FileChange { path, .. } in self.work.files.values() {
            let Some(folder) = self.work.files.get(path::split(path).0) else { continue };
            let [inner, outer] = [path, &folder.path].map(|path| Place::Path(path.clone()));
            match (is_folder(&folder.before), is_folder(&folder.after)) {
                (false, true) => self.ties.add(&inner, Tie::Needs, &outer),
                (true, false) => self.ties.add(&outer, Tie::Needs, &inner),
                _ => {}
            }
        }
    }

    fn definitions(&mut self) {
        let Work { base, source, tables, redefined, .. } = self.work;
        let (old, new) = (&base.database, &source.database);
        // The names in a table's foreign keys and triggers, or in a view.
        let mentions = |database: &crate::sqlite::Database, name: &str, other: &str| {
            let objects = objects_of(database, name).into_iter().map(|it| &it.definition.sql);
            let mut texts = objects.chain(database.schema.table(name).map(|table| &table.sql));
            texts.any(|sql| {
                tokenize(sql).iter().any(|token| {
                    token.text.trim_matches(['"', '`', '[', ']', '\'']).eq_ignore_ascii_case(other)
                })
            })
        };
        for name in redefined {
            let own = Place::Table(name.clone());
            for other in redefined.iter().filter(|other| *other != name) {
                match [old, new].map(|database| mentions(database, name, other)) {
                    [_, true] => self.ties.add(&own, Tie::Needs, &Place::Table(other.clone())),
                    [true, _] => self.ties.add(&Place::Table(other.clone()), Tie::Needs, &own),
                    _ => {}
                }
            }
        }
        let mut virtual_tables = Vec::new();
        for (name, table) in old.schema.tables.iter().chain(&new.schema.tables) {
            let Some(of) = &table.shadow_of else { continue };
            self.ties.join(&Place::Table(name.clone()), &Place::Table(of.clone()));
            if tables.get(name).is_some_and(|it| !it.rows.is_empty())
                && !virtual_tables.contains(&of)
            {
                virtual_tables.push(of);
            }
        }
        for (name, table) in tables.iter().filter(|(_, table)| !table.rows.is_empty()) {
            let own = Place::Table(name.clone());
            let after = objects_of(new, name);
            let is_loosened = objects_of(old, name).iter().any(|object| !after.contains(object));
            let is_reshaped = is_loosened || old.schema.table(name) != new.schema.table(name);
            // A virtual table's data cannot be divided, so neither can the rows that feed it.
            let fed = virtual_tables.iter().filter(|other| mentions(new, name, other));
            let shadow_of = new.schema.table(name).and_then(|table| table.shadow_of.as_ref());
            let wholes: Vec<_> = fed.copied().chain(shadow_of).cloned().map(Place::Table).collect();
            for (identity, diff) in &table.rows {
                let row = Place::Row(name.clone(), identity.clone());
                if is_reshaped {
                    self.ties.add(&row, Tie::Needs, &own);
                }
                let sample = diff.added.iter().chain(&diff.removed).next();
                let described =
                    sample.and_then(|it| table.rules.schema_places(it).into_iter().next());
                wholes.iter().chain(&described).for_each(|whole| self.ties.join(&row, whole));
            }
        }
    }

    /// A row needs a parent that is new, and a parent can only go once its rows have let go of it.
    fn foreign_keys(&mut self) -> Result<()> {
        let (work, database) = (self.work, &self.work.source.database);
        for (name, child) in work.tables.iter().filter(|(_, table)| !table.rows.is_empty()) {
            for key in Schema::foreign_keys(&database.connection, &database.schema.tables[name])? {
                let ForeignKey { columns, parent, parent_columns } = key;
                let Some((table, parent)) =
                    database.schema.table(&parent).zip(work.tables.get(&parent))
                else {
                    continue;
                };
                let parent_columns =
                    if parent_columns.is_empty() { &table.key } else { &parent_columns };
                // SQLite would convert a key to the type of the parent's column.
                let values = |rules: &TableRules<'_>, columns: &[String], row: &Row| {
                    let cells = columns.iter().map(|column| rules.layout.cell(row, column));
                    let cells =
                        cells.map(|it| it.filter(|it| **it != Value::Null).map(Value::bytes));
                    cells.collect::<Option<Vec<_>>>()
                };
                let (mut made, mut gone) = (HashMap::new(), HashMap::new());
                for (identity, diff) in &parent.rows {
                    let [old, new] = [&diff.removed, &diff.added]
                        .map(|rows| values(&parent.rules, parent_columns, rows.first()?));
                    let place = Place::Row(parent.rules.name.clone(), identity.clone());
                    if old != new {
                        gone.extend(old.map(|key| (key, place.clone())));
                        made.extend(new.map(|key| (key, place)));
                    }
                }
                for (identity, diff) in &child.rows {
                    let place = Place::Row(name.clone(), identity.clone());
                    let key = |row| values(&child.rules, &columns, row);
                    for parent in diff.added.iter().filter_map(|row| made.get(&key(row)?)) {
                        self.ties.add(&place, Tie::Needs, parent);
                    }
                    for parent in diff.removed.iter().filter_map(|row| gone.get(&key(row)?)) {
                        self.ties.add(parent, Tie::Needs, &place);
                    }
                }
            }
        }
        Ok(())
    }

    /// A post that takes another's slug needs that one to give it up.
    fn slugs(&mut self) {
        let slug = |rules: &TableRules<'_>, rows: &[Row]| rules.slug(rows.first()?);
        let changed = || {
            self.work
                .rows()
                .filter(|(_, it, diff)| slug(it, &diff.removed) != slug(it, &diff.added))
        };
        let freed: BTreeMap<_, _> = changed()
            .filter_map(|(place, rules, diff)| {
                Some(((&rules.name, slug(rules, &diff.removed)?), place))
            })
            .collect();
        for (place, rules, diff) in changed() {
            if let Some(other) =
                slug(rules, &diff.added).and_then(|it| freed.get(&(&rules.name, it)))
            {
                self.ties.add(&place, Tie::Needs, other);
            }
        }
    }

    /// An attachment's row, its files and the meta that names them go all together, or not at all.
    fn attachments(&mut self) -> Result<()> {
        let (work, mut parts) = (self.work, Vec::new());
        let scope = &work.wordpress.setting.trees.scope;
        let is_media = |file: &&FileChange| {
            scope.is_hash_only(&file.path)
                && !file.before.iter().chain(&file.after).all(Entry::is_folder)
        };
        let mut unclaimed =
            BTreeSet::from_iter(work.files.values().filter(is_media).map(|it| &it.path));
        for (place, rules, diff) in work.rows() {
            for links in diff.removed.iter().chain(&diff.added).map(|row| rules.links(row)) {
                let Some((post, _)) = links.iter().find(|it| it.1 == Link::PartOf) else {
                    continue;
                };
                for (file, _) in links.iter().filter(|it| it.1 == Link::File) {
                    parts.extend([file, &place].map(|part| (post.clone(), part.clone())));
                    if let Place::Path(path) = file
                        && work.files.contains_key(path)
                    {
                        unclaimed.remove(path);
                        self.new_uploads.extend(work.is_new(post).then(|| file.clone()));
                    }
                }
            }
        }
        // A picture can be replaced, or its sizes made anew, without a change to its meta.
        let owned = work.wordpress.attachments_of(&work.source.database, &unclaimed)?;
        parts.extend(owned.into_iter().map(|(file, post)| (post, Place::Path(file))));
        for (post, part) in parts {
            if !matches!(&part, Place::Path(path) if !work.files.contains_key(path)) {
                self.ties.add(&post, Tie::Owns, &part);
                self.ties.join(&post, &part);
            }
        }
        Ok(())
    }

    fn links(&mut self, place: &Place, rules: &TableRules<'_>, diff: &RowDiff) {
        let (work, ties) = (self.work, &mut self.ties);
        let [old, new] = [&diff.removed, &diff.added]
            .map(|rows| Vec::from_iter(rows.iter().flat_map(|row| rules.links(row))));
        let all = || old.iter().chain(&new);
        let owner = all().find(|(_, link)| matches!(link, Link::PartOf | Link::CommentOn));
        for (other, link) in all() {
            match link {
                Link::PartOf | Link::CommentOn => ties.add(other, Tie::Owns, place),
                Link::UploadedTo if work.is_new(place) => ties.add(other, Tie::Holds, place),
                Link::Schedule => ties.add(place, Tie::Brings, other),
                _ => {}
            }
        }
        let binds = |link: &Link| matches!(link, Link::PartOf | Link::CommentOn | Link::Uses);
        let is_new = |place: &Place| work.is_new(place) || self.new_uploads.contains(place);
        for (other, _) in new.iter().filter(|(other, link)| binds(link) && is_new(other)) {
            ties.add(place, Tie::Needs, other);
            // A new menu item is nothing without the page that its meta points at.
            if let Some((whole, Link::PartOf)) =
                owner.filter(|(it, _)| it != other && work.is_new(it))
            {
                ties.add(whole, Tie::Needs, other);
            }
        }
        for (other, _) in old.iter().filter(|(other, link)| binds(link) && work.is_deleted(other)) {
            ties.add(other, Tie::Needs, place);
        }
    }

    /// What is switched on needs its files, and files can only go once they are switched off.
    fn switches(
        &mut self,
        place: &Place,
        rules: &TableRules<'_>,
        diff: &RowDiff,
        plugins: &BTreeSet<String>,
    ) {
        let Place::Row(table, identity) = place else { return };
        for slug in rules.switched_plugins(diff) {
            let entry = Place::Cell(table.clone(), identity.clone(), slug.clone());
            self.ties.add(place, Tie::Owns, &entry);
            let [old, new] =
                [&diff.removed, &diff.added].map(|rows| rules.plugin_files(rows, &slug));
            let whole = self.work.wordpress.plugin_paths(&slug);
            self.switch(&entry, [&old, &new], &whole);
            if old.is_empty() {
                let installed = select::named_after(self.work, &slug, plugins);
                installed.iter().for_each(|other| self.ties.add(&entry, Tie::Owns, other));
                rules.schedule().iter().for_each(|cron| self.ties.add(&entry, Tie::Brings, cron));
            }
        }
        for companion in rules.theme_companions(place) {
            self.ties.join(place, &companion);
        }
        let [old, new] = [&diff.removed, &diff.added].map(|rows| rules.theme_folders(rows));
        self.switch(place, [&old, &new], &[&old[..], &new].concat());
    }

    /// `whole` has the folders of what the paths switch on, before and after.
    fn switch(&mut self, place: &Place, [old, new]: [&[BString]; 2], whole: &[BString]) {
        let (work, at) = (self.work, |path: &BString| Place::Path(path.clone()));
        let files = |inner: &BString| {
            let folders = whole.iter().filter(|folder| path::is_within(inner, folder));
            Vec::from_iter(folders.flat_map(|it| work.files_in(it)).map(|file| at(&file.path)))
        };
        for path in old.iter().filter(|path| work.is_deleted(&at(path))) {
            files(path).iter().for_each(|file| self.ties.add(file, Tie::Needs, place));
        }
        for path in new.iter().filter(|path| work.is_new(&at(path))) {
            self.ties.add(place, Tie::Needs, &at(path));
            files(path).iter().for_each(|file| self.ties.add(place, Tie::Brings, file));
        }
    }
}
