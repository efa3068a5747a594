//! Merging the order of things that have an identity. No list may repeat a key.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::dispute::{BASE, OnDispute, SOURCE, TARGET};

/// Every key of either side, once, in an order that honours both. Where both added keys at one
/// place, the target's come first. Reordering one stretch in two ways is a dispute.
pub fn merge_order<K: Copy + Eq + Hash>(
    base: &[K],
    source: &[K],
    target: &[K],
    on_dispute: OnDispute,
) -> Option<Vec<K>> {
    merge_order_of([base, source, target], |_| true, on_dispute, OnDispute::Target)
}

/// As [`merge_order`], for the keys that pass `is_kept`. The others still tell where things were.
/// `on_two_places` settles where a key goes that both sides added, each at another place.
pub(super) fn merge_order_of<K: Copy + Eq + Hash>(
    versions: [&[K]; 3],
    is_kept: impl Fn(&K) -> bool,
    on_dispute: OnDispute,
    on_two_places: OnDispute,
) -> Option<Vec<K>> {
    let places = versions.map(positions);
    let is_in = |version: usize, key: &K| places[version].contains_key(key);
    let in_both = |key: &K| is_kept(key) && is_in(SOURCE, key) && is_in(TARGET, key);
    let old = versions
        .map(|keys| keys.iter().copied().filter(|key| in_both(key) && is_in(BASE, key)).collect());
    let order = merge_permutations(&old, on_dispute)?;
    let weave = |order: &[K], wanted: &dyn Fn(usize, &K) -> bool| {
        let mut arrivals = [SOURCE, TARGET].map(|side| {
            arrivals(order, versions[side], &places[BASE], |key| wanted(side, key)).into_iter()
        });
        let mut woven = Vec::new();
        for next in order.iter().map(Some).chain([None]) {
            let [source, target] = arrivals.each_mut().map(|gaps| gaps.next().unwrap_or_default());
            woven.extend(zip_arrivals(source, target));
            woven.extend(next);
        }
        woven
    };
    let [source, target] =
        [SOURCE, TARGET].map(|leader| weave(&order, &|side, key| side == leader && in_both(key)));
    let order = if source == target { target } else { on_two_places.settle(source, target)? };
    Some(weave(&order, &|_, key| is_kept(key)))
}

pub(super) fn positions<K: Copy + Eq + Hash>(keys: &[K]) -> HashMap<K, usize> {
    keys.iter().copied().zip(0..).collect()
}

/// Cuts three orders of the same keys wherever all have had the same keys so far, and merges
/// each stretch whole.
fn merge_permutations<K: Copy + Eq + Hash>(
    [base, source, target]: &[Vec<K>; 3],
    on_dispute: OnDispute,
) -> Option<Vec<K>> {
    let in_base = positions(base);
    let (mut merged, mut reach) = (Vec::new(), 0);
    for end in 0..base.len() {
        reach = reach.max(in_base[&source[end]]).max(in_base[&target[end]]);
        if reach == end {
            let [base, source, target] = [base, source, target].map(|it| &it[merged.len()..=end]);
            merged.extend_from_slice(on_dispute.pick(base, source, target)?);
        }
    }
    Some(merged)
}

/// A key that one side brings, with the positions in the base of its neighbours there.
#[derive(Clone)]
struct Arrival<K> {
    key: K,
    between: (Option<usize>, usize),
}

/// For each gap of `order`, the wanted keys of `side` that go there. A key stays between its
/// neighbours. If the other side has parted them, it stays with the one that did not move.
fn arrivals<K: Copy + Eq + Hash>(
    order: &[K],
    side: &[K],
    in_base: &HashMap<K, usize>,
    is_wanted: impl Fn(&K) -> bool,
) -> Vec<Vec<Arrival<K>>> {
    let in_order = positions(order);
    let placed: Vec<_> = side.iter().filter_map(|key| in_order.get(key).copied()).collect();
    let unmoved = longest_ascent(&placed);
    let gap_before = |next: usize| {
        let Some(previous) = next.checked_sub(1) else { return 0 };
        let following = unmoved.partition_point(|&at| at < next);
        match placed.get(next) {
            None => order.len(),
            Some(&at) if at == placed[previous] + 1 => at,
            _ => unmoved.get(following).map_or(order.len(), |&at| placed[at]),
        }
    };
    let mut upcoming = vec![usize::MAX; side.len() + 1];
    for (at, key) in side.iter().enumerate().rev() {
        upcoming[at] = in_base.get(key).copied().unwrap_or(upcoming[at + 1]);
    }
    let mut gaps = vec![Vec::new(); order.len() + 1];
    let (mut passed, mut last) = (0, None);
    for (at, key) in side.iter().enumerate() {
        if in_order.contains_key(key) {
            passed += 1;
        } else if is_wanted(key) {
            gaps[gap_before(passed)].push(Arrival { key: *key, between: (last, upcoming[at]) });
        }
        last = in_base.get(key).copied().or(last);
    }
    gaps
}

fn zip_arrivals<K>(source: Vec<Arrival<K>>, target: Vec<Arrival<K>>) -> Vec<K> {
    let (mut keys, mut source) = (Vec::new(), source.into_iter().peekable());
    for arrival in target {
        while let Some(earlier) = source.next_if(|other| other.between < arrival.between) {
            keys.push(earlier.key);
        }
        keys.push(arrival.key);
    }
    keys.extend(source.map(|arrival| arrival.key));
    keys
}

/// The positions of a longest ascending subsequence: what stayed put, if the rest moved.
pub(super) fn longest_ascent(numbers: &[usize]) -> Vec<usize> {
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (at, number) in numbers.iter().enumerate() {
        let length = ends.partition_point(|&end| numbers[end] < *number);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = at,
            None => ends.push(at),
        }
    }
    let mut ascent: Vec<_> =
        std::iter::successors(ends.last().copied(), |&at| previous[at]).collect();
    ascent.reverse();
    ascent
}

/// `leader` in its order, with each key that only `other` has placed before the shared key that
/// follows it there.
pub(super) fn interleave<K: Copy + Eq + Hash>(leader: &[K], other: &[K]) -> Vec<K> {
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

/// The pairs of positions at which a diff finds equal items.
pub(super) fn equal_items<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<(usize, usize)> {
    let mut numbers = HashMap::new();
    let [old, new] = [old, new].map(|items| {
        let number = |item| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        items.iter().map(number).collect::<Vec<_>>()
    });
    let mut pairs = Vec::new();
    for op in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        if let similar::DiffOp::Equal { old_index, new_index, len } = op {
            pairs.extend((0..len).map(|offset| (old_index + offset, new_index + offset)));
        }
    }
    pairs
}
