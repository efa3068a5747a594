//! The rows that differ between two states of a table, as multisets. Keys play no part here.

use std::cmp::Ordering;
use std::collections::HashMap;

use rayon::prelude::*;
use rusqlite::{CachedStatement, Statement};

use super::pages::{ChangedRow, Comparison};
use super::sql::quote;
use super::{Cells, Database, Layout, Row, Table, Value};
use crate::Result;

/// How many changed rows are decoded at a time.
const CHUNK_ROWS: usize = 64;

#[derive(Debug, Default, PartialEq)]
pub struct RowDiff {
    pub removed: Vec<Row>,
    pub added: Vec<Row>,
}

impl RowDiff {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    /// Drops rows that are on both sides, and sorts the rest.
    pub fn cancelled(
        removed: impl IntoIterator<Item = Row>,
        added: impl IntoIterator<Item = Row>,
    ) -> Self {
        let (mut removed, added) = (Vec::from_iter(removed), Vec::from_iter(added));
        // Of equal rows, it is the last removed that pair up with the first added.
        removed.reverse();
        let [mut removed, mut added] = [removed, added].map(|mut rows| {
            rows.sort_by(|a, b| a.cells.cmp(&b.cells));
            rows.into_iter().peekable()
        });
        let mut left = Self::default();
        while let (Some(old), Some(new)) = (removed.peek(), added.peek()) {
            match old.cells.cmp(&new.cells) {
                Ordering::Less => left.removed.extend(removed.next()),
                Ordering::Greater => left.added.extend(added.next()),
                Ordering::Equal => drop((removed.next(), added.next())),
            }
        }
        for (rows, rest) in [(&mut left.removed, removed), (&mut left.added, added)] {
            rows.extend(rest);
            rows.sort_by_key(|row| row.rowid);
        }
        left
    }
}

/// A row in the old state and in the new one. Where it has both, it has one rowid in them.
pub type Pair = [Option<Row>; 2];

/// Where a [`Pair`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub rowid: i64,
    /// Whether the old and the new state have a row there.
    pub present: [bool; 2],
}

impl Spot {
    /// `None` in a table without rowids.
    pub fn of(pair: &Pair) -> Option<Self> {
        let rowid = pair.iter().flatten().next()?.rowid?;
        Some(Self { rowid, present: pair.each_ref().map(Option::is_some) })
    }

    pub fn read(self, [old, new]: &mut [Finder<'_>; 2]) -> Result<Pair> {
        let read = |finder: &mut Finder<'_>, has: bool| has.then(|| finder.at(self.rowid));
        Ok([read(old, self.present[0]).transpose()?, read(new, self.present[1]).transpose()?])
    }
}

/// Reads rows by their rowids.
pub struct Finder<'r> {
    reader: &'r Reader<'r>,
    statement: Option<CachedStatement<'r>>,
}

impl Finder<'_> {
    fn unconverted(&mut self, rowid: i64) -> Result<Row> {
        let statement = self.statement.as_mut().ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        Ok(statement.query_row([rowid], |row| self.reader.row(row))?)
    }

    fn at(&mut self, rowid: i64) -> Result<Row> {
        let mut row = self.unconverted(rowid)?;
        self.reader.convert(std::slice::from_mut(&mut row)).map(|()| row)
    }
}

/// The rows that have so far been seen on only one side.
#[derive(Default)]
struct Tally([HashMap<Cells, Vec<Option<i64>>>; 2]);

impl Tally {
    fn count(&mut self, side: usize, row: Row) {
        match self.0[1 - side].get_mut(&row.cells) {
            Some(twins) if twins.len() > 1 => drop(twins.pop()),
            Some(_) => drop(self.0[1 - side].remove(&row.cells)),
            None => self.0[side].entry(row.cells).or_default().push(row.rowid),
        }
    }

    fn finish(self) -> RowDiff {
        let [removed, added] = self.0.map(|side| {
            let mut rows = Vec::new();
            for (cells, rowids) in side {
                let copies = std::iter::repeat_n(cells, rowids.len());
                rows.extend(copies.zip(rowids).map(|(cells, rowid)| Row { rowid, cells }));
            }
            rows
        });
        RowDiff { removed, added }
    }
}

