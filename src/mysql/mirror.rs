//! Brings a snapshot up to date with the server, and writes only what differs.
//!
//! Every row is received and compared. A server's checksums and update times can miss a change.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::cells::Twin;
use super::definition::{Definition, Definitions, Storage};
use super::driver::{self, Description, is_mirrored};
use super::session::Session;
use super::{Server, catalog, counters, uncarried};
use crate::error::IoContext;
use crate::progress::Task;
use crate::sqlite::pages::Store;
use crate::sqlite::sql::{placeholders, quote, quote_all};
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{self, Database, Schema, Scratch, Value};
use crate::{Code, Error, Result};

/// A database without tables, in WAL mode.
pub fn empty(store: &Arc<Store>) -> Result<Database> {
    let folder = tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?;
    let path = folder.path().join("empty.sqlite");
    sqlite::use_wal(&Connection::open(&path)?)?;
    sqlite::Live::open(&path, std::time::Duration::ZERO)?.snapshot(store, None)
}

/// The site's tables: those that it has by name, and those that `known` has already.
pub fn own_tables(session: &Session, server: &Server, known: &Database) -> Result<Definitions> {
    let mut all = catalog::of_server(session)?;
    all.retain(|it| server.own.is_some() || !server.settings.skip_tables.contains(&it.name));
    let own = server.own_tables(&all.iter().map(|it| it.name.as_str()).collect());
    let is_known = |name: &str| known.schema.table(name).is_some_and(|it| it.name == name);
    let own = Vec::from_iter(all.iter().filter(|it| own.contains(&*it.name) || is_known(&it.name)));
    let tables = catalog::by_name(own.iter().copied().cloned());
    match own.iter().find(|it| tables[&it.name.to_ascii_lowercase()].name != it.name) {
        Some(Definition { name, .. }) => {
            let message =
                format!("{server} has {name}, and a table whose name differs only in case");
            Err(Error::failed(Code::UnsupportedSchema, message)
                .hint("rename the one that the site does not use"))
        }
        None => Ok(tables),
    }
}

/// The session is in a transaction, so all tables and the `witness` are of one moment.
#[tracing::instrument(level = "debug", name = "read_server", skip_all)]
pub fn refresh(
    session: &Session,
    server: &Server,
    tables: &Definitions,
    previous: &Database,
    witness: Option<&Witness>,
) -> Result<Database> {
    let scratch = Scratch::of(previous)?;
    let (connection, task) =
        (&scratch.connection, Task::begin("Reading tables", tables.len() as u64));
    connection.execute_batch("PRAGMA cache_size = -8000; PRAGMA threads = 2")?;
    driver::install(connection)?;
    let described = catalog::of_mirror(connection)?;
    let known = BTreeSet::from_iter(previous.schema.tables.keys().chain(described.keys()));
    for table in known.into_iter().filter(|it| is_mirrored(it) && !tables.contains_key(*it)) {
        connection.execute(&format!("DROP TABLE IF EXISTS {}", quote(table)), [])?;
        Description { connection, table }.forget()?;
    }
    for (name, definition) in tables {
        let (copy, old) = (Copy { session, connection, definition }, described.get(name));
        let kept =
            previous.schema.table(name).filter(|_| old.is_some_and(|it| it.is_like(definition)));
        if !kept.map_or(Ok(false), |it| copy.update(&Twin::new(definition, it)?, previous))? {
            Description { connection, table: &definition.name }.update(old, definition)?;
            copy.replace(name)?;
        }
        task.advance(1);
    }
    let (schema, stored) = (Schema::read(connection)?, counters::read(session)?);
    for (name, table) in
        schema.tables.iter().filter(|(it, table)| table.autoincrement && is_mirrored(it))
    {
        let last = format!(
            "SELECT coalesce(max({}), 0) FROM {}",
            quote(&table.key[0]),
            quote(&table.name)
        );
        let last: i64 = connection.query_row(&last, [], |row| row.get(0))?;
        let counter = stored.get(&tables[name].name).map_or(last, |it| last.max(*it));
        if sqlite::counter(connection, table)? != counter {
            connection.execute("DELETE FROM sqlite_sequence WHERE lower(name) = ?", [name])?;
            connection
                .execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (&table.name, counter))?;
        }
    }
    if let Some(own) = &server.own {
        for new in uncarried::find(session, tables)?.difference(&own.inherited) {
            uncarried::note(connection, new)?;
        }
    }
    if witness::read(connection)?.as_ref() != witness {
        witness::write(connection, witness)?;
    }
    scratch.finish()
}

