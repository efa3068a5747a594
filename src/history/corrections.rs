//! Carries out in a base what the stamps have shown, and tells the merge about renamed things.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::Id;
use super::names::{slug, things_at};
use super::sites::{Amendment, Base, Renamed, Sites, Slugs};
use super::stamp::Writes;
use super::survey::{Stamps, Survey};
use crate::Result;
use crate::plan::{Alias, Name, Place, Side, Sides};

/// The snapshot to copy from, or the two whose difference is to be made in the base.
type Change = (Option<Id>, Id);

pub struct Corrections<'a, S: Sites> {
    survey: &'a Survey<'a, S>,
    base: Id,
    sides: Sides<Id>,
    /// `None` where no change leads to the version that the base needs.
    changes: BTreeMap<Option<Change>, Vec<Place>>,
    /// With whether the place has held something that both sides know.
    suspects: Sides<Vec<(Place, bool)>>,
}

impl<'a, S: Sites> Corrections<'a, S> {
    pub fn to(survey: &'a Survey<'a, S>, base: Id, sides: Sides<Id>) -> Self {
        Self { survey, base, sides, changes: BTreeMap::new(), suspects: Sides::default() }
    }

    /// The base is to have just the `wanted` writes at these places.
    pub fn amend(&mut self, stamps: &Stamps, wanted: &Writes, places: Vec<Place>) -> Result<()> {
        let (rest, schema): (Vec<_>, Vec<_>) =
            places.into_iter().partition(|it| matches!(it, Place::Row(..) | Place::Path(_)));
        let oldest = Vec::from_iter(self.survey.complete.iter().copied());
        // If the source has the wanted version, the base takes that, so that it shows no work there.
        let newest = [self.sides.source].into_iter().chain(oldest.iter().rev().copied()).collect();
        // A table comes with its rows, so it must come without any that were added later.
        for (places, snapshots) in [(schema, oldest), (rest, newest)] {
            if !places.is_empty() {
                let change = self.find_change(stamps, wanted, &snapshots)?;
                self.changes.entry(change).or_default().extend(places);
            }
        }
        Ok(())
    }

    /// These sides have other writes than the base at these places. If one looks unchanged all the
    /// same, as a row does that was deleted twice, a three-way merge would pass over it.
    pub fn suspect(&mut self, sides: &[Side], is_old: bool, places: &[Place]) {
        for side in sides {
            self.suspects[*side].extend(places.iter().map(|place| (place.clone(), is_old)));
        }
    }

    fn find_change(
        &self,
        stamps: &Stamps,
        wanted: &Writes,
        snapshots: &[Id],
    ) -> Result<Option<Change>> {
        let (history, has) = (self.survey.history, |id| stamps.at(id).in_force());
        for &id in snapshots.iter().filter(|id| has(**id) == *wanted) {
            if history.find(id)?.is_some() {
                return Ok(Some((None, id)));
            }
        }
        let difference = |from, to: &Writes| [&has(from) - to, to - &has(from)];
        let parent = |id: &Id| history.ancestry.parents(*id).first().copied();
        let edges = snapshots.iter().filter_map(|id| Some((parent(id)?, *id)));
        let edges = edges.filter(|(parent, _)| self.survey.complete.contains(parent));
        for (from, to) in edges.flat_map(|(parent, id)| [(parent, id), (id, parent)]) {
            let fits = difference(from, &has(to)) == difference(self.base, wanted);
            if fits && history.find(from)?.is_some() && history.find(to)?.is_some() {
                return Ok(Some((Some(from), to)));
            }
        }
        Ok(None)
    }