/// Reads one state of a table in a layout that may come from another. A column that the table
/// lacks reads as its default, and a missing table has no rows.
pub struct Reader<'a> {
    database: &'a Database,
    table: Option<&'a Table>,
    layout: &'a Layout,
    /// For each column that the table lacks, its value.
    fills: Vec<Option<Value>>,
    /// The table has a column of another type than the layout's.
    needs_converting: bool,
}

impl<'a> Reader<'a> {
    pub fn new(database: &'a Database, name: &str, layout: &'a Layout) -> Result<Self> {
        let table = database.schema.table(name);
        let lacks = |name: &str| table.is_some_and(|table| table.column(name).is_none());
        let mut fills = vec![None; layout.columns.len()];
        if layout.names().any(lacks) {
            let defaults = layout.names().zip(layout.defaults()?);
            fills = defaults.map(|(name, value)| lacks(name).then(|| value.clone())).collect();
        }
        let needs_converting = table.is_some_and(|table| layout.changes_types_of(table));
        Ok(Self { database, table, layout, fills, needs_converting })
    }

    fn select(&self, table: &Table, rest: &str) -> String {
        let columns = self.layout.names().zip(&self.fills).map(|(name, fill)| match fill {
            None => quote(name),
            Some(_) => "NULL".into(),
        });
        let (rowid, columns) =
            (table.rowid.as_deref().unwrap_or("NULL"), columns.collect::<Vec<_>>());
        format!("SELECT {rowid}, {} FROM {} {rest}", columns.join(", "), quote(&table.name))
    }

    fn scan(&self) -> Result<Option<Statement<'a>>> {
        let prepare = |table| self.database.connection.prepare(&self.select(table, "NOT INDEXED"));
        Ok(self.table.map(prepare).transpose()?)
    }

    fn row(&self, row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
        let mut cells = Vec::with_capacity(self.fills.len());
        for (position, fill) in self.fills.iter().enumerate() {
            cells.push(match fill {
                Some(fill) => fill.clone(),
                None => row.get_ref(position + 1)?.into(),
            });
        }
        Ok(Row { rowid: row.get(0)?, cells: cells.into() })
    }

    fn convert(&self, rows: &mut [Row]) -> Result<()> {
        if self.needs_converting { self.layout.store(rows) } else { Ok(()) }
    }

    fn converted(&self, mut rows: Vec<Row>) -> Result<Vec<Row>> {
        self.convert(&mut rows).map(|()| rows)
    }

    pub fn finder(&self) -> Result<Finder<'_>> {
        let prepare = |table: &Table| {
            let condition = format!("WHERE {} = ?", table.rowid.as_deref().unwrap_or("NULL"));
            self.database.connection.prepare_cached(&self.select(table, &condition))
        };
        Ok(Finder { reader: self, statement: self.table.map(prepare).transpose()? })
    }

    /// Passes each row to `visit`, and holds on to none.
    pub fn each(&self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let Some(mut statement) = self.scan()? else { return Ok(()) };
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let mut row = self.row(row)?;
            self.convert(std::slice::from_mut(&mut row))?;
            visit(row)?;
        }
        Ok(())
    }

    /// The rows for which the SQL `condition` holds.
    pub fn matching(&self, condition: &str, parameters: &[Value]) -> Result<Vec<Row>> {
        let Some(table) = self.table else { return Ok(Vec::new()) };
        let sql = self.select(table, &format!("WHERE {condition}"));
        let mut statement = self.database.connection.prepare_cached(&sql)?;
        let rows =
            statement.query_map(rusqlite::params_from_iter(parameters), |row| self.row(row))?;
        self.converted(rows.collect::<Result<_, _>>()?)
    }

    pub fn all(&self) -> Result<Vec<Row>> {
        self.matching("1", &[])
    }

    /// Those of the changed rows that this state, which is their `side`, has.
    fn changed(&self, table: &Table, changed: &[&ChangedRow], side: usize) -> Result<Vec<Row>> {
        let mut finder = None;
        let is_as_stored = self.layout.names().eq(table.columns.iter().map(|it| &it.name));
        let mut rows = Vec::new();
        for &&ChangedRow { rowid, ref states } in changed {
            let Some(stored) = &states[side] else { continue };
            rows.push(match stored.cells.clone().filter(|_| is_as_stored) {
                Some(cells) => Row { rowid: Some(rowid), cells },
                None => match &mut finder {
                    Some(finder) => finder,
                    none => none.insert(self.finder()?),
                }
                .unconverted(rowid)?,
            });
        }
        self.converted(rows)
    }
}

