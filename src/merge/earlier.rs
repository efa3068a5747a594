//! Brings three states to one set of IDs and names, after earlier merges have renamed things.
//!
//! The side that does not yield is never touched. The base and the yielder take its names.

use std::collections::{BTreeMap, BTreeSet};

use super::counters::Ids;
use super::{Request, State, aliases, wordpress};
use crate::Result;
use crate::plan::{Alias, Name, Step};
use crate::sqlite::Value;
use crate::sqlite::sql::quote;
use crate::tree::Trees;

/// What one thing is called in the base, the source and the target.
pub type Renamed = [Name; 3];

pub fn has_thing(trees: &Trees, state: &State, name: &Name) -> Result<bool> {
    let database = &state.database;
    match name {
        Name::Id(table, id) => {
            let Some(table) = database.schema.table(table).filter(|table| table.keyed_by_rowid)
            else {
                return Ok(false);
            };
            let select =
                format!("SELECT 1 FROM {} WHERE {} = ?", quote(&table.name), quote(&table.key[0]));
            Ok(database.value(&select, &[Value::Integer(*id)])?.is_some())
        }
        Name::Widget(table, option, number) => {
            wordpress::has_widget(database, table, option, *number)
        }
        Name::Upload(path) => Ok(trees.entry(state.tree, path)?.is_some()),
    }
}

/// Renames things in `base` and `yielder`. Returns how the yielder's were, and the step that did it.
pub fn catch_up(
    request: &Request<'_>,
    ids: &mut Ids,
    [base, yielder]: [&mut State; 2],
) -> Result<(Vec<Alias>, Step)> {
    let (setting, side) = (request.setting, request.yielder);
    let keeper = side.pick(request.target, request.source);
    let (mut in_base, mut in_yielder) = (BTreeMap::new(), BTreeMap::new());
    for [old, source, target] in request.earlier {
        let (own, kept) = side.pick((source, target), (target, source));
        in_base.entry(old.clone()).or_insert(kept.clone());
        in_yielder.entry(own.clone()).or_insert(kept.clone());
    }

    // Whatever else has come to hold one of those names makes room.
    let mut wanted: BTreeSet<_> = in_yielder.values().cloned().collect();
    for name in wanted.clone() {
        let is_old = !in_base.contains_key(&name) && has_thing(setting.trees, base, &name)?;
        // Two rows of the base that share an ID on one side were unified there.
        if in_yielder.contains_key(&name) && !is_old || is_old && matches!(name, Name::Id(..)) {
            continue;
        }
        if !is_old && !has_thing(setting.trees, yielder, &name)? {
            continue;
        }
        let Some(free) = free_name(setting.trees, ids, &name, [base, yielder, keeper], &wanted)?
        else {
            continue;
        };
        wanted.insert(free.clone());
        in_base.extend(is_old.then(|| (name.clone(), free.clone())));
        in_yielder.entry(name).or_insert(free);
    }

    let [in_base, in_yielder] = [in_base, in_yielder].map(Alias::all);
    let (renamed, step) = aliases::apply(setting, yielder, &[keeper, base], &in_yielder)?;
    (*base, _) = aliases::apply(setting, base, &[keeper, yielder], &in_base)?;
    *yielder = renamed;
    Ok((in_yielder, step))
}

fn free_name(
    trees: &Trees,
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
            Name::Upload(path) => Name::Upload(wordpress::numbered_upload(path, number)),
        };
        let mut is_taken = reserved.contains(&candidate);
        for state in states {
            is_taken |= has_thing(trees, state, &candidate)?;
        }
        if !is_taken {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}
