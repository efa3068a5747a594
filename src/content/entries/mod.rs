//! Merging anything that is ordered and nested, by what its entries are and not by where they are.
//!
//! A format reads each version into a [`Document`]. `matching` finds each entry of the base in
//! each side. `homes` decides which entries the result has, and in which list. The format then
//! walks the [`Arrangement`], and merges what is left of each entry: its own text.
//!
//! ```text
//! base     A  B  C
//! source   C  group(A)  B       moved C, wrapped A
//! target   A' B  C  D           edited A, added D
//! result   C  group(A') B  D
//! ```

mod deletions;
mod homes;
mod matching;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::likeness::Stem;
use super::splice::range_of;
pub use homes::{Arrangement, Versions};

/// Keys whose value tells what a record or a block is about, though an edit may change it.
pub const NAMING_KEYS: [&str; 11] =
    ["id", "ref", "mediaId", "slug", "anchor", "key", "name", "title", "label", "url", "email"];

/// The entry that stands for the whole value, in every document and in an arrangement.
pub const ROOT: usize = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A thing of its own, which may move to another parent: a block, a row, a record.
    #[default]
    Free,
    /// It means something only in its list, to which both sides may add: a number, a string.
    Member,
    /// It depends on its neighbours, and the only one of its kind is always the same one: a line,
    /// a cell, the `<div>` of a group.
    Part,
}

/// Words, names and keys are compared by their hash.
pub type Mark = u64;

pub fn mark(value: impl Hash) -> Mark {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub struct Entry<'a> {
    /// All of it, which lies inside its parent's text.
    pub text: &'a [u8],
    pub parent: usize,
    /// Which of its parent's lists it is in.
    pub list: Mark,
    pub role: Role,
    /// Only entries of one kind can be versions of each other.
    pub kind: Mark,
    /// Entries with different IDs are different things.
    pub id: Option<Mark>,
    /// An entry that has lost all its names may be another thing.
    pub names: Vec<Mark>,
    /// What it says, apart from its children and from markup that its kind shares.
    pub words: Vec<Mark>,
    /// It tells the entry apart as a name does, but may be lost.
    pub label: Option<Mark>,
    /// All that it says but for its numbers, which entries often take over from each other.
    pub gist: Option<Mark>,
    pub stems: Vec<Stem>,
    /// Its ID may have belonged to another entry.
    pub is_heir: bool,
    /// It only offers a place to write, so what is written there is new.
    pub is_placeholder: bool,
    /// It was edited in a way that its text does not show.
    pub is_edited_elsewhere: bool,
}

impl<'a> Entry<'a> {
    /// Equal for an entry and its copy. Without a name, the same text in a list of another kind
    /// is a coincidence.
    fn likeness(&self) -> (&'a [u8], Option<Mark>) {
        (self.text, (self.id.is_none() && self.names.is_empty()).then_some(self.kind))
    }
}

/// One version, as entries in the order of their text.
pub struct Document<'a> {
    entries: Vec<Entry<'a>>,
    lists: HashMap<(usize, Mark), Vec<usize>>,
    /// For each entry, the index after its last descendant.
    ends: Vec<usize>,
    /// For each entry, a hash of its text without the free entries in it.
    own_text: Vec<Mark>,
}

impl<'a> Document<'a> {
    /// `entries` starts with the root, and has each entry before its children.
    pub fn new(entries: Vec<Entry<'a>>) -> Self {
        let mut lists = HashMap::<_, Vec<_>>::new();
        let mut ends: Vec<_> = (1..=entries.len()).collect();
        for (index, entry) in entries.iter().enumerate().skip(1) {
            lists.entry((entry.parent, entry.list)).or_default().push(index);
        }
        for (index, entry) in entries.iter().enumerate().rev() {
            ends[entry.parent] = ends[entry.parent].max(ends[index]);
        }
        let mut document = Self { own_text: vec![0; entries.len()], entries, lists, ends };
        for index in document.subtree(ROOT).rev() {
            document.own_text[index] = document.hash_own_text(index);
        }
        document
    }

