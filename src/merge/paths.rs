//! Each path that a side changed: in the base, on each side, and in the result.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use super::attempt::Attempt;
use crate::Result;
use crate::plan::{Choice, Place, Side};
use crate::tree::{Entry, FileChange, Scope, path};

#[derive(Default)]
pub struct PathVersions {
    pub base: Option<Entry>,
    pub source: Option<Entry>,
    pub target: Option<Entry>,
    /// What the target has here. `target` differs from it where a rename was followed.
    pub stored: Option<Entry>,
    pub result: Option<Entry>,
}

impl PathVersions {
    pub fn side(&self, side: Side) -> &Option<Entry> {
        side.pick(&self.source, &self.target)
    }

    pub fn side_mut(&mut self, side: Side) -> &mut Option<Entry> {
        side.pick(&mut self.source, &mut self.target)
    }

    pub fn all(&self) -> [Option<&Entry>; 3] {
        [&self.base, &self.source, &self.target].map(Option::as_ref)
    }
}

/// The paths that either side changed.
pub struct Paths(pub BTreeMap<BString, PathVersions>);

impl Paths {
    /// With no results yet.
    pub fn changed(attempt: &Attempt<'_>) -> Result<Self> {
        let mut paths = Self(BTreeMap::new());
        for side in Side::BOTH {
            let state = attempt.state(side);
            for FileChange { path, before, after } in
                attempt.trees.diff(Some(attempt.base.tree), Some(state.tree))?
            {
                // A path may have become private since the base was taken. That is not a deletion.
                if attempt.trees.scope.is_private(&path) {
                    continue;
                }
                // The other side may have the only copy of what this one replaced or deleted.
                for (state, entry) in [(state, &after), (attempt.state(side.other()), &before)] {
                    if let Some((folder, content)) =
                        state.folder.as_ref().zip(entry.as_ref().and_then(Entry::content))
                    {
                        attempt.trees.note_location(content, folder.path_of(&path));
                    }
                }
                let unchanged = || PathVersions {
                    source: before.clone(),
                    target: before.clone(),
                    base: before.clone(),
                    ..PathVersions::default()
                };
                *paths.0.entry(path).or_insert_with(unchanged).side_mut(side) = after;
            }
        }
        paths.0.values_mut().for_each(|versions| versions.stored = versions.target.clone());
        Ok(paths)
    }

    pub fn has_work(&self, scope: &Scope) -> bool {
        self.0.iter().any(|(path, v)| {
            v.source != v.base && !is_new_media_folder(scope, path, [&v.base, &v.source])
        })
    }

    pub fn changes(&self) -> Vec<FileChange> {
        let changed = self.0.iter().filter(|(_, v)| v.stored != v.result);
        let change = |(path, v): (&BString, &PathVersions)| FileChange {
            path: path.clone(),
            before: v.stored.clone(),
            after: v.result.clone(),
        };
        changed.map(change).collect()
    }

    /// The outermost folder around `path`, or `path` itself, that only one side has as a folder.
    pub fn uprooted<'p>(&self, path: &'p [u8]) -> Option<&'p [u8]> {
        path::prefixes(path).find(|prefix| {
            let is_folder = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
            self.0.get(prefix.as_bstr()).is_some_and(|v| {
                is_folder(&v.source) != is_folder(&v.target)
                    && (v.base.is_some() || v.source.is_some() == v.target.is_some())
            })
        })
    }
}

/// WordPress makes each month's folder as soon as anyone opens the dashboard.
pub fn is_new_media_folder(
    scope: &Scope,
    path: &[u8],
    [before, after]: [&Option<Entry>; 2],
) -> bool {
    before.is_none() && after.as_ref().is_some_and(Entry::is_folder) && scope.is_hash_only(path)
}

pub fn ruling<'a>(attempt: &Attempt<'a>, path: &[u8]) -> Option<&'a Choice> {
    let mut prefixes = path::prefixes(path).filter(|_| !attempt.rulings.is_empty());
    prefixes.find_map(|prefix| attempt.rulings.choice(&Place::Path(prefix.into())))
}
