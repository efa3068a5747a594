//! Options name plugins and themes by their folders, so one side may switch on what the other deleted.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::{Kind, TableRules, Tables, companions, recognize, site};
use crate::Result;
use crate::content::{Key, Node, php};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::{Paths, ruling};
use crate::plan::{Conflict, ConflictKind, Place, Side};
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Row, Value};
use crate::tree::path;

const PLUGINS: &[u8] = b"wp-content/plugins";
const THEMES: &[u8] = b"wp-content/themes";

/// A site lists its plugins' main files as values, and a network as keys.
fn plugins<'n>(list: &'n Node<'n>) -> impl Iterator<Item = (&'n Key<'n>, BString)> {
    list.entries().filter_map(|(key, value)| match key {
        Key::Name(name) => Some((key, name.to_vec().into())),
        Key::Int(_) => Some((key, value.as_bytes()?.to_vec().into())),
    })
}

/// The main files of the plugins that are active on any site, or on the whole network.
pub fn active_plugins(database: &Database) -> Result<Vec<BString>> {
    let mut active = Vec::new();
    for (table, known) in recognize(&database.schema) {
        let list = match known.kind {
            Kind::Options => site::option(database, &table, b"active_plugins")?,
            Kind::SiteMeta => {
                let select = format!(
                    "SELECT meta_value FROM {} WHERE meta_key = 'active_sitewide_plugins'",
                    quote(&table)
                );
                database.value(&select, &[])?.map(|value| value.bytes())
            }
            _ => None,
        };
        let Some(list) = list.as_ref().and_then(|list| php::parse(list)) else { continue };
        active.extend(plugins(&list).map(|(_, file)| file));
    }
    Ok(active)
}

/// The paths of the active plugins' main files, and of the active themes' folders.
fn active(database: &Database) -> Result<BTreeSet<BString>> {
    let mut paths: BTreeSet<_> =
        active_plugins(database)?.iter().map(|file| path::join(PLUGINS, file)).collect();
    for (table, _) in recognize(&database.schema).iter().filter(|it| it.1.kind == Kind::Options) {
        for option in ["template", "stylesheet"] {
            let theme = site::option(database, table, option.as_bytes())?;
            paths.extend(theme.map(|theme| path::join(THEMES, &theme)));
        }
    }
    Ok(paths)
}

/// The folder, or the one file, of each plugin and theme that is active in `to` and not in `from`.
pub fn newly_active(from: &Database, to: &Database) -> Result<Vec<BString>> {
    let whole = |active: &BString| path::prefixes(active).nth(2).map(BString::from);
    Ok(active(to)?.difference(&active(from)?).filter_map(whole).collect())
}

/// Whether a path is among the plugins or the themes.
pub fn is_extension(path: &[u8]) -> bool {
    [PLUGINS, THEMES].iter().any(|home| path::is_within(path, home))
}

/// The noun, and the paths below its folder in `wp-content`, of what an option switches on.
fn switched_on(rules: &TableRules<'_>, row: &Row) -> (&'static str, Vec<BString>) {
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
        for versions in merge.rows.values_mut() {
            let Some((noun, names)) = versions.result.first().map(|row| switched_on(rules, row))
            else {
                continue;
            };
            for name in names {
                let home = format!("wp-content/{noun}s");
                let Some(deleter) = paths.deleter(&path::join(home.as_bytes(), &name)) else {
                    continue;
                };
                if versions
                    .side(deleter)
                    .iter()
                    .any(|row| switched_on(rules, row).1.contains(&name))
                {
                    continue;
                }
                let short = name.split_str("/").next().unwrap_or_default().as_bstr();
                let folder = path::join(home.as_bytes(), short);
                if noun == "plugin" && ruling(attempt, &folder).is_some() {
                    switch_off(rules, &mut versions.result[0], &name);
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
                }
                findings.conflicts.push(conflict);
            }
        }
    }
}

impl Paths {
    /// The one side that deleted a path that the result lacks.
    fn deleter(&self, path: &BString) -> Option<Side> {
        let versions = self.0.get(path).filter(|versions| versions.result.is_none())?;
        let lacks =
            |side: &Side| versions.side(*side).is_none() && versions.side(side.other()).is_some();
        Side::BOTH.into_iter().find(lacks)
    }
}