pub fn digest(cells: &[Value]) -> u128 {
    let mut hasher = Digest(twox_hash::XxHash3_128::new());
    cells.hash(&mut hasher);
    hasher.0.finish_128()
}

struct Digest(twox_hash::XxHash3_128);

impl std::hash::Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finish_128() as u64
    }
}

/// One table on its way into the mirror.
struct Copy<'a> {
    session: &'a Session,
    connection: &'a Connection,
    definition: &'a Definition,
}

type Rows<'a> = &'a mut dyn Iterator<Item = Vec<Value>>;

impl Copy<'_> {
    fn stream<T>(&self, twin: &Twin<'_>, consume: impl FnOnce(Rows<'_>) -> Result<T>) -> Result<T> {
        let order =
            has_numbered_key(twin).then(|| format!("ORDER BY {}", twin.names(&twin.layout.key)));
        let (columns, order) = (twin.selection("", &twin.all()), order.unwrap_or_default());
        let select = format!("SELECT {columns} FROM {} {order}", twin.name);
        self.session.stream(&select, twin.decoder(&twin.all()), consume)
    }

    /// Makes the table anew, from the description that the mirror has by now.
    fn replace(&self, name: &str) -> Result<()> {
        let described = &catalog::of_mirror(self.connection)?[name];
        let fill = |is_exact| {
            self.connection.execute(&format!("DROP TABLE IF EXISTS {}", quote(name)), [])?;
            self.connection.execute(&driver::table(described, is_exact), [])?;
            let schema = Schema::read(self.connection)?;
            let twin = Twin::new(self.definition, &schema.tables[name])?;
            let mut insert = self.connection.prepare(&insertion("INSERT OR IGNORE", &twin))?;
            let lost = self.stream(&twin, |rows| {
                rows.map(|row| Ok(1 - insert.execute(params_from_iter(&row))?))
                    .sum::<Result<usize>>()
            })?;
            Ok::<_, Error>(lost == 0 && self.add_objects(described)?)
        };
        if fill(false)? || fill(true)? {
            return Ok(());
        }
        let message = format!(
            "{} has rows that SQLite cannot tell apart by their keys",
            self.definition.name
        );
        Err(Error::failed(Code::UnsupportedSchema, message)
            .hint("make its AUTO_INCREMENT column unique"))
    }

    /// False if a unique index would not take the rows.
    fn add_objects(&self, described: &Definition) -> Result<bool> {
        // A scratch copy cannot take back a statement that fails, so this is found out first.
        let has_text = |name: &String| {
            described.column(name).is_some_and(|it| it.storage() != Storage::Integer)
        };
        for index in described.indexes.iter().filter(|it| it.is_unique) {
            let columns = Vec::from_iter(index.parts.iter().map(|it| it.column.clone()));
            let filled =
                Vec::from_iter(columns.iter().map(|it| quote(it) + " NOTNULL")).join(" AND ");
            let (table, terms) = (quote(&described.name), quote_all(&columns));
            let repeats = format!(
                "SELECT 1 FROM {table} WHERE {filled} GROUP BY {terms} HAVING count(*) > 1"
            );
            if columns.iter().any(has_text) && self.connection.prepare(&repeats)?.exists([])? {
                return Ok(false);
            }
        }
        for (_, sql) in driver::objects(described) {
            self.connection.execute(&sql, [])?;
        }
        Ok(true)
    }

    /// False if the table's keys in the mirror confuse rows that the server keeps apart.
    fn update(&self, twin: &Twin<'_>, previous: &Database) -> Result<bool> {
        let (count, has_written) = match has_numbered_key(twin) {
            true => self.stream(twin, |rows| self.update_in_order(twin, previous, rows))?,
            false => self.stream(twin, |rows| self.update_by_digest(twin, previous, rows))?,
        };
        // A row that `REPLACE` pushed out has changed too, and comes back at its own turn.
        let select = format!("SELECT count(*) FROM {}", quote(&twin.table.name));
        Ok(!has_written
            || self.connection.query_row(&select, [], |row| row.get::<_, i64>(0))? == count)
    }

    fn update_in_order(
        &self,
        twin: &Twin<'_>,
        previous: &Database,
        rows: Rows<'_>,
    ) -> Result<(i64, bool)> {
        let (table, key) = (quote(&twin.table.name), &twin.layout.key);
        let (columns, order) = (quote_all(twin.layout.names()), quote_all(&twin.table.key));
        let mut select = previous
            .connection
            .prepare(&format!("SELECT {columns} FROM {table} ORDER BY {order}"))?;
        let mut put = self.connection.prepare(&insertion("REPLACE", twin))?;
        let mut delete = self.connection.prepare(&format!(
            "DELETE FROM {table} WHERE ({order}) = ({})",
            placeholders(key.len())
        ))?;
        let (mut stored, mut count, mut has_written) = (select.raw_query(), 0, false);
        let mut rows = rows.inspect(|_| count += 1).peekable();
        while let Some(old) = stored.next()? {
            let own = |at: &usize| old.get_ref_unwrap(*at).as_i64().ok();
            let place = |row: &Vec<Value>| {
                key.iter().map(|at| row[*at].as_integer()).cmp(key.iter().map(own))
            };
            let is_same = |row: &Vec<Value>| {
                row.iter().enumerate().all(|(at, it)| old.get_ref_unwrap(at) == ValueRef::from(it))
            };
            let mut is_kept = false;
            while let Some(row) = rows.next_if(|row| place(row).is_le()) {
                is_kept |= place(&row).is_eq();
                if !is_same(&row) {
                    has_written |= put.execute(params_from_iter(&row))? > 0;
                }
            }
            if !is_kept {
                has_written |= delete.execute(params_from_iter(key.iter().map(own)))? > 0;
            }
        }
        for row in rows {
            has_written |= put.execute(params_from_iter(&row))? > 0;
        }
        Ok((count, has_written))
    }

    /// For keys that the two sort differently, and for tables without one.
    fn update_by_digest(
        &self,
        twin: &Twin<'_>,
        previous: &Database,
        rows: Rows<'_>,
    ) -> Result<(i64, bool)> {
        let (table, rowid) =
            (quote(&twin.table.name), twin.table.rowid.as_deref().unwrap_or("rowid"));
        let (mut stored, mut last) = (HashMap::<u128, Vec<i64>>::new(), 0);
        sqlite::diff::Reader::new(previous, &twin.table.name, &twin.layout)?.each(|row| {
            last = last.max(row.rowid.unwrap_or(0));
            stored.entry(digest(&row.cells)).or_default().extend(row.rowid);
            Ok(())
        })?;
        let (columns, marks) =
            (quote_all(twin.layout.names()), placeholders(twin.columns.len() + 1));
        let mut put = self
            .connection
            .prepare(&format!("REPLACE INTO {table} ({columns}, {rowid}) VALUES ({marks})"))?;
        let (mut count, mut has_written) = (0, false);
        for mut row in rows {
            count += 1;
            if stored.get_mut(&digest(&row)).and_then(Vec::pop).is_none() {
                // No rowid is used twice, so the deletes below find only old rows.
                last += 1;
                row.push(Value::Integer(last));
                has_written |= put.execute(params_from_iter(&row))? > 0;
            }
        }
        let mut delete =
            self.connection.prepare(&format!("DELETE FROM {table} WHERE {rowid} = ?"))?;
        for gone in stored.into_values().flatten() {
            has_written |= delete.execute([gone])? > 0;
        }
        Ok((count, has_written))
    }
}

fn has_numbered_key(twin: &Twin<'_>) -> bool {
    let key = &twin.layout.key;
    !key.is_empty() && key.iter().all(|at| twin.columns[*at].storage() == Storage::Integer)
}

fn insertion(verb: &str, twin: &Twin<'_>) -> String {
    let (table, columns) = (quote(&twin.table.name), quote_all(twin.layout.names()));
    format!("{verb} INTO {table} ({columns}) VALUES ({})", placeholders(twin.columns.len()))
}
