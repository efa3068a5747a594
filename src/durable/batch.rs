//! Many unsynced writes, made durable together.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::Result;
use crate::error::IoContext;

/// Above this many paths, syncing their filesystems once is quicker than syncing each.
const SEPARATE_SYNCS: usize = 48;

/// Paths that nothing durable may refer to until [`Batch::sync`] has returned.
#[derive(Default)]
pub struct Batch(Mutex<BTreeSet<PathBuf>>);

impl Batch {
    /// Adds a file's bytes, or a folder's entries.
    pub fn add(&self, path: &Path) {
        crate::lock(&self.0).insert(path.into());
    }

    /// Adds a new file or folder, and its name.
    pub fn add_new(&self, path: &Path) {
        path.ancestors().take(2).for_each(|path| self.add(path));
    }

    pub fn sync(&self) -> Result<()> {
        let paths = std::mem::take(&mut *crate::lock(&self.0));
        if paths.len() <= SEPARATE_SYNCS {
            return paths.iter().try_for_each(|path| {
                File::open(path).and_then(|file| file.sync_all()).at("sync", path)
            });
        }
        let mut filesystems = BTreeMap::new();
        for path in &paths {
            filesystems.insert(path.metadata().at("inspect", path)?.dev(), path);
        }
        filesystems.into_values().try_for_each(|path| super::sync_filesystem(path))
    }
}
