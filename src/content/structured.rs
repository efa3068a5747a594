//! Merging PHP-serialized data and JSON by key.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use super::order::merge_order;
use super::sequence::{self, BASE, Closeness, SOURCE, TARGET};
use super::tree::{Collection, Entry, Format, Node};
use super::{MAX_DEPTH, MAX_LAYERS, blocks, json, merge_lines, php, pick, pick_bytes};

/// Keys by which an item of a list is recognised after an edit.
const IDENTITY_KEYS: [&str; 3] = ["id", "_id", "slug"];

/// Merges any value: serialized data and JSON by key, other text by line. `base` is `None` when
/// both sides created the value.
pub fn merge(base: Option<&[u8]>, source: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    merge_value(base, source, target, Nesting::default())
}

/// Whether a value is meant as serialized data or JSON, and so must never be merged as text.
pub(super) fn looks_structured(bytes: &[u8]) -> bool {
    php::looks_serialized(bytes) || json::looks_like_json(bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Option<Node<'_>> {
    if json::looks_like_json(bytes) { json::parse(bytes) } else { php::parse(bytes) }
}

/// How far a merge has descended. The depth carries across layers, since they share one stack.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    layers: usize,
}

fn merge_value(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    nesting: Nesting,
) -> Option<Vec<u8>> {
    if let Some(whole) = pick_bytes(base, source, target) {
        return Some(whole);
    }
    if !base.into_iter().chain([source, target]).any(looks_structured) {
        let merged = merge_lines(base?, source, target)?;
        let is_balanced = |text: &[u8]| blocks::parse(text).is_some();
        let broke_blocks = is_balanced(source) && is_balanced(target) && !is_balanced(&merged);
        return (!broke_blocks).then_some(merged);
    }
    if nesting.layers == MAX_LAYERS {
        return None;
    }
    // WordPress stores an unset option as an empty string.
    let base = match base {
        None | Some([]) => None,
        Some(bytes) => Some(parse(bytes)?),
    };
    let nesting = Nesting { layers: nesting.layers + 1, ..nesting };
    Some(merge_nodes(base.as_ref(), &parse(source)?, &parse(target)?, nesting)?.to_bytes())
}

fn merge_nodes<'a>(
    base: Option<&Node<'a>>,
    source: &Node<'a>,
    target: &Node<'a>,
    nesting: Nesting,
) -> Option<Node<'a>> {
    if let Some(whole) = pick(base, Some(source), Some(target)) {
        return whole.cloned();
    }
    let format = target.format();
    if nesting.depth == MAX_DEPTH || base.into_iter().chain([source]).any(|n| n.format() != format)
    {
        return None;
    }
    let nesting = Nesting { depth: nesting.depth + 1, ..nesting };
    let (Some(from), Some(into)) = (source.as_collection(), target.as_collection()) else {
        return merge_strings(base, source, target, nesting);
    };
    let empty = into.with_entries(Vec::new());
    let base = match base {
        Some(base) if !holds_nothing(base) => base.as_collection()?,
        _ => &empty,
    };
    if from.shape != into.shape || base.shape != into.shape {
        return None;
    }
    let versions = [base, from, into];
    let merged = if versions.iter().all(|version| version.is_list()) {
        merge_lists(versions, nesting)?
    } else {
        merge_maps(versions, nesting)?
    };
    Some(merged.into())
}

/// What stands in for a collection before its first entry. PHP writes an empty map as `[]`.
fn holds_nothing(node: &Node) -> bool {
    match node.as_collection() {
        Some(collection) => collection.is_empty(),
        None => matches!(
            &*node.encoded(),
            b"N;" | b"b:0;" | b"s:0:\"\";" | b"null" | b"false" | b"\"\""
        ),
    }
}

fn merge_strings<'a>(
    base: Option<&Node<'a>>,
    source: &Node<'a>,
    target: &Node<'a>,
    nesting: Nesting,
) -> Option<Node<'a>> {
    let base = match base {
        Some(base) => Some(base.as_bytes()?),
        None => None,
    };
    let merged = merge_value(base.as_deref(), &source.as_bytes()?, &target.as_bytes()?, nesting)?;
    Some(match target.format() {
        Format::Php => php::string(&merged),
        Format::Json => {
            let models = [&*source.encoded(), &*target.encoded()];
            Node::leaf(Format::Json, json::encode_string(str::from_utf8(&merged).ok()?, &models))
        }
    })
}

