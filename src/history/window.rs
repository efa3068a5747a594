//! The part of history that can matter to a merge, and what `gc` must keep for merges to come.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::graph::{Ancestry, Id, Split};
use super::sites::{Log, Sites, Stored};
use crate::plan::{Alias, Place, Side};
use crate::{Error, Result};

/// The ids of states that are not recorded start here, above those of all snapshots.
const FIRST_DRAFT: Id = 1 << 60;

/// What makes a snapshot more than a plain write or merge. Far from any, the graph alone gives
/// the right base.
#[derive(Default)]
pub struct Event {
    /// What it took from, if that is no parent: the state before an undone run, or the whole source
    /// of a partial merge.
    pub source: Option<Id>,
    /// The result of the run that it takes back.
    pub undoes: Option<Id>,
    /// Whose things were renamed, and how.
    pub renaming: Option<(Side, Vec<Alias>)>,
}

pub struct History<S: Sites> {
    pub sites: S,
    pub ancestry: Ancestry,
    pub events: BTreeMap<Id, Event>,
    /// Sites as they are now, and merged ancestors with the places where those disagree.
    drafts: BTreeMap<Id, (S::State, Vec<Place>)>,
    /// Working one out takes a comparison of two sites.
    logs: RefCell<BTreeMap<Id, Rc<Log>>>,
}

/// One snapshot of a window, and what it was made from.
pub(super) struct Step<'a> {
    pub id: Id,
    pub parent: Id,
    pub source: Option<Id>,
    pub undoes: Option<Id>,
    pub is_partial: bool,
    pub renaming: Option<&'a (Side, Vec<Alias>)>,
    pub log: Rc<Log>,
}

impl<S: Sites> History<S> {
    pub fn new(sites: S, ancestry: Ancestry, events: BTreeMap<Id, Event>) -> Self {
        Self { sites, ancestry, events, drafts: BTreeMap::new(), logs: RefCell::default() }
    }

    /// Gives an id to a site that has moved on from the snapshot `head`.
    pub fn tip(&mut self, head: Id, state: S::State) -> Id {
        self.draft(&[head], state, Vec::new())
    }

    pub(super) fn draft(&mut self, parents: &[Id], state: S::State, disputed: Vec<Place>) -> Id {
        let id = FIRST_DRAFT + self.drafts.len() as Id;
        parents.iter().for_each(|parent| self.ancestry.add(id, *parent));
        self.drafts.insert(id, (state, disputed));
        id
    }

    pub(super) fn is_draft(&self, id: Id) -> bool {
        self.drafts.contains_key(&id)
    }

    pub(super) fn find(&self, id: Id) -> Result<Option<Stored<S::State>>> {
        match self.drafts.get(&id) {
            Some((state, _)) => Ok(Some(Stored { state: state.clone(), skipped: Vec::new() })),
            None => self.sites.stored(id),
        }
    }

    pub(super) fn stored(&self, id: Id) -> Result<Stored<S::State>> {
        self.find(id)?.ok_or_else(|| Error::damaged_store(format!("snapshot {id} is missing")))
    }

    pub(super) fn source_of(&self, id: Id) -> Option<Id> {
        let unrelated = self.events.get(&id).and_then(|event| event.source);
        unrelated.or(self.ancestry.parents(id).get(1).copied())
    }

    pub(super) fn step(&self, id: Id) -> Result<Step<'_>> {
        let (event, parent) = (self.events.get(&id), self.ancestry.parents(id).first().copied());
        let known = self.logs.borrow().get(&id).cloned();
        let log = match (known, self.drafts.get(&id).zip(parent)) {
            (Some(log), _) => log,
            (None, Some(((state, disputed), parent))) => {
                let log = self.sites.compare(&self.stored(parent)?.state, state)?;
                Rc::new(Log { settled: disputed.clone(), ..log })
            }
            (None, None) => Rc::new(self.sites.log(id)?),
        };
        self.logs.borrow_mut().insert(id, log.clone());
        Ok(Step {
            id,
            parent: parent.unwrap_or(Id::MIN),
            source: self.source_of(id),
            undoes: event.and_then(|it| it.undoes),
            is_partial: event.is_some_and(|it| it.source.is_some() && it.undoes.is_none()),
            renaming: event.and_then(|it| it.renaming.as_ref()),
            log,
        })
    }

    /// A snapshot and those that it was made from, and the same for a run that it takes back.
    pub(super) fn landmarks(&self, id: Id) -> Vec<Id> {
        let undone = |id: &Id| self.events.get(id)?.undoes.filter(|undone| undone < id);
        let around = |id| self.ancestry.parents(id).iter().copied().chain(self.source_of(id));
        std::iter::successors(Some(id), undone).flat_map(|id| around(id).chain([id])).collect()
    }

    /// The landmarks of each event that not all of these snapshots descend from.
    fn unheard(&self, ids: &[Id]) -> Vec<Id> {
        let apart = self.ancestry.split(&Vec::from_iter(ids.chunks(1))).apart;
        let events = apart.into_iter().filter(|id| self.events.contains_key(id));
        events.flat_map(|id| self.landmarks(id)).collect()
    }

    /// The snapshots since the `tips` parted. It reaches further back for each event that one of
    /// them, or a parent, had not heard of. So nothing before it can be taken out or renamed in it.
    pub(super) fn window(&self, tips: &[Id]) -> Split {
        let mut roots = BTreeSet::from_iter(tips.iter().copied());
        loop {
            let mut ends = Vec::from_iter(roots.iter().copied());
            let (split, count) = (self.ancestry.split(&Vec::from_iter(ends.chunks(1))), ends.len());
            let parents = split.apart.iter().flat_map(|id| self.ancestry.parents(*id));
            ends.extend(BTreeSet::from_iter(parents.filter(|id| !split.apart.contains(id))));
            roots.extend(self.unheard(&ends));
            if roots.len() == count {
                return split;
            }
        }
    }

    /// The snapshots whose data a merge or an undo could need, and those whose logs it could need,
    /// given the branches' `heads` and the snapshots of `recent` runs.
    pub fn needed(&self, heads: &[Id], recent: &[Id]) -> [BTreeSet<Id>; 2] {
        let kept = self.ancestry.with_bases(heads.iter().chain(recent).copied().collect());
        let kept = self.ancestry.with_bases(kept.into_iter().chain(self.unheard(heads)).collect());
        let logs = self.window(&Vec::from_iter(kept.iter().copied())).apart;
        [kept, logs]
    }
}
