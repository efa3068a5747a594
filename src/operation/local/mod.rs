//! The files and caches of a site on this host.

mod publish;
mod site;
mod stage;

use std::collections::BTreeSet;
use std::path::Path;

use bstr::BString;

pub use site::{Site, changed_meanwhile};
pub use stage::{is_unfinished, makes_folder, write_file};

use super::live_files::{LiveFiles, Staging};
use super::workspace::Workspace;
use crate::Result;
use crate::plan::Rebuild;
use crate::project::{MAIN, Project};
use crate::site::caches::{Cache, Caches};
use crate::tree::{Entry, FileChange, Links, Scan, StatCache, Walk};

pub fn caches<'a>(project: &'a Project, site: &'a crate::site::Site, branch: &str) -> Caches<'a> {
    Caches {
        site,
        php: project.config.php(),
        settings: &project.config.caches,
        project: project.layout.root(),
        is_main: branch == MAIN && !site.is_sandbox(),
        lock_timeout: project.config.lock_timeout,
    }
}

impl<'a> LiveFiles<'a> for Site<'a> {
    fn scan(
        &self,
        cache: Option<&StatCache>,
        links: Links<'_>,
        copy_to: Option<&Path>,
    ) -> Result<Scan> {
        Walk { copy_to, ..Walk::of(&self.project.trees, &self.root, cache, links) }.run()
    }

    fn entry(&self, path: &[u8]) -> Result<Option<Entry>> {
        self.entry(path)
    }

    fn names(&self, path: &[u8]) -> Result<Option<Vec<BString>>> {
        self.folder(path)?.map(|folder| folder.names()).transpose()
    }

    fn expect_unchanged(&self, changes: &[FileChange]) -> Result<()> {
        self.expect_unchanged(changes)
    }

    fn refuse_read_only(&self, changes: &[FileChange]) -> Result<()> {
        self.refuse_read_only(changes)
    }

    fn stage(
        &self,
        workspace: &Workspace<'_>,
        changes: Vec<FileChange>,
    ) -> Result<Box<dyn Staging + 'a>> {
        Ok(Box::new(stage::prepare(self, workspace, changes)?))
    }

    fn reach_caches(&self) -> Result<(), String> {
        caches(self.project, &self.project.site(&self.branch), &self.branch).reach_objects()
    }

    fn flush(
        &self,
        scripts: &BTreeSet<String>,
        rebuilds: &BTreeSet<Rebuild>,
    ) -> Vec<(Cache, String)> {
        caches(self.project, &self.project.site(&self.branch), &self.branch)
            .flush(scripts, rebuilds)
    }
}

impl Staging for stage::Staged<'_> {
    fn changes(&self) -> &[FileChange] {
        &self.changes
    }

    fn publish(
        &self,
        is_wanted: &dyn Fn(&FileChange) -> bool,
        failpoint: &str,
        done: &mut Vec<FileChange>,
    ) -> Result<Vec<String>> {
        publish::move_in(self, self.units_where(is_wanted), failpoint, done)
    }

    fn damaged(&self) -> Result<Vec<FileChange>> {
        self.damaged()
    }
}
