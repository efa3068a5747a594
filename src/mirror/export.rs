//! Turns a state of a site into a commit. Only the folders that changed are visited.

use std::collections::HashMap;

use git2::{ObjectType, Oid};
use jiff::Timestamp;

use super::visibility::is_shown;
use super::{DUMP, FOLDER, Mirror, Tip, dump};
use crate::Result;
use crate::sqlite::Database;
use crate::sqlite::pages::ImageId;
use crate::tree::{Entry, ObjectId, TreeId, path};

impl Mirror<'_> {
    /// What a checkout of `files` has in [`FOLDER`]. `branch` is one with much the same files.
    pub fn export_files(&self, branch: &str, files: TreeId) -> Result<Option<ObjectId>> {
        let earlier = self.state.tips.get(branch).and_then(|tip| tip.files);
        self.export_folder(b"", files, earlier)
    }

    /// `None` if nothing in it is shown.
    fn export_folder(
        &self,
        folder: &[u8],
        tree: TreeId,
        earlier: Option<(TreeId, ObjectId)>,
    ) -> Result<Option<ObjectId>> {
        if let Some((_, exported)) = earlier.filter(|(earlier, _)| *earlier == tree) {
            return Ok(Some(exported));
        }
        let trees = &self.project.trees;
        // `gc` may have dropped the earlier tree, which only makes this slower.
        let old_items = earlier.and_then(|(tree, _)| trees.listing(tree).ok()).unwrap_or_default();
        let old_items: HashMap<_, _> = old_items.iter().map(|item| (&item.name, item)).collect();
        let old_tree = earlier.map(|(_, id)| self.repository.find_tree(id.oid())).transpose()?;
        let (items, mut rows) = (trees.listing(tree)?, Vec::new());
        for item in &items {
            let path = path::join(folder, &item.name);
            if !is_shown(&trees.scope, &path, &item.entry) {
                continue;
            }
            let old_entry = old_tree.as_ref().and_then(|tree| tree.get_name_bytes(&item.name));
            let old_id = old_entry.map(|entry| ObjectId::of(entry.id())).transpose()?;
            let old = old_items.get(&item.name).zip(old_id);
            let id = match (&item.entry, item.subtree, old) {
                (_, Some(subtree), _) => {
                    let earlier = old.and_then(|(item, id)| Some((item.subtree?, id)));
                    self.export_folder(&path, subtree, earlier)?
                }
                (entry, _, Some((old, id))) if old.entry == *entry => Some(id),
                (Entry::File { content, .. }, ..) => trees.share(content, &self.objects)?,
                (Entry::Link { target }, ..) => Some(self.objects.put(ObjectType::Blob, target)?),
                (Entry::Folder { .. }, ..) => None,
            };
            rows.extend(id.map(|id| (item.name.as_slice(), item.entry.git_mode(), id)));
        }
        (!rows.is_empty()).then(|| self.objects.put_tree(rows)).transpose()
    }

    /// Moves `branch` to a commit of this state, unless it has that state and nothing is `merged`.
    pub fn advance(&mut self, branch: &str, revision: Revision<'_>) -> Result<()> {
        let Revision { files, database, merged, message, time } = revision;
        let (old, parent) = (self.state.tips.get(branch).copied(), self.tip(branch));
        let kept = |name| -> Result<Option<ObjectId>> {
            parent.map_or(Ok(None), |parent| self.part(parent, name))?.map(ObjectId::of).transpose()
        };
        let folder =
            files.map_or_else(|| kept(FOLDER), |files| self.export_files(branch, files))?;
        let image = database.and_then(|(_, image)| image);
        let known = self.state.tips.values().filter_map(|tip| tip.dump);
        let dump = match (database, known.into_iter().find(|(id, _)| Some(*id) == image)) {
            (_, Some((_, blob))) => Some(blob),
            (Some((database, _)), _) => {
                Some(self.objects.put(ObjectType::Blob, &dump::dump(self.project, database)?)?)
            }
            _ => kept(DUMP)?,
        };
        let is_same = (folder, dump) == (kept(FOLDER)?, kept(DUMP)?);
        let merged = merged.filter(|merged| Some(*merged) != parent);
        let commit = match old {
            Some(old) if is_same && merged.is_none() => old.commit,
            _ => {
                let parts = [(FOLDER, "40000", folder), (DUMP, "100644", dump)].into_iter();
                let rows = parts.filter_map(|(name, mode, id)| Some((name.as_bytes(), mode, id?)));
                let parents: Vec<_> = parent.into_iter().chain(merged).collect();
                self.put_commit(self.objects.put_tree(rows.collect())?, &parents, message, time)?
            }
        };
        let tip = Tip {
            commit,
            files: files.zip(folder).or(old.and_then(|old| old.files)),
            dump: image.zip(dump).or(old.and_then(|old| old.dump)),
        };
        self.state.tips.insert(branch.into(), tip);
        Ok(())
    }
}

/// A state to commit. A part that is `None` stays as the branch's newest commit has it.
pub struct Revision<'a> {
    pub files: Option<TreeId>,
    /// With its id, if it is stored.
    pub database: Option<(&'a Database, Option<ImageId>)>,
    pub merged: Option<Oid>,
    pub message: &'a str,
    pub time: Timestamp,
}
