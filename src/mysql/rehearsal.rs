//! Tries a plan's values in a temporary table, which only this connection sees.
//!
//! A branch takes much that the server refuses, and the server stores some values in a form of its
//! own. Nothing here imitates it: the server is asked.

use std::collections::BTreeSet;

use mysql::Value as Sent;

use super::cells::{Twin, inexact};
use super::changes::{Changes, keys, size, stored, touched};
use super::ddl::Ddl;
use super::definition::{Definition, Index};
use super::session::{DENIED, Session, quote};
use crate::plan::{Refusal, RowChange, TableChange, Verdict};
use crate::sqlite::diff::Pair;
use crate::sqlite::{Row, Value};
use crate::{Code, Error, Result};

const NO_CONVERSION: u16 = 3988;
const TRIAL: &str = "_forkpress_trial";
const NUMBER: &str = "_forkpress_number";

pub struct Rehearsal<'a> {
    pub session: &'a Session,
    pub changes: &'a Changes<'a>,
    pub ddl: &'a Ddl<'a>,
    /// The table as it will be.
    pub twin: &'a Twin<'a>,
    /// As the server has it, if it does.
    pub now: Option<&'a Definition>,
    /// The name and the condition of each of its `CHECK`s.
    pub checks: &'a [[String; 2]],
}

