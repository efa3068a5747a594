//! Makes the base of a merge: the nearest common ancestors, merged, and then amended wherever the
//! stamps show that the sides have something else in common.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::Id;
use super::names::{slug, things_at};
use super::sites::{Amendment, Base, Renamed, Sites, Slugs, Stored};
use super::stamp::Writes;
use super::survey::{Stamps, Survey};
use super::window::{Event, History};
use crate::plan::{Place, Side, Sides};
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
        let (complete, mut suspect) = (Vec::from_iter(survey.complete.iter().copied()), Vec::new());
        // If the source has the wanted version, the base takes that, so that it shows no work there.
        let latest =
            Vec::from_iter([sides.source].into_iter().chain(complete.iter().rev().copied()));
        let mut changes = BTreeMap::<_, Vec<Place>>::new();
        for (stamps, places) in survey.stamps(BTreeSet::new(), &base.disputed)? {
            let own = sides.map(|side| stamps.at(side));
            let wanted = survey.join(own, branches).base_for(own.map(|it| &**it));
            let is_amended = stamps.at(id).in_force() != wanted;
            let is_contested =
                Side::BOTH.iter().any(|it| !own[*it].undone_in(own[it.other()]).is_empty());
            if (is_amended || is_contested) && own.iter().all(|it| it.in_force() != wanted) {
                suspect.extend(places.iter().cloned());
            }
            if is_amended {
                // A table comes with its rows, so it must come without any that were added later.
                let (rest, tables): (Vec<_>, Vec<_>) = places
                    .into_iter()
                    .partition(|it| matches!(it, Place::Row(..) | Place::Path(_)));
                let oldest = self.find_change(&stamps, id, &wanted, complete.clone())?;
                let newest = self.find_change(&stamps, id, &wanted, latest.clone())?;
                changes.entry(oldest).or_default().extend(tables);
                changes.entry(newest).or_default().extend(rest);
            }
        }
        let unknown = changes.remove(&None).unwrap_or_default();
        let known = BTreeSet::from_iter(changes.values().flatten());
        base.disputed.retain(|place| !known.contains(&place.whole()));
        let is_amended = !known.is_empty();
        let mut amendments = Vec::new();
        for (change, mut places) in changes.into_iter().filter(|it| !it.1.is_empty()) {
            let Some((from, to)) = change else { continue };
            places.sort();
            let from = from.map(|id| survey.view(id)).transpose()?;
            amendments.push(Amendment { from, to: survey.view(to)?, places });
        }
        if is_amended {
            base.disputed.extend(self.sites.amend(&mut base.state, amendments)?);
        }
        let in_parts = BTreeSet::from_iter(base.disputed.iter().map(Place::whole));
        base.disputed.extend(unknown.into_iter().filter(|place| !in_parts.contains(place)));
        self.dispute_lookalikes(&survey, &mut base, &[sides.source, sides.target], suspect)?;
        self.follow_names(&survey, (id, is_amended), &mut base, sides)?;
        Ok(base)
    }

    /// The base for taking back the run that made `after`, on a branch that is at `now`. The source
    /// of that merge is the state before the run.
    pub fn base_of_undo(&self, after: Id, now: Id) -> Result<Base<S::State>> {
        let (landmarks, Stored { state, .. }) = (self.landmarks(after), self.stored(after)?);
        let (before, mut base) = (landmarks[0], Base::plain(state));
        let survey = Survey::of(self, self.window(&[&landmarks[..], &[now]].concat()), after, &[])?;
        let stamps = survey.stamps([after].into(), &[])?;
        let rewritten = stamps.filter(|(it, _)| it.at(now).in_force() != it.at(after).in_force());
        self.dispute_lookalikes(
            &survey,
            &mut base,
            &[now],
            rewritten.flat_map(|it| it.1).collect(),
        )?;
        self.follow_names(
            &survey,
            (after, false),
            &mut base,
            Sides { source: before, target: now },
        )?;
        Ok(base)
    }

    /// A snapshot that has just the `wanted` writes, or else two whose difference leads there from
    /// `base`. Snapshots are tried in the order given.
    fn find_change(
        &self,
        stamps: &Stamps,
        base: Id,
        wanted: &Writes,
        snapshots: Vec<Id>,
    ) -> Result<Option<(Option<Id>, Id)>> {
        let (has, mut changes) = (|id| stamps.at(id).in_force(), Vec::new());
        let difference = |from, to: &Writes| [&has(from) - to, to - &has(from)];
        let (needed, is_complete) = (difference(base, wanted), BTreeSet::from_iter(&snapshots));
        for &id in &snapshots {
            if has(id) == *wanted && self.find(id)?.is_some() {
                return Ok(Some((None, id)));
            }
            let parents = self.ancestry.parents(id).iter().filter(|it| is_complete.contains(it));
            changes.extend(parents.take(1).flat_map(|parent| [(*parent, id), (id, *parent)]));
        }
        for (from, to) in changes.into_iter().filter(|it| difference(it.0, &has(it.1)) == needed) {
            if self.find(from)?.is_some() && self.find(to)?.is_some() {
                return Ok(Some((Some(from), to)));
            }
        }
        Ok(None)
    }

    /// Each of the `sides` has other writes than the base at these places. If one looks unchanged all
    /// the same, as a row does that was deleted twice, a three-way merge would pass over it.
    fn dispute_lookalikes(
        &self,
        survey: &Survey<'_, S>,
        base: &mut Base<S::State>,
        sides: &[Id],
        places: Vec<Place>,
    ) -> Result<()> {
        for &side in sides.iter().filter(|_| !places.is_empty()) {
            let old = self.sites.digests(&base.state, &places)?;
            let digests = old.into_iter().zip(self.sites.digests(&survey.view(side)?, &places)?);
            let alike = places.iter().zip(digests).filter(|(_, (old, new))| old == new);
            base.disputed.extend(alike.map(|(place, _)| place.clone()));
        }
        Ok(())
    }

    /// Notes what the sides call the base's things, and which slugs merges have given them.
    fn follow_names(
        &self,
        Survey { identities, steps, .. }: &Survey<'_, S>,
        (id, is_amended): (Id, bool),
        base: &mut Base<S::State>,
        sides: Sides<Id>,
    ) -> Result<()> {
        let (names, old) = (sides.map(|side| identities.own_names(side)), identities.own_names(id));
        let own = |common| Sides::from_fn(|side| names[side].get(common).map(|it| (*it).clone()));
        let all = names.iter().chain([&old]).flat_map(|names| names.keys().copied());
        let (source, disputed) = (self.stored(sides.source)?.state, things_at(&base.disputed));
        for common in BTreeSet::from_iter(all) {
            let sides = own(common);
            let shared = sides.source.as_ref().filter(|_| sides.target.is_some());
            if disputed.contains(common)
                || self.sites.has(&base.state, common)?
                || shared.map_or(Ok(false), |it| self.sites.has(&source, it))?
            {
                base.earlier.push(Renamed { base: common.clone(), sides });
            }
        }
        let mut slugs = BTreeMap::<_, Vec<_>>::new();
        for step in steps {
            for (row, both) in step.renaming.iter().flat_map(|it| &it.1).filter_map(slug) {
                let common = identities.common_names(step.id, false).remove(&row);
                slugs.entry(common.unwrap_or(row)).or_default().extend(both.map(Clone::clone));
            }
        }
        for (row, all) in slugs {
            let given =
                |id, names: &BTreeMap<_, _>| identities.given_slug(id, *names.get(&row)?).cloned();
            let (old, given) =
                (given(id, &old), Sides::from_fn(|side| given(sides[side], &names[side])));
            if is_amended || given.iter().any(|slug| *slug != old) {
                base.slugs.push(Slugs { row, all, given });
            }
        }
        Ok(())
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
