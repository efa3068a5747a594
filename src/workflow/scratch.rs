//! Throwaway copies of a branch, for PHP to run in. Each is a sandbox, and shares no file with a branch.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::durable::{self, Folder, Ownership};
use crate::error::IoContext;
use crate::operation::write_file;
use crate::project::Project;
use crate::site::{Owner, Site, sandbox};
use crate::sqlite::Database;
use crate::tree::{Entry, FileChange, Keeping, Links, Portion, Root, StatCache, Trees, Walk, path};
use crate::{Result, random_id, wordpress};

/// What only a browser reads. WordPress starts without it.
const FOR_BROWSERS: [&str; 19] = [
    ".js",
    ".map",
    ".scss",
    ".min.css",
    "-rtl.css",
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".webp",
    ".avif",
    ".woff",
    ".woff2",
    ".ttf",
    ".eot",
    ".mp4",
    ".po",
    "/node_modules",
    "/.git",
];

/// Dropping it removes its folder.
pub struct ScratchSite<'a> {
    project: &'a Project,
    original: &'a Site,
    pub copy: sandbox::Copy<'a>,
    /// Who runs PHP in it, if not this process's user.
    pub owner: Option<Owner>,
    is_lean: bool,
}

impl<'a> ScratchSite<'a> {
    /// A copy of `original` without its database and its uploads. A lean one also lacks what only
    /// browsers read, which is most of a site's code by size.
    #[tracing::instrument(level = "debug", name = "make_scratch_site", skip_all)]
    pub fn of(
        project: &'a Project,
        branch: &'a str,
        original: &'a Site,
        is_lean: bool,
    ) -> Result<Self> {
        let owner = original.owner();
        // The project's own folder is closed to that user.
        let home = if owner.is_some() { std::env::temp_dir() } else { project.layout.candidates() };
        let folder = home.join(format!("forkpress-{:016x}", random_id()?));
        durable::create_private_dir(&folder)?;
        let copy =
            sandbox::Copy::of(original, folder.join("site"), branch, &project.config.sandbox);
        let scratch = Self { project, original, copy, owner, is_lean };
        durable::create_private_dir(scratch.folder())?;
        let trees =
            Trees::new(&project.layout.git(), project.trees.scope.clone(), Keeping::Nothing);
        let cache = StatCache::load(&project.cache_path(branch));
        let walk = Walk::of(&trees, &original.root, cache.as_ref(), Links::Adopt);
        let caches = original.plan.cache_folders();
        let portion = |path: &[u8]| match caches.iter().any(|it| it == path::split(path).0) {
            true => Portion::Nothing,
            false => portion(&trees, is_lean, path),
        };
        Walk { copy_to: Some(scratch.folder()), portion: &portion, ..walk }.run()?;
        scratch.copy.install()?;
        if let Some(Owner { user, group }) = owner {
            std::os::unix::fs::chown(&folder, Some(user), Some(group)).at("give away", &folder)?;
        }
        Ok(scratch)
    }

    fn folder(&self) -> &Path {
        &self.copy.site.root.folder
    }

    /// Carries out a plan's changes. False if some bytes are nowhere to be had.
    pub fn edit(&self, changes: &[FileChange]) -> Result<bool> {
        let trees = &self.project.trees;
        let is_wanted = |change: &&FileChange| {
            path::prefixes(&change.path)
                .all(|it| portion(trees, self.is_lean, it) == Portion::Whole)
        };
        edit(trees, self.folder(), changes.iter().filter(is_wanted).cloned().collect(), None)
    }

    pub fn put_database(&self, database: &Database) -> Result<()> {
        put_database(database, &self.original.own_data(), &self.copy.site).map(drop)
    }
}

fn portion(trees: &Trees, is_lean: bool, path: &[u8]) -> Portion {
    let (folder, name) = path::split(path);
    // Some plugins keep code among the uploads.
    let is_media = is_lean || name.contains(&b'.') && !wordpress::is_text_upload(name);
    let is_left_out = path::is_within(folder, trees.scope.folders.uploads.as_bytes()) && is_media
        || is_lean && FOR_BROWSERS.iter().any(|ending| path.ends_with_str(ending));
    if is_left_out { Portion::Nothing } else { Portion::Whole }
}

