//! Scratch sites for validators and drivers. They share no file with any branch, so nothing that a
//! program does to them reaches a site unless it is read back and planned.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::Environment;
use crate::durable::{self, Folder, Ownership};
use crate::merge::State;
use crate::operation::write_file;
use crate::project::Project;
use crate::sqlite::{Database, Live};
use crate::tree::{Entry, FileChange, Links, StatCache, TreeId, Walk, path};
use crate::{Code, Error, Result};

const RESULT: &str = "candidate";
const BEFORE: &str = "target-before";

/// Dropping it removes its folder.
pub struct Candidate<'a> {
    project: &'a Project,
    folder: PathBuf,
    cache: Option<StatCache>,
    /// As last seen, so that only pages that differ are stored.
    database: Database,
    pub environment: Environment,
}

impl<'a> Candidate<'a> {
    /// `states` are the base, the source, the target and the result.
    #[tracing::instrument(level = "debug", name = "make_candidate", skip_all)]
    pub fn make(
        project: &'a Project,
        target: &str,
        [base, source, before, result]: [&State; 4],
    ) -> Result<Self> {
        let folder = project.layout.candidates().join(format!("{:016x}", crate::random_id()?));
        let database = result.database.clone();
        let mut candidate =
            Self { project, folder, cache: None, database, environment: Vec::new() };
        let (trees, root) = (&project.trees, candidate.root());
        durable::create_private_dir(&root)?;
        let cache = StatCache::load(&project.cache_path(target));
        let copy = Walk {
            trees,
            root: &project.layout.branch(target),
            cache: cache.as_ref(),
            links: Links::Adopt,
            copy_to: Some(&root),
        };
        let copied = copy.run()?.cache;
        let entries = trees.diff(None, Some(copied.tree))?;

        // Media is copied once. The three sites that are only for reading share their other files too.
        let before_root = candidate.before();
        let views = [
            (["TARGET_BEFORE_ROOT", "TARGET_BEFORE_DB"], BEFORE, before),
            (["SOURCE_ROOT", "SOURCE_DB"], "source", source),
            (["BASE_ROOT", "BASE_DB"], "base", base),
            (["TARGET_ROOT", "TARGET_DB"], RESULT, result),
        ];
        for (_, name, _) in &views[..3] {
            let origin = if *name == BEFORE { &root } else { &before_root };
            let is_shared = |file: &[u8]| *name != BEFORE || trees.scope.is_hash_only(file);
            mirror(origin, &candidate.folder.join(name), &entries, is_shared)?;
        }
        for (variables, name, state) in views {
            let site = candidate.folder.join(name);
            // Media that only an old state had is gone for good.
            if !candidate.patch(&site, copied.tree, state)? && name == RESULT {
                return Err(Error::failed(
                    Code::StateRace,
                    "a file changed while it was being copied for the validators",
                )
                .hint("try again"));
            }
            let file = site.join(&project.config.database);
            durable::create_dirs(file.parent().unwrap_or(&site))?;
            state.database.image.export(&durable::create_new(&file)?, &file)?;
            candidate.environment.extend(variables.into_iter().zip([site.into(), file.into()]));
        }
        let metadata = candidate.folder.join("metadata.sqlite");
        durable::create_new(&metadata)?;
        candidate.environment.push(("METADATA_DB", metadata.into()));
        candidate.cache = Some(copied);
        Ok(candidate)
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join(RESULT)
    }

    /// The copy of the target as it is before the merge, from which its programs are run.
    pub fn before(&self) -> PathBuf {
        self.folder.join(BEFORE)
    }

    /// Puts a file beside the sites.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join(name);
        durable::write(&path, bytes, durable::PRIVATE).map(|()| path)
    }

    /// A program's output without the part of a path that differs from run to run.
    pub fn without_own_name(&self, output: &[u8]) -> Vec<u8> {
        output.replace(
            path::from_path(self.folder.file_name().unwrap_or_default().as_ref()),
            "scratch",
        )
    }

    /// Makes a copy of the tree `from` into `state`'s. False if some bytes are nowhere to be had.
    fn patch(&self, site: &Path, from: TreeId, state: &State) -> Result<bool> {
        let (trees, mut is_whole) = (&self.project.trees, true);
        let mut changes = trees.diff(Some(from), Some(state.tree))?;
        // A link that leads out would lead to something live, so the copy of what is behind it stays.
        let leads_out = |change: &&FileChange| matches!(&change.after, Some(Entry::Link { target }) if !trees.scope.is_safe_link(&change.path, target));
        let links: Vec<_> =
            changes.iter().filter(leads_out).map(|link| link.path.clone()).collect();
        changes.retain(|change| !links.iter().any(|link| path::is_within(&change.path, link)));
        let stays = |change: &FileChange| {
            [&change.before, &change.after]
                .iter()
                .all(|entry| entry.as_ref().is_some_and(Entry::is_folder))
        };
        // From the inside out, so that no path is removed through a link that replaced a folder.
        for change in
            changes.iter().rev().filter(|change| change.before.is_some() && !stays(change))
        {
            durable::remove(&path::below(site, &change.path))?;
        }
        for change in changes.iter().filter(|change| !stays(change)) {
            let Some(entry) = &change.after else { continue };
            let (folder, name) = path::split(&change.path);
            let folder = Folder::open(&path::below(site, folder))?;
            let owner = Ownership::of(&folder.own_stat()?, folder.path());
            folder.set_ownership(&owner.with_mode(folder.own_stat()?.st_mode & 0o7777 | 0o700))?;
            match entry {
                Entry::Folder { mode } => {
                    folder.create_folder(name)?.set_ownership(&owner.with_mode(*mode))?;
                }
                Entry::Link { target } => folder.create_link(name, target)?,
                Entry::File { mode, content } => {
                    if let Some(origin) = &state.folder {
                        trees.note_location(content, path::below(origin, &change.path));
                    }
                    is_whole &= write_file(trees, &folder, name, content, &owner.with_mode(*mode))?;
                }
            }
        }
        Ok(is_whole)
    }

    /// The candidate as it is now.
    pub fn read(&mut self) -> Result<State> {
        let (project, root) = (self.project, self.root());
        let live = Live::open(&root.join(&project.config.database), project.config.lock_timeout)?;
        self.database = live.snapshot(&project.pages, Some(&self.database.image))?;
        let (links, cache) = (Links::Known(&BTreeSet::new()), self.cache.as_ref());
        let scan =
            Walk { trees: &project.trees, root: &root, cache, links, copy_to: None }.run()?;
        let tree = self.cache.insert(scan.cache).tree;
        Ok(State { database: self.database.clone(), tree, folder: Some(root) })
    }
}

fn mirror(
    from: &Path,
    to: &Path,
    entries: &[FileChange],
    is_shared: impl Fn(&[u8]) -> bool,
) -> Result<()> {
    durable::create_dirs(to)?;
    for FileChange { path, after, .. } in entries {
        let (original, copy) = (path::below(from, path), path::below(to, path));
        match after {
            Some(Entry::Folder { .. }) => durable::create_dirs(&copy)?,
            Some(Entry::File { .. }) if !is_shared(path) => {
                durable::copy_unsynced(&original, &copy)?
            }
            _ => durable::link_unsynced(&original, &copy)?,
        }
    }
    Ok(())
}

impl Drop for Candidate<'_> {
    fn drop(&mut self) {
        // The next operation sweeps up whatever this leaves.
        let _ = durable::remove(&self.folder);
    }
}