/// Compares tables of two databases, decoding only what their pages do not prove equal.
pub struct Differ<'a> {
    pub old: &'a Database,
    pub new: &'a Database,
    pub pages: Option<Comparison<'a>>,
    /// Whether the changed rows will be asked for again, and so stay in memory.
    pub is_reused: bool,
}

impl<'a> Differ<'a> {
    pub fn new(old: &'a Database, new: &'a Database) -> Self {
        Self { old, new, pages: Comparison::new(&old.image, &new.image), is_reused: false }
    }

    /// Compares by SQL alone: slow, and independent of the page code.
    pub fn scanning(old: &'a Database, new: &'a Database) -> Self {
        Self { old, new, pages: None, is_reused: false }
    }

    /// The table's two states, if equal bytes in them mean equal rows.
    pub fn comparable(&self, name: &str) -> Option<(&Comparison<'a>, &'a Table, &'a Table)> {
        let (old, new) = (self.old.schema.table(name)?, self.new.schema.table(name)?);
        if !std::ptr::eq(old, new) {
            new.appended_to(old)?;
        }
        Some((self.pages.as_ref()?, old, new))
    }

    /// Finds the changed rows of all tables, on every core. Any trouble is met again when they are
    /// asked for.
    pub fn read_ahead(&self) {
        let tables = self.new.schema.tables.keys().filter_map(|name| self.comparable(name));
        let jobs: Vec<_> = tables
            .filter(|(_, old, _)| old.rowid.is_some())
            .map(|(pages, old, new)| (pages, [old, new]))
            .collect();
        jobs.into_par_iter().with_max_len(1).for_each(|(pages, it)| drop(pages.changed_rows(it)));
    }

    /// Whether the table differs at all, in its definition or its rows.
    pub fn table_differs(&self, name: &str) -> Result<bool> {
        match (self.old.schema.table(name), self.new.schema.table(name)) {
            (Some(old), Some(new)) if old == new => Ok(!self.rows(name, &new.layout())?.is_empty()),
            (old, new) => Ok(old != new),
        }
    }

    /// Roughly how much memory the table's changed rows would take. Zero if that is not known.
    pub fn size(&self, name: &str) -> Result<u64> {
        match (self.comparable(name), self.old.schema.table(name), self.new.schema.table(name)) {
            (Some((pages, old, new)), ..) if old.rowid.is_some() => {
                let changed = pages.changed_rows([old, new])?;
                Ok(changed
                    .iter()
                    .flat_map(|it| it.states.iter().flatten())
                    .map(|it| it.bytes)
                    .sum())
            }
            (_, None, Some(new)) => self.new.image.size_of_leaves(new.root),
            _ => Ok(0),
        }
    }

    pub fn rows(&self, name: &str, layout: &Layout) -> Result<RowDiff> {
        self.rows_but(name, layout, &[])
    }

    /// Leaves out the rows at `spots`, without reading them.
    pub fn rows_but(&self, name: &str, layout: &Layout, spots: &[Spot]) -> Result<RowDiff> {
        let mut skipped = Vec::from_iter(spots.iter().map(|spot| spot.rowid));
        skipped.sort_unstable();
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        self.walk(name, layout, (&skipped, self.is_reused), &mut |[old, new]| {
            removed.extend(old);
            added.extend(new);
            Ok(())
        })?;
        Ok(RowDiff::cancelled(removed, added))
    }

    /// Passes on what differs, and holds little of it at a time. Unlike [`Self::rows`], it takes a
    /// row that has only got another rowid for one that went and one that came.
    pub fn each(&self, name: &str, layout: &Layout, visit: &mut Visit<'_>) -> Result<()> {
        self.walk(name, layout, (&[], self.is_reused), visit)
    }

    /// The same, if the table will be asked for again.
    pub fn preview(&self, name: &str, layout: &Layout, visit: &mut Visit<'_>) -> Result<()> {
        self.walk(name, layout, (&[], true), visit)
    }

