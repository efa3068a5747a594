//! Builds new files where no web server serves them, on the mount that they are bound for.

use std::collections::{HashMap, hash_map};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bstr::BString;

use super::super::workspace::Workspace;
use super::site::{Site, changed_meanwhile};
use crate::durable::{Batch, Folder, Ownership};
use crate::error::IoContext;
use crate::progress::Task;
use crate::tree::{Content, Entry, FileChange, Trees, copy_contents, hash_file, path};
use crate::{Code, Error, Result, verify};

/// A file has this name until it is whole.
const UNFINISHED: &str = ".ht-forkpress-unfinished";

pub fn is_unfinished(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes()))
}

pub struct Staged<'a> {
    pub site: Site<'a>,
    pub changes: Vec<FileChange>,
    pub units: Vec<Unit>,
    /// By the path that each file is bound for: where it was staged, and its stamp then.
    files: HashMap<BString, (PathBuf, Option<Stamp>)>,
}

/// An inode and its modification time. Any program's write changes one of them; a rename does not.
type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

impl Staged<'_> {
    /// The units whose outermost change is wanted.
    pub fn units_where(&self, is_wanted: impl Fn(&FileChange) -> bool) -> Vec<&Unit> {
        self.units.iter().filter(|unit| is_wanted(&self.changes[unit.changes[0]])).collect()
    }

    /// Nothing has any business writing to a staged file.
    pub fn check(&self, unit: &Unit) -> Result<()> {
        let paths = unit.changes.iter().map(|&position| &self.changes[position].path);
        let mut files = paths.filter_map(|path| self.files.get_key_value(path));
        match files.find(|(_, (staged, then))| stamp(staged) != *then) {
            Some((path, _)) => {
                Err(verify::mismatch(format!("the staged copy of {path} was changed")))
            }
            None => Ok(()),
        }
    }

    pub fn damaged(&self) -> Result<Vec<FileChange>> {
        let site = &self.site;
        let mut damaged = Vec::new();
        for change in &self.changes {
            if let Some((_, then)) = self.files.get(&change.path)
                && site.entry(&change.path)?.as_ref().and_then(Entry::content)
                    != change.after.as_ref().and_then(Entry::content)
                && stamp(&site.path_of(&change.path)) == *then
            {
                damaged.push(change.clone());
            }
        }
        Ok(damaged)
    }
}

/// What one rename publishes: a change, and if that makes a folder, all that is in it.
pub struct Unit {
    /// Positions in `changes`.
    pub changes: Vec<usize>,
    pub stage: Rc<Folder>,
    /// In `stage`: the new entry, and afterwards the one that it displaced.
    pub name: Vec<u8>,
}

pub fn makes_folder(change: &FileChange) -> bool {
    let is_folder = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
    is_folder(&change.after) && !is_folder(&change.before)
}

