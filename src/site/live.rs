//! All that forkpress asks of a running site's database, whatever engine it is on.
//!
//! States come back as SQLite snapshots, and plans go in as steps, so nothing above this knows the
//! engine. Only a repair, which mends pages, and scratch copies use [`Live`] itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::Result;
use crate::plan::{self, Refusal, Step};
use crate::sqlite::pages::{Image, Store};
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Live};

pub trait LiveDatabase {
    /// A committed state that is no older than this call. Pages that `previous` has are shared with it.
    fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database>;

    /// A number that moves when anyone else commits.
    fn version(&self) -> Result<i64>;

    fn witness(&self) -> Result<Option<Witness>>;

    /// The highest ID that each table has handed out, by its name in lower case.
    fn counters(&self) -> Result<BTreeMap<String, i64>>;

    /// Begins a transaction in which nobody else writes. Dropping `self` rolls it back.
    fn lock(&self) -> Result<()>;

    /// Ends the transaction, if there is one, and discards its writes.
    fn unlock(&self) -> Result<()>;

    /// If anything is refused, the transaction must not be committed.
    fn write(&self, step: &Step) -> Result<Vec<Refusal>>;

    fn write_witness(&self, witness: Option<&Witness>) -> Result<()>;

    /// The state that committing now would leave, once the witness is written.
    fn uncommitted(&self, expected: &Arc<Image>) -> Result<Database>;

    fn commit(&self) -> Result<()>;

    /// Lets another thread make whatever is running fail.
    fn interrupter(&self) -> Box<dyn Fn() + Send>;

    /// Another connection, which sees what any other client would.
    fn reconnect(&self) -> Result<Box<dyn LiveDatabase>>;

    /// Makes sure that a commit whose writer died either shows now, or never will.
    fn settle_last_commit(&self) -> Result<()>;

    /// Its real path, if it is a file on this host.
    fn file(&self) -> Option<&Path>;

    /// For the negative controls, which write as a fault in the engine would.
    #[cfg(test)]
    fn own_connection(&self) -> &rusqlite::Connection;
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

    fn write(&self, step: &Step) -> Result<Vec<Refusal>> {
        plan::apply(self.connection(), step)
    }

    fn write_witness(&self, witness: Option<&Witness>) -> Result<()> {
        witness::write(self.connection(), witness)
    }

    fn uncommitted(&self, expected: &Arc<Image>) -> Result<Database> {
        self.uncommitted(expected)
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
    fn own_connection(&self) -> &rusqlite::Connection {
        self.connection()
    }
}
