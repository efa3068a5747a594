//! `metadata.sqlite`. Rows hold records as JSON, beside the columns that they are found by.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Ancestry, Branch, Operation, Record, RollbackFailure, Run, Snapshot, Status, Vacancy};
use crate::plan::{Alias, Decision};
use crate::{Code, Error, ErrorKind, Result, clock};

const FORMAT: u32 = 1;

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

/// Made by the first write, so that older metadata needs no migration to be read. It outlasts `gc`.
const VACANCIES: &str = "CREATE TABLE IF NOT EXISTS vacancies (
    child INTEGER, parent INTEGER, body TEXT NOT NULL, PRIMARY KEY (child, parent)
) STRICT";

/// A merge that renamed something: its snapshot, that one's parents, and how.
type Renaming = (i64, Vec<i64>, Vec<Alias>);

pub struct Metadata {
    pub(super) connection: Connection,
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

fn damaged(detail: impl std::fmt::Display) -> Error {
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
        let script = format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;");
        let connection = Connection::open(path).map_err(own)?;
        crate::sqlite::use_wal(&connection)
            .and_then(|()| connection.execute_batch(&script))
            .map_err(own)
    }

    pub(super) fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {FORMAT};"))?;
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
            (_, 0) => Err(damaged("it is empty")),
            (_, format) => Err(Error::newer_format(path.display(), format.into(), FORMAT.into())),
        }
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

    pub fn ancestry(&self) -> Result<Ancestry> {
        let edges: Vec<Vec<(i64, i64)>> =
            self.select("SELECT json_group_array(json_array(child, parent)) FROM edges", [])?;
        Ok(Ancestry::new(edges.concat()))
    }

    /// Oldest first.
    pub fn aliases(&self) -> Result<Vec<Renaming>> {
        self.select("SELECT aliases FROM snapshots WHERE aliases IS NOT NULL ORDER BY id", [])
    }

    pub fn vacancies(&self) -> Result<Vec<Vacancy>> {
        if !self.connection.table_exists(None, "vacancies").map_err(own)? {
            return Ok(Vec::new());
        }
        self.select("SELECT json_array(child, parent, json(body)) FROM vacancies", [])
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
            changeset: None,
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

    /// Each completed undo, with the merge that it took back.
    pub fn undone(&self) -> Result<Vec<(Run, Run)>> {
        self.select(
            "SELECT json_array(json(undo.body), json(merge.body)) FROM runs AS undo JOIN runs AS merge ON merge.id = undo.undoes \
             WHERE undo.undoes IS NOT NULL AND undo.body ->> 'status' = 'completed' ORDER BY undo.id",
            [],
        )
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
        self.transaction(|| {
            self.execute(VACANCIES, [])?;
            records.iter().try_for_each(|record| self.put_record(record))
        })
    }

    fn put_record(&self, record: &Record) -> Result<()> {
        let (run, completed) = (&record.run, record.run.status == Status::Completed);
        // A new branch is recorded before it is shown, and showing it can fail.
        if !completed && self.run(run.id)?.is_some_and(|old| old.status == Status::Completed) {
            for snapshot in &record.snapshots {
                self.execute("DELETE FROM edges WHERE child = ?", [snapshot.id])?;
                self.execute("DELETE FROM vacancies WHERE child = ?", [snapshot.id])?;
                self.execute("DELETE FROM snapshots WHERE id = ?", [snapshot.id])?;
            }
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
        for snapshot in snapshots {
            let aliases = (!snapshot.aliases.is_empty()).then_some((
                snapshot.id,
                snapshot.keeper_first(),
                &snapshot.aliases,
            ));
            let aliases = aliases.as_ref().map(to_json).transpose()?;
            self.execute(
                "REPLACE INTO snapshots VALUES (?, ?, ?)",
                (snapshot.id, to_json(snapshot)?, aliases),
            )?;
            for parent in &snapshot.parents {
                self.execute("REPLACE INTO edges VALUES (?, ?)", [snapshot.id, *parent])?;
            }
            for (child, parent, ids) in snapshot.vacancies() {
                self.execute(
                    "REPLACE INTO vacancies VALUES (?, ?, ?)",
                    (child, parent, to_json(&ids)?),
                )?;
            }
        }
        if !decisions.is_empty() {
            self.execute("REPLACE INTO decisions VALUES (?, ?)", (run.id, to_json(decisions)?))?;
        }
        if let Some(undone) = run.undoes.map_or(Ok(None), |id| self.run(id))? {
            self.execute(
                "DELETE FROM edges WHERE child = ? AND parent = ?",
                (undone.after, undone.merged),
            )?;
            self.execute("UPDATE snapshots SET aliases = NULL WHERE id = ?", [undone.after])?;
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
