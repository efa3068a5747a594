//! Works out the claims that an undo leaves, and what `gc` must keep for them.

use std::collections::{BTreeMap, BTreeSet};

use super::base::{History, Tip};
use super::graph::Id;
use super::meeting::Meeting;
use super::records::{Claim, Claimant, Claims, Line, Undo, Undone};
use super::sites::Sites;
use crate::Result;
use crate::plan::{Place, Side, Sides};

/// A merge or an undo that is being taken back.
pub struct Reversal<'a> {
    /// Its target's snapshots around it.
    pub before: Id,
    pub after: Id,
    /// For a merge, its source and that one's snapshot.
    pub source: Option<(Claimant, Id)>,
    /// Where it settled conflicts.
    pub settled: &'a [Place],
    /// The head of each branch but the target.
    pub others: &'a [(Line, Id)],
    /// Whether a snapshot was taken of `main`.
    pub is_mains: &'a dyn Fn(Id) -> bool,
    pub main: &'a Line,
}

impl<S: Sites> History<S> {
    /// The record of the undo that turns `now` into `result`, and the claims that `result` has.
    /// The two will be the snapshots `ids`.
    pub fn record_undo(
        &self,
        run: &Reversal<'_>,
        now: &Tip<S::State>,
        result: &S::State,
        ids: [Id; 2],
    ) -> Result<(Undo, Claims)> {
        let mut places: BTreeMap<_, _> =
            self.sites.changes(&now.state, result)?.into_iter().map(|it| (it, false)).collect();
        let (before, after) = (self.stored_tip(run.before)?, self.stored_tip(run.after)?);
        let locate = |from, places: &[&Place]| -> Result<Vec<_>> {
            Ok(self.locate(from, &now.heads, places)?.into_iter().map(|(place, _)| place).collect())
        };
        let settled = Vec::from_iter(run.settled.iter().filter(|_| run.source.is_some()));
        let renamed = locate(run.after, &settled)?;
        let chosen = self.sites.digests(&after.state, &settled)?;
        let found = self.sites.digests(&now.state, &Vec::from_iter(&renamed))?;
        let standing =
            renamed.into_iter().zip(chosen.iter().zip(&found)).filter(|(_, (a, b))| a == b);
        places.extend(standing.map(|(place, _)| (place, true)));

        let mut owned = Vec::new();
        owned.extend(
            run.source
                .iter()
                .map(|(claimant, _)| (claimant.clone(), places.keys().cloned().collect())),
        );
        for (claimant, id) in self.contributors(run, &now.heads) {
            let old = self.stored_base(id, run.before)?;
            let changed = self.sites.changes(&old.state, &self.sites.stored(id)?.state)?;
            owned.push((claimant, locate(id, &Vec::from_iter(&changed))?));
        }

        // If the run had brought undone work back, that work's claimants lose it again.
        let (base, _) = self.common(Sides { source: &after.heads, target: &after.heads })?;
        let sides = Sides { source: &before, target: now };
        let (mut cases, undos) = self.cases(&base, &after.claims, sides)?;
        let places_now = locate(run.after, &Vec::from_iter(cases.keys()))?;
        for (place, case) in places_now.into_iter().zip(cases.values_mut()) {
            let own = case.names.target.get_or_insert(place);
            for entry in &case.entries {
                for claim in &entry.open_in(&before.claims) - &entry.open_in(&after.claims) {
                    owned.push((undos[&entry.undo].claimants[claim.2].clone(), vec![own.clone()]));
                }
            }
        }
        // What an undo brings back has its place in the result, though not in the target.
        let mut meeting =
            Meeting { base, claims: now.claims.clone(), answered: BTreeSet::new(), cases };
        meeting.cases.values_mut().for_each(|case| case.sides.target = Some([0; 16]));
        let mut claims = self.review(&meeting, result, (Side::Source, &BTreeMap::new()))?;

        let (mut claimants, mut by_place) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (claimant, own) in owned {
            let at = claimants.iter().position(|it| *it == claimant).unwrap_or(claimants.len());
            claimants.extend((at == claimants.len()).then_some(claimant));
            own.into_iter().for_each(|place| _ = by_place.entry(place).or_default().insert(at));
        }
        let met = run.source.as_ref().map(|(_, id)| [*id, run.before]);
        let places = places.into_iter().filter_map(|(place, was_conflict)| {
            Some(Undone { claimants: by_place.remove(&place)?, place, was_conflict })
        });
        let undo = Undo { with: ids[0], without: ids[1], met, claimants, places: places.collect() };
        claims.open.extend(undo.claims(ids[1]));
        Ok((undo, claims))
    }

