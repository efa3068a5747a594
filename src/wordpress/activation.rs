//! Options name plugins and themes by their folders, so one side may switch on what the other deleted.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::{Kind, Known, TableRules, Tables, companions, recognize, site};
use crate::Result;
use crate::content::{Key, Node, php};
use crate::merge::Mode;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::{Paths, ruling};
use crate::plan::{Conflict, ConflictKind, Effect, Listed, Place, Side, Verb, Work};
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Row, Value};
use crate::tree::{Folders, SQLITE_PLUGIN, path};

/// A site lists its plugins' main files as values, and a network as keys.
pub(super) fn plugins<'n>(list: &'n Node<'n>) -> impl Iterator<Item = (&'n Key<'n>, BString)> {
    list.entries().filter_map(|(key, value)| match key {
        Key::Name(name) => Some((key, name.to_vec().into())),
        Key::Int(_) => Some((key, value.as_bytes()?.to_vec().into())),
    })
}

/// The main files of the plugins that a table of options, or of a network's, switches on.
fn plugins_in(database: &Database, table: &str, kind: Kind) -> Result<Vec<BString>> {
    let list = match kind {
        Kind::Options => site::option(database, table, b"active_plugins")?,
        Kind::SiteMeta => {
            let select = format!(
                "SELECT meta_value FROM {} WHERE meta_key = 'active_sitewide_plugins'",
                quote(table)
            );
            database.value(&select, &[])?.map(|value| value.bytes())
        }
        _ => None,
    };
    let list = list.as_ref().and_then(|list| php::parse(list));
    Ok(list.iter().flat_map(plugins).map(|(_, file)| file).collect())
}

/// The main files of the plugins that are active on any site, or on the whole network.
pub fn active_plugins(database: &Database) -> Result<Vec<BString>> {
    let all =
        recognize(&database.schema).into_iter().map(|it| plugins_in(database, &it.0, it.1.kind));
    Ok(all.collect::<Result<Vec<_>>>()?.concat())
}

/// A site's address, and the paths of its active plugins' main files and of its themes' folders.
/// A network's own plugins come without an address.
pub type Active = (Option<BString>, BTreeSet<BString>);

/// The first site comes first.
pub fn active_by_site(folders: &Folders, database: &Database) -> Result<Vec<Active>> {
    let mut tables = Vec::from_iter(recognize(&database.schema));
    tables.retain(|(_, known)| known.kind.holds_options());
    tables.sort_by_key(|(_, known)| known.kind != Kind::Options || known.blog.is_some());
    let of_table = |(table, known): &(String, Known)| {
        let option = |name: &str| match known.kind {
            Kind::Options => site::option(database, table, name.as_bytes()),
            _ => Ok(None),
        };
        let plugins = plugins_in(database, table, known.kind)?;
        let plugins = plugins.iter().map(|file| path::join(folders.plugins.as_bytes(), file));
        let themes = [option("template")?, option("stylesheet")?].into_iter().flatten();
        let themes = themes.map(|theme| path::join(&folders.themes(), &theme));
        Ok((option("home")?, plugins.chain(themes).collect()))
    };
    tables.iter().map(of_table).collect()
}

fn active(folders: &Folders, database: &Database) -> Result<BTreeSet<BString>> {
    Ok(active_by_site(folders, database)?.into_iter().flat_map(|(_, paths)| paths).collect())
}

/// The folder, or the one file, of each plugin and theme that is active in `to` and not in `from`.
pub fn newly_active(folders: &Folders, from: &Database, to: &Database) -> Result<Vec<BString>> {
    let whole = |active: &BString| Some(folders.extension(active)?.1.into());
    Ok(active(folders, to)?.difference(&active(folders, from)?).filter_map(whole).collect())
}

/// The noun, and the paths below the folder of its kind, of what an option switches on.
pub(super) fn switched_on(rules: &TableRules<'_>, row: &Row) -> (&'static str, Vec<BString>) {
    match rules.value_name(row) {
        b"template" | b"stylesheet" => ("theme", vec![rules.value(row).into()]),
        b"active_plugins" | b"active_sitewide_plugins" => {
            let list = php::parse(rules.value(row));
            ("plugin", list.iter().flat_map(plugins).map(|(_, file)| file).collect())
        }
        _ => ("", Vec::new()),
    }
}