    fn hash_own_text(&self, index: usize) -> Mark {
        let (text, mut hasher, mut end) = (self.entries[index].text, DefaultHasher::new(), 0);
        for child in self.children(index) {
            let range = range_of(text, self.entries[child].text);
            hasher.write(text[end..range.start].trim_ascii());
            if !self.is_free(child) {
                hasher.write_u64(self.own_text[child]);
            }
            end = range.end;
        }
        hasher.write(text[end..].trim_ascii());
        self.entries[index].is_edited_elsewhere.hash(&mut hasher);
        hasher.finish()
    }

    pub fn entry(&self, index: usize) -> &Entry<'a> {
        &self.entries[index]
    }

    pub fn list(&self, parent: usize, list: Mark) -> &[usize] {
        self.lists.get(&(parent, list)).map_or(&[], Vec::as_slice)
    }

    fn is_free(&self, index: usize) -> bool {
        self.entries[index].role == Role::Free
    }

    /// An entry and all its descendants.
    fn subtree(&self, index: usize) -> Range<usize> {
        index..self.ends[index]
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let within = move |index: usize| (index < self.ends[parent]).then_some(index);
        std::iter::successors(within(parent + 1), move |&child| within(self.ends[child]))
    }

    /// The lists that have an entry.
    fn lists_of(&self, parent: usize) -> Vec<Mark> {
        let mut lists: Vec<_> = self.children(parent).map(|at| self.entries[at].list).collect();
        lists.dedup();
        lists
    }

    /// The descendants that are reached without passing through a free entry, those included.
    fn belongings(&self, index: usize) -> impl Iterator<Item = usize> {
        let within = move |at: usize| (at < self.ends[index]).then_some(at);
        std::iter::successors(within(index + 1), move |&at| {
            within(if self.is_free(at) { self.ends[at] } else { at + 1 })
        })
    }

    /// An entry, with the members and parts that make it up.
    fn body(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::once(index).chain(self.belongings(index).filter(|&at| !self.is_free(at)))
    }

    /// From the parent up to the root.
    fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        let parent = |at: &usize| (*at != ROOT).then(|| self.entries[*at].parent);
        std::iter::successors(parent(&index), parent)
    }
}

/// The pairs whose key no other of `old`, and no other of `new`, has.
pub fn unique_pairs<K: Eq + Hash>(
    old: impl IntoIterator<Item = (usize, K)>,
    new: impl IntoIterator<Item = (usize, K)>,
) -> Vec<(usize, usize)> {
    let new = sole_holders(new);
    let pair = |(key, old): (K, Option<usize>)| Some((old?, (*new.get(&key)?)?));
    let mut pairs: Vec<_> = sole_holders(old).into_iter().filter_map(pair).collect();
    pairs.sort_unstable();
    pairs
}

/// For each key, the entry that has it, or `None` if several do.
pub fn sole_holders<K: Eq + Hash>(
    keys: impl IntoIterator<Item = (usize, K)>,
) -> HashMap<K, Option<usize>> {
    let mut holders = HashMap::new();
    for (index, key) in keys {
        holders.entry(key).and_modify(|holder| *holder = None).or_insert(Some(index));
    }
    holders
}

/// Pairs the first of `old` that has a key with the first of `new` that has it, and so on.
fn pairs_in_turn<K: Eq + Hash>(
    old: impl IntoIterator<Item = (usize, K)>,
    new: impl DoubleEndedIterator<Item = (usize, K)>,
) -> Vec<(usize, usize)> {
    let mut waiting = HashMap::<_, Vec<_>>::new();
    new.rev().for_each(|(index, key)| waiting.entry(key).or_default().push(index));
    old.into_iter().filter_map(|(old, key)| Some((old, waiting.get_mut(&key)?.pop()?))).collect()
}