    /// `skipped` is sorted.
    fn walk(
        &self,
        name: &str,
        layout: &Layout,
        (skipped, is_reused): (&[i64], bool),
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let comparable = self.comparable(name);
        if comparable
            .map_or(Ok(false), |(pages, old, new)| pages.is_same_tree(old.root, new.root))?
        {
            return Ok(());
        }
        let [before, after] = [self.old, self.new].map(|it| Reader::new(it, name, layout));
        let (before, after) = (before?, after?);
        let is_wanted = |rowid: i64| skipped.binary_search(&rowid).is_err();
        let Some((pages, old, new)) = comparable.filter(|(_, old, _)| old.rowid.is_some()) else {
            if before.table.is_none() {
                return after.each(|row| match row.rowid.is_none_or(is_wanted) {
                    true => visit([None, Some(row)]),
                    false => Ok(()),
                });
            }
            let RowDiff { removed, added } = scan(&before, &after)?;
            removed.into_iter().try_for_each(|row| visit([Some(row), None]))?;
            return added.into_iter().try_for_each(|row| visit([None, Some(row)]));
        };
        let changed = match is_reused {
            true => pages.changed_rows([old, new])?,
            false => pages.take_changed_rows([old, new])?,
        };
        for chunk in changed.chunks(CHUNK_ROWS) {
            let chunk = Vec::from_iter(chunk.iter().filter(|it| is_wanted(it.rowid)));
            let mut sides = [before.changed(old, &chunk, 0)?, after.changed(new, &chunk, 1)?]
                .map(IntoIterator::into_iter);
            for ChangedRow { states, .. } in chunk {
                let pair = [0, 1].map(|at| states[at].as_ref().and_then(|_| sides[at].next()));
                if pair[0] != pair[1] {
                    visit(pair)?;
                }
            }
        }
        Ok(())
    }
}

type Visit<'v> = dyn FnMut(Pair) -> Result<()> + 'v;

/// Walks both tables side by side. Rows that do not pair up wait for a twin, so the order in which
/// they come affects only the memory used.
fn scan(old: &Reader<'_>, new: &Reader<'_>) -> Result<RowDiff> {
    let (mut old_statement, mut new_statement) = (old.scan()?, new.scan()?);
    let mut cursors =
        [&mut old_statement, &mut new_statement].map(|s| s.as_mut().map(Statement::raw_query));
    let [old_cursor, new_cursor] = &mut cursors;
    let (mut tally, mut advance) = (Tally::default(), [true; 2]);
    let compare_in_place = old.fills == new.fills;
    loop {
        use rusqlite::fallible_streaming_iterator::FallibleStreamingIterator;
        for (cursor, advance) in [&mut *old_cursor, &mut *new_cursor].into_iter().zip(advance) {
            cursor
                .iter_mut()
                .filter(|_| advance)
                .try_for_each(FallibleStreamingIterator::advance)?;
        }
        let rows =
            [old_cursor.as_ref().and_then(|c| c.get()), new_cursor.as_ref().and_then(|c| c.get())];
        advance = match rows {
            [None, None] => break,
            [Some(a), Some(b)] => {
                let (left, right): (Option<i64>, Option<i64>) = (a.get(0)?, b.get(0)?);
                if compare_in_place && is_same_row(a, b, old.fills.len())? {
                    advance = [true; 2];
                    continue;
                }
                [left <= right, right <= left]
            }
            [a, b] => [a.is_some(), b.is_some()],
        };
        for (side, reader) in [old, new].into_iter().enumerate() {
            if let Some(row) = rows[side].filter(|_| advance[side]) {
                tally.count(side, reader.row(row)?);
            }
        }
    }
    let RowDiff { removed, added } = tally.finish();
    Ok(RowDiff::cancelled(old.converted(removed)?, new.converted(added)?))
}

fn is_same_row(a: &rusqlite::Row<'_>, b: &rusqlite::Row<'_>, width: usize) -> Result<bool> {
    use rusqlite::types::ValueRef::Real;
    for column in 1..=width {
        match (a.get_ref(column)?, b.get_ref(column)?) {
            (Real(a), Real(b)) if a.to_bits() != b.to_bits() => return Ok(false),
            (a, b) if a != b => return Ok(false),
            _ => {}
        }
    }
    Ok(true)
}
