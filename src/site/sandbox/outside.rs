//! A config may name files and folders outside the site, for caches, logs or translations. Each
//! copy gets its own, in its sandbox's folder, so that it never writes to the live site's.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::FileType;

use crate::Result;
use crate::durable::{Folder, Ownership};
use crate::tree::{Root, copy_contents};

/// A copy starts with this much of each. A branch can do without the rest of a cache or a log.
const MAX_BYTES: u64 = 64 << 20;
const BYTES_PER_ENTRY: u64 = 8 << 10;

/// Copies `from` to `place` in `sandbox`, unless that is there already.
pub fn bring_in(sandbox: &Folder, place: &Path, from: &Path, original: &Root) -> Result<()> {
    let (Some(folders), Some(name)) = (place.parent(), place.file_name()) else { return Ok(()) };
    let folder = sandbox.make_way(folders.iter().map(OsStrExt::as_bytes), &sandbox.ownership()?)?;
    if folder.stat(name.as_bytes(), false)?.is_some() {
        return Ok(());
    }
    // The database's locks would go if it were opened here, and mounts are copied as they are.
    let apart = original.mounts.iter().map(|(_, real)| real.as_path());
    let side_files =
        ["", "-shm"].map(|end| [original.database.as_os_str().as_bytes(), end.as_bytes()].concat());
    let apart = apart.chain(side_files.iter().map(|it| Path::new(std::ffi::OsStr::from_bytes(it))));
    let apart = apart.filter_map(|path| path.metadata().ok()).map(|it| (it.dev(), it.ino()));
    let mut copier = Copier { budget: MAX_BYTES, apart: apart.collect() };
    copier.copy(sandbox, from.as_os_str().as_bytes(), true, &folder, name.as_bytes())
}

struct Copier {
    budget: u64,
    apart: Vec<(u64, u64)>,
}

impl Copier {
    /// What this user may not read is left out.
    fn copy(
        &mut self,
        from: &Folder,
        name: &[u8],
        follow: bool,
        to: &Folder,
        new_name: &[u8],
    ) -> Result<()> {
        let Ok(Some(stat)) = from.stat(name, follow) else { return Ok(()) };
        let left = self.budget.checked_sub(BYTES_PER_ENTRY + stat.st_size.cast_unsigned());
        let Some(left) = left.filter(|_| !self.apart.contains(&(stat.st_dev, stat.st_ino))) else {
            return Ok(());
        };
        self.budget = left;
        let ownership = Ownership::of(&stat, &from.path_of(name));
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => {
                let Ok(Some(file)) = from.open_file(name, follow) else { return Ok(()) };
                let (copy, path) = (to.create_file(new_name)?, to.path_of(new_name));
                copy_contents(&file, &copy, &path)?;
                ownership.apply(&copy, &path)
            }
            FileType::Directory => {
                let copy = to.create_folder(new_name)?;
                if let Ok(Some(folder)) = from.child(name, follow) {
                    folder
                        .names()?
                        .iter()
                        .try_for_each(|it| self.copy(&folder, it, false, &copy, it))?;
                }
                copy.set_ownership(&ownership)
            }
            _ => Ok(()),
        }
    }
}
