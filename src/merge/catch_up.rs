//! Brings a finished plan up to date with what its target has written since, at the cost of those
//! writes.
//!
//! A write that meets nothing of the plan is only copied into the expected result. The others are
//! merged with the few changes that they meet. The plan's own steps stay as they are:
//!
//! ```text
//! take back the writes that meet the plan → the plan → write what came of merging the two
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::application::Setting;
use super::footprint::{Footprint, Marker, relinked};
use super::marks::{Mark, Relation};
use super::scratch::rehearse;
use super::state::{Mode, State};
use super::{Outcome, Request, counters};
use crate::Result;
use crate::plan::{Action, Choice, Conflict, ConflictKind, Place, Side, Step, TableChange};
use crate::sqlite::diff::{Differ, Pair, Reader, RowDiff, Spot};
use crate::sqlite::{Database, Table};

/// For a change that is never read again.
const NOWHERE: Spot = Spot { rowid: 0, present: [false; 2] };

/// What a plan depends on: the marks of all that it changes.
pub struct Guards {
    /// The target as it was planned for.
    old: State,
    footprint: Footprint,
    /// By their numbers in the footprint.
    tables: Vec<String>,
    /// Those that may not be written meanwhile: the plan lists all their rows, renames them, or
    /// changes their foreign keys.
    closed: BTreeSet<String>,
    /// No row of anyone's data may be written meanwhile.
    migrates: bool,
}

/// Changes to rows, by table.
#[derive(Default)]
struct Writes(BTreeMap<String, Vec<Pair>>);

/// What the target has written since.
#[derive(Default)]
struct Sorted {
    /// What the result gets as it is.
    unrelated: Writes,
    meeting: Writes,
    /// What makes way for the plan.
    first: Writes,
    /// The numbers of the plan's changes that were met.
    met: BTreeSet<usize>,
}

type Choose<'a> = &'a dyn Fn(&Conflict) -> Option<Choice>;

impl Guards {
    #[tracing::instrument(level = "debug", name = "guards", skip_all)]
    pub fn of(setting: Setting<'_>, target: &State, outcome: &Outcome) -> Result<Self> {
        let result = &outcome.result;
        let app = setting.installation(Mode::Merge, [target, result, target]);
        let (old, new) = (&target.database, &result.database);
        let (differ, marker_of) = (Differ::new(old, new), Marker::maker(&*app, new)?);
        let mut closed = BTreeSet::from_iter(relinked(old, new)?);
        for step in &outcome.plan.steps {
            let replaced = step.tables.iter().filter(|it| it.action == Action::Replace);
            let renamed = step.renames.iter().map(|rename| &rename.table);
            let names = replaced.map(|change| &change.table.name).chain(renamed);
            closed.extend(names.map(|name| name.to_ascii_lowercase()));
        }
        let (footprint, tables) = Default::default();
        let mut guards = Self { old: target.clone(), footprint, tables, closed, migrates: false };
        for (name, table) in &new.schema.tables {
            let (marker, number) = (marker_of(table), guards.tables.len() as u32);
            guards.tables.push(name.clone());
            differ.each(name, &table.layout(), &mut |change| {
                // A cache that the plan drops stays dropped, whatever else happens to its owner.
                let is_cache = marker.is_cache(&change);
                let marks = if is_cache { marker.keys(&change) } else { marker.marks(&change) };
                guards.migrates |= marks.iter().any(|it| it.relation == Relation::Migrates);
                guards.footprint.add(number, Spot::of(&change).unwrap_or(NOWHERE), marks);
                Ok(())
            })?;
        }
        for place in &outcome.outdated {
            let Place::Row(table, name) = place else { continue };
            guards.footprint.add(0, NOWHERE, [Mark::row(Relation::Outdates, table, name)]);
        }
        guards.footprint.sort();
        Ok(guards)
    }

