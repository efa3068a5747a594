//! Follows a thing through the merges that gave it another ID or name, or gave its ID to another.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Result;
use crate::merge::Fate;
use crate::plan::{Alias, Name};
use crate::project::{Ancestry, Metadata, Snapshot, Vacancy, Vacated};
use crate::sqlite::Database;

/// A merge or an undo that renamed things of one of its parents.
#[derive(Clone)]
struct Renaming {
    merge: i64,
    yielder: i64,
    /// From what that parent calls a thing to what the merge does.
    names: BTreeMap<Name, Name>,
}

#[derive(Clone)]
pub struct Renamings {
    merges: Vec<Renaming>,
    vacancies: Vec<Vacancy>,
}

impl Renaming {
    /// The yielder is the last of `parents`.
    fn new(merge: i64, parents: &[i64], aliases: &[Alias]) -> Option<Self> {
        let yielder = *parents.last().filter(|_| !aliases.is_empty())?;
        Some(Self { merge, yielder, names: Alias::by_name(aliases) })
    }
}

impl Renamings {
    /// Leaves out what merges renamed that were undone.
    pub fn load(metadata: &Metadata) -> Result<Self> {
        let all = metadata.aliases()?;
        let all =
            all.iter().filter_map(|(id, parents, aliases)| Renaming::new(*id, parents, aliases));
        Ok(Self { merges: all.collect(), vacancies: metadata.vacancies()? })
    }

    pub fn with(&self, merges: &[&Snapshot]) -> Cow<'_, Self> {
        let mut all = Cow::Borrowed(self);
        for merge in merges {
            if let Some(renaming) = Renaming::new(merge.id, &merge.keeper_first(), &merge.aliases) {
                all.to_mut().merges.push(renaming);
            }
        }
        all
    }

    /// What has happened to the things of `ancestor` on the way to the source and the target.
    pub fn since<'a>(
        &'a self,
        ancestry: &'a Ancestry,
        ancestor: i64,
        heads: [&[i64]; 2],
    ) -> Trail<'a> {
        let renamings = self.merges.iter().map(|it| ((it.merge, it.yielder), &it.names));
        let vacancies = self.vacancies.iter().map(|(child, parent, ids)| ((*child, *parent), ids));
        let mut renamings: BTreeMap<_, _> = renamings.filter(|it| it.0.1 >= ancestor).collect();
        let mut vacancies: BTreeMap<_, _> = vacancies.filter(|it| it.0.1 >= ancestor).collect();
        let mut between = BTreeSet::new();
        if !renamings.is_empty() || !vacancies.is_empty() {
            between = &ancestry.descendants(ancestor) & &ancestry.ancestors(&heads.concat());
        }
        let is_on_way =
            |(child, parent): &Edge| between.contains(child) && between.contains(parent);
        renamings.retain(|edge, _| is_on_way(edge));
        vacancies.retain(|edge, _| is_on_way(edge));
        Trail {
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

/// A snapshot and one of its parents.
type Edge = (i64, i64);

pub struct Trail<'a> {
    ancestry: &'a Ancestry,
    ancestor: i64,
    heads: [Vec<i64>; 2],
    /// The snapshots from the ancestor to the heads.
    between: BTreeSet<i64>,
    renamings: BTreeMap<Edge, &'a BTreeMap<Name, Name>>,
    vacancies: BTreeMap<Edge, &'a Vacated>,
    /// Which sides have a thing that was never renamed, by the edges that vacate and restore its ID.
    survivals: HashMap<Vec<(Edge, [bool; 2])>, [bool; 2]>,
}

impl Trail<'_> {
    pub fn is_empty(&self) -> bool {
        self.renamings.is_empty() && self.vacancies.is_empty()
    }

    /// Each name that a thing of the ancestor may have lost.
    pub fn suspects(&self, ancestor: &Database) -> Result<BTreeSet<Name>> {
        let renamed = self.renamings.values().flat_map(|names| names.keys().cloned());
        let mut names: BTreeSet<_> = renamed.collect();
        for vacated in self.vacancies.values() {
            names.extend(vacated.rows_in(ancestor)?);
        }
        Ok(names)
    }

    /// What has become of the thing in the source and the target.
    pub fn follow(&mut self, name: &Name) -> [Fate; 2] {
        let mut events = Vec::new();
        let mut is_renamed = self.renamings.values().any(|names| names.contains_key(name));
        for (edge, vacated) in &self.vacancies {
            let restored = vacated.restored(name);
            is_renamed |= restored.as_ref().is_some_and(|new| new != name);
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

    /// A thing is gone from a snapshot only if it is on every way there. Otherwise the name that it
    /// was given last holds.
    fn walk(&self, name: &Name) -> [Fate; 2] {
        // For each snapshot: whether the thing is there, when it was named, and how.
        let mut known = HashMap::from([(self.ancestor, (true, self.ancestor, name.clone()))]);
        for &child in self.between.iter().skip(1) {
            let inherit = |&parent: &i64| {
                let (edge, (is_there, since, name)) = ((child, parent), known.get(&parent)?);
                let vacated = self.vacancies.get(&edge);
                let new = match is_there {
                    true => self.renamings.get(&edge).and_then(|names| names.get(name)).cloned(),
                    false => vacated.and_then(|vacated| vacated.restored(name)),
                };
                let stays = *is_there && !vacated.is_some_and(|vacated| vacated.contains(name));
                Some(new.map_or_else(|| (stays, *since, name.clone()), |new| (true, child, new)))
            };
            let latest = self.ancestry.parents(child).iter().filter_map(inherit).max();
            known.extend(latest.map(|latest| (child, latest)));
        }
        self.heads.each_ref().map(|ids| match ids.iter().filter_map(|id| known.get(id)).max() {
            Some((false, _, last)) => Fate::Gone(last.clone()),
            found => Fate::Called(found.map_or(name, |it| &it.2).clone()),
        })
    }
}