fn merge_maps<'a>(versions: [&Collection<'a>; 3], nesting: Nesting) -> Option<Collection<'a>> {
    if !integer_keys_are_stable(versions) {
        return None;
    }
    let keys = versions.map(|map| map.entries.iter().map(|entry| &entry.key).collect::<Vec<_>>());
    let by_key = versions
        .map(|map| map.entries.iter().map(|entry| (&entry.key, entry)).collect::<HashMap<_, _>>());
    let mut entries = Vec::new();
    for key in merge_order(&keys[BASE], &keys[SOURCE], &keys[TARGET])? {
        let found = by_key.each_ref().map(|map| map.get(key).copied());
        let [base, source, target] = found.map(|entry| entry.map(|entry| &entry.value));
        let value = match pick(base, source, target) {
            Some(None) => continue,
            Some(Some(value)) => value.clone(),
            // Both sides took the next free number, each for a thing of its own.
            None if base.is_none() && key.as_int().is_some() => return None,
            None => merge_nodes(base, source?, target?, nesting)?,
        };
        entries.push(found[TARGET].or(found[SOURCE])?.with_value(value));
    }
    Some(versions[TARGET].with_entries(entries))
}

/// Whether an integer key means the same item in all versions. A list with holes or a few named
/// keys is not a list to [`Collection::is_list`], yet a side that counts from 0 without a gap may
/// have been renumbered. Such a side is trusted only if it left every item under its old key.
fn integer_keys_are_stable(versions: [&Collection; 3]) -> bool {
    let [base, source, target] = versions.map(|map| {
        let numbered = map.entries.iter().filter_map(|e| Some((e.key.as_int()?, &e.value)));
        numbered.collect::<Vec<_>>()
    });
    if pick(&base, &source, &target).is_some() {
        return true;
    }
    let old: HashMap<_, _> = base.iter().copied().collect();
    let highest = old.keys().max();
    [source, target].iter().all(|side| {
        let counts_from_zero = side.iter().zip(0..).all(|((key, _), index)| *key == index);
        !counts_from_zero
            || side.iter().all(|(key, value)| old.get(key) == Some(value) || Some(key) > highest)
    })
}

/// An index says nothing about which item it holds, so items are told apart by their bytes. With
/// a repeated item there is no proof of which one an edit meant.
fn merge_lists<'a>(versions: [&Collection<'a>; 3], nesting: Nesting) -> Option<Collection<'a>> {
    if !versions.iter().all(|list| has_distinct_items(&list.entries)) {
        return None;
    }
    let items = versions.map(|list| list.entries.iter().map(|e| e.value.encoded()).collect());
    let find_revisions = |side: usize, removed: Range<usize>, added: Range<usize>| {
        let [old, new] = [(BASE, removed), (side, added)].map(|(version, run)| {
            versions[version].entries[run].iter().map(|e| identity(&e.value)).collect::<Vec<_>>()
        });
        sequence::unique_pairs(old.len(), new.len(), |i, j| old[i].is_some() && old[i] == new[j])
    };
    let slots =
        sequence::align(items.each_ref().map(Vec::as_slice), Closeness::Touching, &find_revisions)?;

    let mut entries = Vec::new();
    for slot in slots {
        let entry = |version: usize| slot[version].map(|index| &versions[version].entries[index]);
        entries.push(match (entry(BASE), entry(SOURCE), entry(TARGET)) {
            (Some(base), Some(source), Some(target)) => target.with_value(merge_nodes(
                Some(&base.value),
                &source.value,
                &target.value,
                nesting,
            )?),
            (_, source, target) => target.or(source)?.clone(),
        });
    }
    let mut merged = versions[TARGET].with_entries(entries);
    merged.reindex();
    (has_distinct_items(&merged.entries) && keeps_identities(versions, &merged)).then_some(merged)
}

fn identity<'n>(item: &'n Node) -> Option<(&'static str, Cow<'n, [u8]>)> {
    IDENTITY_KEYS.into_iter().find_map(|key| Some((key, item.get(key)?.encoded())))
}

/// Catches what bytes cannot: an item both edited and moved, and one identity added twice.
fn keeps_identities([base, source, target]: [&Collection; 3], merged: &Collection) -> bool {
    let [base, source, target, merged] = [base, source, target, merged]
        .map(|list| list.entries.iter().filter_map(|e| identity(&e.value)).collect::<Vec<_>>());
    sequence::keeps_counts([&base, &source, &target], &merged)
        && (all_distinct(&merged) || !all_distinct(&source) || !all_distinct(&target))
}

fn has_distinct_items(entries: &[Entry]) -> bool {
    all_distinct(entries.iter().map(|entry| entry.value.encoded()))
}

fn all_distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.into_iter().all(|item| seen.insert(item))
}
