//! Three-way alignment of sequences: list items, blocks, lines or words.
//!
//! This decides which items the result has and in what order. What an item holds when both sides
//! revised it is left to the caller.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use similar::{Algorithm, DiffOp};

use super::{MAX_SEQUENCE, pick};

/// Positions in arrays of three versions.
pub const BASE: usize = 0;
pub const SOURCE: usize = 1;
pub const TARGET: usize = 2;

/// One item of the result, as its index in each version that has it. An item of the base is in
/// all three; a new one is in one side or both.
pub type Slot = [Option<usize>; 3];

/// How close the two sides' edits may come. Edits that overlap always conflict.
#[derive(Clone, Copy)]
pub enum Closeness<'a> {
    /// An unchanged item must lie between them.
    Apart,
    /// They may touch, if that leaves no doubt about the order.
    Touching,
    /// As `Touching`, and both may add items at one place if all of those pass the test, which is
    /// given a version and an index.
    SharingAPlace(&'a dyn Fn(usize, usize) -> bool),
}

/// Given a side, a run of the base and the run that replaces it in that side, finds the items
/// that were revised, not replaced. Returns offsets into the two runs, ascending in both.
pub type FindRevisions<'a> = &'a dyn Fn(usize, Range<usize>, Range<usize>) -> Vec<(usize, usize)>;

/// Aligns base, source and target; `None` on a conflict.
pub fn align<T: Eq + Hash>(
    versions: [&[T]; 3],
    closeness: Closeness,
    find_revisions: FindRevisions,
) -> Option<Vec<Slot>> {
    if versions.iter().any(|version| version.len() > MAX_SEQUENCE) {
        return None;
    }
    let mut numbers = HashMap::new();
    let items = versions.map(|version| {
        let number = |item| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        version.iter().map(number).collect()
    });
    let aligner = Aligner { items, closeness, find_revisions };

    // With repeated items a diff has several right answers, and merging on the wrong one moves an
    // edit to another item. Reading from the other end leans the other way, so both must agree.
    let slots = aligner.merge(false)?;
    let outcome = aligner.outcome(&slots);
    if outcome != aligner.outcome(&aligner.merge(true)?) {
        return None;
    }
    let result: Vec<usize> = outcome.into_iter().filter_map(Result::ok).collect();
    keeps_counts(aligner.items.each_ref().map(Vec::as_slice), &result).then_some(slots)
}

/// Whether each item of the base whose count at most one side changed is in the result that many
/// times. A diff sees a move as a removal and an insertion, so without this check a move would
/// bring back what the other side deleted, and two moves would make two copies.
pub fn keeps_counts<T: Eq + Hash>([base, source, target]: [&[T]; 3], result: &[T]) -> bool {
    let mut counts: HashMap<&T, [usize; 4]> = HashMap::new();
    for (version, items) in [base, source, target, result].into_iter().enumerate() {
        items.iter().for_each(|item| counts.entry(item).or_default()[version] += 1);
    }
    counts.into_values().all(|[base, source, target, result]| {
        base == 0 || (source != base && target != base) || result + base == source + target
    })
}

/// The pairs of offsets that are related to each other and to nothing else, if they are in order.
/// Large runs get none, which keeps the cost bounded and can only turn a merge into a conflict.
pub fn unique_pairs(
    old: usize,
    new: usize,
    related: impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    if old.saturating_mul(new) > MAX_PAIRINGS {
        return Vec::new();
    }
    let all = (0..old).flat_map(|i| (0..new).map(move |j| (i, j)));
    let mut pairs: Vec<_> = all.filter(|&(i, j)| related(i, j)).collect();
    let (mut old_partners, mut new_partners) = (vec![0; old], vec![0; new]);
    for &(i, j) in &pairs {
        old_partners[i] += 1;
        new_partners[j] += 1;
    }
    pairs.retain(|&(i, j)| old_partners[i] == 1 && new_partners[j] == 1);
    if pairs.is_sorted_by_key(|&(_, j)| j) { pairs } else { Vec::new() }
}

/// Most comparisons spent on finding the revisions in one changed run.
pub const MAX_PAIRINGS: usize = 10_000;

struct Aligner<'a> {
    /// Each version, with equal items given equal numbers.
    items: [Vec<usize>; 3],
    closeness: Closeness<'a>,
    find_revisions: FindRevisions<'a>,
}

/// A run of the base that one side replaced with a run of its own. Either may be empty.
struct Edit {
    side: usize,
    removed: Range<usize>,
    added: Range<usize>,
}

impl Edit {
    fn grows(&self) -> bool {
        self.added.len() > self.removed.len()
    }
}

