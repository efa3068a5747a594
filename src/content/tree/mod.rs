//! The tree that PHP-serialized data and JSON are both read into.
//!
//! Every node remembers how it was written, so writing a tree back changes only what was edited.

pub mod json;
pub mod php;

use std::borrow::Cow;
use std::collections::HashSet;

use super::splice::number;

/// The key of an entry. As in PHP, a string that spells an integer is that integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key<'a> {
    Int(i64),
    Name(Cow<'a, [u8]>),
}

impl From<i64> for Key<'_> {
    fn from(int: i64) -> Self {
        Self::Int(int)
    }
}

impl<'a> From<Cow<'a, [u8]>> for Key<'a> {
    fn from(name: Cow<'a, [u8]>) -> Self {
        match number::<i64>(&name) {
            Some(int) if int.to_string().as_bytes() == &*name => Self::Int(int),
            _ => Self::Name(name),
        }
    }
}

impl<'a> From<&'a [u8]> for Key<'a> {
    fn from(name: &'a [u8]) -> Self {
        Cow::Borrowed(name).into()
    }
}

impl<'a> From<&'a str> for Key<'a> {
    fn from(name: &'a str) -> Self {
        name.as_bytes().into()
    }
}

impl From<String> for Key<'_> {
    fn from(name: String) -> Self {
        Cow::<[u8]>::Owned(name.into_bytes()).into()
    }
}

impl Key<'_> {
    pub fn into_owned(self) -> Key<'static> {
        match self {
            Self::Int(int) => Key::Int(int),
            Self::Name(name) => Key::Name(name.into_owned().into()),
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(*int),
            Self::Name(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Php,
    Json,
}

/// One value. Two nodes are equal when they are written with the same bytes.
#[derive(Clone, Debug)]
pub struct Node<'a>(pub(super) Body<'a>);

#[derive(Clone, Debug)]
pub(super) enum Body<'a> {
    Leaf(Format, Cow<'a, [u8]>),
    Collection(Box<Collection<'a>>),
}

/// An array or an object: entries in order, each key once.
///
/// Access by key is a scan; to visit many entries, iterate.
#[derive(Clone, Debug)]
pub struct Collection<'a> {
    pub(super) shape: Shape<'a>,
    pub(super) entries: Vec<Entry<'a>>,
    /// The bytes this was read from. Dropped by any access that could change it.
    pub(super) original: Option<&'a [u8]>,
    /// JSON only: the opening and closing bracket with the white space around them.
    pub(super) brackets: [&'a [u8]; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape<'a> {
    PhpArray,
    PhpObject { class: &'a [u8] },
    JsonArray,
    JsonObject,
}

#[derive(Clone, Debug)]
pub(super) struct Entry<'a> {
    pub key: Key<'a>,
    /// The key as it was written, up to the value. `None` for a new key.
    pub label: Option<&'a [u8]>,
    /// JSON only: the comma, with its white space, that goes before this entry unless it is first.
    pub comma: &'a [u8],
    pub value: Node<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(key: Key<'a>, value: Node<'a>) -> Self {
        Self { key, label: None, comma: b",", value }
    }

    pub fn with_value(&self, value: Node<'a>) -> Self {
        Self { key: self.key.clone(), label: self.label, comma: self.comma, value }
    }
}

impl<'a> Node<'a> {
    pub(super) fn leaf(format: Format, raw: impl Into<Cow<'a, [u8]>>) -> Self {
        Self(Body::Leaf(format, raw.into()))
    }

    pub(super) fn format(&self) -> Format {
        match &self.0 {
            Body::Leaf(format, _) => *format,
            Body::Collection(collection) => collection.format(),
        }
    }

    /// An integer, or a string that spells one: WordPress stores IDs both ways.
    pub fn as_int(&self) -> Option<i64> {
        if let Some(text) = self.as_bytes() {
            return Key::from(text).as_int();
        }
        match &self.0 {
            Body::Leaf(Format::Php, raw) => number(raw.strip_prefix(b"i:")?.strip_suffix(b";")?),
            Body::Leaf(Format::Json, raw) => number(raw.trim_ascii()),
            Body::Collection(_) => None,
        }
    }

    /// The content of a string.
    pub fn as_bytes(&self) -> Option<Cow<'_, [u8]>> {
        match &self.0 {
            Body::Leaf(Format::Php, raw) => php::decode_string(raw).map(Cow::Borrowed),
            Body::Leaf(Format::Json, raw) => json::decode_string(raw.trim_ascii()),
            Body::Collection(_) => None,
        }
    }

    pub fn as_collection(&self) -> Option<&Collection<'a>> {
        match &self.0 {
            Body::Collection(collection) => Some(collection),
            Body::Leaf(..) => None,
        }
    }

    pub fn as_collection_mut(&mut self) -> Option<&mut Collection<'a>> {
        let Body::Collection(collection) = &mut self.0 else { return None };
        collection.original = None;
        Some(collection)
    }

    pub fn get<'k>(&self, key: impl Into<Key<'k>>) -> Option<&Self> {
        let collection = self.as_collection()?;
        Some(&collection.entries[collection.position(key)?].value)
    }

    pub fn get_mut<'k>(&mut self, key: impl Into<Key<'k>>) -> Option<&mut Self> {
        let collection = self.as_collection_mut()?;
        let position = collection.position(key)?;
        Some(&mut collection.entries[position].value)
    }

    /// The entries in order; a leaf has none.
    pub fn entries(&self) -> impl Iterator<Item = (&Key<'a>, &Self)> {
        let entries = self.as_collection().map_or(&[][..], |collection| &collection.entries);
        entries.iter().map(|entry| (&entry.key, &entry.value))
    }

    /// The encoded value; borrowed unless a collection was edited.
    pub fn encoded(&self) -> Cow<'_, [u8]> {
        match &self.0 {
            Body::Leaf(_, raw) => Cow::Borrowed(raw),
            Body::Collection(collection) => {
                collection.original.map_or_else(|| Cow::Owned(self.to_bytes()), Cow::Borrowed)
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut output = Vec::new();
        self.write(&mut output);
        output
    }

    pub(super) fn write(&self, output: &mut Vec<u8>) {
        match &self.0 {
            Body::Leaf(_, raw) => output.extend_from_slice(raw),
            Body::Collection(collection) => match (collection.original, collection.format()) {
                (Some(original), _) => output.extend_from_slice(original),
                (None, Format::Php) => php::write_collection(collection, output),
                (None, Format::Json) => json::write_collection(collection, output),
            },
        }
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.encoded() == other.encoded()
    }
}

