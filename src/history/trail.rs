//! Follows a thing through the merges that gave it another ID or name, or gave its ID to another.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::graph::{Ancestry, Id};
use super::vacated::Vacated;
use crate::plan::{Alias, Name, Side};

/// A snapshot and one of its parents.
pub type Edge = (Id, Id);

/// A thing of the base that a side has under another name, or whose ID a side has vacated.
pub struct Renamed {
    pub base: Name,
    pub sides: [Fate; 2],
}

/// What has become of a thing in the source, or in the target.
pub enum Fate {
    /// It had this name last, which may now be another's.
    Gone(Name),
    Called(Name),
}

impl Renamed {
    pub fn fate(&self, side: Side) -> &Fate {
        &self.sides[side.index()]
    }

    /// Whether a side has or had it under another name.
    pub(super) fn is_moved(&self) -> bool {
        self.sides.iter().any(|(Fate::Called(name) | Fate::Gone(name))| *name != self.base)
    }

    /// What `side` calls it, unless it is gone from there.
    pub fn on(&self, side: Side) -> Option<&Name> {
        match self.fate(side) {
            Fate::Called(name) => Some(name),
            Fate::Gone(_) => None,
        }
    }
}

/// What happened to names between parents and their children. Like the graph, it only grows.
#[derive(Default)]
pub struct Renamings {
    /// From what the parent calls a thing to what the child does.
    names: BTreeMap<Edge, BTreeMap<Name, Name>>,
    slugs: Vec<(Id, Alias)>,
    pub vacated: BTreeMap<Edge, Vacated>,
}

impl Renamings {
    pub fn add(&mut self, edge: Edge, aliases: &[Alias]) {
        let slugs = aliases.iter().filter(|alias| alias.names().is_none());
        self.slugs.extend(slugs.map(|alias| (edge.0, alias.clone())));
        self.names.extend(Some((edge, Alias::by_name(aliases))).filter(|it| !it.1.is_empty()));
    }

    /// The changes of slug that `heads` have seen and `base` has not, each under every ID that
    /// its row has had.
    pub fn slugs(&self, ancestry: &Ancestry, base: &[Id], heads: &[Id]) -> Vec<Alias> {
        let mut found = Vec::new();
        if self.slugs.is_empty() {
            return found;
        }
        let since = &ancestry.ancestors(heads) - &ancestry.ancestors(base);
        for (_, alias) in self.slugs.iter().filter(|(id, _)| since.contains(id)) {
            let Alias::Slug { table, id, from, to } = alias else { continue };
            let mut ids = BTreeSet::from([Name::Id(table.clone(), *id)]);
            for names in self.names.values().chain(self.names.values().rev()) {
                let linked =
                    names.iter().filter(|(old, new)| ids.contains(old) || ids.contains(new));
                ids.extend(
                    linked.flat_map(|(old, new)| [old.clone(), new.clone()]).collect::<Vec<_>>(),
                );
            }
            found.extend(ids.into_iter().filter_map(|name| {
                let Name::Id(table, id) = name else { return None };
                Some(Alias::Slug { table, id, from: from.clone(), to: to.clone() })
            }));
        }
        found
    }

    /// What has happened to the things of `ancestor` on the way to the source and the target.
    pub fn since<'a>(
        &'a self,
        ancestry: &'a Ancestry,
        ancestor: Id,
        heads: [&[Id]; 2],
    ) -> Trail<'a> {
        let renamings = self.names.range((ancestor, Id::MAX)..).map(|(edge, it)| (*edge, it));
        let vacancies = self.vacated.range((ancestor, Id::MAX)..).map(|(edge, it)| (*edge, it));
        let (mut renamings, mut vacancies): (BTreeMap<_, _>, BTreeMap<_, _>) =
            (renamings.collect(), vacancies.collect());
        let mut between = BTreeSet::new();
        if !renamings.is_empty() || !vacancies.is_empty() {
            between = &ancestry.descendants(ancestor) & &ancestry.ancestors(&heads.concat());
        }
        let is_on_way =
            |(child, parent): &Edge| between.contains(child) && between.contains(parent);
        renamings.retain(|edge, _| is_on_way(edge));
        vacancies.retain(|edge, _| is_on_way(edge));
        Trail {
            all: self,
            ancestry,
            ancestor,
            heads: heads.map(Vec::from),
            between,
            renamings,
            vacancies,
            survivals: HashMap::new(),
        }
    }
}

