//! Corrects the base of a merge for undos, and works out the claims of its result.

use std::collections::{BTreeMap, BTreeSet};

use super::base::{History, Tip};
use super::claims::{Case, Entry, Evidence};
use super::graph::Id;
use super::records::{Claim, Claims, Undo};
use super::sites::{Base, Digest, Sites, Spot};
use super::trail::{Fate, Renamed};
use crate::Result;
use crate::plan::{Name, Place, Side, Sides};

/// A base, and what is needed to work out the claims of the merge's result.
pub struct Meeting<State> {
    pub base: Base<State>,
    /// Those of both sides.
    pub(super) claims: Claims,
    /// Those that the merge answers, if it takes all of the source.
    pub(super) answered: BTreeSet<Claim>,
    pub(super) cases: BTreeMap<Place, Case>,
}

impl<State> Meeting<State> {
    /// For a merge of part of the source, which answers only the claims whose work it brings.
    pub fn keep_claims_open(&mut self) {
        self.answered.clear();
    }
}

impl<S: Sites> History<S> {
    pub fn meet(&self, sides: Sides<&Tip<S::State>>) -> Result<Meeting<S::State>> {
        let (mut base, common) = self.common(sides.map(|tip| &tip.heads[..]))?;
        self.add_shipped(&mut base, sides.map(|tip| &tip.heads[..]))?;
        let (cases, undos) = self.cases(&base, &common, sides)?;
        let claimants = sides.map(|tip| {
            let keeps =
                |it| tip.line.as_ref().is_some_and(|line| self.keeps(line, tip.heads[0], it));
            let each =
                undos.iter().map(|(id, undo)| (*id, undo.claimants.iter().map(keeps).collect()));
            each.collect::<BTreeMap<_, Vec<_>>>()
        });
        let keeps = &|side, Claim(undo, _, claimant)| claimants[side][&undo][claimant];
        let evidence =
            Evidence { base: &common, sides: sides.map(|tip| &tip.claims), undos: &undos, keeps };
        let mut claims = sides.source.claims.clone();
        claims.open.extend(&sides.target.claims.open);
        claims.doubts.extend(&sides.target.claims.doubts);
        let open = claims.open.clone();

        // Work is restored newest first, and then withdrawn oldest first.
        let mut replays = BTreeMap::<(Id, bool), Vec<Spot>>::new();
        for (place, case) in &cases {
            let corrections = case.weigh(&evidence, &mut claims);
            base.disputed.extend(corrections.is_in_doubt.then(|| place.clone()));
            for Entry { undo, spot, .. } in &corrections.restore {
                replays.entry((-undo, false)).or_default().push(spot.clone());
            }
            for entry in &corrections.withdraw {
                let was_conflict = undos[&entry.undo].places[entry.at].was_conflict;
                replays.entry((entry.undo, was_conflict)).or_default().push(entry.spot.clone());
            }
            let is_added = corrections.withdraw.iter().any(|it| it.work.is_none());
            base.earlier.extend(place.thing().filter(|_| is_added && case.base.is_none()).map(
                |name| {
                    let fate = |side| match case.names[side].as_ref().and_then(Place::thing) {
                        Some(own) if case.sides[side].is_some() => Fate::Called(own),
                        _ => Fate::Gone(name.clone()),
                    };
                    Renamed { sides: Side::BOTH.map(fate), base: name.clone() }
                },
            ));
        }
        for ((id, was_conflict), spots) in replays {
            let (undo, state) = (&undos[&id.abs()], &mut base.state);
            base.disputed.extend(match id < 0 {
                true => self.replay(state, [undo.without, undo.with], &spots)?,
                false => self.withdraw(state, undo, was_conflict, spots)?,
            });
        }
        let answered = &open - &claims.open;
        Ok(Meeting { base, claims: Claims { open, ..claims }, answered, cases })
    }

    fn replay(&self, base: &mut S::State, change: [Id; 2], spots: &[Spot]) -> Result<Vec<Place>> {
        let [from, to] = change.map(|id| self.sites.stored(id));
        self.sites.replay(base, [&from?.state, &to?.state], spots)
    }