impl Eq for Node<'_> {}

impl<'a> From<Collection<'a>> for Node<'a> {
    fn from(collection: Collection<'a>) -> Self {
        Self(Body::Collection(Box::new(collection)))
    }
}

impl<'a> Collection<'a> {
    pub(super) fn new(shape: Shape<'a>) -> Self {
        Self { shape, entries: Vec::new(), original: None, brackets: [b""; 2] }
    }

    /// A list or a map without entries.
    pub(super) fn empty(format: Format, is_list: bool) -> Self {
        match (format, is_list) {
            (Format::Php, _) => Self::new(Shape::PhpArray),
            (Format::Json, true) => Self { brackets: [b"[", b"]"], ..Self::new(Shape::JsonArray) },
            (Format::Json, false) => {
                Self { brackets: [b"{", b"}"], ..Self::new(Shape::JsonObject) }
            }
        }
    }

    /// A collection of the same kind and layout with other entries.
    pub(super) fn with_entries(&self, entries: Vec<Entry<'a>>) -> Self {
        Self { shape: self.shape, entries, original: None, brackets: self.brackets }
    }

    /// A list of the same kind and layout with other values.
    pub(super) fn with_values(&self, values: Vec<Node<'a>>) -> Self {
        let comma = self.entries.last().map_or(&b","[..], |last| last.comma);
        let entry = |(value, at)| Entry { comma, ..Entry::new(Key::Int(at), value) };
        self.with_entries(values.into_iter().zip(0..).map(entry).collect())
    }

    pub(super) fn format(&self) -> Format {
        match self.shape {
            Shape::PhpArray | Shape::PhpObject { .. } => Format::Php,
            Shape::JsonArray | Shape::JsonObject => Format::Json,
        }
    }

    /// A decoder drops all but the last of a repeated key, so such a value has no faithful tree.
    pub(super) fn has_distinct_keys(&self) -> bool {
        let mut seen = HashSet::new();
        self.is_list() || self.entries.iter().all(|entry| seen.insert(&entry.key))
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether this is an array whose keys are 0, 1, 2 and so on, in order.
    pub fn is_list(&self) -> bool {
        matches!(self.shape, Shape::PhpArray | Shape::JsonArray)
            && self.entries.iter().zip(0..).all(|(entry, index)| entry.key == Key::Int(index))
    }

    pub fn position<'k>(&self, key: impl Into<Key<'k>>) -> Option<usize> {
        let key = key.into();
        self.entries.iter().position(|entry| entry.key == key)
    }

    /// Replaces the value of `key` where it stands, or appends it.
    pub fn set(&mut self, key: impl Into<Key<'a>>, value: Node<'a>) {
        let key = key.into();
        debug_assert_eq!(value.format(), self.format());
        match self.entries.iter_mut().find(|entry| entry.key == key) {
            Some(entry) => entry.value = value,
            None => self.insert(self.len(), key, value),
        }
    }

    /// Puts an entry at `position`, or last if that is past the end. An entry that had the same
    /// key is removed first, except in a JSON array, whose keys only ever count positions.
    pub fn insert(&mut self, position: usize, key: impl Into<Key<'a>>, value: Node<'a>) {
        let key = key.into();
        debug_assert_eq!(value.format(), self.format());
        if self.shape != Shape::JsonArray {
            self.entries.retain(|entry| entry.key != key);
        }
        let comma = self.entries.last().map_or(&b","[..], |last| last.comma);
        self.entries.insert(position.min(self.len()), Entry { comma, ..Entry::new(key, value) });
        self.recount_json_array();
    }

    /// Appends under the integer key after the highest one, like PHP's `$array[] = $value`.
    pub fn push(&mut self, value: Node<'a>) {
        let highest = self.entries.iter().filter_map(|entry| entry.key.as_int()).max();
        self.set(highest.map_or(0, |highest| highest.saturating_add(1)), value);
    }

    /// In a PHP array the other keys stay as they are; see [`Self::reindex`].
    pub fn remove<'k>(&mut self, key: impl Into<Key<'k>>) -> Option<Node<'a>> {
        let entry = self.entries.remove(self.position(key)?);
        self.recount_json_array();
        Some(entry.value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Node<'a>> {
        self.entries.iter_mut().map(|entry| &mut entry.value)
    }

    /// Replaces the keys with 0, 1, 2 and so on, like PHP's `array_values`.
    pub fn reindex(&mut self) {
        for (entry, index) in self.entries.iter_mut().zip(0..) {
            if entry.key != Key::Int(index) {
                entry.key = Key::Int(index);
                entry.label = None;
            }
        }
    }

    fn recount_json_array(&mut self) {
        if self.shape == Shape::JsonArray {
            self.reindex();
        }
    }
}
