//! Tells which thing has which name in each snapshot of a window.
//!
//! A thing is known by where it was born. Its ID, file name and slug are only what it is called.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use super::graph::Id;
use super::window::Step;
use crate::Result;
use crate::plan::{Alias, Name, Place, Side};

/// The snapshot that first had a thing, and its name there.
type Thing = (Id, Name);
type Things = BTreeSet<Thing>;

/// The birth of whatever had a name before the window.
const BEFORE: Id = Id::MIN;

#[derive(Clone, Default)]
struct Names {
    /// Several things have one name once a merge has found them to be the same.
    holders: BTreeMap<Name, Things>,
    /// What last gave up each name, and in which snapshot.
    gone: BTreeMap<Name, (Id, Things)>,
    known: Things,
    /// The slug that a merge last gave the holder of a name.
    slugs: BTreeMap<Name, BString>,
}

impl Names {
    /// Returns the things that it has renamed.
    fn rename(&mut self, names: &BTreeMap<Name, Name>) -> Things {
        let new = |old: Name| names.get(&old).cloned().unwrap_or(old);
        let renamed =
            names.keys().filter_map(|old| self.holders.get(old)).flatten().cloned().collect();
        for (name, things) in std::mem::take(&mut self.holders) {
            self.holders.entry(new(name)).or_default().extend(things);
        }
        self.slugs =
            std::mem::take(&mut self.slugs).into_iter().map(|it| (new(it.0), it.1)).collect();
        renamed
    }

    /// Takes one step, for each of the `moving` names. Without a source, it is someone's writes.
    fn take(&mut self, step: &Step<'_>, mut source: Self, moving: &BTreeSet<Name>) {
        let (log, had) = (&step.log, BTreeSet::from_iter(self.holders.keys().cloned()));
        let [written, shipped] = [&log.written, &log.shipped].map(|it| things_at(it));
        if step.is_partial {
            source.holders.retain(|name, _| shipped.contains(name));
            source.known.retain(|it| {
                self.known.contains(it) || source.holders.values().any(|own| own.contains(it))
            });
        }
        let (yielder, aliases) = step.renaming.map_or((Side::Source, &[][..]), |it| (it.0, &it.1));
        let renamed = yielder.pick(&mut source, &mut *self).rename(&Alias::by_name(aliases));
        for name in moving {
            let [mut ours, theirs] =
                [&mut *self, &mut source].map(|it| it.holders.remove(name).unwrap_or_default());
            let (is_born, is_removed) = (log.born.contains(name), log.removed.contains(name));
            // A branch that forked before the window may never have had what held the name then.
            ours.retain(|it| !is_born || is_removed || *it != (BEFORE, name.clone()));
            let is_written = is_born || written.contains(name);
            // Strangers under one name were found to be the same. Otherwise one replaced the other.
            let is_known = !ours.is_disjoint(&source.known) || step.undoes.is_some();
            let mut holders = match () {
                () if ours.is_empty() || theirs.is_empty() || !ours.is_disjoint(&theirs) => {
                    &ours | &theirs
                }
                () if is_known && is_written && ours.is_disjoint(&renamed) => theirs.clone(),
                () if is_known || !theirs.is_disjoint(&self.known) => &ours | &(&theirs & &renamed),
                () => &ours | &theirs,
            };
            let is_there =
                is_born || !is_removed && (is_written || log.is_lost || had.contains(name));
            if !is_there || is_removed && step.source.is_none() {
                holders.clear();
            }
            let is_new = holders.is_empty() && is_there && is_written;
            holders.extend(is_new.then(|| (step.id, name.clone())));
            let left = &(&ours | &theirs) - &holders;
            self.gone.extend((!left.is_empty()).then(|| (name.clone(), (step.id, left))));
            if ours.is_disjoint(&holders) {
                self.slugs.remove(name);
                self.slugs.extend(source.slugs.remove_entry(name).filter(|_| !holders.is_empty()));
            }
            self.holders.extend((!holders.is_empty()).then(|| (name.clone(), holders)));
        }
        self.known.extend(source.known.iter().chain(self.holders.values().flatten()).cloned());
        self.slugs
            .extend(aliases.iter().filter_map(slug).map(|(name, [_, to])| (name, to.clone())));
    }
}

pub fn things_at(places: &[Place]) -> BTreeSet<Name> {
    places.iter().filter_map(Place::thing).collect()
}

/// The row whose slug an alias changes, with the old slug and the new.
pub fn slug(alias: &Alias) -> Option<(Name, [&BString; 2])> {
    let Alias::Slug { table, id, from, to } = alias else { return None };
    Some((Name::Id(table.clone(), *id), [from, to]))
}

