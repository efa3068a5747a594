//! Tells a row of the base from the one that has its ID on a side that deleted it.
//!
//! While the other side has left the old row alone, the new one just replaces it. Otherwise the
//! two get an ID each, so that the edits of the one, and the rows that refer to it, never pass to
//! the other.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::aliases::Origin;
use super::attempt::Draft;
use super::counters::Ids;
use super::wordpress::WordPress;
use super::{Fate, Mode, Request, State, aliases, has_thing};
use crate::Result;
use crate::plan::{Alias, Decision, Name, Place, Side, Step};
use crate::project::{IdsByTable, Vacated};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Row, Value};
use crate::tree::Trees;

const SIDES: [Side; 2] = [Side::Source, Side::Target];

/// By table and ID in the base: whether the source and the target have vacated that ID.
pub type Lost = BTreeMap<String, BTreeMap<i64, [bool; 2]>>;

#[derive(Default)]
pub struct Reuse {
    /// How the yielder's rows were renumbered.
    pub aliases: Vec<Alias>,
    /// For the source and the target: the IDs that go from its row to another.
    replaced: [IdsByTable; 2],
}

impl Reuse {
    /// Renumbers rows in the base and the yielder. Also returns the step that did it to the yielder.
    pub fn separate(
        request: &Request<'_>,
        ids: &mut Ids,
        lost: &Lost,
        disputed: &mut [Place],
        [base, source, target]: [&mut State; 3],
    ) -> Result<(Self, Step)> {
        let (setting, mut reuse, mut in_base) = (request.setting, Self::default(), Vec::new());
        if lost.is_empty() {
            return Ok((reuse, Step::default()));
        }
        let wordpress = WordPress::detect(setting, request.mode, [base, source, target]);
        let mut touched: [Option<HashSet<Name>>; 2] = [None, None];
        let in_doubt: HashSet<_> = disputed.iter().filter_map(Place::thing).collect();
        for (name, rows) in lost {
            let states = [&*base, source, target];
            let [Some(table), Some(theirs), Some(ours)] =
                states.map(|state| state.database.schema.table(name))
            else {
                continue;
            };
            let rules = wordpress.rules(table, &base.database);
            if !table.has_same_key(theirs)
                || !table.has_same_key(ours)
                || !aliases::has_plain_ids(&base.database, table, &rules)?
            {
                continue;
            }
            let [old, theirs, ours] =
                states.map(|state| Reader::new(&state.database, name, &rules.layout));
            let (old, sides, by_key) = (old?, [theirs?, ours?], match_all(&table.key));
            for (&id, vacated) in rows {
                let read = |reader: &Reader<'_>| {
                    reader.matching(&by_key, &[Value::Integer(id)]).map(|mut rows| rows.pop())
                };
                let (old, now) = (read(&old)?, [read(&sides[0])?, read(&sides[1])?]);
                // A row that was put back as it was is the same row.
                let is_old = |row: &Row| old.as_ref().is_some_and(|old| old.cells == row.cells);
                let is_new = [0, 1]
                    .map(|at| vacated[at] && now[at].as_ref().is_some_and(|row| !is_old(row)));
                let thing = Name::Id(name.clone(), id);
                let is_disputed = in_doubt.contains(&thing);
                if is_new == [false; 2] || old.is_none() && !is_disputed {
                    continue;
                }
                let holder = (0..2).find(|&at| !is_new[at] && now[at].is_some());
                if let Some(at) = holder.filter(|_| !is_disputed) {
                    let touched = match &mut touched[at] {
                        Some(known) => known,
                        unknown => {
                            unknown.insert(aliases::mentioned(&wordpress, base, states[at + 1])?)
                        }
                    };
                    if !touched.contains(&thing) {
                        reuse.replaced[at].entry(name.clone()).or_default().insert(id);
                        continue;
                    }
                }
                let Some(to) = ids.fresh([&source.database, &target.database], name)? else {
                    continue;
                };
                let alias = Alias::Id { table: name.clone(), from: id, to };
                let keeps_id = holder.is_some_and(|at| SIDES[at] != request.yielder);
                in_base.extend((!keeps_id).then(|| alias.clone()));
                reuse.aliases.extend(holder.map(|_| alias));
            }
        }
        Place::follow(disputed, &in_base);
        let (yielder, keeper) = match request.yielder {
            Side::Source => (source, target),
            Side::Target => (target, source),
        };
        let step =
            aliases::apply_to_both(setting, keeper, (base, &in_base), (yielder, &reuse.aliases))?;
        Ok((reuse, step))
    }

    /// One for each renumbered row that `result` still has.
    pub fn decisions(&self, trees: &Trees, result: &State) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        for (alias, (_, name)) in self.aliases.iter().filter_map(|it| Some((it, it.names()?))) {
            let stays = has_thing(trees, result, &name)?;
            decisions.extend(stays.then(|| aliases::explain(alias, Origin::Chosen)));
        }
        Ok(decisions)
    }

    /// For the source and the target.
    pub fn gains(&self, draft: &Draft<'_>, mode: Mode) -> [Gains; 2] {
        let mut gains = self.replaced.clone().map(|new| Gains { new, restored: Vec::new() });
        // What an undo brings is the row that had the ID before.
        let tables =
            draft.tables.iter().filter(|(_, it)| it.table.reuses_ids() && mode != Mode::Undo);
        for (name, merge) in tables {
            for (side, gains) in SIDES.into_iter().zip(&mut gains) {
                let new = gains.new.entry(name.clone()).or_default();
                for (identity, row) in &merge.rows {
                    if let [Value::Integer(id)] = identity[..]
                        && row.side(side).is_empty()
                        && !row.result.is_empty()
                    {
                        if row.base.is_empty() {
                            new.insert(id);
                        } else {
                            gains.restored.push(Name::Id(name.clone(), id));
                        }
                    }
                }
            }
        }
        gains
    }
}

/// The rows of the result that one side does not have.
pub struct Gains {
    new: IdsByTable,
    /// It had deleted these.
    restored: Vec<Name>,
}

/// What the source and the target vacate on their way to `result`. `renamed` is all that was done
/// to the yielder.
pub fn vacated(
    request: &Request<'_>,
    result: &State,
    gains: &[Gains; 2],
    renamed: &[Alias],
) -> Result<[Vacated; 2]> {
    let names = Alias::by_name(renamed);
    let of = |side: Side| -> Result<Vacated> {
        let (at, is_yielder) = (side.pick(0, 1), side == request.yielder);
        let mut ids = gains[at].new.clone();
        for name in names.values().filter(|_| is_yielder) {
            if let Name::Id(table, id) = name {
                ids.entry(table.clone()).or_default().insert(*id);
            }
        }
        let parent = side.pick(request.source, request.target);
        let mut vacated = Vacated::between(&parent.database, &result.database, &ids)?;
        let own: HashMap<_, _> =
            names.iter().filter(|_| is_yielder).map(|(old, new)| (new, old)).collect();
        for name in &gains[at].restored {
            vacated.keep(own.get(name).unwrap_or(&name), name);
        }
        for thing in request.earlier {
            let (Fate::Gone(old), Some(held)) = (&thing.sides[at], thing.on(side.other())) else {
                continue;
            };
            let new = names.get(held).filter(|_| !is_yielder).unwrap_or(held);
            if let Name::Id(table, id) = new
                && gains[1 - at].new.get(table).is_none_or(|ids| !ids.contains(id))
                && has_thing(request.setting.trees, result, new)?
            {
                vacated.keep(old, new);
            }
        }
        Ok(vacated)
    };
    Ok([of(Side::Source)?, of(Side::Target)?])
}
