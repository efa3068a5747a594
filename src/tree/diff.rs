//! Reads, compares and edits stored trees. Each visits only the folders that matter.

use std::collections::{BTreeMap, hash_map};

use bstr::{BString, ByteSlice};

use super::entry::Item;
use super::{Entry, FileChange, TreeId, Trees, path, visit_level};
use crate::Result;

impl Trees {
    fn items(&self, tree: Option<TreeId>) -> Result<BTreeMap<BString, Item>> {
        let items = tree.map_or(Ok(Vec::new()), |tree| self.listing(tree))?;
        Ok(items.into_iter().map(|item| (item.name.clone(), item)).collect())
    }

    /// Every path that differs, each folder before what is in it. `None` is the empty tree.
    pub fn diff(&self, old: Option<TreeId>, new: Option<TreeId>) -> Result<Vec<FileChange>> {
        self.diff_folder(b"", 0, [old, new])
    }

    fn diff_folder(
        &self,
        folder: &[u8],
        depth: usize,
        trees: [Option<TreeId>; 2],
    ) -> Result<Vec<FileChange>> {
        if trees[0] == trees[1] {
            return Ok(Vec::new());
        }
        let mut pairs = BTreeMap::<BString, [Option<Item>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            for (name, item) in self.items(tree)? {
                pairs.entry(name).or_default()[side] = Some(item);
            }
        }
        let differing: Vec<_> = pairs.into_iter().filter(|(_, [old, new])| old != new).collect();
        let changes = visit_level(depth, differing, |(name, items)| {
            let path = path::join(folder, &name);
            let inside = self.diff_folder(
                &path,
                depth + 1,
                items.each_ref().map(|it| it.as_ref()?.subtree),
            )?;
            let [before, after] = items.map(|item| item.map(|item| item.entry));
            Ok((before != after)
                .then_some(FileChange { path, before, after })
                .into_iter()
                .chain(inside))
        });
        Ok(changes?.into_iter().flatten().collect())
    }

    pub fn entry(&self, tree: TreeId, path: &[u8]) -> Result<Option<Entry>> {
        let (mut tree, mut entry) = (Some(tree), None);
        for name in path.split_str("/") {
            let Some(folder) = tree else { return Ok(None) };
            let mut searched = crate::lock(&self.searched);
            let items = match searched.entry(folder) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(slot) => slot.insert(self.listing(folder)?),
            };
            let item = items
                .binary_search_by(|item| item.name.as_slice().cmp(name))
                .ok()
                .map(|at| &items[at]);
            (tree, entry) =
                (item.and_then(|item| item.subtree), item.map(|item| item.entry.clone()));
        }
        Ok(entry)
    }

    /// The tree after `changes`, in any order.
    pub fn edit(&self, tree: TreeId, changes: &[FileChange]) -> Result<TreeId> {
        let edits = changes.iter().map(|change| (change.path.as_slice(), change.after.as_ref()));
        self.edit_folder(Some(tree), 0, edits.collect())
    }

    fn edit_folder(
        &self,
        tree: Option<TreeId>,
        depth: usize,
        edits: Vec<(&[u8], Option<&Entry>)>,
    ) -> Result<TreeId> {
        if let Some(tree) = tree.filter(|_| edits.is_empty()) {
            return Ok(tree);
        }
        let mut items = self.items(tree)?;
        let mut deeper = BTreeMap::<&[u8], Vec<_>>::new();
        for (path, after) in edits {
            if let Some((name, rest)) = path.split_once_str("/") {
                deeper.entry(name).or_default().push((rest, after));
                continue;
            }
            let subtree = items.remove(path.as_bstr()).and_then(|item| item.subtree);
            if let Some(entry) = after.cloned() {
                let subtree = subtree.filter(|_| entry.is_folder());
                items.insert(path.into(), Item { name: path.into(), entry, subtree });
            }
        }
        let folders: Vec<_> = (items.values_mut().filter(|item| item.entry.is_folder()))
            .map(|item| (deeper.remove(item.name.as_slice()).unwrap_or_default(), item))
            .filter(|(edits, item)| !edits.is_empty() || item.subtree.is_none())
            .collect();
        visit_level(depth, folders, |(edits, item)| {
            self.edit_folder(item.subtree, depth + 1, edits)
                .map(|subtree| item.subtree = Some(subtree))
        })?;
        self.put_listing(&items.into_values().collect::<Vec<_>>())
    }
}
