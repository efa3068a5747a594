//! Tells a database that was edited from one that was swapped for a backup or for another's.
//!
//! To a merge, all that such a database lacks would look deleted on purpose, and a row that took a
//! lost row's ID would look like an edit of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Branch, DatabaseFile, MAIN, Project, Run, Status, band_limits};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::quote;
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Row, Table, Value};
use crate::{Code, Error, Result, mysql};

/// How many of a table's oldest rows are compared, to tell a backup from a table that was emptied.
const OLDEST: usize = 16;

/// Why a database is not the one that the branch's last snapshot was taken of.
#[derive(Debug, PartialEq)]
pub enum Restore {
    LacksRun(Option<i64>),
    /// It has the last run that wrote it, but not the token of the last one that read it.
    LacksToken,
    /// On a server, where a backup need not have the witness.
    TablesMadeAnew,
    CounterWentBack {
        table: String,
    },
    NewestRowReplaced {
        table: String,
    },
    OfBranch(String),
    OfAnotherProject,
    /// It is the project's own records that went back.
    UnknownRun(i64),
}

impl Restore {
    /// What follows "the database of NAME".
    pub fn describe(&self) -> String {
        let backup = "as if a backup had been restored";
        match self {
            Self::LacksRun(Some(run)) => format!("lacks what run {run} wrote, {backup}"),
            Self::LacksRun(None) => format!("lacks the witness that it had, {backup}"),
            Self::LacksToken => format!("is not the one that forkpress last read, {backup}"),
            Self::TablesMadeAnew => {
                format!("has had its tables made anew since forkpress last wrote it, {backup}")
            }
            Self::CounterWentBack { table } => {
                format!(
                    "has lost its newest rows of {table}, and its ID counter went back, {backup}"
                )
            }
            Self::NewestRowReplaced { table } => {
                format!("is a new file, with another row under the newest ID of {table}, {backup}")
            }
            Self::OfBranch(other) => format!("is a copy of the one of branch {other}"),
            Self::OfAnotherProject => "was last written by another forkpress project".into(),
            Self::UnknownRun(run) => format!(
                "was written by a run {run} that the project has no record of, as if an older .forkpress had been restored"
            ),
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::UnknownRun(_) => {
                "put the current .forkpress back, or merge with `--force` to go on with this one"
            }
            _ => {
                "put the current database back, or merge with `--force` to keep this one and count what it lacks as deleted"
            }
        }
    }

    pub fn error(&self, branch: &str) -> Error {
        let code = match self {
            Self::OfBranch(_) | Self::OfAnotherProject => Code::ForeignDatabase,
            Self::UnknownRun(_) => Code::ProjectBehind,
            _ => Code::DatabaseBehind,
        };
        Error::failed(code, format!("the database of {branch} {}", self.describe()))
            .hint(self.remedy())
    }
}

impl Project {
    /// What `run` is to leave in its target's database. A project is named after the moment of its `init`.
    pub fn witness(&self, run: &Run) -> Result<Witness> {
        let metadata = self.metadata()?;
        let born = metadata.branch(MAIN)?.map_or(run.started_at, |main| main.created_at);
        Ok(Witness {
            run: run.id,
            token: crate::random_id()?.cast_signed(),
            previous: None,
            project: Some(born.to_string()),
            branch: Some(run.target.clone()),
            bands: metadata.branch(&run.target)?.and_then(|branch| band_limits(&branch.bands)),
        })
    }

    /// `recorded` is the database of the branch's head.
    pub fn find_restore(
        &self,
        branch: &Branch,
        recorded: &Database,
        now: &Database,
    ) -> Result<Option<Restore>> {
        if let Some(restore) = self.judge_witness(branch, recorded, now)? {
            return Ok(Some(restore));
        }
        let server = self.server(&branch.name);
        let is_outlived = |server| mysql::outlived_its_tables(server, self.config.lock_timeout);
        if server.as_ref().map_or(Ok(false), is_outlived)? {
            return Ok(Some(Restore::TablesMadeAnew));
        }
        let file = DatabaseFile::at(&self.layout, &self.database_path(&branch.name));
        let is_new_file = file.zip(branch.file).is_some_and(|(new, old)| new.replaces(old));
        for (name, counter) in now.counters()? {
            // The witness came with the band, so a backup that has it has no counter below that.
            // But on a server one table can be restored without the others.
            let floor =
                branch.bands.get(&name).filter(|_| server.is_none()).map_or(0, |band| band.start);
            let table = recorded
                .schema
                .table(&name)
                .filter(|old| counter >= floor && Some(*old) == now.schema.table(&name));
            let Some(table) = table else { continue };
            let Some(newest) = recorded.last_id(table)?.filter(|id| *id > floor) else { continue };
            if newest > counter && Some(newest) > now.last_id(table)? {
                if is_new_file || floor > 0 || keeps_old_rows(table, recorded, now)? {
                    return Ok(Some(Restore::CounterWentBack { table: table.name.clone() }));
                }
            } else if is_new_file && is_replaced(table, newest, recorded, now)? {
                return Ok(Some(Restore::NewestRowReplaced { table: table.name.clone() }));
            }
        }
        Ok(None)
    }

