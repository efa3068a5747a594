//! Turns the difference between two commits into changes to a site, or refuses it.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};
use git2::Oid;

use super::visibility::{is_hidden, is_safe_link, is_shown};
use super::{DUMP, FOLDER, Mirror};
use crate::tree::{Entry, FileChange, TreeId, path};
use crate::{Code, Error, Result};

/// A small pack can name one tree or one blob a billion times, so both are counted as they unfold.
const MAX_PATHS: usize = 500_000;
const MAX_BYTES: u64 = 8 << 30;
const MAX_DEPTH: usize = 100;
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 3000;

const TREE: i32 = 0o040_000;
const EXECUTABLE: i32 = 0o100_755;
const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;

/// A mode and an object.
type GitEntry = (i32, Oid);

fn subtree(entry: Option<GitEntry>) -> Option<Oid> {
    entry.filter(|(mode, _)| *mode == TREE).map(|(_, id)| id)
}

fn refused(code: Code, path: &[u8], why: &str) -> Error {
    Error::failed(code, format!("{} {why}", BStr::new(path)))
        .hint("take it out of every commit that you are pushing, as with `git commit --amend`")
}

/// What one push has unfolded so far.
#[derive(Default)]
pub struct Tally {
    paths: usize,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, bytes: u64) -> Result<()> {
        (self.paths, self.bytes) = (self.paths + 1, self.bytes + bytes);
        if self.paths <= MAX_PATHS && self.bytes <= MAX_BYTES {
            return Ok(());
        }
        let message = format!("the push changes over {MAX_PATHS} paths or {} GiB", MAX_BYTES >> 30);
        Err(Error::failed(Code::ResourceLimit, message).hint("push it in parts"))
    }
}