impl Aligner<'_> {
    fn merge(&self, from_end: bool) -> Option<Vec<Slot>> {
        let (in_source, source_edits) = self.compare(SOURCE, from_end);
        let (in_target, mut edits) = self.compare(TARGET, from_end);
        // Two reorderings can combine into an order that contradicts both. Words recur too often
        // to tell a move, and the gap that `Apart` demands keeps their edits independent.
        let is_apart = matches!(self.closeness, Closeness::Apart);
        if !is_apart && self.moves_items(&source_edits) && self.moves_items(&edits) {
            return None;
        }
        edits.extend(source_edits);
        // The sort is stable, so the target's edit stays ahead of the source's at one place.
        edits.sort_by_key(|edit| (edit.removed.start, edit.removed.end));

        let kept = |index: usize| [Some(index), in_source[index], in_target[index]];
        let mut slots: Vec<Slot> = Vec::new();
        // One side's edits never touch, so only the edit that reaches furthest can meet the next.
        let mut furthest: Option<&Edit> = None;
        for edit in &edits {
            let (other, in_other) =
                if edit.side == SOURCE { (TARGET, &in_target) } else { (SOURCE, &in_source) };
            let is_revised = |index: usize| {
                in_other[index].is_some_and(|at| self.items[other][at] != self.items[BASE][index])
            };
            if edit.removed.clone().any(is_revised) {
                return None;
            }

            let reached = furthest.map_or(0, |earlier| earlier.removed.end);
            slots.extend((reached..edit.removed.start).map(kept));
            if let Some(earlier) = furthest.filter(|_| edit.removed.start <= reached) {
                if earlier.removed == edit.removed && self.added(earlier) == self.added(edit) {
                    let twins = slots.iter_mut().rev().zip(edit.added.clone().rev());
                    twins.for_each(|(slot, index)| slot[edit.side] = Some(index));
                    continue;
                }
                if !self.may_meet(earlier, edit) {
                    return None;
                }
            }
            slots.extend(edit.added.clone().map(|index| {
                std::array::from_fn(|version| (version == edit.side).then_some(index))
            }));
            if edit.removed.end >= reached {
                furthest = Some(edit);
            }
        }
        let reached = furthest.map_or(0, |last| last.removed.end);
        slots.extend((reached..self.items[BASE].len()).map(kept));
        Some(slots)
    }

    /// Where each item of the base is in `side`, equal or revised, and the edits between those.
    fn compare(&self, side: usize, from_end: bool) -> (Vec<Option<usize>>, Vec<Edit>) {
        let mut places = equal_items(&self.items[BASE], &self.items[side], from_end);
        for Edit { removed, added, .. } in self.edits(side, &places) {
            if !removed.is_empty() && !added.is_empty() {
                for (old, new) in (self.find_revisions)(side, removed.clone(), added.clone()) {
                    places[removed.start + old] = Some(added.start + new);
                }
            }
        }
        let edits = self.edits(side, &places);
        (places, edits)
    }

    fn edits(&self, side: usize, places: &[Option<usize>]) -> Vec<Edit> {
        let matched = places.iter().enumerate().filter_map(|(old, new)| Some((old, (*new)?)));
        let mut edits = Vec::new();
        let mut next = (0, 0);
        for (old, new) in matched.chain([(places.len(), self.items[side].len())]) {
            if (old, new) != next {
                edits.push(Edit { side, removed: next.0..old, added: next.1..new });
            }
            next = (old + 1, new + 1);
        }
        edits
    }

    fn added(&self, edit: &Edit) -> &[usize] {
        &self.items[edit.side][edit.added.clone()]
    }

    fn moves_items(&self, edits: &[Edit]) -> bool {
        let removed: HashSet<_> =
            edits.iter().flat_map(|edit| &self.items[BASE][edit.removed.clone()]).collect();
        edits.iter().flat_map(|edit| self.added(edit)).any(|item| removed.contains(item))
    }

    /// Whether two different edits that touch or overlap can both be applied.
    fn may_meet(&self, earlier: &Edit, later: &Edit) -> bool {
        if matches!(self.closeness, Closeness::Apart) {
            return false;
        }
        if later.removed.start < earlier.removed.end {
            return earlier.added.is_empty() && later.added.is_empty();
        }
        let first: HashSet<_> = self.added(earlier).iter().collect();
        if self.added(later).iter().any(|item| first.contains(item)) {
            return false;
        }
        match self.closeness {
            _ if !earlier.grows() || !later.grows() => true,
            Closeness::SharingAPlace(may_share) => [earlier, later]
                .iter()
                .all(|edit| edit.added.clone().all(|index| may_share(edit.side, index))),
            _ => false,
        }
    }

    /// The item that each slot yields, or its three versions where both sides revised it.
    fn outcome(&self, slots: &[Slot]) -> Vec<Result<usize, Slot>> {
        let resolve = |slot: &Slot| {
            let items: Slot = std::array::from_fn(|at| slot[at].map(|index| self.items[at][index]));
            pick(items[BASE], items[SOURCE], items[TARGET]).flatten().ok_or(items)
        };
        slots.iter().map(resolve).collect()
    }
}

/// For each item of `old`, where a diff finds it in `new`.
fn equal_items(old: &[usize], new: &[usize], from_end: bool) -> Vec<Option<usize>> {
    if from_end {
        let reverse = |items: &[usize]| items.iter().rev().copied().collect::<Vec<_>>();
        let places = equal_items(&reverse(old), &reverse(new), false);
        return places.into_iter().rev().map(|place| place.map(|at| new.len() - 1 - at)).collect();
    }
    let mut places = vec![None; old.len()];
    for op in similar::capture_diff_slices(Algorithm::Myers, old, new) {
        if let DiffOp::Equal { old_index, new_index, len } = op {
            (0..len).for_each(|offset| places[old_index + offset] = Some(new_index + offset));
        }
    }
    places
}
