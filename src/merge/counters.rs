//! `AUTOINCREMENT` counters: fresh IDs for renumbered rows, and moves to a fresh band.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::Mode;
use super::application::Application;
use super::attempt::Attempt;
use crate::Result;
use crate::plan::{Action, Alias, Step};
use crate::project::{Bands, Claim};
use crate::sqlite::Database;

#[derive(Clone)]
pub struct Ids {
    pub bands: Bands,
    unused: HashMap<String, Range<i64>>,
}

/// The highest ID that a table has held.
fn highest(database: &Database, name: &str) -> Result<i64> {
    let Some(table) = database.schema.table(name).filter(|table| table.keyed_by_rowid) else {
        return Ok(0);
    };
    let counter =
        if table.autoincrement { crate::sqlite::counter(&database.connection, table)? } else { 0 };
    Ok(database.last_id(table)?.unwrap_or(0).max(counter))
}

impl Ids {
    pub fn new(bands: Bands) -> Self {
        Self { bands, unused: HashMap::new() }
    }

    /// An ID that no branch has or will hand out.
    pub fn fresh(&mut self, [source, target]: [&Database; 2], table: &str) -> Result<Option<i64>> {
        if self.unused.get(table).is_none_or(Range::is_empty) {
            let claim = Claim {
                tables: &[table],
                highest: highest(source, table)?.max(highest(target, table)?),
            };
            let Some(span) = self.bands.reserve(&claim) else { return Ok(None) };
            self.unused.insert(table.into(), span.start + 1..span.end + 1);
        }
        Ok(self.unused.get_mut(table).and_then(Range::next))
    }

    /// Where `aliases` renumber rows in one of the `racing` tables, adds the source's rows that the
    /// target would reach next. Otherwise each plan would find new collisions by the time it is done.
    pub fn get_ahead(
        &mut self,
        racing: &mut BTreeSet<String>,
        [base, source, target]: [&Database; 3],
        aliases: &mut Vec<Alias>,
    ) -> Result<()> {
        let mut moved = BTreeMap::<_, HashSet<_>>::new();
        for alias in aliases.iter() {
            if let Alias::Id { table, from, .. } = alias {
                moved.entry(table.clone()).or_default().insert(*from);
            }
        }
        for (name, mut known) in moved.into_iter().filter(|(name, _)| racing.remove(name)) {
            let Some(table) = source.schema.table(&name) else { continue };
            let ahead = highest(target, &name)?.saturating_add(1)..=i64::MAX;
            if let Some(old) = base.schema.table(&name) {
                known.extend(base.ids(old, ahead.clone())?);
            }
            for from in source.ids(table, ahead)?.into_iter().filter(|id| !known.contains(id)) {
                let to = self.fresh([source, target], &name)?;
                aliases.extend(to.map(|to| Alias::Id { table: name.clone(), from, to }));
            }
        }
        Ok(())
    }
}

/// Sets the counters that `step` will leave on `before`. They never go down, and a table that is
/// brought in starts from the counter that it has in `origin`.
pub fn follow_rows(step: &mut Step, before: &Database, origin: &Database) -> Result<()> {
    for change in step
        .tables
        .iter()
        .filter(|change| change.table.autoincrement && change.action != Action::Drop)
    {
        let (name, key) = (change.table.name.to_ascii_lowercase(), change.table.layout().key[0]);
        let ids = change.rows.iter().filter_map(|row| row.after.as_ref()?.cells[key].as_integer());
        let ids = ids.chain(change.spots().iter().filter(|it| it.present[1]).map(|it| it.rowid));
        let brought = if change.action.makes_anew() { highest(origin, &name)? } else { 0 };
        let counter = ids.fold(highest(before, &name)?.max(brought), i64::max);
        step.counters.insert(name, counter);
    }
    Ok(())
}

/// Moves the target to a fresh band in each table where the merge took it out of its own, or where
/// it had lost its band already, as `ALTER TABLE` through the driver makes it.
pub fn reband(
    application: &dyn Application,
    attempt: &Attempt<'_>,
    result: &Database,
    bands: &mut Bands,
) -> Result<Step> {
    if matches!(attempt.mode, Mode::Ancestors | Mode::Restore) {
        return Ok(Step::default());
    }
    // The source's rows now outlive it, and so does the part of its band that they are in.
    for (name, table) in result.schema.tables.iter().filter(|(_, table)| table.autoincrement) {
        bands.spend(name, result.last_id(table)?.unwrap_or(0));
    }
    let (before, old) = (attempt.target.database.counters()?, bands.clone());
    fresh_bands(application, result, bands, |table, counter| {
        before.get(table).is_none_or(|before| counter > *before) || old.is_at_risk(table, counter)
    })
}

/// The step that moves each table, for whose name and counter `needed` holds, to a fresh band.
pub fn fresh_bands(
    application: &dyn Application,
    database: &Database,
    bands: &mut Bands,
    needed: impl Fn(&str, i64) -> bool,
) -> Result<Step> {
    let counters = database.counters()?;
    let mut moved = BTreeMap::new();
    for (table, _) in counters.iter().filter(|(table, counter)| needed(table, **counter)) {
        let twin = application.band_twin(table).filter(|twin| counters.contains_key(twin));
        let tables: Vec<_> = std::iter::once(table).chain(&twin).map(String::as_str).collect();
        let highest = tables
            .iter()
            .try_fold(0, |most, table| highest(database, table).map(|id| id.max(most)))?;
        if !moved.contains_key(table)
            && let Some(band) = bands.claim(&Claim { tables: &tables, highest })
        {
            moved.extend(tables.into_iter().map(|table| (table.to_owned(), band.start)));
        }
    }
    Ok(Step { counters: moved, ..Step::default() })
}
