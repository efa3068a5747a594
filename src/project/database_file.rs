//! Which file holds a branch's database.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::Layout;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DatabaseFile {
    project: u64,
    file: u64,
}

impl DatabaseFile {
    pub fn at(layout: &Layout, database: &Path) -> Option<Self> {
        Some(Self { project: identity(layout.state())?, file: identity(database)? })
    }

    /// In a copy of the project every file is another, and that says nothing.
    pub fn replaces(self, old: Self) -> bool {
        self.project == old.project && self.file != old.file
    }
}

/// An inode's number is soon used again, so the time of its birth is mixed in.
fn identity(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok()?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(metadata.ino() ^ born.unwrap_or_default().as_nanos() as u64)
}
