//! The rows of a table that two images do not store identically, from its unclean leaves.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::btree::{self, Search, malformed};
use super::compare::Unclean;
use super::page::{Cell, Page};
use super::{Comparison, Image};
use crate::sqlite::{Cells, Table};
use crate::{Error, Result, lock};

/// The memory for one image's decoded rows. Further rows are only named.
const KEPT_BYTES: u64 = 24 << 20;
const CELL_BYTES: u64 = 64;

pub struct ChangedRow {
    pub rowid: i64,
    /// In the old image and in the new one.
    pub states: [Option<Stored>; 2],
}

type ChangedRows = Arc<Vec<ChangedRow>>;

pub struct Stored {
    /// One for each of the table's columns. `None` if the row has to be read by SQL.
    pub cells: Option<Cells>,
    /// About what they take in memory.
    pub bytes: u64,
}

/// What comparisons with older images found. The index check and the diff need the same rows.
#[derive(Default)]
pub(super) struct Memo {
    /// By the table's roots in both images.
    tables: Mutex<HashMap<[u32; 2], Finding>>,
    kept_bytes: AtomicU64,
}

struct Finding {
    old: Arc<Image>,
    old_definition: String,
    rows: ChangedRows,
}

impl Comparison<'_> {
    /// In order of rowid. Each of them is where a search for its rowid ends.
    pub fn changed_rows(&self, tables: [&Table; 2]) -> Result<ChangedRows> {
        let rows = self.take_changed_rows(tables)?;
        let (old, old_definition) = (self.old.without_memo(), tables[0].sql.clone());
        let finding = Finding { old, old_definition, rows: Arc::clone(&rows) };
        lock(&self.new.compared.tables).insert(tables.map(|it| it.root), finding);
        Ok(rows)
    }

    /// The same, for the last to need them.
    pub fn take_changed_rows(&self, tables: [&Table; 2]) -> Result<ChangedRows> {
        let roots = tables.map(|it| it.root);
        let known = lock(&self.new.compared.tables).remove(&roots);
        if self.is_same_tree(roots[0], roots[1])? {
            return Ok(Arc::default());
        }
        // A branch's head and a merge's base often differ, but not in this table.
        let has_same_tree = |old: &Image| {
            Comparison::new(self.old, old)
                .map_or(Ok(false), |it| it.is_same_tree(roots[0], roots[0]))
        };
        match known.filter(|known| known.old_definition == tables[0].sql) {
            Some(known) if known.old.is_identical_to(self.old) || has_same_tree(&known.old)? => {
                Ok(known.rows)
            }
            _ => self.read_changed_rows(tables).map(Arc::new),
        }
    }

    fn read_changed_rows(&self, tables: [&Table; 2]) -> Result<Vec<ChangedRow>> {
        let (mut changed, roots) = (Vec::new(), tables.map(|it| it.root));
        let ([old, new], images) = (self.unclean(roots)?, [self.old, self.new]);
        let mut cursors = [Cursor::new(self.old, old)?, Cursor::new(self.new, new)?];
        let mut searches = [0, 1].map(|side| Search::new(images[side], roots[side]));
        while let Some(rowid) = cursors.iter().filter_map(Cursor::rowid).min() {
            let cells =
                cursors.each_ref().map(|cursor| cursor.cell().filter(|it| it.rowid == rowid));
            let present = cells.each_ref().map(Option::is_some);
            if !matches!(&cells, [Some(old), Some(new)] if self.is_same_row(old, new)?) {
                let mut states = [None, None];
                for (side, cell) in cells.iter().enumerate() {
                    let Some(cell) = cell else { continue };
                    if !searches[side].leads_to(rowid, cursors[side].leaf)? {
                        return Err(Error::corrupt_database(format!(
                            "row {rowid} of {} is stored, but its key does not find it",
                            tables[side].name
                        )));
                    }
                    states[side] = Some(self.keep(images[side], tables[side], cell)?);
                }
                changed.push(ChangedRow { rowid, states });
            }
            for (cursor, _) in cursors.iter_mut().zip(present).filter(|(_, present)| *present) {
                cursor.advance()?;
            }
        }
        Ok(changed)
    }

    /// `VACUUM` moves every long value to other pages, without changing it.
    fn is_same_row(&self, old: &Cell<'_>, new: &Cell<'_>) -> Result<bool> {
        Ok(self.is_same_cell(old, new)
            || (old.payload_size, old.local) == (new.payload_size, new.local)
                && btree::payload(self.old, old)? == btree::payload(self.new, new)?)
    }

    fn keep(&self, image: &Image, table: &Table, cell: &Cell<'_>) -> Result<Stored> {
        let bytes = cell.payload_size.saturating_add(CELL_BYTES * table.columns.len() as u64);
        let add = |kept: u64| kept.checked_add(bytes).filter(|it| *it <= KEPT_BYTES);
        let kept = &self.new.compared.kept_bytes;
        let fits = kept.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        let record = fits.then(|| btree::payload(image, cell)).transpose()?;
        Ok(Stored { cells: record.and_then(|record| table.decode(cell.rowid, &record)), bytes })
    }
}

/// The rows in a table's unclean leaves, in order.
struct Cursor<'a> {
    image: &'a Image,
    unclean: Unclean,
    leaf: u32,
    bytes: Vec<u8>,
    /// The rowid and the offset of each row that is left in the leaf, last row first.
    rows: Vec<(i64, usize)>,
    highest: Option<i64>,
}

impl<'a> Cursor<'a> {
    fn new(image: &'a Image, mut unclean: Unclean) -> Result<Self> {
        if !unclean.tree.is_table {
            return Err(malformed(unclean.tree.leaves[0]));
        }
        unclean.pages.reverse();
        let (bytes, rows) = Default::default();
        let mut cursor = Self { image, unclean, leaf: 0, bytes, rows, highest: None };
        cursor.advance().map(|()| cursor)
    }

    fn rowid(&self) -> Option<i64> {
        self.rows.last().map(|row| row.0)
    }

    #[inline]
    fn cell(&self) -> Option<Cell<'_>> {
        Page::parse(&self.bytes)?.cell(self.rows.last()?.1)
    }

    fn advance(&mut self) -> Result<()> {
        self.rows.pop();
        while self.rows.is_empty()
            && let Some(number) = self.unclean.pages.pop()
        {
            self.leaf = number;
            self.image.page_into(number, &mut self.bytes)?;
            let page = self.unclean.tree.parse(number, &self.bytes)?;
            for (cell, offset) in page.cells().zip(page.offsets()) {
                let in_order = |cell: &Cell<'_>| self.highest < Some(cell.rowid);
                let rowid = cell.filter(in_order).ok_or_else(|| malformed(number))?.rowid;
                self.highest = Some(rowid);
                self.rows.push((rowid, offset));
            }
            self.rows.reverse();
        }
        Ok(())
    }
}
