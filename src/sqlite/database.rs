//! A state of a database, readable both by SQL and page by page.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags};

use super::pages::{Image, Overlay};
use super::sql::quote;
use super::{Schema, Table, Value, ffi, query_rows};
use crate::Result;

/// Cheap to clone.
#[derive(Clone)]
pub struct Database {
    pub connection: Rc<Connection>,
    pub image: Arc<Image>,
    pub schema: Rc<Schema>,
}

impl Database {
    /// Opens `image` read-only.
    pub fn open(image: Arc<Image>) -> Result<Self> {
        let storage = Rc::new(Overlay::new(Arc::clone(&image)));
        let connection = ffi::open(storage, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        configure(&connection)?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -1000")?;
        Self::over(Rc::new(connection), image)
    }

    pub(super) fn over(connection: Rc<Connection>, image: Arc<Image>) -> Result<Self> {
        Ok(Self { schema: Schema::read(&connection)?, connection, image })
    }

    pub fn query(&self, sql: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>> {
        query_rows(&self.connection, sql, parameters)
    }

    /// The first value of a query's first row.
    pub fn value(&self, sql: &str, parameters: &[Value]) -> Result<Option<Value>> {
        Ok(self.query(sql, parameters)?.into_iter().flatten().next())
    }

    /// By the table's name in lower case.
    pub fn counters(&self) -> Result<BTreeMap<String, i64>> {
        let tables = self.schema.tables.iter().filter(|(_, table)| table.autoincrement);
        tables
            .map(|(name, table)| Ok((name.clone(), super::counter(&self.connection, table)?)))
            .collect()
    }

    /// The highest ID in a table that is keyed by its rowid.
    pub fn last_id(&self, table: &Table) -> Result<Option<i64>> {
        let select = format!("SELECT max({}) FROM {}", quote(&table.key[0]), quote(&table.name));
        Ok(self.value(&select, &[])?.and_then(|id| id.as_integer()))
    }

    /// Those of `range` that are in use, in a table that is keyed by its rowid.
    pub fn ids(&self, table: &Table, range: RangeInclusive<i64>) -> Result<Vec<i64>> {
        let (key, table) = (quote(&table.key[0]), quote(&table.name));
        let select = format!("SELECT {key} FROM {table} WHERE {key} BETWEEN ? AND ?");
        let mut statement = self.connection.prepare_cached(&select)?;
        let ids = statement.query_map(range.into_inner(), |row| row.get(0))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    /// In all its tables.
    pub fn count_rows(&self) -> Result<usize> {
        let count = |name: &String| {
            let count = self.value(&format!("SELECT count(*) FROM {}", quote(name)), &[])?;
            Ok(count.and_then(|count| count.as_integer()).unwrap_or(0) as usize)
        };
        self.schema.tables.keys().map(count).sum()
    }

    pub fn user_version(&self) -> Result<i32> {
        pragma(&self.connection, "user_version")
    }
}

/// A private, writable copy of a database. It costs only the pages that are written.
pub struct Scratch {
    pub connection: Connection,
    overlay: Rc<Overlay>,
}

impl Scratch {
    /// Starts in a transaction. There is no journal: after failed DDL, drop the copy.
    pub fn of(database: &Database) -> Result<Self> {
        let overlay = Rc::new(Overlay::new(Arc::clone(&database.image)));
        let connection = ffi::open(overlay.clone(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        configure(&connection)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -2000; BEGIN")?;
        Ok(Self { connection, overlay })
    }

    pub fn finish(self) -> Result<Database> {
        self.connection.execute_batch("COMMIT")?;
        drop(self.connection);
        Database::open(self.overlay.freeze()?)
    }
}

/// Triggers and cascades already ran where a change was first made. Their effects are part of
/// the change, and must not happen twice.
pub(super) fn configure(connection: &Connection) -> Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    super::add_driver_functions(connection)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA cache_size = -8000")?)
}

/// The switch commits only after it has returned its row. `execute_batch` stops at that row, and
/// would miss a failure.
pub fn use_wal(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma(None, "journal_mode", "WAL", |_| Ok(()))
}

pub(super) fn pragma<T: FromSql>(connection: &Connection, name: &str) -> Result<T> {
    Ok(connection.pragma_query_value(None, name, |row| row.get(0))?)
}
