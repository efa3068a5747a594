//! All that forkpress asks of a running site's files and caches, whatever host they are on.
//! [`LiveDatabase`](crate::site::LiveDatabase) is the other half of that interface.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::workspace::Workspace;
use crate::plan::Rebuild;
use crate::site::caches::Cache;
use crate::tree::{Entry, FileChange, Links, Scan, StatCache};
use crate::{Result, verify};

pub trait LiveFiles<'a> {
    /// Snapshots all of them. With `copy_to`, it also copies them there, and describes the copy.
    fn scan(
        &self,
        cache: Option<&StatCache>,
        links: Links<'_>,
        copy_to: Option<&Path>,
    ) -> Result<Scan>;

    /// What is at `path` now.
    fn entry(&self, path: &[u8]) -> Result<Option<Entry>>;

    /// What is in a folder. `None` if there is none at `path`.
    fn names(&self, path: &[u8]) -> Result<Option<Vec<BString>>>;

    /// Fails with `STATE_RACE` unless each path is as it was before its change.
    fn expect_unchanged(&self, changes: &[FileChange]) -> Result<()>;

    /// Fails with `PERMISSION_DENIED`, and names them, if any of the paths is in a folder that cannot be written.
    fn refuse_read_only(&self, changes: &[FileChange]) -> Result<()>;

    /// Puts the new files, synced, where one rename publishes each. Each folder in `changes` comes
    /// before what is in it.
    fn stage(
        &self,
        workspace: &Workspace<'_>,
        changes: Vec<FileChange>,
    ) -> Result<Box<dyn Staging + 'a>>;

    /// Why the object cache cannot be reached, if it cannot.
    fn reach_caches(&self) -> Result<(), String>;

    /// Returns the caches that could not be flushed, each with the reason.
    fn flush(
        &self,
        scripts: &BTreeSet<String>,
        rebuilds: &BTreeSet<Rebuild>,
    ) -> Vec<(Cache, String)>;

    /// Reads back what was published.
    fn verify(&self, changes: &[FileChange]) -> Result<()> {
        // The kernel may refuse a folder its set-group-id bit.
        let plain = |entry: Option<Entry>| match entry {
            Some(Entry::Folder { mode }) => Some(Entry::folder(mode & 0o777)),
            entry => entry,
        };
        for FileChange { path, after, .. } in changes {
            if plain(self.entry(path)?) != plain(after.clone()) {
                return Err(verify::mismatch(format!("{} is not as planned", path.as_bstr())));
            }
        }
        Ok(())
    }
}

/// Files that are ready to be published.
pub trait Staging {
    fn changes(&self) -> &[FileChange];

    /// Publishes the wanted changes, passing `failpoint` around each, and adds each to `done` as it
    /// takes effect. A new folder comes whole. Returns warnings.
    fn publish(
        &self,
        is_wanted: &dyn Fn(&FileChange) -> bool,
        failpoint: &str,
        done: &mut Vec<FileChange>,
    ) -> Result<Vec<String>>;

    /// The published files that do not read back as planned although nothing has written to them.
    /// As with rows, what the site has written since is no damage.
    fn damaged(&self) -> Result<Vec<FileChange>>;
}

/// For a run that changes no file.
pub struct Nothing;

impl Staging for Nothing {
    fn changes(&self) -> &[FileChange] {
        &[]
    }

    fn publish(
        &self,
        _: &dyn Fn(&FileChange) -> bool,
        _: &str,
        _: &mut Vec<FileChange>,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn damaged(&self) -> Result<Vec<FileChange>> {
        Ok(Vec::new())
    }
}
