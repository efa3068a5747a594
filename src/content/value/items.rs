//! Reading the items of all the lists in serialized data or JSON as entries.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use super::grids;
use super::numbered_keys::has_number;
use super::numbering::Numbering;
use super::places::{ID_KEYS, Path, text};
use crate::content::entries::{Document, Entry, Mark, NAMING_KEYS, ROOT, Role, mark};
use crate::content::likeness::stems;
use crate::content::tree::{self, Collection, Node};

/// The places where some version has a grid, or an array with holes or named keys. A list there
/// may be merged by column or by key, so its items are no entries.
#[derive(Default)]
pub struct Irregular(HashSet<Mark>);

impl Irregular {
    pub fn find(&mut self, node: &Node, path: Path) {
        let Some(collection) = node.as_collection() else { return };
        let is_list = collection.is_list();
        if path.shape != Path::default().shape && grids::rows_of(node).is_some() {
            self.0.insert(path.shape);
        }
        let mut by_length = HashMap::new();
        for (key, value) in node.entries() {
            let inner = path.step(is_list, key);
            if !is_list && key.as_int().is_some() {
                self.0.insert(path.shape);
            }
            if let Some(list) = grids::flat_list(value).filter(|it| !is_list && !it.is_empty())
                && let Some(parallel) = by_length.insert(list.len(), inner.shape)
            {
                self.0.extend([parallel, inner.shape]);
            }
            self.find(value, inner);
        }
    }

    pub fn has_entries(&self, collection: &Collection, path: Path) -> bool {
        collection.is_list() && !self.0.contains(&path.shape)
    }
}

/// The entries of one version, and for each but the root the item that it is.
pub fn read<'n, 'a>(
    root: Option<&'n Node<'a>>,
    irregular: &Irregular,
    numbering: &Numbering,
) -> (Document<'n>, Vec<Option<&'n tree::Entry<'a>>>) {
    let entries = vec![Entry { text: root.map(text).unwrap_or_default(), ..Entry::default() }];
    let mut reader = Reader { irregular, numbering, entries, items: vec![None] };
    root.into_iter().for_each(|root| reader.value(root, ROOT, Path::default(), true));
    (Document::new(reader.entries), reader.items)
}

struct Reader<'i, 'n, 'a> {
    irregular: &'i Irregular,
    numbering: &'i Numbering,
    entries: Vec<Entry<'n>>,
    items: Vec<Option<&'n tree::Entry<'a>>>,
}

impl<'n, 'a> Reader<'_, 'n, 'a> {
    /// Below a key that may be renumbered, `is_stable` is false and nothing is an entry.
    fn value(&mut self, node: &'n Node<'a>, owner: usize, path: Path, is_stable: bool) {
        match node.as_collection() {
            Some(list) if is_stable && self.irregular.has_entries(list, path) => {
                list.entries.iter().for_each(|item| self.item(item, owner, path));
            }
            Some(map) => {
                for tree::Entry { key, value, .. } in &map.entries {
                    let path = if map.is_list() { path } else { path.key(key) };
                    self.value(value, owner, path, is_stable && !has_number(key));
                }
            }
            None if owner == ROOT || super::holds_nothing(node) => {}
            None => {
                let value = node.as_bytes().unwrap_or_else(|| node.encoded());
                let words = value.fields().map(|word| mark((path.in_item, word)));
                self.entries[owner].words.extend(words);
                self.entries[owner].stems.extend(stems(&value));
            }
        }
    }

    fn item(&mut self, item: &'n tree::Entry<'a>, parent: usize, path: Path) {
        let value = &item.value;
        let field = |key: &&str| {
            let value = value.get(*key).filter(|value| !super::holds_nothing(value))?;
            Some(mark((key, value.as_bytes().unwrap_or_else(|| value.encoded()))))
        };
        let (role, kind) = match value.as_collection() {
            None => (Role::Member, 0),
            Some(_) if parent == ROOT => (Role::Free, mark(path.in_item)),
            // Page builders nest one kind of thing, under a key that the outermost list lacks.
            Some(_) => (Role::Free, self.entries[parent].kind),
        };
        self.items.push(Some(item));
        self.entries.push(Entry {
            text: text(value),
            parent,
            list: path.in_item,
            role,
            kind,
            id: ID_KEYS.iter().find_map(field),
            names: NAMING_KEYS.iter().filter_map(field).collect(),
            words: Vec::from_iter((role == Role::Member).then(|| mark(text(value)))),
            stems: value.as_bytes().map(|it| stems(&it).collect()).unwrap_or_default(),
            is_heir: self.numbering.is_heir(value),
            ..Entry::default()
        });
        if role == Role::Free {
            self.value(value, self.entries.len() - 1, path.item(), true);
        }
    }
}
