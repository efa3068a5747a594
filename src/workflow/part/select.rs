//! The changes that a thing stands for.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::thing::Thing;
use super::work::{SETTINGS, Work};
use crate::Result;
use crate::ledger::{Scope, ScopeKind};
use crate::merge::State;
use crate::plan::Place;

fn covers(glob: &Scope, path: &BString) -> bool {
    glob.covers(&Scope::new(ScopeKind::File, path))
}

/// `None` if neither the base nor the source has such a thing.
pub fn places(work: &Work<'_>, thing: &Thing) -> Result<Option<BTreeSet<Place>>> {
    let (wordpress, trees) = (work.wordpress, work.wordpress.setting.trees);
    let states = [work.base, work.source];
    let files = |folders: &[BString]| {
        let files = folders.iter().flat_map(|folder| work.files_in(folder));
        Vec::from_iter(files.map(|file| Place::Path(file.path.clone())))
    };
    let has_any = |paths: &[BString]| {
        let entries =
            states.iter().flat_map(|it| paths.iter().map(|path| trees.entry(it.tree, path)));
        entries.collect::<Result<Vec<_>>>().map(|entries| entries.iter().any(Option::is_some))
    };
    let (places, exists) = match thing {
        Thing::Post(id) => (Vec::from_iter(wordpress.find_post(*id)), false),
        Thing::Option(name) => (wordpress.find_option(name), false),
        Thing::Table(name) => {
            let has = |State { database, .. }: &State| {
                database.schema.table(name).is_some()
                    || database.schema.objects.values().any(|object| object.table == *name)
            };
            if name != SETTINGS && !states.into_iter().any(has) {
                return Ok(None);
            }
            (table(work, name), true)
        }
        Thing::File(glob) => {
            let changed = work.files.keys().filter(|path| covers(glob, path));
            let places = Vec::from_iter(changed.cloned().map(Place::Path));
            let is_unchanged = places.is_empty()
                && trees
                    .diff(None, Some(work.source.tree))?
                    .iter()
                    .any(|it| covers(glob, &it.path));
            (places, is_unchanged)
        }
        Thing::Plugin(slug) => {
            let (paths, mut places) = (wordpress.plugin_paths(slug), Vec::new());
            for (place, rules, diff) in work.rows() {
                if let (Place::Row(table, key), true) =
                    (place, rules.switched_plugins(diff).contains(slug))
                {
                    places.push(Place::Cell(table, key, slug.clone()));
                }
            }
            ([places, files(&paths)].concat(), has_any(&paths)?)
        }
        Thing::Theme(slug) => {
            let paths = [wordpress.theme_path(slug)];
            let rows = work.rows().filter(|(_, rules, diff)| rules.is_of_theme(diff, slug));
            let places = [files(&paths), rows.map(|(place, ..)| place).collect()].concat();
            let exists = !places.is_empty() || has_any(&paths)?;
            let posts = if exists { wordpress.posts_of_theme(slug) } else { Vec::new() };
            ([places, posts].concat(), exists)
        }
    };
    Ok((exists || !places.is_empty()).then(|| places.into_iter().collect()))
}

fn table(work: &Work<'_>, name: &str) -> Vec<Place> {
    let rows = work.tables.get(name).into_iter().flat_map(|table| table.rows.keys());
    let rows = rows.map(|identity| Place::Row(name.into(), identity.clone()));
    rows.chain([Place::Table(name.into())]).collect()
}

/// The plugins of the base and of the source.
pub fn plugins(work: &Work<'_>) -> Result<BTreeSet<String>> {
    let trees = work.wordpress.setting.trees;
    let mut files = trees.diff(None, Some(work.source.tree))?;
    files.extend(work.files.values().cloned());
    let mut slugs =
        BTreeSet::from_iter(files.iter().filter_map(|it| work.wordpress.plugin_of(&it.path)));
    slugs.extend(work.rows().flat_map(|(_, rules, diff)| rules.switched_plugins(diff)));
    Ok(slugs)
}

/// The new tables and options whose names start with a plugin's, and with no longer name among
/// `plugins`. It makes them as it is activated, which a merge does not do again.
pub fn named_after(work: &Work<'_>, slug: &str, plugins: &BTreeSet<String>) -> Vec<Place> {
    let plain = |name: &[u8]| [&name.to_ascii_lowercase().replace("-", "_")[..], b"_"].concat();
    let is_named = |name: &[u8]| {
        let starts_with = |slug: &str| plain(name).starts_with(&plain(slug.as_bytes()));
        starts_with(slug) && !plugins.iter().any(|it| it.len() > slug.len() && starts_with(it))
    };
    let is_new = |name: &&String| work.base.database.schema.table(name).is_none();
    let tables = (work.tables.keys().filter(is_new))
        .filter(|name| work.wordpress.spellings(name).any(|name| is_named(name.as_bytes())));
    let options = work.rows().filter(|(_, rules, diff)| {
        diff.removed.is_empty()
            && rules.kind().is_some_and(|kind| kind.holds_options())
            && diff.added.iter().any(|row| is_named(rules.value_name(row)))
    });
    tables.flat_map(|name| table(work, name)).chain(options.map(|(place, ..)| place)).collect()
}
