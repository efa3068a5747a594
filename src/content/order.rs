//! Merging the order of keys.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// Every key of either side, once, in an order that honours both. Where both added keys at one
/// place, the target's come first. `None` if the sides reordered the base's keys differently.
/// No list may repeat a key.
pub fn merge_order<K: Copy + Eq + Hash>(base: &[K], source: &[K], target: &[K]) -> Option<Vec<K>> {
    let sets = [base, source, target].map(|keys| keys.iter().collect::<HashSet<_>>());
    let [base_order, source_order, target_order] = [base, source, target].map(|keys| {
        keys.iter().filter(|key| sets.iter().all(|set| set.contains(key))).collect::<Vec<_>>()
    });
    let follows_target = super::pick(&base_order, &source_order, &target_order)? == &target_order;
    Some(if follows_target { interleave(target, source) } else { interleave(source, target) })
}

/// `leader` in its order, with each key that only `other` has placed before the shared key that
/// follows it there.
pub fn interleave<K: Copy + Eq + Hash>(leader: &[K], other: &[K]) -> Vec<K> {
    let known: HashSet<_> = leader.iter().collect();
    let mut before = HashMap::new();
    let mut waiting = Vec::new();
    for key in other {
        if !known.contains(key) {
            waiting.push(*key);
        } else if !waiting.is_empty() {
            before.insert(key, std::mem::take(&mut waiting));
        }
    }
    let placed =
        leader.iter().flat_map(|key| before.remove(key).into_iter().flatten().chain([*key]));
    placed.chain(waiting).collect()
}