impl Mirror<'_> {
    fn entries(&self, tree: Option<Oid>) -> Result<BTreeMap<BString, GitEntry>> {
        let Some(tree) = tree else { return Ok(BTreeMap::new()) };
        let tree = self.repository.find_tree(tree)?;
        Ok(tree.iter().map(|e| (e.name_bytes().into(), (e.filemode(), e.id()))).collect())
    }

    /// Fails if the commit has anything that its parents lack and that a checkout may not hold.
    pub fn check_commit(&self, commit: &git2::Commit<'_>, tally: &mut Tally) -> Result<()> {
        let parents = commit.parent_ids().map(|parent| self.part(parent, FOLDER));
        let parents: Vec<_> = parents.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        for (name, (mode, id)) in self.entries(Some(commit.tree_id()))? {
            if name == FOLDER && mode == TREE {
                self.check_folder(b"", id, &parents, tally)?;
            } else if name != DUMP || mode == TREE {
                return Err(refused(Code::UnsafePath, &name, "is outside the folder wordpress/"));
            }
        }
        Ok(())
    }

    fn check_folder(&self, folder: &[u8], id: Oid, old: &[Oid], tally: &mut Tally) -> Result<()> {
        let scope = &self.project.trees.scope;
        let old = old.iter().map(|id| self.entries(Some(*id))).collect::<Result<Vec<_>>>()?;
        for (name, (mode, id)) in self.entries(Some(id))? {
            let before: Vec<_> = old.iter().map(|entries| entries.get(&name).copied()).collect();
            if before.contains(&Some((mode, id))) {
                continue;
            }
            let path = path::join(folder, &name);
            let refuse =
                |code, why: &str| Err(refused(code, &path::join(FOLDER.as_bytes(), &path), why));
            if matches!(name.as_slice(), b"" | b"." | b"..") || name.contains(&b'/') {
                return refuse(Code::UnsafePath, "leads out of its folder");
            } else if name.len() > MAX_NAME_BYTES
                || path.len() > MAX_PATH_BYTES
                || path::prefixes(&path).count() > MAX_DEPTH
            {
                return refuse(Code::UnsafePath, "is too long or too deep");
            } else if is_hidden(scope, &path) {
                return refuse(Code::PrivatePath, "is private to the server");
            } else if mode == SUBMODULE {
                return refuse(
                    Code::UnsupportedFile,
                    "is a submodule, and its files are not pushed",
                );
            } else if mode == TREE {
                tally.add(0)?;
                let before: Vec<_> = before.into_iter().filter_map(subtree).collect();
                self.check_folder(&path, id, &before, tally)?;
                continue;
            }
            let size = self.repository.odb()?.read_header(id)?.0 as u64;
            tally.add(size)?;
            if size > scope.large_bytes {
                return refuse(Code::ResourceLimit, "is larger than `files.large_bytes`");
            } else if mode == LINK {
                let blob = self.repository.find_blob(id)?;
                if blob.content().contains_str("\0") || !is_safe_link(scope, &path, blob.content())
                {
                    return refuse(
                        Code::UnsafeSymlink,
                        "leads outside the site or to a private path",
                    );
                }
            }
        }
        Ok(())
    }

    /// What makes a site with `files`, which commit `old` shows, into the one that `new` shows.
    /// `root_mode` is that of the site's folder.
    pub fn import(
        &self,
        files: TreeId,
        [old, new]: [Oid; 2],
        root_mode: u32,
    ) -> Result<Vec<FileChange>> {
        let folders = [self.part(old, FOLDER)?, self.part(new, FOLDER)?];
        if let Some(new) = folders[1] {
            // The rules may have changed since an older commit brought something in.
            self.check_folder(b"", new, folders[0].as_slice(), &mut Tally::default())?;
        }
        let mut changes = Vec::new();
        self.import_folder(b"", Some(files), folders, root_mode, &mut changes)?;
        Ok(changes)
    }

    /// True if the folder keeps something that no checkout has.
    fn import_folder(
        &self,
        folder: &[u8],
        files: Option<TreeId>,
        [old, new]: [Option<Oid>; 2],
        folder_mode: u32,
        changes: &mut Vec<FileChange>,
    ) -> Result<bool> {
        let (trees, is_going) = (&self.project.trees, new.is_none());
        let items = files.map_or(Ok(Vec::new()), |files| trees.listing(files))?;
        let items: BTreeMap<_, _> = items.iter().map(|item| (&item.name, item)).collect();
        let (old, new) = (self.entries(old)?, self.entries(new)?);
        let mut untracked = trees.scope.environment.iter().chain([&trees.scope.database]);
        let mut keeps = untracked.any(|path| path::is_within(path, folder));
        let names: BTreeSet<_> = items.keys().copied().chain(new.keys()).collect();
        for name in names {
            let (was, now) = (old.get(name).copied(), new.get(name).copied());
            if was == now && !is_going {
                continue;
            }
            let (path, item) = (path::join(folder, name), items.get(name));
            let before = item.map(|item| item.entry.clone());
            let in_the_way = || {
                let why = "would replace something on the server that is not in Git";
                refused(Code::PrivatePath, &path::join(FOLDER.as_bytes(), &path), why)
            };
            if before.as_ref().is_some_and(|entry| !is_shown(&trees.scope, &path, entry)) {
                now.map_or(Ok(()), |_| Err(in_the_way()))?;
                keeps = true;
                continue;
            }
            let mut after =
                now.map(|now| self.entry(now, before.as_ref(), folder_mode)).transpose()?;
            let (mut inside, below) = (Vec::new(), item.and_then(|item| item.subtree));
            if below.is_some() || subtree(now).is_some() {
                let mode =
                    if let Some(Entry::Folder { mode }) = after { mode } else { folder_mode };
                let holds =
                    self.import_folder(&path, below, [was, now].map(subtree), mode, &mut inside)?;
                if holds && below.is_some() && subtree(now).is_none() {
                    now.map_or(Ok(()), |_| Err(in_the_way()))?;
                    (after, keeps) = (before.clone(), true);
                }
            }
            changes.extend((before != after).then_some(FileChange { path, before, after }));
            changes.append(&mut inside);
        }
        Ok(keeps)
    }

    /// Git knows one permission bit. The rest come from what is replaced, or else from the folder.
    fn entry(
        &self,
        (kind, id): GitEntry,
        before: Option<&Entry>,
        folder_mode: u32,
    ) -> Result<Entry> {
        if kind == TREE {
            let kept = before.filter(|before| before.is_folder());
            return Ok(kept.cloned().unwrap_or(Entry::folder(folder_mode)));
        }
        let blob = self.repository.find_blob(id)?;
        if kind == LINK {
            return Ok(Entry::Link { target: blob.content().into() });
        }
        let mode =
            if let Some(Entry::File { mode, .. }) = before { *mode } else { folder_mode & 0o666 };
        let mode = match (kind == EXECUTABLE, mode & 0o100 != 0) {
            (true, false) => mode | 0o100 | (mode & 0o044) >> 2,
            (false, true) => mode & 0o666,
            _ => mode,
        };
        Ok(Entry::file(mode, self.project.trees.put_content(blob.content())?))
    }
}
