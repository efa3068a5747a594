//! Works out the stamps of the places that the events in a window have touched.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::graph::{Id, Split};
use super::names::{Identities, things_at};
use super::sites::{MAIN_LINE, Sites};
use super::stamp::{Rights, Stamp};
use super::window::{History, Step};
use crate::Result;
use crate::plan::{Alias, Place, Side, Sides};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Mark {
    Written,
    Settled,
    Shipped,
}

/// The stamp of a place in each snapshot of a window.
#[derive(Default)]
pub struct Stamps {
    before: Rc<Stamp>,
    all: BTreeMap<Id, Rc<Stamp>>,
}

impl Stamps {
    pub fn at(&self, id: Id) -> &Rc<Stamp> {
        self.all.get(&id).unwrap_or(&self.before)
    }
}

pub struct Survey<'a, S: Sites> {
    pub history: &'a History<S>,
    /// The snapshots that have all that came before the window. Their stamps say all about their values.
    pub complete: BTreeSet<Id>,
    pub steps: Vec<Step<'a>>,
    pub identities: Identities,
    base: S::State,
    lines: BTreeMap<Id, i64>,
}

/// The sides of a merge between branches. Ancestors that are merged into a base have no rights.
struct Branches<'a, S: Sites> {
    survey: &'a Survey<'a, S>,
    sides: Sides<Option<Id>>,
    own_lines: Sides<OnceCell<BTreeSet<Id>>>,
}

impl<S: Sites> Branches<'_, S> {
    fn line(&self, id: Id) -> Option<i64> {
        let Survey { history, lines, .. } = self.survey;
        history.ancestry.own_line(id).find_map(|id| lines.get(&id)).copied()
    }
}

impl<S: Sites> Rights for Branches<'_, S> {
    fn is_author(&self, side: Side, write: Id) -> bool {
        let Some(head) = self.sides[side] else { return false };
        let own = self.own_lines[side]
            .get_or_init(|| self.survey.history.ancestry.own_line(head).collect());
        own.contains(&write)
            && (self.line(write) != Some(MAIN_LINE) || self.line(head) == Some(MAIN_LINE))
    }

    fn is_owed(&self, side: Side, source: Id) -> bool {
        self.is_author(side, source)
            || self.sides[side].is_some_and(|head| self.line(head) == self.line(source))
    }
}

impl<'a, S: Sites> Survey<'a, S> {
    /// Places are called by their names in `base`.
    pub fn of(
        history: &'a History<S>,
        window: Split,
        base: Id,
        disputed: &[Place],
    ) -> Result<Self> {
        let steps: Vec<_> =
            window.apart.iter().map(|id| history.step(*id)).collect::<Result<_>>()?;
        let complete = history.ancestry.above_floor(&window);
        let has_undos = steps.iter().any(|step| step.undoes.is_some());
        let (state, disputed) = (history.stored(base)?.state, things_at(disputed));
        Ok(Self {
            history,
            identities: Identities::of(&steps, &complete, base, |name| {
                Ok(disputed.contains(name) || history.sites.has(&state, name)?)
            })?,
            complete,
            steps,
            base: state,
            lines: if has_undos { history.sites.lines()? } else { BTreeMap::new() },
        })
    }

    /// What a step did, and where.
    fn marks(&self, step: &Step<'_>) -> Result<Vec<(Place, Mark)>> {
        let (Step { id, source, log, .. }, mut marks) = (step, Vec::new());
        let [own, replaced] = [false, true].map(|it| self.identities.common_names(*id, it));
        let theirs =
            source.filter(|_| step.is_partial).map(|it| self.identities.common_names(it, false));
        let mut lists = Vec::from_iter(theirs.as_ref().map(|it| (Mark::Shipped, &log.shipped, it)));
        for names in [&own].into_iter().chain((replaced != own).then_some(&replaced)) {
            lists.extend([
                (Mark::Written, &log.written, names),
                (Mark::Settled, &log.settled, names),
            ]);
        }
        for (mark, places, names) in lists {
            let mut places = Vec::from_iter(places.iter().map(Place::whole));
            if !names.is_empty() && !places.is_empty() {
                self.history.sites.rename_places(&self.base, &mut places, names)?;
            }
            marks.extend(places.into_iter().map(|place| (place, mark)));
        }
        Ok(marks)
    }

