//! Tells a row of the base from the one that has its ID on a side that deleted it.
//!
//! While the other side has left the old row alone, the new one just replaces it. Otherwise the
//! two get an ID each, so that the edits of the one, and the rows that refer to it, never pass to
//! the other.

use std::collections::{HashMap, HashSet};

use super::aliases::Origin;
use super::counters::Ids;
use super::earlier::Lost;
use super::{Request, State, aliases, has_thing};
use crate::Result;
use crate::plan::{Alias, Conflict, Decision, Name, Place, Side, Step};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Row, Value};

#[derive(Default)]
pub struct Reuse {
    /// The yielder's old rows that made way, and its new rows that made way for the keeper's old.
    moved: Vec<Alias>,
    displaced: Vec<Alias>,
}

impl Reuse {
    pub fn aliases(&self) -> Vec<Alias> {
        [&self.moved[..], &self.displaced].concat()
    }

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
        let app = setting.installation(request.mode, [base, source, target]);
        let mut touched: [Option<HashSet<Name>>; 2] = [None, None];
        let in_doubt: HashSet<_> = disputed.iter().filter_map(Place::thing).collect();
        for (name, rows) in lost {
            let states = [&*base, source, target];
            let [Some(table), Some(theirs), Some(ours)] =
                states.map(|state| state.database.schema.table(name))
            else {
                continue;
            };
            let rules = app.rules(table, &base.database);
            if !table.has_same_key(theirs)
                || !table.has_same_key(ours)
                || !aliases::has_plain_ids(&base.database, table, &*rules)?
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
                // A row that is just as the old one was is the same row.
                let is_old = |row: &Row| old.as_ref().is_some_and(|old| old.cells == row.cells);
                let is_new = [0, 1]
                    .map(|at| vacated[at] && now[at].as_ref().is_some_and(|row| !is_old(row)));
                let thing = Name::Id(name.clone(), id);
                let is_disputed = in_doubt.contains(&thing);
                let [theirs, ours] = now.each_ref().map(|row| row.as_ref().map(|row| &row.cells));
                if is_new == [false; 2] || theirs == ours || old.is_none() && !is_disputed {
                    continue;
                }
                let holder = (0..2).find(|&at| !is_new[at] && now[at].is_some());
                if let Some(at) = holder.filter(|_| !is_disputed) {
                    let touched = match &mut touched[at] {
                        Some(known) => known,
                        unknown => unknown.insert(aliases::mentioned(&*app, base, states[at + 1])?),
                    };
                    if !touched.contains(&thing) {
                        continue;
                    }
                }
                let Some(to) = ids.fresh([&source.database, &target.database], name)? else {
                    continue;
                };
                let alias = Alias::Id { table: name.clone(), from: id, to };
                match holder.map(|at| at == request.yielder.index()) {
                    Some(false) => reuse.displaced.push(alias),
                    Some(true) => {
                        in_base.push(alias.clone());
                        reuse.moved.push(alias);
                    }
                    None => in_base.push(alias),
                }
            }
        }
        Place::follow(disputed, &in_base);
        let (yielder, keeper) = match request.yielder {
            Side::Source => (source, target),
            Side::Target => (target, source),
        };
        let step =
            aliases::apply_to_both(setting, keeper, (base, &in_base), (yielder, &reuse.aliases()))?;
        Ok((reuse, step))
    }

    /// Says in each conflict about an old row that another has its ID.
    pub fn explain(&self, conflicts: &mut [Conflict]) {
        let (moved, displaced) = (Alias::by_name(&self.moved), Alias::by_name(&self.displaced));
        let old_ids: HashMap<_, _> = moved.iter().map(|(old, new)| (new, old)).collect();
        for conflict in conflicts {
            let Some(thing) = conflict.about.thing() else { continue };
            if let Some(Name::Id(_, id)) = old_ids.get(&thing) {
                conflict.reason += &format!("; it was row {id}, but another row has taken that ID");
            } else if displaced.contains_key(&thing) {
                conflict.reason += "; if it stays, the row that has taken its ID gets another";
            }
        }
    }

    /// Gives a new row its ID back where the old row has gone after all. Returns the step that did it.
    pub fn give_back(
        &self,
        request: &Request<'_>,
        result: &mut State,
        made: &mut Vec<Alias>,
        decisions: &mut Vec<Decision>,
    ) -> Result<Step> {
        let (keeper, mut back) = (request.yielder.other(), Vec::new());
        for (alias, is_new) in self
            .moved
            .iter()
            .map(|it| (it, false))
            .chain(self.displaced.iter().map(|it| (it, true)))
        {
            let Alias::Id { table, from, to } = alias else { continue };
            let has = |id: &i64| has_thing(request.setting, result, &Name::Id(table.clone(), *id));
            if is_new && !has(from)? {
                back.push(Alias::Id { table: table.clone(), from: *to, to: *from });
            } else if has(to)? {
                decisions.push(aliases::explain(alias, Origin::Chosen));
            }
        }
        let other = keeper.pick(request.source, request.target);
        let step;
        (*result, step) = aliases::apply(request.setting, result, &[other], &back)?;
        *made = aliases::compose(made, &back);
        made.retain(|alias| !back.contains(alias));
        Ok(step)
    }
}
