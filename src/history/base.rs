//! Makes the base of a merge: the nearest common ancestors, merged, and then amended wherever the
//! stamps show that the sides have something else in common.

use std::collections::BTreeSet;

use super::corrections::Corrections;
use super::graph::Id;
use super::sites::{Base, Sites, Stored};
use super::survey::Survey;
use super::window::{Event, History};
use crate::plan::{Side, Sides};
use crate::{Error, Result};

impl<S: Sites> History<S> {
    /// The base of a merge between two branches.
    pub fn base(&mut self, sides: Sides<Id>) -> Result<Base<S::State>> {
        self.base_of(sides, sides.map(Some))
    }

    /// The nearest common ancestors, merged, and the id of that state.
    pub fn common(&mut self, a: &[Id], b: &[Id]) -> Result<(Id, Base<S::State>)> {
        let ancestors = self.ancestry.nearest_common(a, b);
        let (&first, others) = ancestors
            .split_first()
            .ok_or_else(|| Error::damaged_store("the two branches have no ancestor in common"))?;
        let Stored { mut state, mut skipped } = self.stored(first)?;
        let (mut id, mut disputed) = (first, Vec::new());
        for &other in others {
            let base = self.base_of(Sides { source: other, target: id }, Sides::default())?;
            let stored = self.stored(other)?;
            let joined = self.sites.join(&base, Sides { source: &stored.state, target: &state })?;
            id = self.draft(&[id, other], joined.state.clone(), joined.disputed.clone());
            if !joined.aliases.is_empty() {
                let renaming = Some((Side::Source, joined.aliases));
                self.events.insert(id, Event { renaming, ..Event::default() });
            }
            state = joined.state;
            skipped.extend(stored.skipped);
            disputed.extend(joined.disputed);
        }
        Ok((id, Base { disputed, skipped, ..Base::plain(state) }))
    }

    fn base_of(&mut self, sides: Sides<Id>, branches: Sides<Option<Id>>) -> Result<Base<S::State>> {
        let (id, mut base) = self.common(&[sides.source], &[sides.target])?;
        let window = self.window(&[sides.source, sides.target, id]);
        let is_eventful = window.apart.iter().any(|id| self.events.contains_key(id));
        if !is_eventful && base.disputed.is_empty() && !self.sites.reuses_ids(&base.state) {
            return Ok(base);
        }
        let survey = Survey::of(self, window, id, &base.disputed)?;
        for whole in survey.steps.iter().filter(|it| it.is_partial).filter_map(|it| it.source) {
            let is_new = self.ancestry.since(id, whole).contains(&whole);
            base.skipped
                .extend(self.find(whole)?.filter(|_| is_new).into_iter().flat_map(|it| it.skipped));
        }
        let mut corrections = Corrections::to(&survey, id, sides);
        for (stamps, places) in survey.stamps(BTreeSet::new(), &base.disputed)? {
            let own = sides.map(|side| stamps.at(side));
            let wanted = survey.join(own, branches).base_for(own.map(|it| &**it));
            let is_wrong = stamps.at(id).in_force() != wanted;
            let is_contested =
                Side::BOTH.iter().any(|it| !own[*it].undone_in(own[it.other()]).is_empty());
            if (is_wrong || is_contested) && own.iter().all(|it| it.in_force() != wanted) {
                corrections.suspect(&Side::BOTH, !wanted.is_empty(), &places);
            }
            if is_wrong {
                corrections.amend(&stamps, &wanted, places)?;
            }
        }
        corrections.apply(base)
    }

    /// The base for taking back the run that made `after`, on a branch that is at `now`. The source
    /// of that merge is the state before the run.
    pub fn base_of_undo(&self, after: Id, now: Id) -> Result<Base<S::State>> {
        let (landmarks, Stored { state, .. }) = (self.landmarks(after), self.stored(after)?);
        let (before, mut base) = (landmarks[0], Base::plain(state));
        let survey = Survey::of(self, self.window(&[&landmarks[..], &[now]].concat()), after, &[])?;
        let mut corrections =
            Corrections::to(&survey, after, Sides { source: before, target: now });
        for (stamps, places) in survey.stamps([after].into(), &[])? {
            let [old, new, own] = [before, after, now].map(|id| stamps.at(id).in_force());
            let (turned, is_back) = (&old ^ &new, !(&old - &new).is_disjoint(&own));
            match () {
                () if own == new || turned.is_empty() => {}
                // Other runs have done all that this one would, or some of it.
                () if &own & &turned == &old & &turned => {
                    corrections.amend(&stamps, &old, places)?
                }
                () if is_back => base.disputed.extend(places),
                // What the run deleted may have come back in another version, and is no stranger.
                () => {
                    let had = self.sites.digests(&survey.view(before)?, &places)?;
                    for (place, had) in places.chunks(1).zip(had) {
                        let is_old = had.is_some() && !old.is_disjoint(&own);
                        corrections.suspect(&[Side::Target], is_old, place);
                    }
                }
            }
        }
        corrections.apply(base)
    }

    /// Whether a merge would change a stamp of its target. Then it must be recorded even if it
    /// changes no value, or work that the source took back could still come by way of a third branch.
    pub fn brings_news(&self, sides: Sides<Id>) -> Result<bool> {
        let (window, mut work) = (self.window(&[sides.source, sides.target]), BTreeSet::new());
        for id in self.ancestry.since(sides.target, sides.source) {
            let step = self.step(id)?;
            let is_work = step.source.is_none() && step.log.has_work;
            work.extend((is_work || !step.log.settled.is_empty()).then_some(id));
        }
        if work.is_empty() && !window.apart.iter().any(|id| self.events.contains_key(id)) {
            return Ok(false);
        }
        let survey = Survey::of(self, window, sides.target, &[])?;
        Ok(survey.stamps(work, &[])?.any(|(stamps, _)| {
            survey.join(sides.map(|side| stamps.at(side)), sides.map(Some))
                != *stamps.at(sides.target)
        }))
    }

    /// Whether an undo has taken work from the `others` that the branch at `head` could give back.
    pub fn is_owed(&self, head: Id, others: &[Id]) -> Result<bool> {
        let window = self.window(&[others, &[head]].concat());
        if !window.apart.iter().any(|id| self.events.get(id).is_some_and(|it| it.undoes.is_some()))
        {
            return Ok(false);
        }
        let survey = Survey::of(self, window, head, &[])?;
        Ok(survey.stamps(BTreeSet::new(), &[])?.any(|(stamps, _)| {
            let join = |source, target: &_, head| {
                survey.join(Sides { source, target }, Sides { source: head, target: None })
            };
            let theirs =
                others.iter().fold(Default::default(), |all, id| join(stamps.at(*id), &all, None));
            !join(stamps.at(head), &theirs, Some(head)).undone_in(&theirs).is_empty()
        }))
    }
}
