//! Work inside a site's folder, through descriptors, so that no symlink can redirect it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use rustix::fs::{self as sys, AtFlags, Mode, OFlags, RenameFlags, Stat, StatxFlags};
use rustix::io::Errno;

use super::Ownership;
use crate::Result;
use crate::error::{IoContext, unless_missing};

/// An open folder. No method follows a symlink unless it says so, and none but `replace` syncs.
pub struct Folder {
    file: File,
    path: PathBuf,
}

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

fn links(follow: bool) -> OFlags {
    if follow { OFlags::empty() } else { OFlags::NOFOLLOW }
}

impl Folder {
    /// Follows symlinks in `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let fd = sys::open(path, READ | OFlags::DIRECTORY, Mode::empty()).at("open", path)?;
        Ok(Self { file: fd.into(), path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: &[u8]) -> PathBuf {
        self.path.join(OsStr::from_bytes(name))
    }

    /// `None` if `name` is missing or no folder.
    pub fn child(&self, name: &[u8], follow: bool) -> Result<Option<Self>> {
        let path = self.path_of(name);
        match sys::openat(&self.file, name, READ | OFlags::DIRECTORY | links(follow), Mode::empty())
        {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            opened => Ok(Some(Self { file: opened.at("open", &path)?.into(), path })),
        }
    }

    /// The names in the folder, sorted. One that has been removed has none.
    pub fn names(&self) -> Result<Vec<BString>> {
        let mut names = Vec::new();
        // `Dir` would open the folder a second time, and read it in small pieces.
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        (&self.file).rewind().at("list", &self.path)?;
        let mut entries = sys::RawDir::new(&self.file, &mut buffer);
        while let Some(entry) = entries.next().filter(|it| !matches!(it, Err(Errno::NOENT))) {
            let entry = entry.at("list", &self.path)?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                names.push(name.into());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    pub fn own_stat(&self) -> Result<Stat> {
        sys::fstat(&self.file).at("inspect", &self.path)
    }

    pub fn stat(&self, name: &[u8], follow: bool) -> Result<Option<Stat>> {
        let flags = if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        unless_missing(sys::statat(&self.file, name, flags))
            .or_else(|error| Err(error).at("inspect", &self.path_of(name)))
    }

    /// Renames work only between folders for which this is equal.
    pub fn mount(&self) -> Result<(u64, u64)> {
        let statx = sys::statx(&self.file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID);
        Ok((self.own_stat()?.st_dev, statx.at("inspect", &self.path)?.stx_mnt_id))
    }

    pub fn is_writable(&self) -> bool {
        sys::accessat(&self.file, ".", sys::Access::WRITE_OK, AtFlags::empty()).is_ok()
    }

    pub fn read_link(&self, name: &[u8]) -> Result<Option<BString>> {
        let target = unless_missing(sys::readlinkat(&self.file, name, Vec::new()));
        Ok(target.at("read", &self.path_of(name))?.map(|target| target.into_bytes().into()))
    }

    /// Never blocks, even if `name` has just become a FIFO.
    pub fn open_file(&self, name: &[u8], follow: bool) -> Result<Option<File>> {
        let flags = READ | OFlags::NONBLOCK | links(follow);
        let fd = unless_missing(sys::openat(&self.file, name, flags, Mode::empty()));
        Ok(fd.at("read", &self.path_of(name))?.map(File::from))
    }

    pub fn create_file(&self, name: &[u8]) -> Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let fd = sys::openat(&self.file, name, flags, Mode::from_raw_mode(super::PRIVATE));
        Ok(fd.at("create", &self.path_of(name))?.into())
    }

    /// Creates a folder that only its owner can enter, until [`Folder::set_ownership`].
    pub fn create_folder(&self, name: &[u8]) -> Result<Self> {
        let path = self.path_of(name);
        sys::mkdirat(&self.file, name, Mode::RWXU).at("create", &path)?;
        self.child(name, false)?.ok_or(Errno::NOENT).at("open", &path)
    }

    /// The folder that `names` lead to, through no link. Those that are missing are made, with `ownership`.
    pub fn make_way<'n>(
        &self,
        names: impl IntoIterator<Item = &'n [u8]>,
        ownership: &Ownership,
    ) -> Result<Self> {
        names.into_iter().try_fold(Self::open(self.path())?, |folder, name| {
            match folder.child(name, false)? {
                Some(inner) => Ok(inner),
                None => {
                    let inner = folder.while_writable(|| folder.create_folder(name))?;
                    inner.set_ownership(ownership).map(|()| inner)
                }
            }
        })
    }

    pub fn create_link(&self, name: &[u8], target: &[u8]) -> Result<()> {
        sys::symlinkat(target, &self.file, name).at("create", &self.path_of(name))
    }

    pub fn ownership(&self) -> Result<Ownership> {
        Ok(Ownership::of(&self.own_stat()?, &self.path))
    }

    pub fn set_ownership(&self, ownership: &Ownership) -> Result<()> {
        ownership.apply(&self.file, &self.path)
    }

    /// Moves `name` into `to` as `new_name`. False if that is taken.
    pub fn move_out(&self, name: &[u8], to: &Self, new_name: &[u8]) -> Result<bool> {
        match sys::renameat_with(&self.file, name, &to.file, new_name, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => Ok(false),
            moved => moved.map(|()| true).at("move a file to", &to.path_of(new_name)),
        }
    }

    /// Swaps `name` with `other_name` in `other`, atomically.
    pub fn exchange(&self, name: &[u8], other: &Self, other_name: &[u8]) -> Result<()> {
        sys::renameat_with(&self.file, name, &other.file, other_name, RenameFlags::EXCHANGE)
            .at("replace", &other.path_of(other_name))
    }

    /// Replaces `name` atomically, and syncs it and the folder. A link is replaced, not followed.
    pub fn replace(&self, name: &[u8], bytes: &[u8], ownership: &Ownership) -> Result<()> {
        // No web server serves this name, and no snapshot has it.
        let (draft, path) =
            (format!(".ht-forkpress-{:x}", crate::random_id()?), self.path_of(name));
        let write = || {
            let mut file = self.create_file(draft.as_bytes())?;
            file.write_all(bytes).at("write", &path)?;
            ownership.apply(&file, &path)?;
            file.sync_all().at("sync", &path)?;
            sys::renameat(&self.file, &draft, &self.file, name).at("replace", &path)
        };
        write().inspect_err(|_| drop(self.remove_file(draft.as_bytes())))?;
        self.file.sync_all().at("sync", &self.path)
    }

    /// Runs `work` with the right to change the folder, which hardened sites take from its owner.
    pub fn while_writable<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mode = self.own_stat()?.st_mode & 0o7777;
        if mode & 0o700 == 0o700 {
            return work();
        }
        let set =
            |mode| sys::fchmod(&self.file, Mode::from_raw_mode(mode)).at("unlock", &self.path);
        set(mode | 0o700)?;
        let result = work();
        set(mode).and(result)
    }

    pub fn remove_file(&self, name: &[u8]) -> Result<()> {
        let removed = unless_missing(sys::unlinkat(&self.file, name, AtFlags::empty()));
        removed.map(drop).at("remove", &self.path_of(name))
    }

    /// False if the folder is not empty.
    pub fn remove_empty_folder(&self, name: &[u8]) -> Result<bool> {
        match sys::unlinkat(&self.file, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            removed => unless_missing(removed).map(|_| true).at("remove", &self.path_of(name)),
        }
    }
}