pub struct Trail<'a> {
    all: &'a Renamings,
    ancestry: &'a Ancestry,
    ancestor: Id,
    heads: [Vec<Id>; 2],
    /// The snapshots from the ancestor to the heads.
    between: BTreeSet<Id>,
    renamings: BTreeMap<Edge, &'a BTreeMap<Name, Name>>,
    vacancies: BTreeMap<Edge, &'a Vacated>,
    /// Which sides have a thing that was never renamed, by the edges that vacate and restore its ID.
    survivals: HashMap<Vec<(Edge, [bool; 2])>, [bool; 2]>,
}

impl Trail<'_> {
    pub fn renamed(&self) -> impl Iterator<Item = Name> {
        self.renamings.values().flat_map(|names| names.keys().cloned())
    }

    pub fn vacated(&self) -> impl Iterator<Item = &Vacated> {
        self.vacancies.values().copied()
    }

    /// What has become of the thing in the source and the target.
    pub fn follow(&mut self, name: &Name) -> [Fate; 2] {
        let mut events = Vec::new();
        let mut is_renamed = self.renamings.values().any(|names| names.contains_key(name));
        for (edge, vacated) in &self.vacancies {
            let restored = vacated.restored(name);
            is_renamed |= restored
                .as_ref()
                .is_some_and(|new| new != name || self.predecessors(name).next().is_some());
            let event = [vacated.contains(name), restored.is_some()];
            events.extend(event.contains(&true).then_some((*edge, event)));
        }
        if is_renamed {
            return self.walk(name);
        }
        let known = self.survivals.get(&events).copied();
        let survives =
            known.unwrap_or_else(|| self.walk(name).map(|fate| matches!(fate, Fate::Called(_))));
        self.survivals.insert(events, survives);
        survives.map(|it| if it { Fate::Called(name.clone()) } else { Fate::Gone(name.clone()) })
    }

    /// The snapshots before the ancestor that saw another row give up this ID.
    fn predecessors(&self, name: &Name) -> impl Iterator<Item = Id> {
        let earlier = self.all.vacated.range(..(self.ancestor, Id::MAX));
        let ids = earlier.filter(|(_, vacated)| vacated.contains(name)).map(|(edge, _)| edge.0);
        ids.filter(|id| self.ancestry.parents(*id).len() == 1)
    }

    /// Whether what a merge brought back from its other side is a row that had the ID before this one.
    fn brings_predecessor(&self, (child, parent): Edge, name: &Name) -> bool {
        let other = self.ancestry.parents(child).iter().find(|other| **other != parent);
        let has = |head, id| self.ancestry.ancestors(&[head]).contains(&id);
        other.is_some_and(|other| {
            self.predecessors(name).any(|id| has(self.ancestor, id) && !has(*other, id))
        })
    }

    /// A thing is gone from a snapshot only if it is on every way there. Otherwise the name that it
    /// was given last holds.
    fn walk(&self, first: &Name) -> [Fate; 2] {
        // For each snapshot: whether the thing is there, when it was named, and how.
        let mut known = HashMap::from([(self.ancestor, (true, self.ancestor, first.clone()))]);
        for &child in self.between.iter().skip(1) {
            let inherit = |&parent: &Id| {
                let (edge, (is_there, since, name)) = ((child, parent), known.get(&parent)?);
                let vacated = self.vacancies.get(&edge);
                let new = match is_there {
                    true => self.renamings.get(&edge).and_then(|names| names.get(name)).cloned(),
                    false => vacated
                        .and_then(|vacated| vacated.restored(name))
                        .filter(|_| !self.brings_predecessor(edge, first)),
                };
                let stays = *is_there && !vacated.is_some_and(|vacated| vacated.contains(name));
                Some(new.map_or_else(|| (stays, *since, name.clone()), |new| (true, child, new)))
            };
            let latest = self.ancestry.parents(child).iter().filter_map(inherit).max();
            known.extend(latest.map(|latest| (child, latest)));
        }
        self.heads.each_ref().map(|ids| match ids.iter().filter_map(|id| known.get(id)).max() {
            Some((false, _, last)) => Fate::Gone(last.clone()),
            found => Fate::Called(found.map_or(first, |it| &it.2).clone()),
        })
    }
}
