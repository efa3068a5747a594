//! Whether the server still has all that a plan read, as the plan read it.
//!
//! Of a row that the plan updates, only the cells that it writes count. A write to any other cell
//! gives the same result before the plan as after it.

use std::collections::{BTreeMap, BTreeSet};

use super::cells::Twin;
use super::changes::{Changes, keys, stored, touched};
use super::definition::{Definitions, Storage};
use super::session::Session;
use crate::Result;
use crate::plan::Lookups;
use crate::sqlite::diff::Pair;
use crate::sqlite::sql::{placeholders, quote, quote_all};
use crate::sqlite::{Database, Value};

/// Waiting could end in a deadlock, and the server would then roll back the site's transaction.
pub const HOLDING: &str = "FOR UPDATE NOWAIT";
const BATCH: usize = 200;

pub struct Check<'a> {
    pub session: &'a Session,
    pub changes: &'a Changes<'a>,
    /// The latest snapshot, which the server is compared with. The changes only say where to look.
    pub seen: &'a Database,
    /// As the server has them now.
    pub tables: &'a Definitions,
    pub lookups: &'a Lookups,
}

impl Check<'_> {
    /// It goes on after a difference, so that it locks everything.
    #[tracing::instrument(level = "debug", name = "check_guards", skip_all)]
    pub fn passes(&self) -> Result<bool> {
        let (before, after) = (self.seen, self.changes.after);
        let (mut passes, mut lookups) = (true, self.lookups.clone());
        let described = super::catalog::of_mirror(&after.connection)?;
        for planned in self.changes.tables(&described)? {
            let name = planned.table.name.to_ascii_lowercase();
            let Some(old) = before.schema.table(&name) else { continue };
            let Some(Ok(twin)) = self.tables.get(&name).map(|it| Twin::new(it, old)) else {
                return Ok(false);
            };
            let names =
                twin.definition.indexes.iter().filter(|it| it.is_unique && it.parts.len() == 1);
            let names = names.filter_map(|it| planned.layout.position(&it.parts[0].column));
            let names =
                Vec::from_iter(names.filter(|at| planned.columns[*at].storage() == Storage::Text));
            self.changes.each(
                &planned,
                |_| true,
                |batch| {
                    for change @ [_, new] in batch {
                        for (row, at) in
                            new.iter().flat_map(|row| names.iter().map(move |at| (row, at)))
                        {
                            if touched(&planned, change).contains(at) {
                                lookups.add(
                                    &name,
                                    &planned.columns[*at].name,
                                    row.cells[*at].clone(),
                                );
                            }
                        }
                    }
                    passes &= self.has_rows(&twin, &planned, batch)?;
                    Ok(())
                },
            )?;
        }
        for ((name, column), values) in &lookups.0 {
            let Some((definition, table)) = self.tables.get(name).zip(before.schema.table(name))
            else {
                continue;
            };
            let Ok(twin) = Twin::new(definition, table) else { return Ok(false) };
            // Without an index, it would lock the whole table.
            let place =
                twin.layout.position(column).filter(|_| definition.index_on(&[column]).is_some());
            let Some(place) = place.filter(|_| !table.key.is_empty()) else { continue };
            for values in Vec::from_iter(values.iter().cloned()).chunks(BATCH) {
                passes &= self.finds_same(&twin, before, place, values)?;
            }
        }
        Ok(passes)
    }

    /// `twin` is the table as it is, and `planned` as it will be.
    fn has_rows(&self, twin: &Twin<'_>, planned: &Twin<'_>, batch: &[Pair]) -> Result<bool> {
        // A row without a key is found by all that it holds, when it is deleted.
        if twin.layout.key.is_empty() {
            return Ok(true);
        }
        let rows = twin.find(
            self.session,
            &twin.all(),
            (&twin.layout.key, &keys(planned, batch, 0)),
            HOLDING,
        )?;
        let rows = BTreeMap::from_iter(rows.into_iter().map(|row| (twin.layout.key_of(&row), row)));
        let is_planned_for = self.seen.image.is_identical_to(&self.changes.before.image);
        for change @ [old, _] in batch {
            let Some((old, key)) =
                old.as_ref().and_then(|it| Some((it, planned.layout.key_of(&it.cells)?)))
            else {
                continue;
            };
            let then =
                if is_planned_for { Some(old.clone()) } else { stored(planned, self.seen, &key)? };
            let own = |at: usize| twin.layout.position(&planned.columns[at].name);
            let is_same = match (then, rows.get(&Some(key))) {
                (Some(then), Some(now)) => touched(planned, change)
                    .into_iter()
                    .all(|at| own(at).is_none_or(|it| now[it] == then.cells[at])),
                (then, now) => then.is_none() && now.is_none(),
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the same rows have these values as before.
    fn finds_same(
        &self,
        twin: &Twin<'_>,
        before: &Database,
        place: usize,
        values: &[Value],
    ) -> Result<bool> {
        let wanted = [&[place], &twin.layout.key[..]].concat();
        let columns = quote_all(wanted.iter().map(|at| &twin.columns[*at].name));
        let (table, column) = (quote(&twin.table.name), quote(&twin.columns[place].name));
        let select = format!(
            "SELECT {columns} FROM {table} WHERE {column} IN ({})",
            placeholders(values.len())
        );
        let then = BTreeSet::from_iter(before.query(&select, values)?);
        // Locking an ID that is not there would hold up the site's inserts.
        let is_id = twin.table.keyed_by_rowid && twin.layout.key == [place];
        let asked = if is_id {
            Vec::from_iter(then.iter().map(|it| &it[0]))
        } else {
            Vec::from_iter(values)
        };
        let asked = Vec::from_iter(asked.into_iter().map(|it| vec![it.clone()]));
        let now =
            BTreeSet::from_iter(twin.find(self.session, &wanted, (&[place], &asked), HOLDING)?);
        // The server may find more than SQLite, or less: each has its own idea of equal text.
        let folded = BTreeSet::from_iter(values.iter().map(Value::folded));
        Ok(now.difference(&then).all(|row| !folded.contains(&row[0].folded()))
            && then.difference(&now).all(|row| !values.contains(&row[0])))
    }
}