    fn judge_witness(
        &self,
        branch: &Branch,
        recorded: &Database,
        now: &Database,
    ) -> Result<Option<Restore>> {
        let found = witness::read(&now.connection)?;
        let is_behind = found.as_ref().map(|found| found.run) < branch.witness;
        let is_expected = match (branch.token, &found) {
            (Some(token), _) => found
                .as_ref()
                .is_some_and(|found| found.token == token || found.previous == Some(token)),
            (None, Some(found)) if found.project.is_none() && Some(found.run) == branch.witness => {
                true
            }
            // A site that was adopted may have come with another project's.
            (None, _) => !is_behind && found == witness::read(&recorded.connection)?,
        };
        if is_expected {
            return Ok(None);
        }
        let Some(found) = found.filter(|_| !is_behind) else {
            return Ok(Some(Restore::LacksRun(branch.witness)));
        };
        let own = self.branch(MAIN)?.created_at.to_string();
        if found.project.is_some_and(|project| project != own) {
            return Ok(Some(Restore::OfAnotherProject));
        }
        let run = self.metadata()?.run(found.run)?;
        let owner = found.branch.or_else(|| Some(run.as_ref()?.target.clone()));
        if let Some(other) = owner.filter(|owner| !owner.eq_ignore_ascii_case(&branch.name)) {
            return Ok(Some(Restore::OfBranch(other)));
        }
        if branch.name != MAIN && Some(found.run) == branch.witness {
            return Ok(Some(Restore::LacksToken));
        }
        // A run that was given up leaves its witness, and no record if its journal was lost.
        let was_abandoned = self.layout.saved(found.run).join("journal.json").exists()
            || run.is_some_and(|run| run.target == branch.name && run.status == Status::Failed);
        Ok((!was_abandoned).then_some(Restore::UnknownRun(found.run)))
    }
}

/// By table name in lower case: the IDs that a restored database has given to other rows than those
/// that had them in `recorded`. They are its newest, down to the first row that both have.
pub fn reused_ids(recorded: &Database, now: &Database) -> Result<BTreeMap<String, BTreeSet<i64>>> {
    let mut reused = BTreeMap::<_, BTreeSet<_>>::new();
    let tables =
        now.schema.tables.iter().filter(|(name, it)| recorded.schema.table(name) == Some(it));
    for (name, table) in tables.filter(|(_, table)| table.autoincrement) {
        let mut ids = now.ids(table, 1..=recorded.last_id(table)?.unwrap_or(0))?;
        ids.sort_unstable();
        while let Some(id) = ids.pop() {
            if is_replaced(table, id, recorded, now)? {
                reused.entry(name.clone()).or_default().insert(id);
            } else if !recorded.ids(table, id..=id)?.is_empty() {
                break;
            }
        }
    }
    Ok(reused)
}

fn rows(database: &Database, table: &Table, condition: &str, id: i64) -> Result<Vec<Row>> {
    let condition = format!("{} {condition}", quote(&table.key[0]));
    Reader::new(database, &table.name, &table.layout())?.matching(&condition, &[Value::Integer(id)])
}

/// `TRUNCATE` sets a counter back too, but leaves no row.
fn keeps_old_rows(table: &Table, recorded: &Database, now: &Database) -> Result<bool> {
    let order = format!("> ? ORDER BY {} LIMIT {OLDEST}", quote(&table.key[0]));
    let oldest = |database| rows(database, table, &order, 0);
    let (old, new) = (oldest(recorded)?, oldest(now)?);
    Ok(old.iter().any(|old| new.iter().any(|new| new.cells == old.cells)))
}

/// Whether half or more of what the row said has changed.
fn is_replaced(table: &Table, id: i64, recorded: &Database, now: &Database) -> Result<bool> {
    let (old, new) = (rows(recorded, table, "= ?", id)?, rows(now, table, "= ?", id)?);
    let ([old], [new]) = (&old[..], &new[..]) else { return Ok(false) };
    let key = table.layout().key[0];
    let is_blank = |cell: &Value| *cell == Value::Null || matches!(&cell.bytes()[..], b"" | b"0");
    let said = (0..old.cells.len()).filter(|at| *at != key && !is_blank(&old.cells[*at]));
    let (same, changed): (Vec<_>, Vec<_>) = said.partition(|at| old.cells[*at] == new.cells[*at]);
    Ok(changed.len() >= same.len().max(1))
}