impl Rehearsal<'_> {
    pub fn run(&self, verdict: &mut Verdict) -> Result<()> {
        self.find_losses(verdict)?;
        let (twin, mut lines) = (self.twin, vec![format!("{NUMBER} INT PRIMARY KEY")]);
        for column in twin.writable().into_iter().map(|at| twin.columns[at]) {
            let own = self
                .now
                .and_then(|it| it.column(&column.name))
                .filter(|it| it.has_type_like(column));
            let storage = match own {
                Some(own) => {
                    own.full_type.clone()
                        + &own
                            .collation
                            .as_ref()
                            .map(|it| format!(" COLLATE {it}"))
                            .unwrap_or_default()
                }
                None => self.ddl.storage(column)?,
            };
            lines.push(format!("{} {storage} NULL", quote(&column.name)));
        }
        self.session.run(&format!("DROP TEMPORARY TABLE IF EXISTS {TRIAL}"))?;
        let create =
            format!("CREATE TEMPORARY TABLE {TRIAL} ({}) ENGINE = InnoDB", lines.join(", "));
        let is_tried = match self.session.attempt(&create, Vec::new())? {
            // Then the write itself is what finds out, and is rolled back.
            Err(error) if DENIED.contains(&error.code) => false,
            made => made
                .map(|_| true)
                .map_err(|error| self.session.explain(error.into()).about(&twin.definition.name))?,
        };
        let (mut stored, mut count) = (Vec::new(), 0);
        self.changes.each(
            twin,
            |[_, new]| new.is_some(),
            |batch| {
                batch
                    .iter()
                    .flat_map(|it| &it[1])
                    .try_for_each(|row| self.refuse_oversized(row))?;
                count += batch.len();
                if is_tried {
                    self.try_rows(batch, count - batch.len(), verdict, &mut stored)
                } else {
                    Ok(())
                }
            },
        )?;
        verdict
            .stored
            .tables
            .extend((!stored.is_empty()).then(|| TableChange::edit(twin.table, stored)));
        if !is_tried || count == 0 {
            return Ok(());
        }
        self.checks.iter().try_for_each(|it| self.find_breaches(it, verdict))?;
        self.text_keys().try_for_each(|it| self.find_duplicates(it, verdict))
    }

    fn named_in(&self, condition: &str) -> Vec<usize> {
        let is_named = |at: &usize| condition.contains(&quote(&self.twin.columns[*at].name));
        self.twin.writable().into_iter().filter(is_named).collect()
    }

    fn find_breaches(&self, [name, condition]: &[String; 2], verdict: &mut Verdict) -> Result<()> {
        let (twin, key) = (self.twin, &self.twin.layout.key);
        let select =
            format!("SELECT {} FROM {TRIAL} WHERE NOT ({condition})", twin.selection("", key));
        // That fails without a key, or with a generated column. Then the write itself finds out.
        if self.session.attempt(&select, Vec::new())?.is_err() {
            return Ok(());
        }
        for found in self.session.rows(&select, Vec::new())? {
            if let Some(row) = stored(twin, self.changes.after, &twin.decoder(key)(found)?)? {
                self.refuse(
                    &row,
                    None,
                    format!("MySQL refuses it: it fails the check {name}"),
                    verdict,
                );
            }
        }
        Ok(())
    }

    fn refuse(&self, row: &Row, collides_with: Option<Row>, reason: String, verdict: &mut Verdict) {
        let table = self.twin.table.name.to_ascii_lowercase();
        verdict.refusals.push(Refusal::Row { table, row: row.clone(), collides_with, reason });
    }

    /// In MariaDB's words, since MySQL names no column.
    fn unconvertible(&self, row: &Row) -> String {
        let cells = self.twin.columns.iter().zip(&*row.cells);
        let suspects = cells.filter(|(column, cell)| {
            column.charset.as_ref().is_some_and(|it| *it != self.session.charset)
                && !cell.bytes().is_ascii()
        });
        let names = Vec::from_iter(suspects.map(|(column, _)| format!("'{}'", column.name)));
        format!("Incorrect string value for column {}", names.join(" or "))
    }

    fn refuse_oversized(&self, row: &Row) -> Result<()> {
        let (size, limit) = (size(row), self.session.max_packet);
        if size + 1024 <= limit {
            return Ok(());
        }
        let key = Vec::from_iter(
            self.twin.layout.key_of(&row.cells).into_iter().flatten().map(|it| it.literal()),
        );
        let message = format!(
            "the row {} of {} has {size} bytes, and the server's max_allowed_packet is {limit}",
            key.join(", "),
            self.twin.definition.name
        );
        Err(Error::failed(Code::TooLarge, message)
            .hint("make the row smaller, or have that setting raised"))
    }

    /// The unique keys in which the server may see equal values where SQLite does not.
    fn text_keys(&self) -> impl Iterator<Item = &Index> {
        let definition = self.twin.definition;
        definition.indexes.iter().filter(move |index| {
            let columns = || index.parts.iter().filter_map(|it| definition.column(&it.column));
            index.is_unique
                && !self.twin.layout.key.is_empty()
                && columns().all(|it| !it.is_generated)
                && (columns().any(|it| it.collation.is_some())
                    || index.parts.iter().any(|it| it.prefix.is_some()))
        })
    }

    fn places(&self, index: &Index) -> Vec<usize> {
        index.parts.iter().filter_map(|it| self.twin.layout.position(&it.column)).collect()
    }

    fn try_rows(
        &self,
        batch: &[Pair],
        first: usize,
        verdict: &mut Verdict,
        stored: &mut Vec<RowChange>,
    ) -> Result<()> {
        let (twin, places) = (self.twin, self.twin.writable());
        let checked = Vec::from_iter(self.checks.iter().flat_map(|it| self.named_in(&it[1])));
        let mut values = Vec::new();
        for (number, change) in (first..).zip(batch) {
            let (mut sent, Some(row)) = (touched(twin, change), &change[1]) else { continue };
            let keys = self.text_keys().map(|it| self.places(it));
            let keys = Vec::from_iter(keys.filter(|key| key.iter().any(|at| sent.contains(at))));
            sent.extend(keys.iter().flatten().chain(&twin.layout.key).chain(&checked));
            values.push(Sent::Int(number as i64));
            values.extend(twin.encode(&places, |at| {
                if sent.contains(&at) { &row.cells[at] } else { &Value::Null }
            }));
        }
        let one = format!("({})", vec!["?"; places.len() + 1].join(", "));
        let insert = format!("INSERT INTO {TRIAL} VALUES {}", vec![one; batch.len()].join(", "));
        match (self.session.attempt(&insert, values)?, batch) {
            (Ok(_), _) => {}
            (Err(error), [[_, Some(row)]]) => {
                let message = match error.code {
                    NO_CONVERSION => self.unconvertible(row),
                    _ => {
                        error.message.replace(TRIAL, &twin.definition.name).replace(" at row 1", "")
                    }
                };
                self.refuse(row, None, format!("MySQL refuses it: {message}"), verdict);
                return Ok(());
            }
            _ => {
                return (first..)
                    .zip(batch.chunks(1))
                    .try_for_each(|(at, one)| self.try_rows(one, at, verdict, stored));
            }
        }
        let select = format!(
            "SELECT {} FROM {TRIAL} WHERE {NUMBER} >= ? ORDER BY {NUMBER}",
            twin.selection("", &places)
        );
        for (found, change) in
            self.session.rows(&select, vec![Sent::Int(first as i64)])?.into_iter().zip(batch)
        {
            let (found, Some(mut row)) = (twin.decoder(&places)(found)?, change[1].clone()) else {
                continue;
            };
            let written = touched(twin, change);
            for (at, cell) in places.iter().zip(found).filter(|it| written.contains(it.0)) {
                if row.cells[*at] != cell {
                    row.cells[*at] = cell;
                }
            }
            let Some(planned) = change[1].as_ref().filter(|it| **it != row) else { continue };
            if twin.layout.key_of(&row.cells) == twin.layout.key_of(&planned.cells) {
                stored.push(RowChange { before: Some(planned.clone()), after: Some(row) });
            } else {
                self.refuse(
                    planned,
                    None,
                    "MySQL would store its key in another form".into(),
                    verdict,
                );
            }
        }
        Ok(())
    }

    fn find_duplicates(&self, index: &Index, verdict: &mut Verdict) -> Result<()> {
        let (twin, key, after) = (self.twin, &self.twin.layout.key, self.changes.after);
        let terms = |alias: &str| {
            Vec::from_iter(index.parts.iter().map(|part| match part.prefix {
                Some(length) => format!("LEFT({alias}{}, {length})", quote(&part.column)),
                None => format!("{alias}{}", quote(&part.column)),
            }))
        };
        let mut pairs = BTreeSet::new();
        let (own, filled) =
            (terms("").join(", "), terms("").join(" IS NOT NULL AND ") + " IS NOT NULL");
        let repeats = format!(
            "SELECT MIN({NUMBER}), MAX({NUMBER}) FROM {TRIAL} WHERE {filled} GROUP BY {own} HAVING COUNT(*) > 1"
        );
        for numbers in self.session.rows(&repeats, Vec::new())? {
            let select =
                format!("SELECT {} FROM {TRIAL} WHERE {NUMBER} IN (?, ?)", twin.selection("", key));
            let rows = self.session.rows(&select, numbers)?.into_iter().map(twin.decoder(key));
            pairs.insert(rows.collect::<Result<Vec<_>>>()?);
        }
        if self.now.is_some_and(|it| it.index(&index.name).is_some()) {
            let equal = Vec::from_iter(
                terms("t.").iter().zip(terms("s.")).map(|(a, b)| format!("{a} = {b}")),
            );
            let (ours, theirs) = (twin.selection("t.", key), twin.selection("s.", key));
            let select = format!(
                "SELECT {ours}, {theirs} FROM {TRIAL} t JOIN {} s ON {}",
                twin.name,
                equal.join(" AND ")
            );
            let places = self.places(index);
            for row in self.session.rows(&select, Vec::new())? {
                let both = twin.decoder(&key.repeat(2))(row)?;
                let (ours, theirs) = both.split_at(key.len());
                // The other row may be about to go, or to get another value.
                let [old, new] = [self.changes.before, after].map(|it| stored(twin, it, theirs));
                let stays = old?.zip(new?).is_some_and(|(old, new)| {
                    places.iter().all(|at| old.cells[*at] == new.cells[*at])
                });
                pairs.extend(
                    (stays && ours != theirs).then(|| vec![ours.to_vec(), theirs.to_vec()]),
                );
            }
        }
        for pair in pairs {
            if let (Some(row), other @ Some(_)) =
                (stored(twin, after, &pair[0])?, stored(twin, after, &pair[1])?)
            {
                self.refuse(
                    &row,
                    other,
                    format!("MySQL counts them as equal in the key {}", index.name),
                    verdict,
                );
            }
        }
        Ok(())
    }

    /// An undo writes back what the mirror had, so the plan must not take away anything that it had only roughly.
    fn find_losses(&self, verdict: &mut Verdict) -> Result<()> {
        let (twin, key) = (self.twin, &self.twin.layout.key);
        let columns = self.now.iter().flat_map(|it| &it.columns).filter(|_| !key.is_empty());
        for (column, condition) in columns.filter_map(|it| Some((it, inexact(it, self.session)?))) {
            let place = twin.layout.position(&column.name);
            let is_lost = |change: &Pair| {
                change[0].is_some() && place.is_some_and(|at| touched(twin, change).contains(&at))
            };
            self.changes.each(twin, is_lost, |batch| {
                let select = format!("SELECT {} FROM {} AND {condition}", twin.selection("", key), twin.finding(key, batch.len()));
                for found in self.session.rows(&select, twin.encode_all(key, &keys(twin, batch, 0)))? {
                    if let Some(row) = stored(twin, self.changes.before, &twin.decoder(key)(found)?)? {
                        let reason = format!("a branch cannot hold its {} exactly, so an undo could not bring that back", column.name);
                        self.refuse(&row, None, reason, verdict);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
