//! Copies every row that can be trusted out of a damaged database into a new one, and fills the
//! holes from a snapshot. Indexes are derived, so where one disagrees with its table, the table wins.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, params_from_iter};

use crate::sqlite::diff::Reader;
use crate::sqlite::pages::Stretch;
use crate::sqlite::sql::{placeholders, quote, quote_all};
use crate::sqlite::{Database, Layout, Row, Table, Value, counter, witness};
use crate::wording::some_of;
use crate::{Result, verify};

const BATCH: i64 = 1000;
const NAMED: usize = 50;

/// What became of the rows of one table that could not be kept as they were.
#[derive(Default)]
pub struct Loss {
    table: String,
    pub restored: usize,
    /// The rowids that could not be read, and any rows among them.
    spans: Vec<RangeInclusive<i64>>,
    /// Rows that are known to have been there, and that the snapshot cannot supply.
    gone: BTreeSet<i64>,
    /// Nothing tells which rows there were.
    is_blind: bool,
    /// Rows that were kept though an index had other values for them.
    disputed: BTreeSet<i64>,
}

impl Loss {
    /// Nothing tells a damaged index from a damaged value that it covers, so a person must look.
    pub fn doubt(&self) -> Option<String> {
        let (table, rowids) =
            (&self.table, list(self.disputed.iter().map(i64::to_string).collect()));
        (!self.disputed.is_empty()).then(|| {
            format!("{table}: an index disagreed with rowid {rowids}; the table's values are kept, so look them over")
        })
    }

    pub fn describe(&self) -> Vec<String> {
        let span = |span: &RangeInclusive<i64>| match (*span.start(), *span.end()) {
            (i64::MIN, i64::MAX) => "any row".into(),
            (i64::MIN, end) => format!("rowids up to {end}"),
            (start, i64::MAX) => format!("rowids from {start}"),
            (start, end) if start == end => format!("rowid {start}"),
            (start, end) => format!("rowids {start} to {end}"),
        };
        let (table, writes) =
            (&self.table, if self.is_blind { "inserts, edits and deletions" } else { "edits" });
        let (spans, gone) =
            (self.spans.iter().map(span).collect(), self.gone.iter().map(i64::to_string).collect());
        let lines = [
            (!self.spans.is_empty())
                .then(|| format!("{table}: {writes} since the snapshot, in {}", list(spans))),
            (!self.gone.is_empty()).then(|| format!("{table}: the rows with rowid {}", list(gone))),
        ];
        lines.into_iter().flatten().collect()
    }

    fn add_span(&mut self, span: RangeInclusive<i64>) {
        match self.spans.last_mut() {
            Some(last) if last.end().checked_add(1) == Some(*span.start()) => {
                *last = *last.start()..=*span.end()
            }
            _ => self.spans.push(span),
        }
    }
}

fn list(items: Vec<String>) -> String {
    some_of(&items[..items.len().min(NAMED)], ", ", items.len())
}

/// Writes the new database at `path`.
pub fn run(damaged: &Database, snapshot: Option<&Database>, path: &Path) -> Result<Vec<Loss>> {
    let fresh = Connection::open(path)?;
    crate::sqlite::add_driver_functions(&fresh)?;
    fresh.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    fresh.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    for setting in ["page_size", "auto_vacuum", "user_version", "application_id"] {
        let value =
            damaged.value(&format!("PRAGMA {setting}"), &[])?.and_then(|value| value.as_integer());
        fresh.pragma_update(None, setting, value.unwrap_or(0))?;
    }
    fresh.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    // Indexes come before the rows, so that a row that breaks one is refused by itself.
    let definitions = "SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL \
                       AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND name != ? ORDER BY type != 'table', rowid";
    for row in damaged.query(definitions, &[Value::text(witness::TABLE)])? {
        if damaged.schema.table(&row[0].to_string()).is_none_or(|table| table.shadow_of.is_none()) {
            fresh.execute(&row[1].to_string(), [])?;
        }
    }
    let (suspects, mut losses) = (verify::suspect_pages(damaged)?, Vec::new());
    for table in damaged.schema.tables.values() {
        // A virtual table puts rows in its shadow tables when it is made.
        fresh.execute(&format!("DELETE FROM {}", quote(&table.name)), [])?;
        let (layout, loss) =
            (table.layout(), Loss { table: table.name.clone(), ..Loss::default() });
        let earlier = snapshot.filter(|snapshot| {
            snapshot.schema.table(&table.name).is_some_and(|old| old.rowid == table.rowid)
        });
        let mut copy = Copier { fresh: &fresh, table, layout: &layout, damaged, earlier, loss };
        match &table.rowid {
            Some(rowid) => copy.by_rowid(rowid, &suspects)?,
            None => copy.by_key()?,
        }
        losses.push(copy.loss);
        if table.autoincrement {
            let counters =
                [Some(damaged), snapshot].into_iter().flatten().map(|it| &*it.connection);
            let highest = counters.chain([&fresh]).filter_map(|it| counter(it, table).ok()).max();
            fresh.execute("DELETE FROM sqlite_sequence WHERE name = ?", [&table.name])?;
            fresh.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (&table.name, highest))?;
        }
    }
    fresh.execute_batch("COMMIT")?;
    Ok(losses)
}

struct Copier<'a> {
    fresh: &'a Connection,
    table: &'a Table,
    layout: &'a Layout,
    damaged: &'a Database,
    earlier: Option<&'a Database>,
    loss: Loss,
}

