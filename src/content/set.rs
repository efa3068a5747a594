//! Merging lists that are known to be sets.

use std::borrow::Cow;
use std::collections::HashMap;

use super::dispute::{OnDispute, pick};
use super::order::merge_order;
use super::tree::{Entry, Key, Node, Shape};
use super::value::parse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOrder {
    /// Numbers by value and strings by byte, as WordPress keeps `active_plugins`.
    Sorted,
    /// As the sides have them, the target's additions first, as for `sticky_posts`.
    Kept,
}

/// What makes two members the same. `5` and `"5"` are one ID to WordPress.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Member<'a> {
    Scalar(Key<'a>),
    Other(Cow<'a, [u8]>),
}

/// Merges a serialized or JSON list as a set: what either side added is in, what either removed
/// is out, and the result is reindexed. `None` if a version is not such a list.
pub fn merge_set(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    order: SetOrder,
) -> Option<Vec<u8>> {
    OnDispute::Conflict.merge(base, source, target, || merge_members(base, source, target, order))
}

fn merge_members(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    order: SetOrder,
) -> Option<Vec<u8>> {
    let (source, target) = (parse(source)?, parse(target)?);
    let list = target.as_collection()?;
    let base = match base {
        None | Some([]) => list.with_entries(Vec::new()).into(),
        Some(bytes) => parse(bytes)?,
    };
    let [base, source, target] = [&base, &source, &target].map(|node| members(node, list.shape));
    let versions = [base?, source?, target?];

    let mut by_member: [HashMap<&Member, &Entry>; 3] = Default::default();
    let mut orders: [Vec<&Member>; 3] = Default::default();
    for ((members, entries), order) in versions.iter().zip(&mut by_member).zip(&mut orders) {
        for (member, entry) in members {
            if entries.insert(member, entry).is_none() {
                order.push(member);
            }
        }
    }
    let [base, source, target] = &orders;
    let mut members = merge_order(base, source, target, OnDispute::Target)?;
    if order == SetOrder::Sorted {
        members.sort();
    }
    let entries = members.into_iter().filter_map(|member| {
        let [base, source, target] = by_member.each_ref().map(|entries| entries.get(member));
        let is_kept = pick(base.is_some(), source.is_some(), target.is_some())?;
        target.or(source).filter(|_| is_kept).map(|&entry| entry.clone())
    });
    let mut merged = list.with_entries(entries.collect());
    merged.reindex();
    Some(Node::from(merged).to_bytes())
}

/// Holes left by `unset` are fine; a named key would be lost by reindexing.
fn members<'n, 'a>(node: &'n Node<'a>, shape: Shape) -> Option<Vec<(Member<'n>, &'n Entry<'a>)>> {
    let is_array = matches!(shape, Shape::PhpArray | Shape::JsonArray);
    let list = node.as_collection().filter(|list| is_array && list.shape == shape)?;
    let member = |entry: &'n Entry<'a>| {
        entry.key.as_int()?;
        let value = &entry.value;
        let scalar = value.as_int().map(Key::Int).or_else(|| value.as_bytes().map(Key::Name));
        Some((scalar.map_or_else(|| Member::Other(value.encoded()), Member::Scalar), entry))
    };
    list.entries.iter().map(member).collect()
}
