//! Checks stored objects against their names, and a site's files against what was last read.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use rayon::prelude::*;

use super::cache::file_stamp;
use super::{Entry, FileChange, ObjectId, Root, StatCache, TreeId, Trees, hash_file, path};
use crate::error::IoContext;
use crate::{Error, Result};

/// Reads each object once, however many trees share it.
pub struct ObjectSurvey<'a> {
    trees: &'a Trees,
    folders: HashMap<TreeId, Option<Error>>,
    sound: HashSet<ObjectId>,
}

impl<'a> ObjectSurvey<'a> {
    pub fn new(trees: &'a Trees) -> Self {
        Self { trees, folders: HashMap::new(), sound: HashSet::new() }
    }

    pub fn objects(&self) -> u64 {
        self.sound.len() as u64
    }

    /// Fails if any of these objects is missing or is not what its name says.
    pub fn read(&mut self, ids: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        let new: Vec<_> = ids.into_iter().filter(|id| !self.sound.contains(id)).collect();
        let read: Vec<_> = new.par_iter().map(|id| self.trees.get(*id).map(|_| *id)).collect();
        self.sound.extend(read.iter().flatten());
        read.into_iter().try_for_each(|read| read.map(drop))
    }

    /// The same for everything in a tree.
    pub fn read_tree(&mut self, tree: TreeId) -> Result<()> {
        if !self.folders.contains_key(&tree) {
            let error = self.read_folder(tree).err();
            self.folders.insert(tree, error);
        }
        self.folders[&tree].clone().map_or(Ok(()), Err)
    }

    fn read_folder(&mut self, tree: TreeId) -> Result<()> {
        let items = self.trees.listing(tree)?;
        let blobs = items.iter().filter_map(|item| item.entry.content()?.blob);
        self.read(blobs.chain([tree.git, tree.listing]))?;
        items.iter().try_for_each(|item| match (&item.entry, item.subtree) {
            (_, Some(subtree)) => self.read_tree(subtree).map_err(|error| error.about(&item.name)),
            (Entry::Link { target }, _) => self.read([ObjectId::of_blob(target)?]),
            _ => Ok(()),
        })
    }
}

/// The files that a stat cache remembers.
#[derive(Default)]
pub struct FileSurvey {
    pub files: u64,
    /// Those whose bytes changed though nothing wrote to them, each as the change that puts it right.
    pub decayed: Vec<FileChange>,
    pub unreadable: Vec<Error>,
}

impl FileSurvey {
    pub fn of(trees: &Trees, root: &Root, cache: &StatCache) -> Result<Self> {
        let mut remembered = Vec::new();
        let mut waiting = vec![(bstr::BString::default(), cache)];
        while let Some((folder, cache)) = waiting.pop() {
            let below = |name: &[u8]| path::join(&folder, name);
            waiting.extend(cache.folders.iter().map(|(name, cache)| (below(name), cache)));
            let items = trees.listing(cache.tree)?.into_iter().zip(&cache.stamps);
            remembered.extend(items.map(|(item, stamp)| (below(&item.name), item.entry, *stamp)));
        }
        let read = |(name, entry, stamp): &(bstr::BString, Entry, u64)| {
            let Entry::File { mode, content } = entry else { return None };
            let file = root.path_of(name);
            let is_untouched = || {
                rustix::fs::stat(&file)
                    .is_ok_and(|now| file_stamp(path::split(name).1, &now) == *stamp)
            };
            let hash = || hash_file(&File::open(&file).at("read", &file)?, &file);
            let found = is_untouched().then(hash)?;
            let found =
                if found.as_ref().is_ok_and(|found| found == content) { found } else { hash() };
            let mend = |found| FileChange {
                path: name.clone(),
                before: Some(Entry::File { mode: *mode, content: found }),
                after: Some(entry.clone()),
            };
            is_untouched().then(|| found.map(|found| (found != *content).then(|| mend(found))))
        };
        let files = remembered.iter().filter(|(_, entry, _)| entry.content().is_some()).count();
        let mut survey = Self { files: files as u64, ..Self::default() };
        for verdict in remembered.par_iter().filter_map(read).collect::<Vec<_>>() {
            match verdict {
                Ok(change) => survey.decayed.extend(change),
                Err(error) => survey.unreadable.push(error),
            }
        }
        Ok(survey)
    }
}
