//! Deciding which entries the result has, and where.
//!
//! An *identity* is one entry in all the versions that have it. Those of the base have its indexes.

use std::collections::HashSet;

use super::matching::{Grade, Matching};
use super::{Document, Mark, ROOT, Role, deletions, pairs_in_turn, unique_pairs};
use crate::content::MAX_SEQUENCE;
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, other_side, pick};
use crate::content::order::{longest_ascent, merge_order_of, positions};

/// An identity's entry in each version.
pub type Versions = [Option<usize>; 3];

/// The identity of a parent, and one of its lists.
type Home = (usize, Mark);

pub struct Arrangement<'d> {
    documents: &'d [Document<'d>; 3],
    on_dispute: OnDispute,
    /// For each version, the identity of each entry.
    identities: [Vec<usize>; 3],
    versions: Vec<Versions>,
    /// `None` for an identity that is not in the result.
    homes: Vec<Option<Home>>,
    /// Identities that are taken from the side that wins disputes, whatever the other did to them.
    overruled: HashSet<usize>,
    /// The addresses, in order, of the entries whose parent is not the same everywhere.
    travellers: Vec<usize>,
}

/// What one side did to the identities of the base.
#[derive(Default)]
struct Activity {
    grades: Vec<Grade>,
    /// Their own text changed, or they were given a child.
    edited: HashSet<usize>,
    moved: HashSet<usize>,
}

