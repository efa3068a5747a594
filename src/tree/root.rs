//! Where one branch's files and database are on this machine.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::path;

#[derive(Clone, Debug)]
pub struct Root {
    pub folder: PathBuf,
    /// Absolute. A live site may keep it outside `folder`.
    pub database: PathBuf,
    /// Folders that the site keeps outside `folder`, each with the path that it has in a snapshot.
    pub mounts: Vec<(BString, PathBuf)>,
}

impl Root {
    /// A site that has everything inside its folder, as every copy does.
    pub fn whole(folder: PathBuf, database: &[u8]) -> Self {
        Self { database: path::below(&folder, database), folder, mounts: Vec::new() }
    }

    pub fn path_of(&self, path: &[u8]) -> PathBuf {
        let mounts = self.mounts.iter().filter(|(mount, _)| path::is_within(path, mount));
        match mounts.max_by_key(|(mount, _)| mount.len()) {
            Some((mount, real)) if mount == path => real.clone(),
            Some((mount, real)) => path::below(real, &path[mount.len() + 1..]),
            None => path::below(&self.folder, path),
        }
    }

    pub fn mount_at(&self, path: &[u8]) -> Option<&Path> {
        self.mounts.iter().find(|(mount, _)| mount == path).map(|(_, real)| real.as_path())
    }

    /// What to open `path` by, from the folder that it is in. For a mount that is an absolute path,
    /// which the kernel resolves without regard to the folder.
    pub fn name_of<'a>(&'a self, path: &'a [u8]) -> &'a [u8] {
        self.mount_at(path).map_or(path::split(path).1, |real| real.as_os_str().as_bytes())
    }
}
