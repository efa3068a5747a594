//! Writes rows that are locked and compared already, and reads them back.
//!
//! Only unique keys care about order. Rows are deleted, then updated, then inserted; an update that
//! collides becomes a delete and a later insert.

use std::collections::BTreeMap;

use mysql::{MySqlError, Value as Sent};

use super::cells::{Twin, inexact};
use super::changes::{Changes, keys, touched};
use super::guards::HOLDING;
use super::session::{DUPLICATE, Session, quote, quote_all};
use crate::plan::{RowChange, Step, TableChange};
use crate::progress::Task;
use crate::sqlite::diff::Pair;
use crate::sqlite::{Row, Value};
use crate::{Code, Error, Result};

pub struct Writer<'a> {
    pub session: &'a Session,
    pub changes: &'a Changes<'a>,
    pub twin: &'a Twin<'a>,
}

pub fn written_meanwhile() -> Error {
    Error::failed(Code::StateRace, "the site wrote to the same rows at the last moment")
        .hint("run it again")
}

impl Writer<'_> {
    pub fn write(&self, task: &Task) -> Result<()> {
        let (changes, twin, mut displaced) = (self.changes, self.twin, Vec::new());
        changes.each(twin, |[_, new]| new.is_none(), |batch| self.delete(batch))?;
        changes.each(
            twin,
            |pair| pair.iter().all(Option::is_some),
            |batch| {
                task.advance(batch.len() as u64);
                batch
                    .iter()
                    .try_for_each(|change| self.update(change).map(|row| displaced.extend(row)))
            },
        )?;
        displaced.iter().try_for_each(|cells: &Vec<Value>| self.insert(&[cells]))?;
        changes.each(
            twin,
            |[old, _]| old.is_none(),
            |batch| {
                task.advance(batch.len() as u64);
                self.insert(&Vec::from_iter(
                    batch.iter().flat_map(|it| &it[1]).map(|row| &*row.cells),
                ))
            },
        )
    }

    fn refused(&self, error: MySqlError) -> Error {
        if error.code == DUPLICATE {
            return written_meanwhile()
                .about(format_args!("{} ({})", self.twin.definition.name, error.message));
        }
        let hint = "correct that value on the branch, and try again";
        self.session
            .explain(error.into())
            .about(format_args!("cannot write {}", self.twin.definition.name))
            .hint(hint)
    }

    fn execute(&self, sql: &str, values: Vec<Sent>) -> Result<u64> {
        self.session.attempt(sql, values)?.map_err(|error| self.refused(error))
    }

    fn by_key(&self) -> String {
        let terms = self.twin.table.key.iter().map(|it| format!("{} = ?", quote(it)));
        Vec::from_iter(terms).join(" AND ")
    }

    /// One at a time, since the server may scan a small table for a list, and so lock all of it.
    fn delete(&self, batch: &[Pair]) -> Result<()> {
        let twin = self.twin;
        let (places, condition) = match twin.layout.key.is_empty() {
            true => (twin.writable(), twin.matching(&twin.writable()) + " LIMIT 1"),
            false => (twin.layout.key.clone(), self.by_key()),
        };
        let delete = format!("DELETE FROM {} WHERE {condition}", twin.name);
        for old in batch.iter().flat_map(|it| &it[0]) {
            if self.execute(&delete, twin.encode(&places, |at| &old.cells[at]))? != 1 {
                return Err(written_meanwhile());
            }
        }
        Ok(())
    }

    /// Returns the row that is left to insert, if there is one.
    fn update(&self, change: &Pair) -> Result<Option<Vec<Value>>> {
        let (twin, places) = (self.twin, touched(self.twin, change));
        let (Some(new), false) = (&change[1], places.is_empty()) else { return Ok(None) };
        let assign = |at: usize| {
            let name = quote(&twin.columns[at].name);
            // Such a column would move by itself.
            let stays = twin.columns[at].follows_updates.then(|| format!("{name} = {name}"));
            if places.contains(&at) { Some(format!("{name} = ?")) } else { stays }
        };
        let assignments = Vec::from_iter(twin.all().into_iter().filter_map(assign)).join(", ");
        let update = format!("UPDATE {} SET {assignments} WHERE {}", twin.name, self.by_key());
        let values = twin.encode(&[&places[..], &twin.layout.key].concat(), |at| &new.cells[at]);
        match self.session.attempt(&update, values)? {
            Ok(_) => Ok(None),
            Err(error) if error.code == DUPLICATE => self.displace(change, new, error).map(Some),
            Err(error) => Err(self.refused(error)),
        }
    }

    /// Deletes the row, and returns it as the update would have left it.
    fn displace(&self, change: &Pair, new: &Row, error: MySqlError) -> Result<Vec<Value>> {
        let (twin, batch) = (self.twin, std::slice::from_ref(change));
        let (key, own) = (&twin.layout.key, keys(twin, batch, 0));
        let doubts = twin.definition.columns.iter().filter_map(|it| inexact(it, self.session));
        let doubts = Vec::from_iter(doubts.chain(["0".into()])).join(" OR ");
        let select = format!("SELECT 1 FROM {} AND ({doubts}) {HOLDING}", twin.finding(key, 1));
        // The row would not come back as it is.
        if twin.columns.len() < twin.definition.columns.len()
            || !self.session.rows(&select, twin.encode_all(key, &own))?.is_empty()
        {
            return Err(self
                .session
                .explain(error.into())
                .hint("merge the rows that trade this value one at a time"));
        }
        let mut cells = twin
            .find(self.session, &twin.all(), (key, &own), HOLDING)?
            .pop()
            .ok_or_else(written_meanwhile)?;
        touched(twin, change).into_iter().for_each(|at| cells[at] = new.cells[at].clone());
        self.delete(batch).map(|()| cells)
    }

    fn insert(&self, rows: &[&[Value]]) -> Result<()> {
        let (twin, places) = (self.twin, self.twin.writable());
        let (doomed, blanks): (Vec<_>, Vec<_>) = twin.doomed().into_iter().unzip();
        let names =
            quote_all(places.iter().map(|at| twin.columns[*at].name.as_str()).chain(doomed));
        let one = format!("({})", vec!["?"; places.len() + blanks.len()].join(", "));
        let insert = format!(
            "INSERT INTO {} ({names}) VALUES {}",
            twin.name,
            vec![one; rows.len()].join(", ")
        );
        let values =
            |row: &&[Value]| twin.encode(&places, |at| &row[at]).into_iter().chain(blanks.clone());
        self.execute(&insert, rows.iter().flat_map(values).collect()).map(drop)
    }

    /// Adds to `step` what turns the planned state into the one that the transaction sees.
    pub fn read_back(&self, step: &mut Step) -> Result<()> {
        let (twin, mut wrong) = (self.twin, Vec::new());
        self.changes.each(
            twin,
            |_| true,
            |batch| {
                if twin.layout.key.is_empty() {
                    return batch.iter().flat_map(|it| &it[1]).try_for_each(|row| {
                        wrong.extend(
                            (!self.has(row)?)
                                .then(|| RowChange { before: Some(row.clone()), after: None }),
                        );
                        Ok(())
                    });
                }
                let key =
                    |[old, new]: &Pair| twin.layout.key_of(&new.as_ref().or(old.as_ref())?.cells);
                let keys = Vec::from_iter(batch.iter().filter_map(key));
                // A row that is gone can be missed without a lock, which would also hold the gap that it leaves.
                let rows = twin.find(self.session, &twin.all(), (&twin.layout.key, &keys), "")?;
                let mut rows = BTreeMap::from_iter(
                    rows.into_iter().map(|row| (twin.layout.key_of(&row), row)),
                );
                for change @ [_, planned] in batch {
                    let found = rows.remove(&key(change)).map(|cells| match planned.clone() {
                        Some(mut row) => {
                            touched(twin, change)
                                .into_iter()
                                .for_each(|at| row.cells[at] = cells[at].clone());
                            row
                        }
                        None => Row { rowid: None, cells: cells.into() },
                    });
                    wrong.extend(
                        (found != *planned)
                            .then(|| RowChange { before: planned.clone(), after: found }),
                    );
                }
                Ok(())
            },
        )?;
        step.tables.extend((!wrong.is_empty()).then(|| TableChange::edit(twin.table, wrong)));
        Ok(())
    }

    fn has(&self, row: &Row) -> Result<bool> {
        let (twin, places) = (self.twin, self.twin.writable());
        let select =
            format!("SELECT 1 FROM {} WHERE {} LIMIT 1", twin.name, twin.matching(&places));
        Ok(!self.session.rows(&select, twin.encode(&places, |at| &row.cells[at]))?.is_empty())
    }
}