impl<'d> Arrangement<'d> {
    /// `None` for a conflict, or if a list is too long.
    pub fn new(documents: &'d [Document<'d>; 3], on_dispute: OnDispute) -> Option<Self> {
        if documents.iter().flat_map(|it| it.lists.values()).any(|it| it.len() > MAX_SEQUENCE) {
            return None;
        }
        let mut matchings =
            [SOURCE, TARGET].map(|side| Matching::find(&documents[BASE], &documents[side]));
        deletions::release_placeholders(&mut matchings);
        deletions::find_survivors(&mut matchings);
        let [source, target] = matchings;
        let mut this = Self::identify(documents, on_dispute, [&source, &target]);
        let activity = [
            Activity::default(),
            this.activity(SOURCE, source.grades),
            this.activity(TARGET, target.grades),
        ];
        let (mut contested, mut recalled) = (Vec::new(), Vec::new());
        for identity in 1..this.versions.len() {
            let [base, source, target] =
                [BASE, SOURCE, TARGET].map(|at| this.home_in(at, identity));
            let is_contested = this.is_contested(identity, &activity);
            this.homes[identity] = match pick(base, source, target).filter(|_| !is_contested) {
                Some(home) => home,
                None => {
                    recalled.push(identity);
                    on_dispute.settle(source, target)?
                }
            };
            contested.extend(is_contested.then_some(identity));
        }
        if let Some(winner) = on_dispute.winner() {
            contested.into_iter().for_each(|identity| this.overrule(identity, winner));
            recalled.dedup_by_key(|identity| this.home_in(other_side(winner), *identity));
            recalled.into_iter().for_each(|identity| this.drop_empty_wrappers(identity, winner));
        }
        this.house_orphans()?;
        this.travellers = this.find_travellers();
        Some(this)
    }

    fn identify(
        documents: &'d [Document<'d>; 3],
        on_dispute: OnDispute,
        [source, target]: [&Matching; 2],
    ) -> Self {
        let old = documents[BASE].subtree(ROOT);
        let mut versions: Vec<Versions> =
            old.clone().map(|at| [Some(at), source.to_new[at], target.to_new[at]]).collect();
        let mut known = [old.map(Some).collect(), source.to_old.clone(), target.to_old.clone()];
        for side in [SOURCE, TARGET] {
            for at in documents[side].subtree(ROOT) {
                let identity = *known[side][at].get_or_insert_with(|| {
                    versions.push(std::array::from_fn(|version| (version == side).then_some(at)));
                    versions.len() - 1
                });
                let (SOURCE, Some(parent)) = (side, versions[identity][TARGET]) else { continue };
                for (theirs, ours) in twins(documents, &known, [at, parent]) {
                    if known[SOURCE][theirs].is_none() && known[TARGET][ours].is_none() {
                        known[SOURCE][theirs] = Some(versions.len());
                        known[TARGET][ours] = Some(versions.len());
                        versions.push([None, Some(theirs), Some(ours)]);
                    }
                }
            }
        }
        Self {
            documents,
            on_dispute,
            identities: known.map(|identities| identities.into_iter().flatten().collect()),
            homes: vec![None; versions.len()],
            versions,
            overruled: HashSet::new(),
            travellers: Vec::new(),
        }
    }

    fn home_in(&self, version: usize, identity: usize) -> Option<Home> {
        let entry = self.documents[version].entry(self.versions[identity][version]?);
        Some((self.identities[version][entry.parent], entry.list))
    }

    fn text_in(&self, version: usize, identity: usize) -> Option<&'d [u8]> {
        Some(self.documents[version].entry(self.versions[identity][version]?).text)
    }

    fn activity(&self, side: usize, grades: Vec<Grade>) -> Activity {
        let (document, identities) = (&self.documents[side], &self.identities[side]);
        let mut activity = Activity { grades, ..Activity::default() };
        for (&(parent, list), entries) in &document.lists {
            let home = Some((identities[parent], list));
            let (stayed, came): (Vec<_>, Vec<_>) = entries
                .iter()
                .map(|&at| identities[at])
                .partition(|&it| self.home_in(BASE, it) == home);
            if came.iter().any(|&it| self.home_in(other_side(side), it) != home) {
                for at in std::iter::once(parent).chain(document.ancestors(parent)) {
                    activity.edited.insert(identities[at]);
                    if document.is_free(at) {
                        break;
                    }
                }
            }
            let unmoved = longest_ascent(&stayed);
            let reordered = (0..stayed.len()).filter(|at| unmoved.binary_search(at).is_err());
            activity.moved.extend(reordered.map(|at| stayed[at]).chain(came));
        }
        let is_edited = |(&identity, text): (&usize, &Mark)| {
            (self.documents[BASE].own_text.get(identity)? != text).then_some(identity)
        };
        activity.edited.extend(identities.iter().zip(&document.own_text).filter_map(is_edited));
        activity
    }

    /// Whether one side changed what the other deleted, or may have replaced.
    fn is_contested(&self, identity: usize, activity: &[Activity; 3]) -> bool {
        let Some((parent, _)) = self.home_in(BASE, identity) else { return false };
        let is_alike = |it| self.text_in(SOURCE, it) == self.text_in(TARGET, it);
        [SOURCE, TARGET].into_iter().any(|side| {
            let (grade, other) = (activity[side].grades[identity], other_side(side));
            let is_edited = activity[other].edited.contains(&identity);
            let is_moved = activity[other].moved.contains(&identity);
            match [side, other].map(|at| self.versions[identity][at].is_some()) {
                [true, true] => {
                    !is_alike(identity)
                        && (grade < Grade::Certain && is_edited
                            || grade == Grade::Guess && is_moved)
                }
                [true, false] => grade < Grade::Certain && !is_alike(parent),
                [false, true] => is_edited || is_moved,
                [false, false] => grade == Grade::Guess && !is_alike(parent),
            }
        })
    }

    /// Makes an identity, with what is in it, as the winner has it. If the loser deleted what it is
    /// in, all of that comes back.
    fn overrule(&mut self, identity: usize, winner: usize) {
        let (loser, documents) = (other_side(winner), self.documents);
        if self.overruled.contains(&identity) {
            return;
        }
        let mut top = identity;
        if let Some(at) = self.versions[identity][winner] {
            let around = documents[winner].ancestors(at).map(|at| self.identities[winner][at]);
            let is_deleted = |&it: &usize| self.versions[it][loser].is_none();
            top = around
                .take_while(|it| is_deleted(it) && is_deleted(&identity))
                .last()
                .unwrap_or(top);
        }
        for side in [loser, winner] {
            let Some(at) = self.versions[top][side] else { continue };
            for inside in documents[side].subtree(at) {
                let inside = self.identities[side][inside];
                let is_replaced = inside == top && self.versions[top].iter().all(Option::is_some);
                // A move of the whole is not in dispute.
                let moved = pick(
                    self.home_in(BASE, inside),
                    self.home_in(SOURCE, inside),
                    self.home_in(TARGET, inside),
                );
                self.homes[inside] =
                    moved.filter(|_| is_replaced).unwrap_or(self.home_in(winner, inside));
                if self.versions[inside][loser].is_none() {
                    self.overruled.insert(inside);
                }
            }
            self.overruled.extend(documents[side].body(at).map(|at| self.identities[side][at]));
        }
    }

    /// What the loser made around an entry goes, if nothing is left in it.
    fn drop_empty_wrappers(&mut self, identity: usize, winner: usize) {
        let loser = other_side(winner);
        let (document, identities) = (&self.documents[loser], &self.identities[loser]);
        let Some(at) = self.versions[identity][loser] else { return };
        for wrapper in document.ancestors(at).filter(|&at| document.is_free(at)) {
            let is_still_inside = |at: usize| {
                document.is_free(at)
                    && self.homes[identities[at]] == self.home_in(loser, identities[at])
            };
            let versions = self.versions[identities[wrapper]];
            if versions[BASE].or(versions[winner]).is_some()
                || document.belongings(wrapper).any(is_still_inside)
            {
                return;
            }
            self.homes[identities[wrapper]] = None;
        }
    }

    /// Two moves can make a loop, and a settled dispute can take a parent away.
    fn house_orphans(&mut self) -> Option<()> {
        let mut children = vec![Vec::new(); self.homes.len()];
        for (identity, home) in self.homes.iter().enumerate() {
            home.iter().for_each(|(parent, _)| children[*parent].push(identity));
        }
        let (mut is_housed, mut waiting) = (vec![false; self.homes.len()], vec![ROOT]);
        while let Some(identity) = waiting.pop() {
            is_housed[identity] = true;
            waiting.append(&mut children[identity]);
        }
        for orphan in 0..self.homes.len() {
            if is_housed[orphan] || self.homes[orphan].is_none() {
                continue;
            }
            let (winner, mut next) = (self.on_dispute.winner()?, orphan);
            while let Some(home) = self.home_in(winner, next).filter(|_| !is_housed[next]) {
                (self.homes[next], is_housed[next]) = (Some(home), true);
                next = home.0;
            }
        }
        Some(())
    }

    fn find_travellers(&self) -> Vec<usize> {
        let mut addresses = Vec::new();
        for identity in 1..self.versions.len() {
            let homes = [BASE, SOURCE, TARGET].map(|at| self.home_in(at, identity));
            let mut homes = homes.into_iter().flatten();
            if homes.next().is_some_and(|first| homes.any(|home| home != first)) {
                let texts = [BASE, SOURCE, TARGET].map(|at| self.text_in(at, identity));
                addresses.extend(texts.into_iter().flatten().map(|text| text.as_ptr().addr()));
            }
        }
        addresses.sort_unstable();
        addresses
    }

    /// Whether a part of any version can be copied as it stands: no entry moved into it or out.
    pub fn is_self_contained(&self, text: &[u8]) -> bool {
        let start = text.as_ptr().addr();
        let next = self.travellers.get(self.travellers.partition_point(|&at| at <= start));
        next.is_none_or(|&at| at >= start + text.len())
    }

    /// The versions of an identity that count: all that it has, or a single side's.
    pub fn versions(&self, identity: usize) -> Versions {
        let versions = self.versions[identity];
        let alone = match (versions, self.on_dispute.winner()) {
            ([_, None, _], _) => TARGET,
            ([_, _, None], _) => SOURCE,
            (_, Some(winner)) if self.overruled.contains(&identity) => winner,
            _ => return versions,
        };
        std::array::from_fn(|at| versions[at].filter(|_| at == alone))
    }

    /// The identities that one version has in a list.
    pub fn list_in(&self, version: usize, parent: usize, list: Mark) -> Vec<usize> {
        let entries =
            self.versions(parent)[version].map(|at| self.documents[version].list(at, list));
        entries.unwrap_or_default().iter().map(|&at| self.identities[version][at]).collect()
    }

    /// The identities in one list of the result, in order. `None` for a conflict.
    pub fn list(&self, parent: usize, list: Mark) -> Option<Vec<usize>> {
        let lists = [BASE, SOURCE, TARGET].map(|version| self.list_in(version, parent, list));
        let mut dropped = HashSet::new();
        if self.versions(parent)[SOURCE..].iter().all(Option::is_some) {
            for side in [SOURCE, TARGET] {
                for part in self.displaced_parts(side, &lists) {
                    dropped.extend((self.on_dispute.winner()? != side).then_some(part));
                }
            }
        }
        let is_here = |it: &usize| self.homes[*it] == Some((parent, list)) && !dropped.contains(it);
        merge_order_of(
            lists.each_ref().map(Vec::as_slice),
            is_here,
            self.on_dispute,
            self.on_dispute,
        )
    }

    /// The new parts of `side` whose neighbours the other side has parted or removed.
    fn displaced_parts(&self, side: usize, lists: &[Vec<usize>; 3]) -> Vec<usize> {
        let other = other_side(side);
        let is_only_in = |side: usize, it: usize| {
            self.versions[it][BASE].or(self.versions[it][other_side(side)]).is_none()
        };
        let own: HashSet<_> = lists[side].iter().chain(&lists[BASE]).collect();
        let kept: HashSet<_> = lists[side].iter().collect();
        let others = lists[other].iter().filter(|it| kept.contains(it) || !own.contains(it));
        let places = positions(&others.copied().collect::<Vec<_>>());
        let (mut displaced, mut run, mut expected) = (Vec::new(), Vec::new(), Some(0));
        for next in lists[side].iter().map(Some).chain([None]) {
            if let Some(&new) = next.filter(|&&it| is_only_in(side, it)) {
                let role = self.versions[new][side].map(|at| self.documents[side].entry(at).role);
                run.extend((role == Some(Role::Part)).then_some(new));
                continue;
            }
            let place = next.map_or(Some(places.len()), |it| places.get(it).copied());
            if place.is_none() || place != expected {
                displaced.append(&mut run);
            }
            run.clear();
            expected = place.map(|at| at + 1);
        }
        displaced
    }
}

