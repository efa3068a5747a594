//! Looks at a branch's files one path at a time, following only the links that the config lists.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use bstr::BString;
use rustix::fs::FileType;
use rustix::process::geteuid;

use crate::durable::Folder;
use crate::project::{MAIN, Project, beside};
use crate::site::openers;
use crate::tree::{Entry, FileChange, Root, SIDE_FILES, hash_file, is_database, path};
use crate::wording::some_of;
use crate::{Code, Error, Result};

#[derive(Clone)]
pub struct Site<'a> {
    pub project: &'a Project,
    pub branch: String,
    pub root: Root,
}

pub fn changed_meanwhile(path: &std::path::Path) -> Error {
    Error::failed(
        Code::StateRace,
        format!("{} changed while forkpress was working on it", path.display()),
    )
    .hint("try again")
}

/// What is at `name` now.
pub fn entry_in(folder: &Folder, name: &[u8], follow: bool) -> Result<Option<Entry>> {
    let Some(stat) = folder.stat(name, follow)? else { return Ok(None) };
    Ok(match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Some(Entry::folder(stat.st_mode)),
        FileType::Symlink => folder.read_link(name)?.map(|target| Entry::Link { target }),
        FileType::RegularFile => {
            let content =
                folder.open_file(name, follow)?.map(|file| hash_file(&file, &folder.path_of(name)));
            content.transpose()?.map(|content| Entry::file(stat.st_mode, content))
        }
        _ => {
            let message = format!(
                "{} is a socket, a pipe or a device, and is in the way",
                folder.path_of(name).display()
            );
            return Err(
                Error::failed(Code::UnsupportedFile, message).hint("remove it, then try again")
            );
        }
    })
}

fn is_database_at(path: &Path) -> bool {
    let is_file = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    is_file && File::open(path).is_ok_and(|file| is_database(&file))
}

/// Whether the file at `path` is a SQLite database that a process has open.
pub fn is_open_database(path: &Path) -> bool {
    is_database_at(path) && !openers(path).is_empty()
}

/// Whoever has a database open would go on with the old file, and its log would be applied to the new.
fn refuse_open_database(path: &Path) -> Result<()> {
    let has_log =
        || SIDE_FILES.iter().any(|end| beside(path, end).metadata().is_ok_and(|it| it.len() > 0));
    if !is_database_at(path) || !has_log() && openers(path).is_empty() {
        return Ok(());
    }
    Err(Error::failed(Code::FileInUse, format!("{} is a database that is in use", path.display()))
        .hint("let whatever has it open finish; if nothing has, run `sqlite3 FILE .tables` once"))
}

impl Site<'_> {
    pub fn path_of(&self, path: &[u8]) -> std::path::PathBuf {
        self.root.path_of(path)
    }

    /// A branch has the modes of a read-only site that it copies, but its folders are forkpress's to unlock.
    pub fn may_write(&self, folder: &Folder) -> bool {
        let is_own = || folder.own_stat().is_ok_and(|it| it.st_uid == geteuid().as_raw());
        folder.is_writable() || self.branch != MAIN && is_own()
    }

    pub fn refuse_read_only(&self, changes: &[FileChange]) -> Result<()> {
        let (mut is_closed, mut paths) = (HashMap::new(), Vec::new());
        for FileChange { path, .. } in changes {
            let parent = path::split(path).0;
            let look = || self.folder(parent).ok().flatten().is_some_and(|it| !self.may_write(&it));
            paths.extend(is_closed.entry(parent).or_insert_with(look).then(|| path.to_string()));
        }
        let Some(first) = paths.first() else { return Ok(()) };
        let listed = some_of(&paths[..paths.len().min(5)], ", ", paths.len());
        let message = format!("{} is read-only where this would change {listed}", self.branch);
        Err(Error::failed(Code::PermissionDenied, message).hint(format!(
            "deploy code in the way that the site gets it, and leave it out here, as with `--except file:{first}`; or run forkpress as a user who may write there"
        )))
    }

    fn is_linked(&self, path: &[u8]) -> bool {
        self.project.trees.scope.linked.iter().any(|link| link == path)
    }

    /// The branch's folder and those down to `path`, each with its path, as far as they exist.
    pub fn descend<'p>(&self, path: &'p [u8]) -> Result<Vec<(&'p [u8], Folder)>> {
        let mut chain = vec![(&path[..0], Folder::open(&self.root.folder)?)];
        for prefix in path::prefixes(path) {
            let Some(child) = chain[chain.len() - 1]
                .1
                .child(self.root.name_of(prefix), self.is_linked(prefix))?
            else {
                break;
            };
            chain.push((prefix, child));
        }
        Ok(chain)
    }

    pub fn folder(&self, path: &[u8]) -> Result<Option<Folder>> {
        Ok(self
            .descend(path)?
            .pop()
            .filter(|(reached, _)| *reached == path)
            .map(|(_, folder)| folder))
    }

    pub fn entry(&self, path: &[u8]) -> Result<Option<Entry>> {
        let name = self.root.name_of(path);
        self.folder(path::split(path).0)?
            .map_or(Ok(None), |folder| entry_in(&folder, name, self.is_linked(path)))
    }

    fn private_below(&self, folder: &[u8]) -> Result<Option<BString>> {
        for name in self.folder(folder)?.map_or(Ok(Vec::new()), |folder| folder.names())? {
            let path = path::join(folder, &name);
            let found = if self.project.trees.scope.is_private(&path) {
                Some(path)
            } else {
                self.private_below(&path)?
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn expect_unchanged(&self, changes: &[FileChange]) -> Result<()> {
        for change in changes {
            if self.entry(&change.path)? != change.before {
                return Err(changed_meanwhile(&self.path_of(&change.path)));
            }
            refuse_open_database(&self.path_of(&change.path))?;
            let gives_way = change.before.iter().any(Entry::is_folder)
                && change.after.iter().any(|after| !after.is_folder());
            if gives_way && let Some(private) = self.private_below(&change.path)? {
                let message = format!(
                    "{} would become a file, but holds {private}, which merges leave alone",
                    change.path
                );
                return Err(Error::failed(Code::UnsupportedFile, message)
                    .hint(format!("move {}/{private} away, then try again", self.branch)));
            }
        }
        Ok(())
    }
}
