//! Looks at a branch's files one path at a time, following only the links that the config lists.

use bstr::{BString, ByteSlice};
use rustix::fs::FileType;

use crate::durable::Folder;
use crate::project::Project;
use crate::tree::{Entry, FileChange, hash_file, path};
use crate::{Code, Error, Result, verify};

pub struct Site<'a> {
    pub project: &'a Project,
    pub branch: &'a str,
    root: std::path::PathBuf,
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

/// What is at `path` in a branch now.
pub fn entry_now(project: &Project, branch: &str, path: &[u8]) -> Result<Option<Entry>> {
    Site::open(project, branch)?.entry(path)
}

impl<'a> Site<'a> {
    pub fn open(project: &'a Project, branch: &'a str) -> Result<Self> {
        Self::at(project, branch, project.layout.branch(branch))
    }

    /// For a branch whose folder is not in its place yet.
    pub fn at(project: &'a Project, branch: &'a str, root: std::path::PathBuf) -> Result<Self> {
        Folder::open(&root)?;
        Ok(Self { project, branch, root })
    }

    pub fn path_of(&self, path: &[u8]) -> std::path::PathBuf {
        path::below(&self.root, path)
    }

    fn is_linked(&self, path: &[u8]) -> bool {
        self.project.trees.scope.linked.iter().any(|link| link == path)
    }

    /// The branch's folder and those down to `path`, each with its path, as far as they exist.
    pub fn descend<'p>(&self, path: &'p [u8]) -> Result<Vec<(&'p [u8], Folder)>> {
        let mut chain = vec![(&path[..0], Folder::open(&self.root)?)];
        for prefix in path::prefixes(path) {
            let Some(child) =
                chain[chain.len() - 1].1.child(path::split(prefix).1, self.is_linked(prefix))?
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
        let (folder, name) = path::split(path);
        self.folder(folder)?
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

    /// Reads back what was published.
    pub fn verify(&self, changes: &[FileChange]) -> Result<()> {
        for change in changes {
            // The kernel may refuse a folder its set-group-id bit.
            let plain = |entry: Option<Entry>| match entry {
                Some(Entry::Folder { mode }) => Some(Entry::folder(mode & 0o777)),
                entry => entry,
            };
            if plain(self.entry(&change.path)?) != plain(change.after.clone()) {
                return Err(verify::mismatch(format!(
                    "{} is not as planned",
                    change.path.as_bstr()
                )));
            }
        }
        Ok(())
    }
}
