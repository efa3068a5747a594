//! Brings three states to one set of IDs and names, after earlier merges have renamed things.
//!
//! The side that does not yield is never touched. The base and the yielder take its names.

use std::collections::{BTreeMap, BTreeSet};

use super::counters::Ids;
use super::{Request, Setting, State, aliases};
use crate::Result;
use crate::history::{Renamed, Slugs};
use crate::plan::{Alias, Name, Place, Side, Step};

/// By table and ID in the base: whether the source and the target have vacated that ID.
pub type Lost = BTreeMap<String, BTreeMap<i64, [bool; 2]>>;

pub fn has_thing(setting: Setting<'_>, state: &State, name: &Name) -> Result<bool> {
    let database = &state.database;
    match name {
        Name::Id(table, id) => match database.schema.table(table) {
            Some(table) if table.keyed_by_rowid => Ok(!database.ids(table, *id..=*id)?.is_empty()),
            _ => Ok(false),
        },
        Name::Widget(table, option, number) => {
            setting.application.has_widget(database, table, option, *number)
        }
        Name::Upload(path) => Ok(setting.trees.entry(state.tree, path)?.is_some()),
    }
}

/// Renames things in `base`, in what is said about it, and in `yielder`. Returns how the yielder's were,
/// the step that did it, and the rows of the base that are gone from a side.
pub fn catch_up(
    request: &Request<'_>,
    ids: &mut Ids,
    (disputed, slugs): (&mut [Place], &mut [Slugs]),
    [base, yielder]: [&mut State; 2],
) -> Result<(Vec<Alias>, Step, Lost)> {
    let (setting, side) = (request.setting, request.yielder);
    let keeper = side.pick(request.target, request.source);
    let (mut in_base, mut in_yielder) = (BTreeMap::new(), BTreeMap::new());
    let (mut dropped, kept): (Vec<_>, Vec<_>) =
        request.earlier.iter().partition(|thing| thing.sides[side.other()].is_none());
    for (thing, name) in
        kept.into_iter().filter_map(|it| Some((it, it.sides[side.other()].as_ref()?)))
    {
        in_base.entry(thing.base.clone()).or_insert(name.clone());
        if let Some(own) = thing.sides[side].as_ref() {
            in_yielder.entry(own.clone()).or_insert(name.clone());
        }
    }
    let mut wanted: BTreeSet<_> = in_yielder.values().cloned().collect();

    // What is gone from the keeper stays as the yielder calls it, unless that name is needed.
    let mut taken: BTreeSet<_> = in_base.values().chain(&wanted).cloned().collect();
    dropped.sort_by_key(|thing| thing.sides[side].is_none());
    for thing in dropped {
        let mut name = thing.sides[side].as_ref().unwrap_or(&thing.base).clone();
        if in_base.contains_key(&thing.base) {
            continue;
        }
        // Two rows with one ID are told apart later, and only if need be.
        let is_anothers = !matches!(name, Name::Id(..)) && has_thing(setting, keeper, &name)?;
        if !taken.insert(name.clone()) || is_anothers {
            let free = free_name(setting, ids, &name, [base, yielder, keeper], &taken)?;
            name = free.unwrap_or(name);
        }
        if let Some(own) = thing.sides[side].as_ref().filter(|own| **own != name) {
            in_yielder.entry(own.clone()).or_insert(name.clone());
        }
        in_base.insert(thing.base.clone(), name);
    }

    // Whatever else has come to hold one of the keeper's names makes room.
    for name in wanted.clone() {
        let is_old = !in_base.contains_key(&name) && has_thing(setting, base, &name)?;
        // Two rows of the base that share an ID on one side were unified there.
        if in_yielder.contains_key(&name) && !is_old || is_old && matches!(name, Name::Id(..)) {
            continue;
        }
        if !is_old && !has_thing(setting, yielder, &name)? {
            continue;
        }
        let Some(free) = free_name(setting, ids, &name, [base, yielder, keeper], &wanted)? else {
            continue;
        };
        wanted.insert(free.clone());
        in_base.extend(is_old.then(|| (name.clone(), free.clone())));
        in_yielder.entry(name).or_insert(free);
    }

    let lost = lost_rows(request.earlier, &in_base);
    slugs.iter_mut().for_each(|it| it.row = in_base.get(&it.row).unwrap_or(&it.row).clone());
    let [in_base, in_yielder] = [in_base, in_yielder].map(Alias::all);
    Place::follow(disputed, &in_base);
    let step = aliases::apply_to_both(setting, keeper, (base, &in_base), (yielder, &in_yielder))?;
    Ok((in_yielder, step, lost))
}

fn lost_rows(things: &[Renamed], in_base: &BTreeMap<Name, Name>) -> Lost {
    let mut lost = Lost::new();
    for thing in things.iter().filter(|thing| thing.sides.iter().any(Option::is_none)) {
        if let Some(Name::Id(table, id)) = in_base.get(&thing.base) {
            let by = Side::BOTH.map(|side| thing.sides[side].is_none());
            lost.entry(table.clone()).or_default().insert(*id, by);
        }
    }
    lost
}

fn free_name(
    setting: Setting<'_>,
    ids: &mut Ids,
    name: &Name,
    states: [&State; 3],
    reserved: &BTreeSet<Name>,
) -> Result<Option<Name>> {
    for number in 1.. {
        let candidate = match name {
            Name::Id(table, _) => {
                let id = ids.fresh([states[1], states[2]].map(|state| &state.database), table)?;
                return Ok(id.map(|id| Name::Id(table.clone(), id)));
            }
            Name::Widget(table, option, own) => {
                Name::Widget(table.clone(), option.clone(), own.saturating_add(number))
            }
            Name::Upload(path) => Name::Upload(setting.application.numbered_upload(path, number)),
        };
        let mut is_taken = reserved.contains(&candidate);
        for state in states {
            is_taken |= has_thing(setting, state, &candidate)?;
        }
        if !is_taken {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}
