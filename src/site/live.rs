//! All that forkpress asks of a running site's database, whatever engine it is on.
//!
//! States come back as SQLite snapshots, and plans go in as steps, so nothing above this knows the
//! engine. Only a repair, which mends pages, and scratch copies use [`Live`] itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::plan::{self, Lookups, Step, Verdict};
use crate::sqlite::pages::{Image, Store};
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Live};
use crate::{Code, Error, ErrorKind, Result, mysql};

pub trait LiveDatabase {
    /// A committed state that is no older than this call. Pages that `previous` has are shared with it.
    fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database>;

    /// A number that moves when anyone else commits. An engine that can tell moves it only for
    /// what bears on the [watched](Self::watch) plan, and may not notice that until it is locked.
    fn version(&self) -> Result<i64>;

    fn witness(&self) -> Result<Option<Witness>>;

    /// The highest ID that each table has handed out, by its name in lower case.
    fn counters(&self) -> Result<BTreeMap<String, i64>>;

    /// What the engine makes of a result that SQLite took. When going back, a column may stay wider.
    fn rehearse(&self, _states: [&Database; 2], _is_going_back: bool) -> Result<Verdict> {
        Ok(Verdict::default())
    }

    /// Names the plan that is to be written, by its result, to an engine that locks single rows.
    fn watch(&self, _result: &Database, _lookups: &dyn Fn() -> Result<Lookups>) -> Result<()> {
        Ok(())
    }

    /// Begins a transaction in which nobody else writes to what the plan read. Dropping `self` rolls it back.
    fn lock(&self) -> Result<()>;

    /// Ends the transaction, if there is one, and discards its writes.
    fn unlock(&self) -> Result<()>;

    /// Writes the witness, and `steps`, which lead from the last snapshot to `expected`.
    fn write(&self, steps: &[&Step], expected: &Database, witness: Option<&Witness>) -> Result<()>;

    /// Writes the witness and raises counters, by table name in lower case, with no snapshot taken.
    fn mark(&self, counters: BTreeMap<String, i64>, witness: &Witness) -> Result<()>;

    /// The state that committing now would leave.
    fn uncommitted(&self, expected: &Database) -> Result<Database>;

    fn commit(&self) -> Result<()>;

    /// Lets another thread make whatever is running fail.
    fn interrupter(&self) -> Box<dyn Fn() + Send>;

    /// Another connection, which sees what any other client would.
    fn reconnect(&self) -> Result<Box<dyn LiveDatabase>>;

    /// Makes sure that a commit whose writer died either shows now, or never will.
    fn settle_last_commit(&self) -> Result<()>;

    /// For an engine whose DDL is outside its transactions: takes away the tables, columns and
    /// indexes that the second of two states has, and the first lacks. Returns warnings.
    fn settle_schema(&self, _states: [&Database; 2]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Its real path, if it is a file on this host.
    fn file(&self) -> Option<&Path>;

    /// For the negative controls, which write as a fault in the engine would.
    #[cfg(test)]
    fn own_connection(&self) -> Option<&rusqlite::Connection> {
        None
    }
}

impl LiveDatabase for Live {
    fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database> {
        self.snapshot(store, previous)
    }

    fn version(&self) -> Result<i64> {
        self.version()
    }

    fn witness(&self) -> Result<Option<Witness>> {
        witness::read(self.connection())
    }

    fn counters(&self) -> Result<BTreeMap<String, i64>> {
        if !self.connection().table_exists(None, "sqlite_sequence")? {
            return Ok(BTreeMap::new());
        }
        let select =
            "SELECT lower(name), max(CAST(seq AS INTEGER)) FROM sqlite_sequence GROUP BY 1";
        let mut statement = self.connection().prepare(select)?;
        let rows = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn lock(&self) -> Result<()> {
        self.lock()
    }

    fn unlock(&self) -> Result<()> {
        self.unlock()
    }

    fn write(&self, steps: &[&Step], _: &Database, witness: Option<&Witness>) -> Result<()> {
        for step in steps {
            if let Some(refusal) = plan::apply(self.connection(), step)?.first() {
                let message = format!(
                    "verification failed: the site refused a change that its copy took: {}",
                    refusal.reason()
                );
                return Err(Error::new(ErrorKind::Damaged, Code::VerificationFailed, message)
                    .hint("run `forkpress integrity check --full`"));
            }
        }
        witness::write(self.connection(), witness)
    }

    fn mark(&self, counters: BTreeMap<String, i64>, witness: &Witness) -> Result<()> {
        plan::apply(self.connection(), &Step { counters, ..Step::default() })?;
        witness::write(self.connection(), Some(witness))
    }

    fn uncommitted(&self, expected: &Database) -> Result<Database> {
        self.uncommitted(&expected.image)
    }

    fn commit(&self) -> Result<()> {
        self.commit()
    }

    fn interrupter(&self) -> Box<dyn Fn() + Send> {
        let statements = self.connection().get_interrupt_handle();
        Box::new(move || statements.interrupt())
    }

    fn reconnect(&self) -> Result<Box<dyn LiveDatabase>> {
        Ok(Box::new(self.reopen()?))
    }

    fn settle_last_commit(&self) -> Result<()> {
        self.bury_unfinished_commit()
    }

    fn file(&self) -> Option<&Path> {
        Some(self.path())
    }

    #[cfg(test)]
    fn own_connection(&self) -> Option<&rusqlite::Connection> {
        Some(self.connection())
    }
}

impl LiveDatabase for mysql::Live {
    fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database> {
        self.snapshot(store, previous)
    }

    fn version(&self) -> Result<i64> {
        Ok(self.version())
    }

    fn witness(&self) -> Result<Option<Witness>> {
        self.witness()
    }

    fn counters(&self) -> Result<BTreeMap<String, i64>> {
        self.counters()
    }

    fn rehearse(&self, states: [&Database; 2], is_going_back: bool) -> Result<Verdict> {
        self.rehearse(states, is_going_back)
    }

    fn watch(&self, result: &Database, lookups: &dyn Fn() -> Result<Lookups>) -> Result<()> {
        self.watch(result, lookups()?)
    }

    fn lock(&self) -> Result<()> {
        self.lock()
    }

    fn unlock(&self) -> Result<()> {
        self.unlock()
    }

    fn write(&self, _: &[&Step], expected: &Database, witness: Option<&Witness>) -> Result<()> {
        self.write(expected, witness)
    }

    fn mark(&self, counters: BTreeMap<String, i64>, witness: &Witness) -> Result<()> {
        self.mark(&counters, witness)
    }

    fn uncommitted(&self, expected: &Database) -> Result<Database> {
        self.read_back(expected)
    }

    fn commit(&self) -> Result<()> {
        self.commit()
    }

    fn interrupter(&self) -> Box<dyn Fn() + Send> {
        self.interrupter()
    }

    fn reconnect(&self) -> Result<Box<dyn LiveDatabase>> {
        Ok(Box::new(self.reopen()?))
    }

    fn settle_last_commit(&self) -> Result<()> {
        self.settle_last_commit()
    }

    fn settle_schema(&self, [kept, other]: [&Database; 2]) -> Result<Vec<String>> {
        self.settle_schema(kept, other)
    }

    fn file(&self) -> Option<&Path> {
        None
    }
}