    /// The places that undos and partial merges concern, those that the snapshots in `also`
    /// changed, and `more`. Places with the same past are listed together.
    pub fn stamps(
        &self,
        also: BTreeSet<Id>,
        more: &[Place],
    ) -> Result<impl Iterator<Item = (Stamps, Vec<Place>)>> {
        let mut concerned = also;
        for step in &self.steps {
            concerned.extend((step.undoes.is_some() || step.is_partial).then_some(step.id));
            if let Some((before, after)) = step.source.zip(step.undoes) {
                concerned.extend(self.history.ancestry.since(before, after));
            }
        }
        let mut pasts: HashMap<_, BTreeSet<_>> =
            more.iter().map(|place| (place.whole(), BTreeSet::new())).collect();
        let (first, rest): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|it| concerned.contains(&it.id));
        for step in first {
            for (place, mark) in self.marks(step)? {
                pasts.entry(place).or_default().insert((step.id, mark));
            }
        }
        for step in rest.into_iter().filter(|_| !concerned.is_empty() || !more.is_empty()) {
            for (place, mark) in self.marks(step)? {
                pasts.get_mut(&place).map(|past| past.insert((step.id, mark)));
            }
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        pasts.into_iter().for_each(|(place, past)| groups.entry(past).or_default().push(place));
        Ok(groups.into_iter().map(|(past, places)| (self.play(&past), places)))
    }

    fn play(&self, past: &BTreeSet<(Id, Mark)>) -> Stamps {
        let mut stamps = Stamps::default();
        for &Step { id, parent, source, undoes, is_partial, ref log, .. } in &self.steps {
            let (has, mut stamp) = (|mark| past.contains(&(id, mark)), stamps.at(parent).clone());
            match (source, undoes) {
                (Some(before), Some(after)) => {
                    // Where a later write or a choice has kept the value, its writes stay too.
                    let is_kept = past.contains(&(after, Mark::Written)) && !log.is_lost;
                    if has(Mark::Written)
                        || !is_kept && stamp.in_force() == stamps.at(after).in_force()
                    {
                        let is_merge =
                            self.history.events.get(&after).is_none_or(|it| it.undoes.is_none());
                        let merged = self.history.source_of(after).filter(|_| is_merge);
                        Rc::make_mut(&mut stamp).undo(stamps.at(before), stamps.at(after), merged);
                    }
                }
                (Some(source), None) if !is_partial || has(Mark::Shipped) => {
                    let sides = Sides { source, target: parent };
                    let branches =
                        sides.map(|side| Some(side).filter(|_| !self.history.is_draft(id)));
                    let sides = sides.map(|side| stamps.at(side));
                    stamp = self.join(sides, branches);
                    let is_mixed = || {
                        stamp != *sides.target
                            && sides.iter().all(|it| it.in_force() != stamp.in_force())
                    };
                    let kept = match (has(Mark::Settled), has(Mark::Written)) {
                        (true, true) => vec![sides.source],
                        (true, false) => vec![sides.target],
                        (false, false) if is_mixed() => vec![sides.source, sides.target],
                        (false, _) => Vec::new(),
                    };
                    kept.into_iter().for_each(|side| Rc::make_mut(&mut stamp).put_back(side));
                }
                (None, _) if has(Mark::Written) => Rc::make_mut(&mut stamp).write(id),
                _ => {}
            }
            if has(Mark::Settled) {
                Rc::make_mut(&mut stamp).write(id);
            }
            stamps.all.insert(id, stamp);
        }
        stamps
    }

    /// `branches` has the head of each side that is a branch.
    pub fn join(&self, stamps: Sides<&Rc<Stamp>>, branches: Sides<Option<Id>>) -> Rc<Stamp> {
        if Rc::ptr_eq(stamps.source, stamps.target) {
            return stamps.target.clone();
        }
        let rights = Branches { survey: self, sides: branches, own_lines: Sides::default() };
        Stamp::join(stamps.map(|it| &**it), &rights).into()
    }

    /// A snapshot's site, with its things under their common names.
    pub fn view(&self, id: Id) -> Result<S::State> {
        let (sites, state) = (&self.history.sites, self.history.stored(id)?.state);
        let mut names = Vec::new();
        for (own, common) in self.identities.common_names(id, false) {
            names.extend(sites.has(&state, &own)?.then_some((own, common)));
        }
        match names.is_empty() {
            true => Ok(state),
            false => sites.rename(&state, &self.base, &Alias::all(names)),
        }
    }
}