/// The entries that both sides added to one parent and that are the same thing, best first.
fn twins(
    documents: &[Document; 3],
    known: &[Vec<Option<usize>>; 3],
    [in_source, in_target]: [usize; 2],
) -> Vec<(usize, usize)> {
    let [source, target] = [(SOURCE, in_source), (TARGET, in_target)].map(|(side, parent)| {
        let (mut added, mut previous) = (Vec::new(), None);
        for at in documents[side].children(parent) {
            previous = known[side][at].or(previous);
            if known[side][at].is_none() {
                added.push((at, documents[side].entry(at), previous));
            }
        }
        added
    });
    if source.is_empty() || target.is_empty() {
        return Vec::new();
    }
    let sides = [&source, &target];
    let [a, b] = sides.map(|it| it.iter().filter_map(|(at, e, _)| Some((*at, (e.list, e.id?)))));
    let by_id = unique_pairs(a, b);
    let [a, b] = sides.map(|it| it.iter().map(|(at, e, after)| (*at, (e.list, e.text, *after))));
    let by_text = pairs_in_turn(a, b);
    let [a, b] = sides.map(|it| {
        let parts = it.iter().filter(|(_, entry, _)| entry.role == Role::Part);
        parts.map(|(at, entry, after)| (*at, (entry.kind, *after)))
    });
    [by_id, by_text, unique_pairs(a, b)].concat()
}
