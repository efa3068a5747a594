//! Merging PHP-serialized data and JSON: maps by key, and lists by what their items are.

use std::collections::{HashMap, HashSet};

use super::grids::{self, Matrix, are_rival_tuples};
use super::indexed::Membership;
use super::items::{self, Irregular};
use super::leaves::merge_strings;
use super::numbering::Numbering;
use super::places::{Path, text};
use super::{Descent, holds_nothing, indexed, numbered_keys, parse};
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, pick};
use crate::content::entries::{Arrangement, ROOT};
use crate::content::order::merge_order;
use crate::content::tree::{Collection, Entry, Key, Node};

pub(super) fn merge<'a>(
    base: Option<&Node<'a>>,
    source: &Node<'a>,
    target: &Node<'a>,
    descent: Descent,
) -> Option<Node<'a>> {
    let roots = [base, Some(source), Some(target)];
    if let Some(matrix) = base.and_then(|base| Matrix::read([base, source, target])) {
        if matrix.is_regular() {
            let sides = [source.as_collection()?, target.as_collection()?];
            let merged = sides[1].with_values(matrix.merge(descent)?);
            return without_repeats(merged, sides, descent).map(Node::from);
        } else if matrix.has_reordered_columns() {
            return None;
        }
    }
    let numbering = Numbering::find(roots);
    if numbering.has_counters() {
        let texts = roots.map(|root| Some(numbering.unnumbered(root?)));
        let [base, source, target] = texts.each_ref().map(|text| parse(text.as_ref()?));
        let merged = merge(base.as_ref(), &source?, &target?, descent.deeper()?)?;
        return Some(Node::leaf(merged.format(), numbering.numbered(&merged)));
    }
    let mut irregular = Irregular::default();
    roots.iter().flatten().for_each(|root| irregular.find(root, Path::default()));
    let [old, theirs, ours] = roots.map(|root| items::read(root, &irregular, &numbering));
    let documents = [old.0, theirs.0, ours.0];
    let merger = Merger {
        arrangement: Arrangement::new(&documents, descent.on_dispute)?,
        items: [old.1, theirs.1, ours.1],
        irregular,
    };
    let place = Place { owner: Some(ROOT), path: Path::default() };
    merger.in_parts(base, source, target, place, descent)
}

#[derive(Clone, Copy)]
struct Place {
    /// The identity of the nearest item of a list. `None` where items were not read as entries.
    owner: Option<usize>,
    path: Path,
}

struct Merger<'n, 'a> {
    arrangement: Arrangement<'n>,
    items: [Vec<Option<&'n Entry<'a>>>; 3],
    irregular: Irregular,
}