    /// Makes `outcome` a plan for the target as it is `now`. False if only a new plan will do; then
    /// `outcome` is as it was.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn catch_up(
        &self,
        setting: Setting<'_>,
        outcome: &mut Outcome,
        now: &State,
        choose: Choose<'_>,
    ) -> Result<bool> {
        let (old, planned) = (&self.old.database, outcome.result.clone());
        // The new writes would call things by names that the plan takes away.
        let renames_target = outcome.yielder == Side::Target && !outcome.aliases.is_empty();
        if renames_target
            || old.schema.tables != now.database.schema.tables
            || old.schema.objects != now.database.schema.objects
            || old.user_version()? != now.database.user_version()?
        {
            return Ok(false);
        }
        let Some(sorted) = self.sort(setting, &planned, now)? else { return Ok(false) };
        let Some(kept) = sorted.unrelated.onto(&planned, &now.database)? else { return Ok(false) };
        let mut last = Step::default();
        if sorted.meeting.0.is_empty() {
            outcome.result = kept;
        } else {
            let Some(redone) = self.redo(setting, outcome, (&kept, now), &sorted, choose)? else {
                return Ok(false);
            };
            last = Step::between(&kept.database, &redone.result.database)?;
            outcome.settled.extend(redone.settled);
            outcome.decisions.extend(redone.decisions);
            outcome.rebuilds =
                BTreeSet::from_iter([&outcome.rebuilds[..], &redone.rebuilds].concat())
                    .into_iter()
                    .collect();
            (outcome.result, outcome.bands) = (redone.result, redone.bands);
        }
        // The plan's own steps set counters as they were when it was made.
        let before = planned.database.counters()?;
        last.counters = outcome.result.database.counters()?;
        last.counters.retain(|table, counter| before.get(table) != Some(counter));
        outcome.plan.first = sorted.first.step(&now.database);
        outcome.plan.last = last;
        Ok(true)
    }

    /// `None` if a write bears on the plan as a whole.
    fn sort(&self, setting: Setting<'_>, planned: &State, now: &State) -> Result<Option<Sorted>> {
        let app = setting.installation(Mode::Merge, [&self.old, planned, now]);
        let differ = Differ::new(&self.old.database, &now.database);
        let marker_of = Marker::maker(&*app, &now.database)?;
        let (mut sorted, mut is_void) = (Sorted::default(), false);
        for (name, table) in &now.database.schema.tables {
            let (mut marker, layout) = (None, table.layout());
            differ.each(name, &layout, &mut |change| {
                let marker = marker.get_or_insert_with(|| marker_of(table));
                let has_same_columns = |new: &Table| new.layout().stores_like(&layout);
                is_void = is_void
                    || self.closed.contains(name)
                    || !planned.database.schema.table(name).is_some_and(has_same_columns)
                    || !self.file(marker, change, &mut sorted);
                Ok(())
            })?;
        }
        Ok((!is_void).then_some(sorted))
    }

    /// False if the write bears on the plan as a whole.
    fn file(&self, marker: &Marker<'_>, change: Pair, sorted: &mut Sorted) -> bool {
        let (marks, table) = (marker.marks(&change), &marker.meaning.columns().name);
        let having = |relation| marks.iter().filter(move |it| it.relation == relation);
        let is_met = |relation| having(relation).any(|it| self.footprint.meets(it));
        if having(Relation::Governs).chain(having(Relation::Migrates)).next().is_some()
            || [Relation::Reshapes, Relation::Uses, Relation::Ends].into_iter().any(is_met)
            || self.migrates && change.iter().flatten().any(|row| marker.meaning.is_data(row))
        {
            return false;
        }
        let is_planned = marker.keys(&change).iter().any(|it| self.footprint.meets(it));
        let direct = marks.iter().filter(|it| it.relation != Relation::Outdates);
        let met = Vec::from_iter(direct.flat_map(|it| self.footprint.met_by(*it)));
        let [before, after] = change.clone();
        if met.is_empty() {
            sorted.unrelated.add(table, change);
        } else if is_planned && marker.is_cache(&change) {
            sorted.first.add(table, [after, before]);
        } else if is_met(Relation::Derives) {
            // It was made from what the plan replaces.
            sorted.unrelated.add(table, [before, None]);
            sorted.first.add(table, [after, None]);
        } else {
            sorted.met.extend(met);
            sorted.meeting.add(table, change);
            sorted.first.add(table, [after, before]);
        }
        true
    }

    /// Merges the plan's changes that were met with the writes that met them. All three states have
    /// the rest of the plan, so counts come out right, and yet they differ in only a few rows.
    fn redo(
        &self,
        setting: Setting<'_>,
        outcome: &Outcome,
        (kept, now): (&State, &State),
        sorted: &Sorted,
        choose: Choose<'_>,
    ) -> Result<Option<Outcome>> {
        let Some(met) = self.read(&sorted.met, &outcome.result.database)? else { return Ok(None) };
        let Some(base) = met.inverse().onto(kept, &now.database)? else { return Ok(None) };
        let Some(target) = sorted.meeting.onto(&base, &now.database)? else { return Ok(None) };
        // Any other conflict is about a whole thing, of which this merge may see only a part.
        let choose = &|it: &Conflict| choose(it).filter(|_| it.kind == ConflictKind::CellConflict);
        let request = Request::new(setting, outcome.mode, [&base, kept, &target]);
        let (yielder, bands) = (outcome.yielder, outcome.bands.clone());
        let redone = Request { choose, yielder, bands, has_work: true, ..request }.run()?;
        Ok((redone.conflicts.is_empty() && redone.aliases.is_empty()).then_some(redone))
    }

    /// The plan's changes with these numbers. `None` if one cannot be merged again by itself.
    fn read(&self, numbers: &BTreeSet<usize>, planned: &Database) -> Result<Option<Writes>> {
        let mut writes = Writes::default();
        let changes = Vec::from_iter(numbers.iter().map(|at| self.footprint.changes[*at]));
        for own in changes.chunk_by(|a, b| a.0 == b.0) {
            let name = &self.tables[own[0].0 as usize];
            let (table, layout) =
                (&planned.schema.tables[name], planned.schema.tables[name].layout());
            // What looks like an edit may be a new row under a deleted one's ID.
            let may_be_new = table.reuses_ids() && own.iter().any(|it| it.1.present == [true; 2]);
            if may_be_new || table.rowid.is_none() {
                return Ok(None);
            }
            let [old, new] = [&self.old.database, planned].map(|it| Reader::new(it, name, &layout));
            let (old, new) = (old?, new?);
            let mut finders = [old.finder()?, new.finder()?];
            let read = own.iter().map(|(_, spot)| spot.read(&mut finders));
            writes.0.insert(name.clone(), read.collect::<Result<_>>()?);
        }
        Ok(Some(writes))
    }
}