    pub fn apply(mut self, mut base: Base<S::State>) -> Result<Base<S::State>> {
        let (survey, unknown) = (self.survey, self.changes.remove(&None).unwrap_or_default());
        base.slugs = self.slugs();
        let known = BTreeSet::from_iter(self.changes.values().flatten());
        base.disputed.retain(|place| !known.contains(&place.whole()));
        let mut amendments = Vec::new();
        for (change, mut places) in std::mem::take(&mut self.changes) {
            let Some((from, to)) = change else { continue };
            places.sort();
            let from = from.map(|id| survey.view(id)).transpose()?;
            amendments.push(Amendment { from, to: survey.view(to)?, places });
        }
        if !amendments.is_empty() {
            base.disputed.extend(survey.history.sites.amend(&mut base.state, amendments)?);
        }
        let in_parts = BTreeSet::from_iter(base.disputed.iter().map(Place::whole));
        base.disputed.extend(unknown.into_iter().filter(|place| !in_parts.contains(place)));
        for side in Side::BOTH.into_iter().filter(|side| !self.suspects[*side].is_empty()) {
            base.disputed.extend(self.lookalikes(&base, side)?);
        }
        base.earlier = self.renamed(&base)?;
        Ok(base)
    }

    /// The suspects that `side` has as the base does, and those that would look new and are not.
    fn lookalikes(&self, base: &Base<S::State>, side: Side) -> Result<Vec<Place>> {
        let (sites, view) = (&self.survey.history.sites, self.survey.view(self.sides[side])?);
        let mut aliases = Vec::new();
        for Slugs { row, all, .. } in &base.slugs {
            let Name::Id(table, id) = row else { continue };
            let alias =
                |from| Alias::Slug { table: table.clone(), id: *id, from, to: all[0].clone() };
            aliases.extend(all.iter().cloned().map(alias));
        }
        let (places, are_old): (Vec<_>, Vec<_>) = self.suspects[side].iter().cloned().unzip();
        let digests = |state, other| match aliases.is_empty() {
            true => sites.digests(state, &places),
            false => sites.digests(&sites.rename(state, other, &aliases)?, &places),
        };
        let pairs = digests(&base.state, &view)?.into_iter().zip(digests(&view, &base.state)?);
        let are_alike =
            pairs.zip(are_old).map(|((old, new), is_old)| old == new || is_old && old.is_none());
        Ok(places.into_iter().zip(are_alike).filter(|it| it.1).map(|it| it.0).collect())
    }

    /// What the sides call each thing that the base has, or that both have.
    fn renamed(&self, base: &Base<S::State>) -> Result<Vec<Renamed>> {
        let Survey { history, identities, .. } = self.survey;
        let (names, old) =
            (self.sides.map(|id| identities.own_names(id)), identities.own_names(self.base));
        let (source, disputed) =
            (history.stored(self.sides.source)?.state, things_at(&base.disputed));
        let mut things = Vec::new();
        for common in
            BTreeSet::from_iter(names.iter().chain([&old]).flat_map(|it| it.keys().copied()))
        {
            let sides = Sides::from_fn(|side| names[side].get(common).map(|it| (*it).clone()));
            let shared = sides.source.as_ref().filter(|_| sides.target.is_some());
            if disputed.contains(common)
                || history.sites.has(&base.state, common)?
                || shared.map_or(Ok(false), |name| history.sites.has(&source, name))?
            {
                things.push(Renamed { base: common.clone(), sides });
            }
        }
        Ok(things)
    }

    /// The rows that were given other slugs on the way from the base to a side.
    fn slugs(&self) -> Vec<Slugs> {
        let (Survey { identities, steps, .. }, mut rows) =
            (self.survey, BTreeMap::<_, Vec<_>>::new());
        for step in steps {
            for (row, both) in step.renaming.iter().flat_map(|it| &it.1).filter_map(slug) {
                let common = identities.common_names(step.id, false).remove(&row);
                rows.entry(common.unwrap_or(row)).or_default().extend(both.map(Clone::clone));
            }
        }
        let [old, source, target] =
            [self.base, self.sides.source, self.sides.target].map(|id| identities.slugs(id));
        let slugs = rows.into_iter().filter_map(|(row, all)| {
            let given = Sides { source: &source, target: &target }.map(|it| it.get(&row).cloned());
            let is_news = given.iter().any(|slug| slug.as_ref() != old.get(&row));
            (is_news || !self.changes.is_empty()).then_some(Slugs { row, all, given })
        });
        slugs.collect()
    }
}
