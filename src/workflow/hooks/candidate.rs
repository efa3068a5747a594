//! Scratch sites for validators and drivers. They share no file with any branch, so nothing that a
//! program does to them reaches a site unless it is read back and planned.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::super::scratch;
use super::Environment;
use crate::merge::State;
use crate::project::Project;
use crate::site::{Site, sandbox};
use crate::sqlite::{Database, Live};
use crate::tree::{Entry, FileChange, Links, Portion, Root, StatCache, Walk, path};
use crate::{Code, Error, Result, durable, wordpress};

const RESULT: &str = "candidate";
const BEFORE: &str = "target-before";

/// Dropping it removes its folder.
pub struct Candidate<'a> {
    project: &'a Project,
    folder: PathBuf,
    original: Site,
    /// The uploads that have only their size, and not their bytes.
    placeholders: Vec<BString>,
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
        let original = project.site(target);
        let (placeholders, environment) = Default::default();
        let mut candidate =
            Self { project, folder, original, placeholders, cache: None, database, environment };
        let (trees, root) = (&project.trees, candidate.root());
        durable::create_private_dir(&root)?;
        let cache = StatCache::load(&project.cache_path(target));
        let portion = |file: &[u8]| {
            let is_media = trees.scope.is_hash_only(file) && !wordpress::is_text_upload(file);
            if is_media { Portion::Placeholder } else { Portion::Whole }
        };
        let walk = Walk::of(trees, &candidate.original.root, cache.as_ref(), Links::Adopt);
        let copied = Walk { copy_to: Some(&root), portion: &portion, ..walk }.run()?.cache;
        let copy =
            sandbox::Copy::of(&candidate.original, root.clone(), target, &project.config.sandbox);
        copy.install()?;
        let entries = trees.diff(None, Some(copied.tree))?;

        let is_untouched = |file: &&FileChange| {
            file.after.as_ref().and_then(Entry::content).is_some()
                && trees.entry(result.tree, &file.path).is_ok_and(|kept| kept == file.after)
        };
        let media = entries.iter().filter(|file| portion(&file.path) == Portion::Placeholder);
        candidate.placeholders = media.filter(is_untouched).map(|file| file.path.clone()).collect();

        // All four sites share the uploads. The three that are only for reading share their other files too.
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
            let changes = trees.diff(Some(copied.tree), Some(state.tree))?;
            if !scratch::edit(trees, &site, changes, state.folder.as_ref())? && name == RESULT {
                return Err(Error::failed(
                    Code::StateRace,
                    "a file changed while it was being copied for the validators",
                )
                .hint("try again"));
            }
            let file = site.join(&candidate.original.plan.database);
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

    /// Gives the placeholders their bytes, since a driver's edits are published: one that moved a
    /// placeholder would publish an empty picture.
    pub fn fetch_media(&mut self) -> Result<()> {
        for file in std::mem::take(&mut self.placeholders) {
            let copy = path::below(&self.root(), &file);
            if copy.symlink_metadata().is_ok_and(|it| it.is_file()) {
                durable::remove(&copy)?;
                durable::copy_unsynced(&self.original.path_of(&file), &copy)?;
            }
        }
        Ok(())
    }

    /// The candidate as it is now.
    pub fn read(&mut self) -> Result<State> {
        let (project, root) =
            (self.project, Root::whole(self.root(), self.original.plan.database.as_bytes()));
        let live = Live::open(&root.database, project.config.lock_timeout)?;
        self.database = live.snapshot(&project.pages, Some(&self.database.image))?;
        let (links, cache) = (Links::Known(&BTreeSet::new()), self.cache.as_ref());
        let scan = Walk::of(&project.trees, &root, cache, links).run()?;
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
