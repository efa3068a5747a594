//! The graph of snapshots. A parent's id is always lower than its child's.

use std::collections::{BTreeMap, BTreeSet};

/// A snapshot.
pub type Id = i64;

#[derive(Clone)]
pub struct Ancestry {
    parents: BTreeMap<Id, Vec<Id>>,
}

impl Ancestry {
    /// From each child to each of its parents, the one on its own line first.
    pub fn new(edges: impl IntoIterator<Item = (Id, Id)>) -> Self {
        let mut parents = BTreeMap::<_, Vec<_>>::new();
        edges
            .into_iter()
            .for_each(|(child, parent)| parents.entry(child).or_default().push(parent));
        Self { parents }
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

    /// This snapshot and all that descend from it.
    pub fn descendants(&self, id: Id) -> BTreeSet<Id> {
        let mut found = BTreeSet::from([id]);
        for (child, parents) in self.parents.range(id..) {
            if parents.iter().any(|parent| found.contains(parent)) {
                found.insert(*child);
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

    /// Each part that a merge shipped, with the snapshot that it was taken from. Only such a part
    /// is later than the first parent of its child.
    pub fn parts(&self) -> impl Iterator<Item = (Id, Id)> {
        self.parents.values().filter_map(|parents| match parents[..] {
            [whole, part] if whole < part => Some((part, whole)),
            _ => None,
        })
    }

    /// The same graph, in which each part also descends from its whole.
    #[must_use]
    pub fn with_origins(&self) -> Self {
        let mut graph = self.clone();
        self.parts().for_each(|(part, whole)| graph.parents.entry(part).or_default().push(whole));
        graph
    }

    /// For each snapshot that is one of `ids` or descends from one, the latest of those.
    pub fn latest_of(&self, ids: &BTreeSet<Id>) -> BTreeMap<Id, Id> {
        let mut latest: BTreeMap<_, _> = ids.iter().map(|id| (*id, *id)).collect();
        for (child, parents) in self.parents.iter().filter(|(child, _)| !ids.contains(child)) {
            let found = parents.iter().filter_map(|parent| latest.get(parent)).max().copied();
            latest.extend(found.map(|id| (*child, id)));
        }
        latest
    }

    /// The common ancestors that no other common ancestor descends from, oldest first.
    pub fn nearest_common(&self, a: &[Id], b: &[Id]) -> Vec<Id> {
        let ids = &self.ancestors(a) & &self.ancestors(b);
        let older: BTreeSet<_> = ids.iter().flat_map(|id| self.parents(*id)).copied().collect();
        ids.difference(&older).copied().collect()
    }

    /// `kept`, and every snapshot that a merge among their descendants could need as a base: those
    /// where lines of descent meet. Bases are merged with each other in turn, hence the loop.
    pub fn with_bases(&self, mut kept: BTreeSet<Id>) -> BTreeSet<Id> {
        loop {
            let words = kept.len().div_ceil(64);
            // For each snapshot: which of `kept` descend from it, and the most that any child has.
            let mut waiting = BTreeMap::<Id, (Vec<u64>, u32)>::new();
            for (bit, id) in kept.iter().enumerate() {
                waiting.entry(*id).or_insert((vec![0; words], 0)).0[bit / 64] |= 1 << (bit % 64);
            }
            let before = kept.len();
            while let Some((id, (reached, most_of_a_child))) = waiting.pop_last() {
                let count: u32 = reached.iter().map(|word| word.count_ones()).sum();
                if count > most_of_a_child {
                    kept.insert(id);
                }
                for parent in self.parents(id).iter().filter(|parent| **parent < id) {
                    let (theirs, most) = waiting.entry(*parent).or_insert((vec![0; words], 0));
                    theirs.iter_mut().zip(&reached).for_each(|(theirs, ours)| *theirs |= ours);
                    *most = count.max(*most);
                }
            }
            if kept.len() == before {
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
        Ancestry::new([(1, 0), (2, 1), (3, 1), (4, 2), (4, 3), (5, 3), (5, 2), (6, 4), (7, 6)])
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