    /// Makes an undo in the base. Returns the places where that cannot be done.
    fn withdraw(
        &self,
        base: &mut S::State,
        undo: &Undo,
        was_conflict: bool,
        mut spots: Vec<Spot>,
    ) -> Result<Vec<Place>> {
        let (mut misfits, mut unmoved) = (BTreeSet::new(), BTreeSet::new());
        if !was_conflict {
            let places = spots.iter().map(|spot| &spot.base);
            let rows = Vec::from_iter(places.filter(|place| matches!(place, Place::Row(..))));
            let before = self.sites.digests(base, &rows)?;
            misfits.extend(self.replay(base, [undo.with, undo.without], &spots)?);
            // A sum or a renumbering can leave the source's value just like the target's old one.
            let digests = before.into_iter().zip(self.sites.digests(base, &rows)?);
            for (row, (old, new)) in rows.into_iter().zip(digests) {
                if old.is_some() && old == new && !misfits.contains(row) {
                    unmoved.insert(row.clone());
                }
            }
            spots.retain(|spot| misfits.contains(&spot.base) || unmoved.contains(&spot.base));
        }
        let Some([source, target]) = undo.met.filter(|_| !spots.is_empty()) else {
            return Ok(misfits.into_iter().collect());
        };
        // Where the merge did not take the source's value as it was, go back to that merge's base.
        // After a conflict, the same question then comes up again.
        let (old, places) =
            (self.stored_base(source, target)?, Vec::from_iter(spots.iter().map(|it| &it.from)));
        let names = self.locate(undo.with, &[source], &places)?.into_iter().zip(self.locate(
            undo.with,
            &old.ancestors,
            &places,
        )?);
        for (spot, ((from, _), (to, _))) in spots.iter_mut().zip(names) {
            misfits.remove(&spot.base);
            (spot.from, spot.to) = (if was_conflict { spot.base.clone() } else { from }, to);
        }
        let from = if was_conflict { base.clone() } else { self.sites.stored(source)?.state };
        misfits.extend(self.sites.replay(base, [&from, &old.state], &spots)?);
        Ok(misfits.difference(&unmoved).cloned().collect())
    }

    /// The claims of a merge's `result`, in which the `yielder`'s things have new `names`.
    pub fn review(
        &self,
        meeting: &Meeting<S::State>,
        result: &S::State,
        (yielder, names): (Side, &BTreeMap<Name, Name>),
    ) -> Result<Claims> {
        let Meeting { claims: Claims { open, doubts }, answered, .. } = meeting;
        let mut claims = Claims { open: open - answered, doubts: doubts.clone() };
        let place = |case: &Case| {
            let on = |side: Side| case.names[side].clone().filter(|_| case.sides[side].is_some());
            on(yielder.other()).or_else(|| on(yielder).map(|place| place.under(names)))
        };
        let places: Vec<_> = meeting.cases.values().map(place).collect();
        for (case, digest) in meeting.cases.values().zip(self.digests(result, &places)?) {
            case.review(digest, &mut claims);
        }
        Ok(claims)
    }

    fn digests(&self, state: &S::State, places: &[Option<Place>]) -> Result<Vec<Option<Digest>>> {
        let mut found =
            self.sites.digests(state, &Vec::from_iter(places.iter().flatten()))?.into_iter();
        Ok(places.iter().map(|place| place.as_ref().and_then(|_| found.next()?)).collect())
    }

    /// The places about whose claims a base and two sides disagree, and the undos concerned.
    pub(super) fn cases(
        &self,
        base: &Base<S::State>,
        common: &Claims,
        sides: Sides<&Tip<S::State>>,
    ) -> Result<(BTreeMap<Place, Case>, BTreeMap<Id, Undo>)> {
        let (theirs, ours) = (&sides.source.claims, &sides.target.claims);
        let mut disagreed = BTreeMap::<Id, BTreeSet<usize>>::new();
        let open = theirs
            .open
            .symmetric_difference(&ours.open)
            .chain(ours.open.symmetric_difference(&common.open));
        let doubts = theirs.doubts.symmetric_difference(&ours.doubts).copied();
        for (undo, at) in open.map(|claim| (claim.0, claim.1)).chain(doubts) {
            disagreed.entry(undo).or_default().insert(at);
        }
        let (mut cases, mut undos) = (BTreeMap::<Place, Case>::new(), BTreeMap::new());
        for (id, positions) in disagreed {
            let Some(undo) = self.sites.undo(id)? else { continue };
            let places: Vec<_> = positions.iter().map(|at| &undo.places[*at].place).collect();
            let read = |id| self.sites.digests(&self.sites.stored(id)?.state, &places);
            let values = read(undo.with)?.into_iter().zip(read(undo.without)?);
            let tips = [&base.ancestors, &sides.source.heads, &sides.target.heads];
            let names = |from| {
                tips.iter().map(|to| self.locate(from, to, &places)).collect::<Result<Vec<_>>>()
            };
            let (with, without) = (names(undo.with)?, names(undo.without)?);
            for (nth, (&at, (work, undone))) in positions.iter().zip(values).enumerate() {
                let (names, place) = (if work.is_some() { &with } else { &without }, places[nth]);
                let spot =
                    Spot { base: names[0][nth].0.clone(), from: place.clone(), to: place.clone() };
                let case = cases.entry(spot.base.clone()).or_default();
                case.names = Sides::from_fn(|side| {
                    let (name, may_be_there) = names[1 + side.index()][nth].clone();
                    may_be_there.then_some(name).or(case.names[side].take())
                });
                case.entries.push(Entry { undo: id, at, spot, work, undone });
            }
            undos.insert(id, undo);
        }
        let in_base = self.sites.digests(&base.state, &Vec::from_iter(cases.keys()))?;
        cases.values_mut().zip(in_base).for_each(|(case, digest)| case.base = digest);
        for side in Side::BOTH {
            let places: Vec<_> = cases.values().map(|case| case.names[side].clone()).collect();
            let found = self.digests(&sides[side].state, &places)?;
            cases.values_mut().zip(found).for_each(|(case, digest)| case.sides[side] = digest);
        }
        Ok((cases, undos))
    }
}
