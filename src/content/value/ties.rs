//! Named values that are stored apart, as rows of meta are, and yet have to be merged together.

use std::collections::{BTreeMap, HashSet};

use super::indexed::{self, Membership};
use super::{Descent, grids, numbered_keys, parse};
use crate::content::dispute::{OnDispute, SOURCE, TARGET};
use crate::content::php;
use crate::content::tree::{Collection, Entry, Key, Node};

pub type Fields = BTreeMap<Vec<u8>, Vec<u8>>;

/// Some fields, in the base, the source and the target.
pub struct Tie {
    pub name: Vec<u8>,
    pub versions: [Fields; 3],
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Family,
    Dispute,
    Parallel,
}

/// The groups of fields that would merge wrongly name by name. No field is in two of them.
pub fn ties(versions: &[Fields; 3]) -> Vec<Tie> {
    let tie = |name: &[u8], kind, has: &dyn Fn(&Key) -> bool| {
        let versions = versions.each_ref().map(|fields| {
            let own = fields.iter().filter(|(key, _)| has(&key[..].into()));
            own.map(|(key, value)| (key.clone(), value.clone())).collect()
        });
        Tie { name: name.into(), versions, kind }
    };
    let [strings, trees] =
        [false, true].map(|parses| versions.each_ref().map(|it| as_map(it, parses)));
    let families = indexed::families(strings.each_ref());
    let (membership, mut ties) = (Membership::new(&families), Vec::new());
    for (at, family) in families.iter().enumerate() {
        let family =
            tie(&spelling(&family.name()), Kind::Family, &|key| membership.of(key) == Some(at));
        // A side without any of it has deleted the list.
        if family.versions[SOURCE..].iter().all(|it| !it.is_empty()) {
            ties.push(family);
        }
    }
    let mut taken = HashSet::<&Key>::new();
    for keys in numbered_keys::disputes(trees.each_ref(), |key| membership.of(key).is_none()) {
        let Some(first) = keys.first() else { continue };
        taken.extend(&keys);
        let disputed = tie(&spelling(first), Kind::Dispute, &|key| keys.contains(key));
        // One plain value makes a conflict by itself.
        let can_blend = |it: &Fields| it.values().any(|value| parse(value).is_some());
        if keys.len() > 1 || disputed.versions[SOURCE..].iter().all(can_blend) {
            ties.push(disputed);
        }
    }
    let is_free = |key: &Key| membership.of(key).is_none() && !taken.contains(key);
    for lists in grids::parallel_lists(trees.each_ref(), is_free) {
        let is_needed = lists.is_rearranged_by(SOURCE)
            || lists.is_rearranged_by(TARGET)
            || !lists.has_list_that_both_changed()
                && lists.merge(Descent::new(OnDispute::Conflict)).is_none();
        let keys: HashSet<_> =
            lists.keys().filter(|key| !ties.iter().any(|it| it.has(key))).collect();
        if let Some(first) = lists.keys().next().filter(|_| is_needed) {
            ties.push(tie(&spelling(first), Kind::Parallel, &|key| keys.contains(key)));
        }
    }
    ties
}

impl Tie {
    fn has(&self, key: &Key) -> bool {
        self.versions.iter().any(|it| it.contains_key(&spelling(key)))
    }

    /// `None` for a conflict.
    pub fn merge(&self, on_dispute: OnDispute) -> Option<Fields> {
        let [_, source, target] = &self.versions;
        let in_parts = match self.kind {
            Kind::Family => self.merge_family(on_dispute),
            Kind::Parallel => self.merge_lists(on_dispute),
            Kind::Dispute => None,
        };
        in_parts.or_else(|| on_dispute.settle(source, target).cloned())
    }

    fn merge_family(&self, on_dispute: OnDispute) -> Option<Fields> {
        let [base, source, target] =
            self.versions.each_ref().map(|it| Node::from(as_map(it, false)).to_bytes());
        let merged = super::merge(Some(&base), &source, &target, on_dispute)?;
        let field =
            |(key, value): (&Key, &Node)| Some((spelling(key), value.as_bytes()?.into_owned()));
        php::parse(&merged)?.entries().map(field).collect()
    }

    fn merge_lists(&self, on_dispute: OnDispute) -> Option<Fields> {
        let trees = self.versions.each_ref().map(|it| as_map(it, true));
        let lists = grids::parallel_lists(trees.each_ref(), |_| true).pop()?;
        let mut merged: Fields = self.versions[SOURCE..].iter().flat_map(Fields::clone).collect();
        let lists = lists.merge(Descent::new(on_dispute))?;
        merged.extend(lists.iter().map(|(key, list)| (spelling(key), list.to_bytes())));
        Some(merged)
    }
}

fn spelling(key: &Key) -> Vec<u8> {
    match key {
        Key::Int(int) => int.to_string().into(),
        Key::Name(name) => name.to_vec(),
    }
}

/// A map with parsed values may mix formats, so it can only be read.
fn as_map<'f>(fields: &'f Fields, parses: bool) -> Collection<'f> {
    let entry = |(key, value): (&'f Vec<u8>, &'f Vec<u8>)| {
        let tree = parses.then(|| parse(value)).flatten();
        Entry::new(key[..].into(), tree.unwrap_or_else(|| php::string(value)))
    };
    php::array().with_entries(fields.iter().map(entry).collect())
}