/// The names that may not stand for one thing all through the window.
fn moving(steps: &[Step<'_>]) -> BTreeSet<Name> {
    let (mut moving, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for Step { source, renaming, log, .. } in steps {
        for alias in renaming.iter().flat_map(|it| &it.1) {
            moving.extend(alias.names().into_iter().flat_map(<[_; 2]>::from));
            moving.extend(slug(alias).map(|it| it.0));
        }
        let turns = log.born.iter().chain(&log.removed).filter(|_| source.is_none());
        moving.extend(turns.filter(|name| !seen.insert(*name)).cloned());
        moving.extend(log.removed.iter().filter(|_| log.is_lost).cloned());
    }
    moving
}

/// The `moving` names that nothing had before the window, since something first takes each of them.
/// A snapshot that is not `complete` may lack a name only because it has not heard of its holder.
fn free_names(
    steps: &[Step<'_>],
    complete: &BTreeSet<Id>,
    moving: &BTreeSet<Name>,
) -> BTreeSet<Name> {
    let mut was_free = BTreeMap::new();
    for Step { parent, renaming, log, .. } in steps.iter().filter(|_| !moving.is_empty()) {
        let names = renaming.map_or_else(BTreeMap::new, |it| Alias::by_name(&it.1));
        let given_up = names.keys().chain(&log.removed).map(|name| (name, false));
        let taken = names.values().chain(log.born.iter().filter(|_| complete.contains(parent)));
        for (name, is_free) in given_up.chain(taken.map(|name| (name, true))) {
            was_free.entry(name.clone()).or_insert(is_free);
        }
    }
    was_free.into_iter().filter(|it| it.1).map(|it| it.0).collect()
}

/// Gives each thing one name for the whole window: its name in a base, if it has one there.
pub struct Identities {
    before: Names,
    names: BTreeMap<Id, Names>,
    common: BTreeMap<Thing, Name>,
}

impl Identities {
    /// `base_has` also counts the names at which the base is disputed.
    pub fn of(
        steps: &[Step<'_>],
        complete: &BTreeSet<Id>,
        base: Id,
        base_has: impl Fn(&Name) -> Result<bool>,
    ) -> Result<Self> {
        let (moving, mut before) = (moving(steps), Names::default());
        for name in moving.difference(&free_names(steps, complete, &moving)) {
            before.holders.insert(name.clone(), [(BEFORE, name.clone())].into());
            before.known.insert((BEFORE, name.clone()));
        }
        let mut all = Self { before, names: BTreeMap::new(), common: BTreeMap::new() };
        for step in steps.iter().filter(|_| !moving.is_empty()) {
            let mut names = all.at(step.parent).clone();
            names.take(step, step.source.map(|id| all.at(id).clone()).unwrap_or_default(), &moving);
            all.names.insert(step.id, names);
        }
        let mut held = Vec::new();
        for (name, things) in all.last_holders(base) {
            held.extend(base_has(name)?.then_some((name, things)));
        }
        let mut others = Vec::from_iter(
            all.names.values().rev().chain([&all.before]).flat_map(|it| &it.holders),
        );
        // Things that were found to be the same get their one name first.
        others.sort_by_key(|(_, things)| Reverse(things.len()));
        let (mut common, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for (name, things) in held.into_iter().chain(others) {
            let known = things.iter().find_map(|thing| common.get(thing)).cloned();
            let name = known.unwrap_or_else(|| match taken.insert(name.clone()) {
                true => name.clone(),
                false => spare(name, common.len()),
            });
            things.iter().for_each(|it| _ = common.entry(it.clone()).or_insert(name.clone()));
        }
        Ok(Self { common, ..all })
    }

    fn at(&self, id: Id) -> &Names {
        self.names.get(&id).unwrap_or(&self.before)
    }

    fn last_holders(&self, id: Id) -> BTreeMap<&Name, &Things> {
        let Names { holders, gone, .. } = self.at(id);
        gone.iter().map(|(name, it)| (name, &it.1)).chain(holders).collect()
    }

    /// From what a snapshot calls things, or called them last, to their common names. With
    /// `of_replaced`, a name that passed to another thing in that snapshot is still the old one's.
    pub fn common_names(&self, id: Id, of_replaced: bool) -> BTreeMap<Name, Name> {
        let mut holders = self.last_holders(id);
        let replaced = self.at(id).gone.iter().filter(|(_, it)| of_replaced && it.0 == id);
        holders.extend(replaced.map(|(name, it)| (name, &it.1)));
        let names =
            holders.into_iter().filter_map(|(own, it)| Some((own, self.common.get(it.first()?)?)));
        names.filter(|(own, common)| own != common).map(|it| (it.0.clone(), it.1.clone())).collect()
    }

    /// From the common name of each thing that the snapshot has, to its own name for it.
    pub fn own_names(&self, id: Id) -> BTreeMap<&Name, &Name> {
        let held = self.at(id).holders.iter();
        held.flat_map(|(name, things)| things.iter().map(move |it| (&self.common[it], name)))
            .collect()
    }

    /// By common name: the slug that a merge last gave each row of the snapshot.
    pub fn slugs(&self, id: Id) -> BTreeMap<Name, BString> {
        let given =
            |(common, own): (&Name, _)| Some((common.clone(), self.at(id).slugs.get(own)?.clone()));
        self.own_names(id).into_iter().filter_map(given).collect()
    }
}

/// A name that no site uses.
fn spare(name: &Name, number: usize) -> Name {
    let unused = -(1 << 30) - number as i64;
    match name {
        Name::Id(table, _) => Name::Id(table.clone(), unused),
        Name::Widget(table, option, _) => Name::Widget(table.clone(), option.clone(), unused),
        Name::Upload(path) => {
            Name::Upload([path.as_slice(), unused.to_string().as_bytes()].concat().into())
        }
    }
}