impl Writes {
    fn add(&mut self, table: &str, change: Pair) {
        self.0.entry(table.into()).or_default().push(change);
    }

    fn inverse(mut self) -> Self {
        self.0.values_mut().flatten().for_each(|change| change.reverse());
        self
    }

    fn step(&self, database: &Database) -> Step {
        let edit = |(name, changes): (&String, &Vec<Pair>)| {
            let side = |at: usize| changes.iter().filter_map(move |change| change[at].clone());
            let rows = RowDiff::cancelled(side(0), side(1)).into();
            TableChange::edit(&database.schema.tables[name], rows)
        };
        Step { tables: self.0.iter().map(edit).collect(), ..Step::default() }
    }

    /// `state` with these writes, and with no counter below those of `now`. `None` if a constraint
    /// refuses them.
    fn onto(&self, state: &State, now: &Database) -> Result<Option<State>> {
        let (database, mut step) = (&state.database, self.step(&state.database));
        counters::follow_rows(&mut step, database, database)?;
        let own = database.counters()?;
        for (table, counter) in now.counters()? {
            if own.get(&table).is_some_and(|own| *own < counter) {
                let planned = step.counters.entry(table).or_default();
                *planned = counter.max(*planned);
            }
        }
        Ok(rehearse(database, &step)?.ok().map(|database| State { database, ..state.clone() }))
    }
}