impl Copier<'_> {
    /// False if a constraint refuses the row.
    fn insert(&self, row: &Row) -> Result<bool> {
        let rowid = self.table.rowid.as_ref().filter(|_| !self.table.keyed_by_rowid);
        let hint = rowid.and(row.rowid).map(Value::Integer);
        let insert = format!(
            "INSERT OR ABORT INTO {} ({}{}) VALUES ({})",
            quote(&self.table.name),
            rowid.map(|rowid| format!("{rowid}, ")).unwrap_or_default(),
            quote_all(self.layout.names()),
            placeholders(row.cells.len() + usize::from(rowid.is_some())),
        );
        match self
            .fresh
            .prepare_cached(&insert)?
            .execute(params_from_iter(hint.iter().chain(&row.cells)))
        {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                Ok(false)
            }
            inserted => Ok(inserted.map(|_| true)?),
        }
    }

    /// Up to `limit` rows in `span`. With an exact limit, no page after the last of them is read.
    fn read(
        &self,
        from: &Database,
        rowid: &str,
        span: &RangeInclusive<i64>,
        limit: i64,
    ) -> Result<Vec<Row>> {
        let condition = format!("{rowid} BETWEEN ? AND ? ORDER BY {rowid} LIMIT ?");
        let bounds = [*span.start(), *span.end(), limit].map(Value::Integer);
        Reader::new(from, &self.table.name, self.layout)?.matching(&condition, &bounds)
    }

    fn by_rowid(&mut self, rowid: &str, suspects: &HashSet<u32>) -> Result<()> {
        let mut holes = Vec::new();
        for Stretch { page, span, rowids } in self.damaged.image.stretches(self.table.root) {
            let read = |ids: &Vec<i64>| {
                let rows = self.read(self.damaged, rowid, &span, ids.len() as i64).ok()?;
                rows.iter().map(|row| row.rowid).eq(ids.iter().copied().map(Some)).then_some(rows)
            };
            let Some(rows) = rowids.as_ref().filter(|_| !suspects.contains(&page)).and_then(read)
            else {
                holes.push(span);
                continue;
            };
            for row in rows {
                if let (false, Some(id)) = (self.insert(&row)?, row.rowid) {
                    self.loss.gone.insert(id);
                    holes.push(id..=id);
                }
            }
        }
        if holes.is_empty() {
            self.loss.disputed = verify::disputed_rows(self.damaged, self.table, rowid);
            return Ok(());
        }
        let indexed = self.indexed_rowids(rowid);
        self.loss.is_blind = indexed.is_none();
        for hole in holes {
            self.loss.gone.extend(indexed.iter().flat_map(|ids| ids.range(hole.clone())));
            self.fill(rowid, hole.clone(), indexed.is_some())?;
            self.loss.add_span(hole);
        }
        Ok(())
    }

    /// Which rows there were, going by the indexes that can still be read.
    fn indexed_rowids(&self, rowid: &str) -> Option<BTreeSet<i64>> {
        let indexes = self.damaged.schema.indexes(&self.damaged.connection, self.table).ok()?;
        let read = |index: &crate::sqlite::Index| {
            let select = format!(
                "SELECT {rowid} FROM {} INDEXED BY {}",
                quote(&self.table.name),
                quote(&index.name)
            );
            let mut statement = self.damaged.connection.prepare(&select).ok()?;
            statement
                .query_map([], |row| row.get(0))
                .ok()?
                .collect::<Result<BTreeSet<i64>, _>>()
                .ok()
        };
        indexes.iter().filter(|index| index.filter == "1").filter_map(read).reduce(|a, b| &a | &b)
    }

    /// With `only_known`, a row that was deleted since the snapshot does not come back.
    fn fill(&mut self, rowid: &str, mut hole: RangeInclusive<i64>, only_known: bool) -> Result<()> {
        let Some(earlier) = self.earlier else { return Ok(()) };
        loop {
            let rows = self.read(earlier, rowid, &hole, BATCH)?;
            for row in &rows {
                let id = row.rowid.unwrap_or_default();
                if (!only_known || self.loss.gone.contains(&id)) && self.insert(row)? {
                    self.loss.gone.remove(&id);
                    self.loss.restored += 1;
                }
            }
            let Some(next) = rows.last().and_then(|row| row.rowid?.checked_add(1)) else {
                return Ok(());
            };
            hole = next..=*hole.end();
        }
    }

    /// A table without rowids is kept as far as it can be read, and the snapshot supplies the keys
    /// that it then lacks.
    fn by_key(&mut self) -> Result<()> {
        let select = format!(
            "SELECT {} FROM {} NOT INDEXED",
            quote_all(self.layout.names()),
            quote(&self.table.name)
        );
        let mut statement = self.damaged.connection.prepare(&select)?;
        let cells = |row: &rusqlite::Row<'_>| {
            (0..self.layout.columns.len()).map(|at| row.get_ref(at).map(Value::from)).collect()
        };
        let mut is_whole = true;
        for cells in statement.query_map([], cells)? {
            is_whole &=
                cells.map_or(Ok(false), |cells| self.insert(&Row { rowid: None, cells }))?;
        }
        if !is_whole {
            (self.loss.is_blind, self.loss.spans) = (true, vec![i64::MIN..=i64::MAX]);
            let rows = self
                .earlier
                .map(|earlier| Reader::new(earlier, &self.table.name, self.layout)?.all());
            for row in rows.transpose()?.unwrap_or_default() {
                self.loss.restored += usize::from(self.insert(&row)?);
            }
        }
        Ok(())
    }
}