impl Drop for ScratchSite<'_> {
    fn drop(&mut self) {
        // The next operation sweeps up whatever this leaves in the project.
        let _ = self.folder().parent().map(durable::remove);
    }
}

/// Writes `database` into a new copy, with the owner and the mode of `original`, a database or a folder. It is not synced.
pub fn put_database(database: &Database, original: &Path, copy: &Site) -> Result<PathBuf> {
    let (place, name) = path::split(copy.plan.database.as_bytes());
    let original = &original.canonicalize().at("resolve", original)?;
    let like = original.ancestors().find(|it| it.is_dir()).unwrap_or(original);
    let names = place.split_str("/").filter(|name| !name.is_empty());
    let folder =
        Folder::open(&copy.root.folder)?.make_way(names, &Folder::open(like)?.ownership()?)?;
    let (file, path) = (folder.while_writable(|| folder.create_file(name))?, folder.path_of(name));
    database.image.export(&file, &path)?;
    let stat = rustix::fs::stat(original).at("inspect", original)?;
    let ownership = Ownership::of(&stat, original);
    let ownership = if like == original {
        ownership.inherited().with_mode(stat.st_mode & 0o660)
    } else {
        ownership
    };
    ownership.apply(&file, &path).map(|()| path)
}

/// Carries out `changes` in the copy at `site`. Files that Git lacks are looked for in `origin`.
/// False if some bytes are nowhere to be had.
pub fn edit(
    trees: &Trees,
    site: &Path,
    mut changes: Vec<FileChange>,
    origin: Option<&Root>,
) -> Result<bool> {
    // A link that leads out would lead to something live, so the copy of what is behind it stays.
    let leads_out = |change: &&FileChange| matches!(&change.after, Some(Entry::Link { target }) if !trees.scope.is_safe_link(&change.path, target));
    let links: Vec<_> = changes.iter().filter(leads_out).map(|link| link.path.clone()).collect();
    changes.retain(|change| {
        let stays = [&change.before, &change.after]
            .iter()
            .all(|it| it.as_ref().is_some_and(Entry::is_folder));
        !stays && !links.iter().any(|link| path::is_within(&change.path, link))
    });
    let folder_of =
        |change: &FileChange| Folder::open(&path::below(site, path::split(&change.path).0));
    // From the inside out, so that no path is removed through a link that replaced a folder.
    for change in changes.iter().rev().filter(|change| change.before.is_some()) {
        folder_of(change)?.while_writable(|| durable::remove(&path::below(site, &change.path)))?;
    }
    let mut is_whole = true;
    for (change, entry) in changes.iter().filter_map(|it| Some((it, it.after.as_ref()?))) {
        let (folder, name) = (folder_of(change)?, path::split(&change.path).1);
        let owner = Ownership::of(&folder.own_stat()?, folder.path());
        is_whole &= folder.while_writable(|| match entry {
            Entry::Folder { mode } => {
                folder.create_folder(name)?.set_ownership(&owner.with_mode(*mode)).map(|()| true)
            }
            Entry::Link { target } => folder.create_link(name, target).map(|()| true),
            Entry::File { mode, content } => {
                origin.inspect(|origin| trees.note_location(content, origin.path_of(&change.path)));
                write_file(trees, &folder, name, content, &owner.with_mode(*mode))
            }
        })?;
    }
    Ok(is_whole)
}

/// Makes the new copy of `branch` a sandbox, or fails if it cannot be one.
pub fn isolate(project: &Project, branch: &str, copy: &sandbox::Copy<'_>) -> Result<()> {
    copy.install()?;
    copy.remove_password(&project.config.environment.files)?;
    // Before a config that only sets values, the prelude always has the first word.
    let Some(runtime) = copy.original.runtime().filter(|runtime| !runtime.is_conventional) else {
        return Ok(());
    };
    let php = project.config.php();
    match Owner::of(&runtime.config) {
        None => copy.prove(&php, None),
        // That user cannot get at the copy until it is published.
        owner => ScratchSite::of(project, branch, copy.original, true)?.copy.prove(&php, owner),
    }
}
