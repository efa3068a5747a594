//! The ledger's SQLite file: opening it, and its records, events and audit.

mod audit;
mod database;
mod events;
mod record;

use std::path::Path;

use rusqlite::Connection;

pub use audit::{Audit, Finding};
pub(super) use database::Database;
pub use events::Event;
pub(super) use events::{GENESIS, sha256};
pub(super) use record::{Record, digest, encode, new_id};

use super::Home;
use crate::durable::{self, Lock};
use crate::error::{IoContext, unless_missing};
use crate::project::beside;
use crate::{Code, Error, ErrorKind, Result};

const FORMAT: i64 = 1;
const SCHEMA: &str = include_str!("schema.sql");

pub struct Ledger {
    pub(super) db: Database,
    pub(super) home: Home,
    exists: bool,
}

impl Ledger {
    /// Creates nothing: where there is no ledger yet, this one is empty and knows no agent.
    pub fn open(home: &Home) -> Result<Self> {
        let (path, timeout) = (home.database(), home.config.lock_timeout);
        let exists = unless_missing(path.metadata()).at("inspect", path)?.is_some();
        let db = if exists {
            let db = Database::open_keeping_log(path, timeout)
                .map_err(|error| unreadable(path, error))?;
            check_format(&db).map_err(|error| unreadable(path, error))?;
            db
        } else {
            let db = Database::new(Connection::open_in_memory()?, timeout)?;
            db.execute_batch(SCHEMA)?;
            db
        };
        Ok(Self { db, home: home.clone(), exists })
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Makes all the calls in `work` one transaction, with one sync.
    pub fn batch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.db.write(work)
    }

    /// Gives an empty ledger its file. That appears whole or not at all, so a file without the
    /// schema is always damage.
    pub(super) fn create(&mut self) -> Result<()> {
        if self.exists {
            return Ok(());
        }
        let (path, timeout) = (self.home.database(), self.home.config.lock_timeout);
        durable::create_private_dir(path.parent().unwrap_or(path))?;
        let _lock = Lock::exclusive(&self.home.state("ledger.lock"), timeout)?;
        if !path.exists() {
            let draft = beside(path, ".new");
            // SQLite would replay a log that a deleted ledger left behind into the new one.
            for suffix in ["-wal", "-shm", "-journal"] {
                durable::remove(&beside(path, suffix))?;
                durable::remove(&beside(&draft, suffix))?;
            }
            durable::write(&draft, b"", durable::PRIVATE)?;
            let database = Database::open(&draft, timeout)?;
            database.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
            crate::sqlite::use_wal(&database)?;
            drop(database);
            durable::rename_new(&draft, path)?;
        }
        *self = Self::open(&self.home)?;
        Ok(())
    }
}

fn check_format(db: &Database) -> Result<()> {
    match db.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        FORMAT => Ok(()),
        found if found > FORMAT => {
            Err(Error::newer_format("the ledger", found.unsigned_abs(), FORMAT.unsigned_abs()))
        }
        _ => Err(damaged("it is not a forkpress ledger")),
    }
}

const REMEDY: &str = "restore the ledger from a backup, or move it aside to start a new one";

pub(super) fn damaged(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, Code::CorruptStore, message).hint(REMEDY)
}

fn unreadable(path: &Path, error: Error) -> Error {
    match error.code {
        Code::NotADatabase | Code::CorruptDatabase => damaged(error.message),
        _ => error,
    }
    .about(path.display())
}
