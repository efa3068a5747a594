//! A connection, with transactions that nest and that share the write lock fairly.

use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};

use crate::Result;
use crate::sqlite::kept_log;

const EXISTING: OpenFlags =
    OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// SQLite's own back-off sleeps up to 100 ms, and so would miss the gaps between a reaper's batches.
const LOCK_POLL: Duration = Duration::from_millis(1);

pub struct Database {
    connection: Connection,
    lock_timeout: Duration,
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Database {
    /// Opens a file that exists.
    pub fn open(path: &Path, lock_timeout: Duration) -> Result<Self> {
        Self::new(Connection::open_with_flags(path, EXISTING)?, lock_timeout)
    }

    /// Like [`Self::open`], but leaves the file of the write-ahead log for the next process.
    pub fn open_keeping_log(path: &Path, lock_timeout: Duration) -> Result<Self> {
        let connection = Connection::open_with_flags_and_vfs(path, EXISTING, kept_log::vfs())?;
        Self::new(connection, lock_timeout)
    }

    pub fn new(connection: Connection, lock_timeout: Duration) -> Result<Self> {
        connection.busy_timeout(lock_timeout)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
        Ok(Self { connection, lock_timeout })
    }

    /// Runs `work` on one snapshot, without the write lock.
    pub fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_autocommit() {
            return work();
        }
        self.run("BEGIN", [])?;
        self.finish(work(), "COMMIT", "ROLLBACK")
    }

    /// Runs `work` under the write lock: all of it is on disk afterwards, or none of it.
    pub fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.write_within(self.lock_timeout, work)
    }

    pub fn write_within<T>(&self, wait: Duration, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_autocommit() {
            self.run("SAVEPOINT part", [])?;
            return self.finish(work(), "RELEASE part", "ROLLBACK TO part; RELEASE part");
        }
        let start = Instant::now();
        self.busy_timeout(LOCK_POLL)?;
        let begun = loop {
            match self.execute_batch("BEGIN IMMEDIATE") {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && start.elapsed() < wait => {}
                outcome => break outcome,
            }
        };
        self.busy_timeout(self.lock_timeout)?;
        begun?;
        self.finish(work(), "COMMIT", "ROLLBACK")
    }

    fn finish<T>(&self, outcome: Result<T>, keep: &str, undo: &str) -> Result<T> {
        let outcome = outcome.and_then(|value| self.run(keep, []).map(|_| value));
        // After a full disk or an I/O error, SQLite has rolled back by itself.
        if outcome.is_err() && !self.is_autocommit() {
            self.execute_batch(undo)?;
        }
        outcome
    }

    /// Returns how many rows changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    pub fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        convert: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(sql, params, |row| convert(row).map(|item| items.push(item)))?;
        Ok(items)
    }

    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| Ok(row.get(0)?))
    }

    /// The value of a query that gives one row at most.
    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.column(sql, params)?.pop())
    }
}