fn switch_off(rules: &TableRules<'_>, row: &mut Row, plugin: &BString) -> Option<()> {
    let original = php::parse(rules.value(row))?;
    let (key, _) = plugins(&original).find(|(_, file)| file == plugin)?;
    let mut edited = original.clone();
    let list = edited.as_collection_mut()?;
    list.remove(key.clone());
    if key.as_int().is_some() {
        list.reindex();
    }
    let value = Value::text(edited.to_bytes());
    row.cells[rules.value_position()?] = value;
    Some(())
}

pub fn review(
    attempt: &Attempt<'_>,
    tables: &mut Tables<'_>,
    paths: &Paths,
    findings: &mut Findings,
) {
    for merge in tables
        .values_mut()
        .filter(|merge| merge.rules.kind().is_some_and(|kind| kind.holds_options()))
    {
        let rules = &merge.rules;
        for (identity, versions) in &mut merge.rows {
            let option = Place::Row(rules.name.clone(), identity.clone());
            let Some((noun, names)) = versions.result.first().map(|row| switched_on(rules, row))
            else {
                continue;
            };
            for name in names {
                let folders = &attempt.trees.scope.folders;
                let home = if noun == "theme" {
                    folders.themes()
                } else {
                    folders.plugins.as_str().into()
                };
                let file = path::join(home.as_bytes(), &name);
                let is_on_in = |side| {
                    versions.side(side).iter().any(|row| switched_on(rules, row).1.contains(&name))
                };
                if is_driver_for_mysql(attempt, &file) && !is_on_in(Side::Target) {
                    switch_off(rules, &mut versions.result[0], &name);
                    continue;
                }
                let Some(deleter) = paths.deleter(attempt, &file) else { continue };
                if is_on_in(deleter) {
                    continue;
                }
                let short = name.split_str("/").next().unwrap_or_default().as_bstr();
                let folder = path::join(home.as_bytes(), short);
                if noun == "plugin" && ruling(attempt, &folder).is_some() {
                    switch_off(rules, &mut versions.result[0], &name);
                    findings.waive("switched-off", option.clone());
                    continue;
                }
                let (subject, reason) =
                    (format!("{noun} {short}"), attempt.contrast(deleter, "deleted", "activated"));
                let mut conflict = Conflict::new(
                    ConflictKind::DeletedReference,
                    Place::Path(folder),
                    subject,
                    reason,
                )
                .with_effects(
                    deleter,
                    "delete it, and do not activate it",
                    "keep it, and activate it",
                );
                if noun == "theme" {
                    conflict.places.extend(companions::theme_places(&rules.name));
                } else {
                    let effect = Effect {
                        loses: (deleter == Side::Source).then_some(Work::Changed),
                        ..Effect::new(
                            deleter.pick(Verb::Remove, Verb::LeaveOut),
                            format!("the activation of {name}"),
                        )
                    };
                    conflict.changes[deleter].push(Listed {
                        place: option.clone(),
                        effect,
                        is_part: true,
                    });
                }
                findings.conflicts.push(conflict);
            }
        }
    }
}

/// Whether `file` is a part of the SQLite driver, on its way to a main that does not take that.
fn is_driver_for_mysql(attempt: &Attempt<'_>, file: &[u8]) -> bool {
    let scope = &attempt.trees.scope;
    let driver = path::join(scope.folders.plugins.as_bytes(), SQLITE_PLUGIN.as_bytes());
    attempt.mode == Mode::Merge
        && attempt.is_for_main
        && path::is_within(file, &driver)
        && scope.is_private(file)
}

impl Paths {
    /// The one side that deleted a path that the result lacks, or that is still in dispute.
    fn deleter(&self, attempt: &Attempt<'_>, path: &BString) -> Option<Side> {
        let versions = self.0.get(path).filter(|it| {
            it.result.is_none() || it.base.is_some() && ruling(attempt, path).is_none()
        })?;
        let lacks =
            |side: &Side| versions.side(*side).is_none() && versions.side(side.other()).is_some();
        Side::BOTH.into_iter().find(lacks)
    }
}
