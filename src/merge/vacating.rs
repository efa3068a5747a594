//! Works out what a snapshot records about the IDs that its parents had. See [`Vacated`].

use std::collections::{BTreeMap, HashMap, HashSet};

use super::draft::Draft;
use super::{Application, Mode, Request};
use crate::Result;
use crate::history::{Fate, Gains, Vacated};
use crate::plan::{Alias, Name, Side};
use crate::sqlite::{Database, Value};

/// By table name in lower case.
pub type AllGains = BTreeMap<String, Gains>;

pub fn between(
    application: &dyn Application,
    parent: &Database,
    child: &Database,
    gains: &AllGains,
) -> Result<Vacated> {
    let (mut vacated, none) = (Vacated::default(), Gains::default());
    let mut tables: Vec<_> = child.schema.tables.iter().filter(|it| it.1.reuses_ids()).collect();
    if !tables.is_empty() {
        let is_plugins = application.plugin_tables(&child.schema);
        // A row that a plugin writes again under a key of its choosing is about the same thing.
        tables.retain(|(name, table)| table.shadow_of.is_none() && !is_plugins(name));
    }
    for (name, table) in tables {
        let old = parent.schema.table(name).filter(|old| old.reuses_ids());
        let was = old.map_or(Ok(None), |old| parent.last_id(old))?;
        vacated.add(name, was, child.last_id(table)?, gains.get(name).unwrap_or(&none));
    }
    Ok(vacated)
}

/// The rows that `side` gains by `draft`, with their IDs in the result.
pub fn gains(draft: &Draft<'_>, side: Side, mode: Mode) -> AllGains {
    let mut all = AllGains::new();
    for (name, merge) in draft.tables.iter().filter(|(_, it)| it.table.reuses_ids()) {
        let gains = all.entry(name.clone()).or_default();
        for (identity, row) in &merge.rows {
            if let [Value::Integer(id)] = identity[..]
                && row.side(side).is_empty()
                && !row.result.is_empty()
            {
                // What an undo brings is the row that had the ID before.
                if row.base.is_empty() && mode != Mode::Undo {
                    gains.new.insert(id);
                } else {
                    gains.restored.insert(id, id);
                }
            }
        }
    }
    all
}

/// What the sides vacate on their way to `result`. `renamed` is all that was done to the yielder.
pub fn of_sides(
    request: &Request<'_>,
    result: &Database,
    [source, target]: [AllGains; 2],
    renamed: &[Alias],
) -> Result<[Vacated; 2]> {
    let of = |side, gains| of_side(request, side, result, gains, renamed);
    Ok([of(Side::Source, source)?, of(Side::Target, target)?])
}

fn of_side(
    request: &Request<'_>,
    side: Side,
    result: &Database,
    mut all: AllGains,
    renamed: &[Alias],
) -> Result<Vacated> {
    let (names, is_yielder) = (Alias::by_name(renamed), side == request.yielder);
    // From what the result calls a row to what this side called it last.
    let mut own: HashMap<_, _> =
        names.iter().filter(|_| is_yielder).map(|(old, new)| (new, old)).collect();
    let mut was_gone = HashSet::new();
    for thing in request.earlier {
        if let (Fate::Gone(old), Some(held)) = (thing.fate(side), thing.on(side.other())) {
            let name = names.get(held).filter(|_| !is_yielder).unwrap_or(held);
            own.insert(name, old);
            was_gone.insert(name);
        }
    }
    for (table, Gains { new, restored }) in &mut all {
        // Where an undo replaces a row, it is with the one that had the ID before.
        // Undone work that comes again is new to the base, but it is what the side once had.
        let is_back = |id: &&i64| {
            request.mode == Mode::Undo || was_gone.contains(&Name::Id(table.clone(), **id))
        };
        restored.extend(new.iter().filter(is_back).map(|id| (*id, *id)));
        for id in std::mem::take(restored).into_keys() {
            let name = Name::Id(table.clone(), id);
            restored
                .insert(if let Some(Name::Id(_, old)) = own.get(&name) { *old } else { id }, id);
            // Since it was vacated, another row may have had the ID.
            new.extend(was_gone.contains(&name).then_some(id));
        }
    }
    for name in names.values().filter(|_| is_yielder) {
        if let Name::Id(table, id) = name {
            all.entry(table.clone()).or_default().new.insert(*id);
        }
    }
    between(
        request.setting.application,
        &side.pick(request.source, request.target).database,
        result,
        &all,
    )
}
