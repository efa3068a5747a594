//! File operations by path. Each is on disk when it returns, unless it says otherwise.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};

use crate::error::{IoContext, unless_missing};
use crate::{Code, Error, Result};

/// Files that [`write`] is still filling start with this; after a crash they are litter.
pub const TEMP_PREFIX: &str = ".tmp-";

/// Mode of everything private to the project's owner.
pub const PRIVATE: u32 = 0o600;

/// A file that a user names, which may be of any size, or have no end.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path).at("read", path)?, Vec::new());
    if file.metadata().at("inspect", path)?.len() <= limit {
        file.take(limit + 1).read_to_end(&mut bytes).at("read", path)?;
        if bytes.len() as u64 <= limit {
            return Ok(bytes);
        }
    }
    Err(Error::failed(Code::ResourceLimit, format!("{} has over {limit} bytes", path.display()))
        .hint("check that this is the right file"))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|dir| dir.sync_all()).at("sync", path)
}

/// Syncs the whole filesystem that holds `path`: one call in place of one per file.
pub fn sync_filesystem(path: &Path) -> Result<()> {
    rustix::fs::syncfs(File::open(path).at("open", path)?).at("sync", path)
}

/// Replaces `path` atomically: a reader, or a crash, sees the old bytes or the new.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let file = filled_temp(path, bytes, mode)?;
    file.as_file().sync_all().at("sync", path)?;
    file.persist(path).map_err(|error| error.error).at("replace", path)?;
    sync_dir(parent(path))
}

/// Like [`write`] without the syncs, for files that carry a checksum or are synced in a batch.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = filled_temp(path, bytes, PRIVATE)?;
    file.persist(path).map(drop).map_err(|error| error.error).at("replace", path)
}

fn filled_temp(path: &Path, bytes: &[u8], mode: u32) -> Result<tempfile::NamedTempFile> {
    let mut file =
        tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(parent(path)).at("write", path)?;
    file.as_file_mut().write_all(bytes).at("write", path)?;
    file.as_file().set_permissions(Permissions::from_mode(mode)).at("write", path)?;
    Ok(file)
}

pub fn append(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file =
        OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path).at("open", path)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).at("write", path)?;
    sync_dir(parent(path))
}

/// Writes each run of bytes at its offset, in place. The file is created if it is missing.
pub fn patch(path: &Path, runs: impl Iterator<Item = Result<(u64, Vec<u8>)>>) -> Result<()> {
    let mut options = OpenOptions::new();
    let file = options.write(true).create(true).mode(PRIVATE).open(path).at("open", path)?;
    for run in runs {
        let (offset, bytes) = run?;
        file.write_all_at(&bytes, offset).at("write", path)?;
    }
    file.sync_all().at("sync", path)?;
    sync_dir(parent(path))
}

/// Makes a file begin with `length` zeros. One that does already is not written. Not synced.
pub fn zero_start(path: &Path, length: usize) -> Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(path).at("open", path)?;
    let (zeros, mut start) = (vec![0; length], vec![0; length]);
    file.read_exact_at(&mut start, 0).at("read", path)?;
    if start == zeros { Ok(()) } else { file.write_all_at(&zeros, 0).at("write", path) }
}

/// Creates a folder that only its owner can enter, and any missing parents. It may exist.
pub fn create_private_dir(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_private_dir(parent(path))?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)?;
    sync_dir(parent(path))
}

/// Creates a folder with the default mode, and any missing parents. Not synced.
pub fn create_dirs(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at("create", path)
}

/// Moves `from` to `to`, which must not exist.
pub fn rename_new(from: &Path, to: &Path) -> Result<()> {
    rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).at("create", to)?;
    sync_dir(parent(to))?;
    if parent(from) != parent(to) {
        sync_dir(parent(from))?;
    }
    Ok(())
}

/// Removes a file, a link or a whole folder, if there is one. Links are not followed. Not synced.
pub fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = unless_missing(path.symlink_metadata()).at("inspect", path)? else {
        return Ok(());
    };
    if !metadata.is_dir() {
        return fs::remove_file(path).at("remove", path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Hardened sites have read-only folders, whose entries even their owner cannot unlink.
    fs::set_permissions(path, Permissions::from_mode(0o700)).at("remove", path)?;
    for entry in fs::read_dir(path).at("list", path)? {
        remove(&entry.at("list", path)?.path())?;
    }
    fs::remove_dir(path).at("remove", path)
}

/// [`remove`], and the removal is on disk.
pub fn remove_synced(path: &Path) -> Result<()> {
    remove(path)?;
    sync_dir(parent(path))
}

/// Creates a private file, which must not exist, for reading and writing. Not synced.
pub fn create_new(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true).mode(PRIVATE).open(path).at("create", path)
}

/// Moves `from` to `to`, replacing what is there. Not synced.
pub fn rename_unsynced(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at("create", to)
}

/// Gives a file a second name. False if that cannot be done, as when it is taken. Not synced.
pub fn link(from: &Path, to: &Path) -> bool {
    create_dirs(parent(to)).is_ok() && fs::hard_link(from, to).is_ok()
}

/// A file's bytes, if there is such a file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    unless_missing(fs::read(path)).at("read", path)
}

/// The paths in a folder, sorted. A missing folder is empty.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = unless_missing(fs::read_dir(folder)).at("list", folder)?;
    let paths = entries.into_iter().flatten().map(|entry| entry.map(|entry| entry.path()));
    let mut paths = paths.collect::<Result<Vec<_>, _>>().at("list", folder)?;
    paths.sort();
    Ok(paths)
}

/// The files in `folder` that a killed process was still filling.
pub fn list_temps(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_temp = |name: &OsStr| name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes());
    Ok(list(folder)?.into_iter().filter(|path| path.file_name().is_some_and(is_temp)).collect())
}

/// Moves a file, by copying if `to` is on another mount. It is on disk there before it is gone here.
pub fn move_file(from: &Path, to: &Path) -> Result<()> {
    create_private_dir(parent(to))?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            fs::copy(from, to).and_then(|_| File::open(to)?.sync_all()).at("write", to)?;
            sync_dir(parent(to))?;
            remove(from)
        }
        moved => moved.at("create", to).and_then(|()| sync_dir(parent(to))),
    }
}

/// Closes a folder to other users.
pub fn make_private(folder: &Path) -> Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700)).at("set the mode of", folder)
}

/// Copies a file with its mode. Not synced.
pub fn copy_unsynced(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to).map(drop).at("create", to)
}

/// Makes a symlink, which must not exist.
pub fn create_symlink(target: &Path, link: &Path) -> Result<()> {
    std::os::unix::fs::symlink(target, link).at("create", link)?;
    sync_dir(parent(link))
}

/// Gives a file, or a symlink itself, a second name. Not synced.
pub fn link_unsynced(from: &Path, to: &Path) -> Result<()> {
    fs::hard_link(from, to).at("create", to)
}