#[tracing::instrument(level = "debug", name = "stage", skip_all)]
pub fn prepare<'a>(
    site: &Site<'a>,
    workspace: &Workspace<'_>,
    changes: Vec<FileChange>,
) -> Result<Staged<'a>> {
    let trees = &site.project.trees;
    for change in &changes {
        if let Some(content) = change.before.as_ref().and_then(Entry::content) {
            trees.note_location(content, site.path_of(&change.path));
        }
    }
    let (attempt, batch) = (crate::random_id()?, Batch::default());
    let task = Task::begin("Staging files", changes.len() as u64);
    let (mut units, mut stages) = (Vec::<Unit>::new(), HashMap::new());
    // For each new folder: its unit, where it is staged, and whose it will be.
    let mut new_folders = HashMap::<&[u8], (usize, PathBuf, Ownership)>::new();
    let mut files = HashMap::new();
    for (position, change) in changes.iter().enumerate() {
        let (parent, name) = path::split(&change.path);
        let (unit, folder, name, owner) = if let Some((unit, staged, owner)) =
            new_folders.get(parent)
        {
            units[*unit].changes.push(position);
            (*unit, Rc::new(Folder::open(staged)?), name.to_vec(), owner.clone())
        } else {
            let chain = site.descend(parent)?;
            let home =
                chain.last().filter(|(reached, _)| *reached == parent).map(|(_, folder)| folder);
            let home = home.ok_or_else(|| changed_meanwhile(&site.path_of(parent)))?;
            if !site.may_write(home) {
                return Err(std::io::ErrorKind::PermissionDenied).at("write to", home.path());
            }
            let mount = home.mount()?;
            if let hash_map::Entry::Vacant(slot) = stages.entry(mount) {
                let outermost = chain.iter().find(|(_, folder)| {
                    folder.is_writable() && folder.mount().is_ok_and(|its| its == mount)
                });
                let (path, folder) =
                    outermost.map_or((parent, home), |(path, folder)| (*path, folder));
                slot.insert(Rc::new(workspace.stage_for(&site.branch, path, folder)?));
            }
            // A file belongs to whoever had the one that it replaces, or else has its folder.
            let replaced = home
                .stat(name, false)?
                .filter(|_| change.before.as_ref().and_then(Entry::content).is_some());
            let owner = match replaced {
                Some(stat) if !makes_folder(change) => Ownership::of(&stat, &home.path_of(name)),
                _ => home.ownership()?.inherited(),
            };
            let (stage, name) =
                (Rc::clone(&stages[&mount]), format!("{attempt:016x}-{position}").into_bytes());
            units.push(Unit {
                changes: vec![position],
                stage: Rc::clone(&stage),
                name: name.clone(),
            });
            (units.len() - 1, stage, name, owner)
        };
        match &change.after {
            Some(Entry::File { mode, content }) => {
                let staged = write_file(trees, &folder, &name, content, &owner.with_mode(*mode))?;
                staged.then_some(()).ok_or_else(|| content_is_gone(change))?;
                let path = folder.path_of(&name);
                batch.add_new(&path);
                files.insert(change.path.clone(), (path.clone(), stamp(&path)));
            }
            Some(Entry::Link { target }) => {
                folder.create_link(&name, target)?;
                batch.add(folder.path());
            }
            Some(Entry::Folder { mode }) if makes_folder(change) => {
                // Moving a folder takes the right to write to it. `publish` sets the exact mode.
                folder.create_folder(&name)?.set_ownership(&owner.with_mode(mode | 0o700))?;
                batch.add_new(&folder.path_of(&name));
                new_folders.insert(&change.path, (unit, folder.path_of(&name), owner));
            }
            _ => {}
        }
        task.advance(1);
    }
    batch.sync()?;
    Ok(Staged { site: site.clone(), changes, units, files })
}

fn content_is_gone(change: &FileChange) -> Error {
    Error::failed(
        Code::StateRace,
        format!("the planned bytes of {} have changed or are gone", change.path),
    )
    .hint("try again when nothing is writing that file")
}

/// False if the bytes are nowhere to be had.
pub fn write_file(
    trees: &Trees,
    folder: &Folder,
    name: &[u8],
    content: &Content,
    ownership: &Ownership,
) -> Result<bool> {
    let (unfinished, path) =
        (format!("{UNFINISHED}-{:x}", crate::random_id()?), folder.path_of(name));
    let mut file = folder.create_file(unfinished.as_bytes())?;
    let mut is_whole = false;
    if let Some(bytes) = trees.stored(content)? {
        file.write_all(&bytes).at("write", &path)?;
        is_whole = true;
    }
    let mut locations = trees.open_locations(content);
    while !is_whole && let Some(from) = locations.next() {
        file.set_len(0).and_then(|()| file.rewind()).at("write", &path)?;
        copy_contents(&from, &file, &path)?;
        is_whole = hash_file(&file, &path)? == *content;
    }
    ownership.apply(&file, &path)?;
    Ok(is_whole && folder.move_out(unfinished.as_bytes(), folder, name)?)
}
