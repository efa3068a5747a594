//! A run's folder under `operations`, and its staging folders on other mounts.

use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::journal::{Journal, read_json, write_json};
use crate::Result;
use crate::durable::{self, Folder, failpoint};
use crate::error::IoContext;
use crate::project::{Project, Status, name_of};
use crate::tree::{Content, STAGE_PREFIX, hash_file};

pub struct Workspace<'a> {
    project: &'a Project,
    run: i64,
    path: PathBuf,
}

/// Staging folders outside the workspace. Each is listed here before it is made.
#[derive(Serialize, Deserialize)]
struct Outposts {
    branch: String,
    /// Random, so that no visitor can guess it.
    name: String,
    /// A folder of the branch, and whether the staging folder is beside it rather than in it.
    spots: Vec<(BString, bool)>,
}

impl<'a> Workspace<'a> {
    pub fn new(project: &'a Project, run: i64) -> Self {
        Self { project, run, path: project.layout.operations().join(run.to_string()) }
    }

    /// Oldest first.
    pub fn all(project: &'a Project) -> Result<Vec<Self>> {
        let folders = durable::list(&project.layout.operations())?;
        let mut runs: Vec<i64> =
            folders.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        runs.sort_unstable();
        Ok(runs.into_iter().map(|run| Self::new(project, run)).collect())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join("journal.json")
    }

    /// The folder of a branch that is being created or deleted.
    pub fn site(&self) -> PathBuf {
        self.path.join("site")
    }

    pub fn show_site(&self, journal: &Journal) -> Result<()> {
        move_if_there(&self.site(), &self.project.layout.branch(&journal.record.run.target))
    }

    /// If the workspace has a site, the one in view is somebody else's.
    pub fn hide_site(&self, journal: &Journal) -> Result<()> {
        if self.site().symlink_metadata().is_ok() {
            return Ok(());
        }
        move_if_there(&self.project.layout.branch(&journal.record.run.target), &self.site())
    }

    fn outposts(&self) -> Result<Option<Outposts>> {
        read_json(&self.path.join("outposts.json"))
    }

    fn outpost_path(
        &self,
        outposts: &Outposts,
        (folder, beside): &(BString, bool),
    ) -> Option<PathBuf> {
        let real = self.project.root(&outposts.branch).path_of(folder).canonicalize().ok()?;
        Some(if *beside { real.parent()? } else { &real }.join(&outposts.name))
    }

    /// A staging folder from which files can be renamed into `folder`, which is at `path` in
    /// `branch` and is the outermost of its writable folders on that mount.
    pub fn stage_for(&self, branch: &str, path: &[u8], folder: &Folder) -> Result<Folder> {
        let mount = folder.mount()?;
        let stage = if Folder::open(&self.path)?.mount()? == mount {
            self.path.join("stage")
        } else {
            let name = format!("{STAGE_PREFIX}{:016x}", crate::random_id()?);
            let mut outposts = self.outposts()?.unwrap_or(Outposts {
                branch: branch.into(),
                name,
                spots: Vec::new(),
            });
            let outside = Folder::open(&folder.path().join("..")).ok().filter(Folder::is_writable);
            let spot = (
                path.into(),
                outside.is_some_and(|outside| outside.mount().is_ok_and(|its| its == mount)),
            );
            let stage = self
                .outpost_path(&outposts, &spot)
                .ok_or(std::io::ErrorKind::NotFound)
                .at("resolve", folder.path())?;
            if !outposts.spots.contains(&spot) {
                outposts.spots.push(spot);
                write_json(&self.path.join("outposts.json"), &outposts)?;
            }
            stage
        };
        durable::create_private_dir(&stage)?;
        Folder::open(&stage)
    }

    fn stages(&self) -> Result<Vec<PathBuf>> {
        let outposts = self.outposts()?;
        let outside = outposts.iter().flat_map(|outposts| {
            outposts.spots.iter().filter_map(|spot| self.outpost_path(outposts, spot))
        });
        Ok(outside.chain([self.path.join("stage")]).collect())
    }

    /// Every file in the staging folders: those not yet published, and those that were displaced.
    pub fn staged_files(&self) -> Result<Vec<(PathBuf, Content)>> {
        let (mut files, mut waiting) = (Vec::new(), self.stages()?);
        while let Some(folder) = waiting.pop() {
            for path in durable::list(&folder)? {
                let kind = path.symlink_metadata().at("inspect", &path)?.file_type();
                if kind.is_dir() {
                    waiting.push(path);
                } else if kind.is_file() {
                    let content = hash_file(&std::fs::File::open(&path).at("read", &path)?, &path)?;
                    files.push((path, content));
                }
            }
        }
        Ok(files)
    }

    /// Keeps what must outlive the run, files its journal away, and removes the rest.
    /// Returns a note for each file that was set aside.
    pub fn clean_up(&self, journal: &Journal, status: Status) -> Result<Vec<String>> {
        failpoint::before("cleanup")?;
        let layout = &self.project.layout;
        let contents = |pick: fn(&crate::tree::FileChange) -> &Option<crate::tree::Entry>| {
            journal
                .files
                .iter()
                .filter_map(move |change| pick(change).as_ref()?.content())
                .map(|content| (content.hash, content.is_stored()))
        };
        let before: std::collections::HashMap<_, _> = contents(|change| &change.before).collect();
        let after: std::collections::HashMap<_, _> = contents(|change| &change.after).collect();
        let mut notes = Vec::new();
        for (file, content) in self.staged_files()? {
            match before.get(&content.hash) {
                Some(false) if status == Status::Completed => {
                    durable::move_file(
                        &file,
                        &layout.displaced().join(self.run.to_string()).join(content.hex()),
                    )?;
                }
                // A kill between displacing a file and checking it can leave someone's edit here.
                None if !after.contains_key(&content.hash)
                    && !super::local::is_unfinished(&file) =>
                {
                    let saved = layout.saved(self.run).join(content.hex());
                    durable::move_file(&file, &saved)?;
                    notes.push(format!(
                        "a file was edited while it was being replaced; that version is in {}",
                        saved.display()
                    ));
                }
                _ => {}
            }
        }
        durable::move_file(
            &self.journal(),
            &layout.history().join(format!("{}.{}.json", self.run, name_of(status))),
        )?;
        durable::sync_dir(&self.path)?;
        self.remove()?;
        failpoint::after("cleanup")?;
        Ok(notes)
    }

    /// The journal goes first, so that a folder that is half removed is never taken for a run.
    pub fn remove(&self) -> Result<()> {
        if self.journal().exists() {
            durable::remove_synced(&self.journal())?;
        }
        self.remove_stages()?;
        durable::remove(&self.path)
    }

    pub fn remove_stages(&self) -> Result<()> {
        self.stages()?.iter().try_for_each(|stage| durable::remove(stage))
    }
}

fn move_if_there(from: &Path, to: &Path) -> Result<()> {
    if from.symlink_metadata().is_ok() { durable::rename_new(from, to) } else { Ok(()) }
}
