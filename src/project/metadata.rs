//! `metadata.sqlite`. Rows hold records as JSON, beside the columns that they are found by.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Branch, Operation, Record, RollbackFailure, Run, Snapshot, Status};
use crate::durable::failpoint;
use crate::plan::Decision;
use crate::{Code, Error, ErrorKind, Result, clock};

const FORMAT: u32 = 2;

/// Format 1. A new project starts with it too, so that the two cannot drift apart.
const SCHEMA: &str = "
    CREATE TABLE branches (name TEXT PRIMARY KEY COLLATE NOCASE, body TEXT NOT NULL) STRICT;
    -- gc clears the body of a snapshot whose data it drops. Its place in the graph stays.
    CREATE TABLE snapshots (id INTEGER PRIMARY KEY, body TEXT, aliases TEXT) STRICT;
    CREATE INDEX snapshots_with_aliases ON snapshots (id) WHERE aliases IS NOT NULL;
    CREATE TABLE edges (child INTEGER, parent INTEGER, PRIMARY KEY (child, parent)) STRICT, WITHOUT ROWID;
    CREATE TABLE band_tops (name TEXT PRIMARY KEY, top INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE runs (id INTEGER PRIMARY KEY, body TEXT NOT NULL, undoes INTEGER) STRICT;
    CREATE INDEX undo_runs ON runs (undoes) WHERE undoes IS NOT NULL;
    CREATE TABLE decisions (run INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE conflicts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        origin TEXT NOT NULL, target TEXT NOT NULL, key TEXT NOT NULL, fingerprint TEXT NOT NULL,
        first_run INTEGER NOT NULL, last_run INTEGER NOT NULL, open INTEGER NOT NULL, body TEXT NOT NULL,
        UNIQUE (origin, target, key, fingerprint)
    ) STRICT;
    CREATE TABLE resolutions (id INTEGER PRIMARY KEY, conflict INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
    CREATE INDEX resolutions_by_conflict ON resolutions (conflict);
    CREATE TABLE rollback_failures (body TEXT NOT NULL) STRICT;
";

/// From format 1 to 2. In format 1, an undo deleted its merge's edge and renamings.
const UPGRADE: &str = "
    CREATE TABLE IF NOT EXISTS vacancies (
        child INTEGER, parent INTEGER, body TEXT NOT NULL, PRIMARY KEY (child, parent)
    ) STRICT;
    -- How a snapshot differed from its first parent, for when gc has dropped the data of either.
    CREATE TABLE logs (snapshot INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE INDEX partial_runs ON runs (id)
        WHERE body -> '$.selection.only[0]' IS NOT NULL OR body -> '$.selection.except[0]' IS NOT NULL;
    INSERT OR IGNORE INTO edges SELECT body ->> 'after', body ->> 'merged' FROM runs
        WHERE body ->> 'operation' = 'merge' AND body ->> 'status' = 'completed';
    ALTER TABLE edges ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
    UPDATE edges SET position = 1
        WHERE parent < (SELECT max(parent) FROM edges AS other WHERE other.child = edges.child);
    UPDATE snapshots SET aliases = json_array(
        id, iif(aliases ->> '$[1][1]' > aliases ->> '$[1][0]', 'target', 'source'), aliases -> '$[2]'
    ) WHERE aliases IS NOT NULL;
    UPDATE snapshots SET aliases = json_array(id, body ->> 'yielder', body -> 'aliases')
        WHERE json_array_length(body, '$.aliases') > 0;
";

pub struct Metadata {
    pub(super) connection: Connection,
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub(super) fn damaged(detail: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Damaged,
        Code::CorruptStore,
        format!("the project's metadata is damaged: {detail}"),
    )
    .hint("run `forkpress integrity repair`")
}

/// Keeps errors in the metadata from reading like errors in a site's database.
fn own(error: impl Into<Error>) -> Error {
    match error.into() {
        error
            if matches!(error.code, Code::CorruptDatabase | Code::NotADatabase | Code::Sqlite) =>
        {
            damaged(error)
        }
        error => error.about("metadata.sqlite"),
    }
}

impl Metadata {
    pub fn create(path: &Path) -> Result<()> {
        let script = format!("BEGIN; {SCHEMA} {UPGRADE} PRAGMA user_version = {FORMAT}; COMMIT;");
        let connection = Connection::open(path).map_err(own)?;
        crate::sqlite::use_wal(&connection)
            .and_then(|()| connection.execute_batch(&script))
            .map_err(own)
    }

    pub(super) fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(&format!("{SCHEMA} {UPGRADE} PRAGMA user_version = {FORMAT};"))?;
        Ok(Self { connection })
    }

    pub fn open(path: &Path, timeout: Duration) -> Result<Self> {
        if !path.exists() {
            return Err(damaged(format_args!("{} is missing", path.display())));
        }
        let connect = || {
            let connection = Connection::open_with_flags(
                path,
                OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            connection.busy_timeout(timeout)?;
            connection.execute_batch("PRAGMA synchronous = FULL")?;
            let format: u32 =
                connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok::<_, rusqlite::Error>((connection, format))
        };
        match connect().map_err(own)? {
            (connection, FORMAT) => Ok(Self { connection }),
            (connection, 1) => Self { connection }.upgraded(),
            (_, 0) => Err(damaged("it is empty")),
            (_, format) => Err(Error::newer_format(path.display(), format.into(), FORMAT.into())),
        }
    }

    fn upgraded(self) -> Result<Self> {
        self.transaction(|| {
            // Another process may have been first.
            if self.select::<u32>("SELECT user_version || '' FROM pragma_user_version", [])? == [1]
            {
                let script = format!("{UPGRADE} PRAGMA user_version = {FORMAT}");
                self.connection.execute_batch(&script).map_err(own)?;
            }
            failpoint::before("metadata-commit")
        })?;
        Ok(self)
    }

    /// The JSON in the first column of each row.
    pub(super) fn select<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(own)?;
        let rows = statement.query_map(parameters, |row| row.get::<_, String>(0)).map_err(own)?;
        rows.map(|json| serde_json::from_str(&json.map_err(own)?).map_err(damaged)).collect()
    }

    pub(super) fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(parameters))
            .map(drop)
            .map_err(own)
    }

    pub(super) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = rusqlite::Transaction::new_unchecked(
            &self.connection,
            rusqlite::TransactionBehavior::Immediate,
        )
        .map_err(own)?;
        let value = work()?;
        transaction.commit().map_err(own)?;
        Ok(value)
    }

    /// `main` first.
    pub fn branches(&self) -> Result<Vec<Branch>> {
        self.select("SELECT body FROM branches ORDER BY name != 'main', name", [])
    }

    /// The name may be in any case.
    pub fn branch(&self, name: &str) -> Result<Option<Branch>> {
        Ok(self.select("SELECT body FROM branches WHERE name = ?", [name])?.pop())
    }

    /// `None` if `gc` has dropped it.
    pub fn find_snapshot(&self, id: i64) -> Result<Option<Snapshot>> {
        Ok(self.select("SELECT body FROM snapshots WHERE id = ? AND body IS NOT NULL", [id])?.pop())
    }

    pub fn snapshot(&self, id: i64) -> Result<Snapshot> {
        self.find_snapshot(id)?.ok_or_else(|| damaged(format_args!("snapshot {id} is missing")))
    }

    /// Those whose data is kept.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.select("SELECT body FROM snapshots WHERE body IS NOT NULL ORDER BY id", [])
    }

    pub fn band_tops(&self) -> Result<BTreeMap<String, i64>> {
        Ok(self
            .select("SELECT json_group_object(name, top) FROM band_tops", [])?
            .pop()
            .unwrap_or_default())
    }

    fn next_id(&self, table: &str) -> Result<i64> {
        let last = self
            .select(&format!("SELECT CAST(coalesce(max(id), 0) AS TEXT) FROM {table}"), [])?
            .pop();
        Ok(last.unwrap_or(0i64) + 1)
    }

    pub fn next_snapshot_id(&self) -> Result<i64> {
        self.next_id("snapshots")
    }

    pub fn next_run_id(&self) -> Result<i64> {
        self.next_id("runs")
    }

    /// A run that is not recorded yet. Its id is free for as long as the project lock is held.
    pub fn new_run(&self, operation: Operation, source: Option<&str>, target: &str) -> Result<Run> {
        Ok(Run {
            id: self.next_run_id()?,
            operation,
            status: Status::Pending,
            source: source.map(String::from),
            target: target.into(),
            started_at: clock::now(),
            changes: Default::default(),
            before: None,
            after: None,
            merged: None,
            undoes: None,
            at: None,
            without_personal_data: false,
            changeset: None,
            selection: Default::default(),
            commit: None,
            error: None,
        })
    }

    pub fn run(&self, id: i64) -> Result<Option<Run>> {
        Ok(self.select("SELECT body FROM runs WHERE id = ?", [id])?.pop())
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.select("SELECT body FROM runs ORDER BY id DESC", [])
    }

    /// Oldest first.
    pub fn runs_after(&self, id: i64) -> Result<Vec<Run>> {
        self.select("SELECT body FROM runs WHERE id > ? ORDER BY id", [id])
    }

    pub fn decisions(&self, run: i64) -> Result<Vec<Decision>> {
        Ok(self
            .select("SELECT body FROM decisions WHERE run = ?", [run])?
            .pop()
            .unwrap_or_default())
    }

    pub fn rollback_failures(&self) -> Result<Vec<RollbackFailure>> {
        self.select("SELECT body FROM rollback_failures", [])
    }

    pub fn add_rollback_failure(&self, failure: &RollbackFailure) -> Result<()> {
        self.execute("INSERT INTO rollback_failures VALUES (?)", [to_json(failure)?])
    }

    pub(super) fn put_run(&self, run: &Run) -> Result<()> {
        self.execute("REPLACE INTO runs VALUES (?, ?, ?)", (run.id, to_json(run)?, run.undoes))
    }

    /// Makes the metadata say that the run ended as its status says, in one transaction, whatever
    /// it said about that run before.
    pub fn settle(&self, record: &Record) -> Result<()> {
        self.settle_all(std::slice::from_ref(record))
    }

    pub fn settle_all(&self, records: &[Record]) -> Result<()> {
        self.transaction(|| records.iter().try_for_each(|record| self.put_record(record)))
    }

    fn put_record(&self, record: &Record) -> Result<()> {
        let (run, completed) = (&record.run, record.run.status == Status::Completed);
        // A new branch is recorded before it is shown, and showing it can fail.
        if !completed && self.run(run.id)?.is_some_and(|old| old.status == Status::Completed) {
            record.snapshots.iter().try_for_each(|snapshot| self.remove_snapshot(snapshot.id))?;
        }
        self.put_run(run)?;
        for (table, top) in &record.band_tops {
            let raise = "INSERT INTO band_tops VALUES (?1, ?2) ON CONFLICT DO UPDATE SET top = max(top, ?2)";
            self.execute(raise, (table, top))?;
        }
        for change in &record.branches {
            for branch in change.before.iter().chain(&change.after) {
                self.execute("DELETE FROM branches WHERE name = ?", [&branch.name])?;
            }
            if let Some(branch) = if completed { &change.after } else { &change.before } {
                self.execute(
                    "INSERT INTO branches VALUES (?, ?)",
                    (&branch.name, to_json(branch)?),
                )?;
            }
        }
        if completed { self.complete(record) } else { Ok(()) }
    }

    fn complete(&self, Record { run, snapshots, decisions, .. }: &Record) -> Result<()> {
        snapshots.iter().try_for_each(|snapshot| self.put_snapshot(snapshot))?;
        if !decisions.is_empty() {
            self.execute("REPLACE INTO decisions VALUES (?, ?)", (run.id, to_json(decisions)?))?;
        }
        match run.operation {
            Operation::Merge | Operation::Undo => self.close_conflicts(run),
            Operation::Push | Operation::Repair => Ok(()),
            _ => self.execute(
                "UPDATE conflicts SET open = 0 WHERE open AND ? IN (origin, target)",
                [&run.target],
            ),
        }
    }

    /// Forgets the data of these snapshots, and the details of these runs.
    pub fn prune(&self, snapshots: &[i64], runs: &[i64]) -> Result<()> {
        let (snapshots, runs) = (to_json(&snapshots)?, to_json(&runs)?);
        let listed = "IN (SELECT value FROM json_each(?))";
        self.transaction(|| {
            self.execute(
                &format!("UPDATE snapshots SET body = NULL WHERE id {listed}"),
                [&snapshots],
            )?;
            self.execute(&format!("DELETE FROM decisions WHERE run {listed}"), [&runs])?;
            self.execute(
                &format!("DELETE FROM conflicts WHERE NOT open AND last_run {listed}"),
                [&runs],
            )
        })
    }
}