    /// Each other branch, with the last snapshot that it handed on before it saw the run's result.
    fn contributors(&self, run: &Reversal<'_>, heads: &[Id]) -> Vec<(Claimant, Id)> {
        let handed_on =
            &self.ancestry.with_origins().ancestors(heads) - &self.ancestry.descendants(run.after);
        let old = self.ancestry.ancestors(&[run.before]);
        let contributor = |(line, head): &(Line, Id)| {
            let last = self.ancestry.own_line(*head).find(|id| handed_on.contains(id))?;
            let snapshot = Some(last).filter(|id| !(run.is_mains)(*id));
            let has_work = !old.contains(&last) && (snapshot.is_some() || line == run.main);
            has_work.then(|| (Claimant { line: Some(line.clone()), snapshot }, last))
        };
        run.others.iter().filter_map(contributor).collect()
    }

    /// Whether the branch at `other` lacks work of `line` because of an undo, which none of `heads`
    /// has answered by getting that work back.
    pub fn is_owed(&self, line: &Line, head: Id, other: Id, heads: &[Id]) -> Result<bool> {
        let mut open = self.claims(other)?.open;
        for id in heads.iter().filter(|_| !self.claiming.is_empty()) {
            let (seen, theirs) = (self.ancestry.ancestors(&[*id]), self.claims(*id)?.open);
            open.retain(|claim| !seen.contains(&claim.0) || theirs.contains(claim));
        }
        for (id, claimant) in BTreeSet::from_iter(open.iter().map(|claim| (claim.0, claim.2))) {
            if self
                .sites
                .undo(id)?
                .is_some_and(|undo| self.keeps(line, head, &undo.claimants[claimant]))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The snapshots that a merge or an undo could need, given the branches' `heads` and the
    /// snapshots of `recent` runs. An undo matters while any two of them disagree about its claims.
    pub fn needed(&self, heads: &[Id], recent: &[Id]) -> Result<BTreeSet<Id>> {
        let mut kept: BTreeSet<_> = heads.iter().chain(recent).copied().collect();
        let (roots, graph) = (kept.clone(), self.ancestry.with_origins());
        for head in heads {
            let latest = graph.latest_of(&self.ancestry.own_line(*head).collect());
            kept.extend(roots.iter().filter_map(|id| latest.get(id)));
        }
        let (mut undos, mut read) = (BTreeSet::new(), BTreeSet::new());
        let first = self.claims(heads[0])?;
        loop {
            kept = self.ancestry.with_bases(kept);
            let mut disagreed = BTreeSet::new();
            for id in &kept {
                if read.insert(self.claims_at(*id)) {
                    let claims = self.claims(*id)?;
                    disagreed.extend(
                        claims.open.symmetric_difference(&first.open).map(|Claim(undo, ..)| *undo),
                    );
                    disagreed
                        .extend(claims.doubts.symmetric_difference(&first.doubts).map(|it| it.0));
                }
            }
            let count = kept.len();
            for (part, whole) in self.ancestry.parts() {
                let have = self.ancestry.descendants(part);
                if !kept.is_disjoint(&have) && !kept.is_subset(&have) {
                    kept.extend([part, whole]);
                }
            }
            for id in &disagreed - &undos {
                kept.extend(self.sites.undo(id)?.iter().flat_map(Undo::snapshots));
                undos.insert(id);
            }
            if kept.len() == count {
                return Ok(kept);
            }
        }
    }
}
