//! The graph of snapshots. A parent's id is always lower than its child's.

use std::collections::{BTreeMap, BTreeSet};

/// A snapshot.
pub type Id = i64;

#[derive(Default)]
pub struct Ancestry {
    parents: BTreeMap<Id, Vec<Id>>,
}

/// Where some lines of descent part.
#[derive(Default)]
pub(super) struct Split {
    /// The ancestors that not all of them have.
    pub apart: BTreeSet<Id>,
    /// The latest of those that all have, oldest first.
    pub floor: Vec<Id>,
}

impl Ancestry {
    /// A child's first parent is the one on its own line.
    pub fn add(&mut self, child: Id, parent: Id) {
        self.parents.entry(child).or_default().push(parent);
    }

    pub fn parents(&self, id: Id) -> &[Id] {
        self.parents.get(&id).map_or(&[], Vec::as_slice)
    }

    /// These snapshots and all that they descend from.
    pub fn ancestors(&self, ids: &[Id]) -> BTreeSet<Id> {
        let (mut found, mut waiting) = (BTreeSet::new(), ids.to_vec());
        while let Some(id) = waiting.pop() {
            if found.insert(id) {
                waiting.extend(self.parents(id));
            }
        }
        found
    }

    /// A snapshot and its first parents: the past of its own branch, and of those that it came from.
    pub fn own_line(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |id| {
            self.parents(*id).first().copied().filter(|it| it < id)
        })
    }

    /// Visits snapshots newest first, and stops below the ones that all `groups` descend from.
    /// `visit` is told how many descend from each, and the most that descend from any one child.
    fn descend(&self, groups: &[&[Id]], mut visit: impl FnMut(Id, usize, usize)) {
        let none = (vec![0u64; groups.len().div_ceil(64)], 0);
        let mut waiting = BTreeMap::new();
        for (bit, id) in (0..).zip(groups).flat_map(|(at, it)| it.iter().map(move |id| (at, id))) {
            waiting.entry(*id).or_insert(none.clone()).0[bit / 64] |= 1 << (bit % 64);
        }
        while waiting.values().any(|(_, most)| *most < groups.len())
            && let Some((id, (reached, most))) = waiting.pop_last()
        {
            let own: usize = reached.iter().map(|word| word.count_ones() as usize).sum();
            for parent in self.parents(id).iter().filter(|parent| **parent < id) {
                let (theirs, most) = waiting.entry(*parent).or_insert(none.clone());
                theirs.iter_mut().zip(&reached).for_each(|(theirs, ours)| *theirs |= ours);
                *most = own.max(*most);
            }
            visit(id, own, most);
        }
    }

    pub(super) fn split(&self, groups: &[&[Id]]) -> Split {
        let (mut split, all) = (Split::default(), groups.len());
        self.descend(groups, |id, own, most| {
            split.apart.extend((own < all).then_some(id));
            split.floor.extend((own == all && most < all).then_some(id));
        });
        split.floor.reverse();
        split
    }

    /// The snapshots of a split that are or descend from each one of its floor.
    pub(super) fn above_floor(&self, Split { apart, floor }: &Split) -> BTreeSet<Id> {
        let mut reached = BTreeMap::from_iter(floor.iter().map(|id| (*id, BTreeSet::from([*id]))));
        for id in apart {
            let parents = self.parents(*id).iter().filter_map(|it| reached.get(it));
            reached.insert(*id, parents.flatten().copied().collect());
        }
        reached.into_iter().filter(|(_, it)| it.len() == floor.len()).map(|it| it.0).collect()
    }

    /// The common ancestors that no other common ancestor descends from, oldest first.
    pub fn nearest_common(&self, a: &[Id], b: &[Id]) -> Vec<Id> {
        self.split(&[a, b]).floor
    }

    /// The ancestors of `new` that `old` does not have.
    pub(super) fn since(&self, old: Id, new: Id) -> BTreeSet<Id> {
        self.split(&[&[new, old], &[old]]).apart
    }

    /// `kept`, and every snapshot that a merge among their descendants could need as a base: those
    /// where lines of descent meet. Bases are merged with each other in turn, hence the loop.
    pub fn with_bases(&self, mut kept: BTreeSet<Id>) -> BTreeSet<Id> {
        loop {
            let before = Vec::from_iter(kept.iter().copied());
            self.descend(&Vec::from_iter(before.chunks(1)), |id, own, most| {
                kept.extend((own > most).then_some(id));
            });
            if kept.len() == before.len() {
                return kept;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 4 and 5 each merged both 2 and 3.
    fn criss_cross() -> Ancestry {
        let mut ancestry = Ancestry::default();
        let edges = [(1, 0), (2, 1), (3, 1), (4, 2), (4, 3), (5, 3), (5, 2), (6, 4), (7, 6)];
        edges.into_iter().for_each(|(child, parent)| ancestry.add(child, parent));
        ancestry
    }

    #[test]
    fn there_may_be_several_nearest_ancestors() {
        assert_eq!(criss_cross().nearest_common(&[7], &[5]), [2, 3]);
        assert_eq!(criss_cross().nearest_common(&[2], &[3]), [1]);
        assert_eq!(criss_cross().nearest_common(&[7], &[4]), [4]);
    }

    #[test]
    fn bases_of_bases_are_kept_and_nothing_else() {
        assert_eq!(criss_cross().with_bases([5, 7].into()), [1, 2, 3, 5, 7].into());
        assert_eq!(criss_cross().with_bases([7].into()), [7].into());
    }
}