impl<'a> Merger<'_, 'a> {
    /// A value that only one side has merges as if both had added it.
    fn node(
        &self,
        nodes @ [base, source, target]: [Option<&Node<'a>>; 3],
        place: Place,
        descent: Descent,
    ) -> Option<Node<'a>> {
        let base = base.filter(|_| source.is_some() && target.is_some());
        let (source, target) = (source.or(target)?, target.or(source)?);
        let is_whole =
            nodes.iter().flatten().all(|it| self.arrangement.is_self_contained(text(it)));
        match pick(base, Some(source), Some(target)).filter(|_| is_whole) {
            Some(whole) => whole.cloned(),
            None => self.in_parts(base, source, target, place, descent).or_else(|| {
                descent.on_dispute.settle(source, target).filter(|_| is_whole).cloned()
            }),
        }
    }

    fn in_parts(
        &self,
        base: Option<&Node<'a>>,
        source: &Node<'a>,
        target: &Node<'a>,
        place: Place,
        descent: Descent,
    ) -> Option<Node<'a>> {
        let descent = descent.deeper()?;
        if base.into_iter().chain([source]).any(|node| node.format() != target.format()) {
            return None;
        }
        let (Some(from), Some(into)) = (source.as_collection(), target.as_collection()) else {
            return merge_strings(base, source, target, descent);
        };
        let empty = into.with_entries(Vec::new());
        let old = match base {
            Some(base) if !holds_nothing(base) => base.as_collection()?,
            _ => &empty,
        };
        if from.shape != into.shape || old.shape != into.shape {
            return None;
        }
        let versions = [old, from, into];
        let entries = match place.owner {
            _ if !versions.iter().all(|it| it.is_list()) => self.map(versions, place, descent)?,
            Some(owner) if self.irregular.has_entries(into, place.path) => {
                self.list(versions, owner, place.path, descent)?
            }
            _ => return merge(base, source, target, descent),
        };
        // An empty collection shows nothing of the layout that its entries would have.
        let [old, theirs, ours] = versions.map(|it| (!it.is_empty()).then_some(it.brackets));
        let brackets = OnDispute::Target.pick(old, theirs.or(old), ours.or(old)).flatten();
        let brackets = brackets.unwrap_or(into.brackets);
        Some(Collection { brackets, ..into.with_entries(entries) }.into())
    }

    fn list(
        &self,
        versions: [&Collection<'a>; 3],
        owner: usize,
        path: Path,
        descent: Descent,
    ) -> Option<Vec<Entry<'a>>> {
        if are_rival_tuples(versions) {
            return None;
        }
        let commas = versions.map(|list| list.entries.get(1).map(|entry| entry.comma));
        let comma = OnDispute::Target.pick(commas[BASE], commas[SOURCE], commas[TARGET]).flatten();
        let mut merged = versions[TARGET].with_entries(Vec::new());
        for identity in self.arrangement.list(owner, path.in_item)? {
            let found = self.arrangement.versions(identity);
            let items = [BASE, SOURCE, TARGET].map(|at| self.items[at][found[at]?]);
            let place = Place { owner: Some(identity), path: path.item() };
            let value = self.node(items.map(|item| Some(&item?.value)), place, descent)?;
            let item = items[TARGET].or(items[SOURCE])?;
            merged
                .entries
                .push(Entry { comma: comma.unwrap_or(item.comma), ..item.with_value(value) });
        }
        Some(without_repeats(merged, [versions[SOURCE], versions[TARGET]], descent)?.entries)
    }

    fn map(
        &self,
        versions: [&Collection<'a>; 3],
        place: Place,
        descent: Descent,
    ) -> Option<Vec<Entry<'a>>> {
        if !integer_keys_are_stable(versions) {
            return None;
        }
        let families = indexed::families(versions);
        let membership = Membership::new(&families);
        let mut tied = tied_values(versions, &membership, descent)?;
        let mut unwritten: Vec<_> = families.iter().map(Some).collect();
        let keys = versions.map(|map| map.entries.iter().map(|it| &it.key).collect::<Vec<_>>());
        let by_key = versions
            .map(|map| map.entries.iter().map(|it| (&it.key, it)).collect::<HashMap<_, _>>());
        let on_dispute = descent.on_dispute;
        let mut entries = Vec::new();
        for key in merge_order(&keys[BASE], &keys[SOURCE], &keys[TARGET], on_dispute)? {
            let found = by_key.each_ref().map(|map| map.get(key).copied());
            let [old, theirs, ours] = found.map(|it| it.map(|it| (it.label, it.comma)));
            let (label, comma) =
                OnDispute::Target.pick(old, theirs.or(ours), ours.or(theirs))??;
            if let Some(at) = membership.of(key) {
                if let Some(family) = unwritten[at].take() {
                    let members = family.merge(versions[TARGET].format(), descent)?;
                    entries.extend(members.into_iter().map(|entry| Entry { comma, ..entry }));
                }
                continue;
            }
            if let Some(value) = tied.remove(key) {
                entries.extend(value.map(|value| Entry { key: key.clone(), label, comma, value }));
                continue;
            }
            let mut nodes @ [base, source, target] = found.map(|entry| Some(&entry?.value));
            // Two new values under one number are two things that each took the next free one.
            let is_atomic =
                source.is_none() || target.is_none() || base.is_none() && key.as_int().is_some();
            if is_atomic {
                let Some(kept) = on_dispute.pick(base, source, target)? else { continue };
                nodes = [None, None, Some(kept)];
            }
            let owner = place.owner.filter(|_| !numbered_keys::has_number(key));
            let value = self.node(nodes, Place { owner, path: place.path.key(key) }, descent)?;
            entries.push(Entry { key: key.clone(), label, comma, value });
        }
        Some(entries)
    }
}

/// The results for keys that cannot be merged one by one. `None` stands for a key that goes.
fn tied_values<'n, 'a>(
    versions: [&'n Collection<'a>; 3],
    families: &Membership,
    descent: Descent,
) -> Option<HashMap<&'n Key<'a>, Option<Node<'a>>>> {
    let is_free = |key: &Key| families.of(key).is_none();
    let mut disputed: HashSet<_> =
        numbered_keys::disputes(versions, is_free).into_iter().flatten().collect();
    let mut values = HashMap::new();
    for lists in grids::parallel_lists(versions, |key| is_free(key) && !disputed.contains(key)) {
        match lists.merge(descent) {
            Some(merged) => values.extend(merged.into_iter().map(|(key, list)| (key, Some(list)))),
            None => disputed.extend(lists.keys()),
        }
    }
    let is_left = |key: &Key| is_free(key) && !disputed.contains(key) && !values.contains_key(key);
    let siblings = numbered_keys::disputed_siblings(versions, is_left);
    disputed.extend(siblings);
    if !disputed.is_empty() {
        let won = versions[descent.on_dispute.winner()?].entries.iter();
        values.extend(disputed.iter().map(|&key| (key, None)));
        values.extend(
            won.filter(|it| disputed.contains(&it.key)).map(|it| (&it.key, Some(it.value.clone()))),
        );
    }
    Some(values)
}

/// Both sides may have added one item, each at a place of its own. That is a dispute.
fn without_repeats<'a>(
    mut merged: Collection<'a>,
    sides: [&Collection; 2],
    descent: Descent,
) -> Option<Collection<'a>> {
    let repeats = |list: &Collection| {
        let mut seen = HashSet::new();
        !list.entries.iter().all(|entry| seen.insert(entry.value.encoded()))
    };
    if repeats(&merged) && !sides.into_iter().any(repeats) {
        descent.on_dispute.winner()?;
        let mut seen = HashSet::new();
        merged.entries.retain(|entry| seen.insert(entry.value.to_bytes()));
    }
    merged.reindex();
    Some(merged)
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
