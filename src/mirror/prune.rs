//! The mirror's part in `gc`. The caller holds the project lock, and the refs are current.

use std::path::{Path, PathBuf};

use super::{git, output_of};
use crate::Result;
use crate::durable::{self, failpoint};

/// The loose objects that no branch's history has, and what killed writers left.
pub fn garbage(mirror: &Path) -> Result<Vec<PathBuf>> {
    let listed = output_of(git(mirror).args(["prune", "--dry-run", "--expire=now"]))?;
    let ids = listed.lines().filter_map(|line| line.split(' ').next());
    let ids = ids.filter(|id| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let objects = mirror.join("objects");
    let mut files: Vec<_> = ids.map(|id| objects.join(&id[..2]).join(&id[2..])).collect();
    let inner = durable::list(&objects)?.into_iter().filter(|path| path.is_dir());
    for folder in inner.chain([mirror.into(), objects]) {
        files.extend(durable::list(&folder)?.into_iter().filter(|path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.starts_with(b"tmp_") || name.starts_with(durable::TEMP_PREFIX.as_bytes())
        }));
    }
    Ok(files)
}

/// Stores each `database.sql` as a difference from another, and drops packed garbage.
pub fn repack(mirror: &Path) -> Result<()> {
    let repack = ["repack", "-a", "-d", "-q", "-n", "--window-memory=256m"];
    failpoint::around("prune", || output_of(git(mirror).args(repack)).map(drop))
}
