//! The rows that differ between two states of the mirror, paired by their keys, a batch at a time.

use std::collections::BTreeMap;

use super::cells::Twin;
use super::definition::Definitions;
use super::driver::is_mirrored;
use crate::Result;
use crate::sqlite::diff::{Differ, Pair, Reader, RowDiff};
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Value};

const BATCH_ROWS: usize = 200;
/// A statement has at most 65,535 values.
const BATCH_CELLS: usize = 30_000;

pub struct Changes<'a> {
    pub before: &'a Database,
    pub after: &'a Database,
    differ: Differ<'a>,
    /// No batch has more than this, unless it is one row.
    batch_bytes: usize,
}

pub fn size(row: &Row) -> usize {
    let size = |cell: &Value| {
        if let Value::Text(it) | Value::Blob(it) = cell { it.len() + 12 } else { 12 }
    };
    row.cells.iter().map(size).sum()
}

impl<'a> Changes<'a> {
    pub fn new(before: &'a Database, after: &'a Database, max_packet: usize) -> Self {
        Self {
            before,
            after,
            differ: Differ::new(before, after),
            batch_bytes: (max_packet / 2).min(1 << 20),
        }
    }

    /// The tables of `after` that differ, as `definitions` have them.
    pub fn tables<'d>(&self, definitions: &'d Definitions) -> Result<Vec<Twin<'d>>>
    where
        'a: 'd,
    {
        let mut tables = Vec::new();
        for (name, table) in self.after.schema.tables.iter().filter(|it| is_mirrored(it.0)) {
            if self.differ.table_differs(name)? {
                let definition =
                    definitions.get(name).ok_or_else(|| super::cells::altered_meanwhile(name))?;
                tables.push(Twin::new(definition, table)?);
            }
        }
        Ok(tables)
    }

    /// Visits those that are `wanted`. The old row reads a new column as its default.
    pub fn each(
        &self,
        twin: &Twin<'_>,
        wanted: impl Fn(&Pair) -> bool,
        mut visit: impl FnMut(&[Pair]) -> Result<()>,
    ) -> Result<()> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let limit = BATCH_ROWS.min(BATCH_CELLS / (twin.columns.len() + 1));
        let mut add = |pair: Pair| {
            if pair[0] == pair[1] || !wanted(&pair) {
                return Ok(());
            }
            let own = pair.iter().flatten().map(size).max().unwrap_or(0);
            if batch.len() == limit || !batch.is_empty() && bytes + own > self.batch_bytes {
                visit(&std::mem::take(&mut batch))?;
                bytes = 0;
            }
            bytes += own;
            batch.push(pair);
            Ok(())
        };
        let name = &twin.table.name;
        if twin.table.keyed_by_rowid {
            self.differ.preview(name, &twin.layout, &mut add)?;
        } else {
            let RowDiff { removed, added } = self.differ.rows(name, &twin.layout)?;
            let mut pairs = BTreeMap::<_, Pair>::new();
            for (side, rows) in [removed, added].into_iter().enumerate() {
                for row in rows {
                    match twin.layout.key_of(&row.cells) {
                        Some(key) => pairs.entry(key).or_default()[side] = Some(row),
                        None if side == 0 => add([Some(row), None])?,
                        None => add([None, Some(row)])?,
                    }
                }
            }
            pairs.into_values().try_for_each(&mut add)?;
        }
        if batch.is_empty() { Ok(()) } else { visit(&batch) }
    }
}

/// The columns that the change writes, or takes away.
pub fn touched(twin: &Twin<'_>, change: &Pair) -> Vec<usize> {
    let mut places = twin.writable();
    if let [Some(old), Some(new)] = change {
        places.retain(|at| old.cells[*at] != new.cells[*at]);
    }
    places
}

/// The keys of the rows on one side of these changes.
pub fn keys(twin: &Twin<'_>, changes: &[Pair], side: usize) -> Vec<Vec<Value>> {
    changes.iter().filter_map(|it| twin.layout.key_of(&it[side].as_ref()?.cells)).collect()
}

/// The row of `database` that has this key.
pub fn stored(twin: &Twin<'_>, database: &Database, key: &[Value]) -> Result<Option<Row>> {
    let rows = Reader::new(database, &twin.table.name, &twin.layout)?
        .matching(&match_all(&twin.table.key), key)?;
    Ok(rows.into_iter().find(|row| twin.layout.key_of(&row.cells).as_deref() == Some(key)))
}
