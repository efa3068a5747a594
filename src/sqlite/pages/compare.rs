//! Narrows the difference between two images down to the rows that may differ.
//!
//! A page is *clean* only if it belongs to the same tree in both images, has the same bytes, and
//! every overflow page that its cells continue in has the same bytes too. Freed pages keep their
//! bytes, and a long value can change in place, so each of the three is needed.

use std::collections::HashMap;
use std::sync::Arc;

use super::Image;
use super::btree::{self, Tree, malformed};
use super::layer::PageHash;
use super::page::decode_record;
use crate::sqlite::Value;
use crate::{Error, Result};

pub struct Comparison<'a> {
    old: &'a Image,
    new: &'a Image,
    /// By page number: the page differs, or a chain that starts in one of its cells does.
    dirty: Vec<bool>,
    /// By page number: a chain that starts here differs.
    chain_differs: Vec<bool>,
}

/// A tree's pages that are not clean.
struct Unclean {
    tree: Arc<Tree>,
    pages: Vec<u32>,
}

impl<'a> Comparison<'a> {
    /// `None` if their pages have different sizes.
    pub fn new(old: &'a Image, new: &'a Image) -> Option<Self> {
        if !old.has_pages_like(new.id) {
            return None;
        }
        let size = old.id.page_count.max(new.id.page_count) as usize + 1;
        let hash = |image: &Image, number: u32| image.entry(number).map(|entry| entry.hash);
        let mut dirty = vec![false; size];
        let mut compare =
            |number: u32| dirty[number as usize] = hash(old, number) != hash(new, number);
        if old.id.base == new.id.base {
            old.top.entries.iter().chain(&new.top.entries).for_each(|entry| compare(entry.number));
            (old.id.page_count.min(new.id.page_count) + 1..size as u32).for_each(compare);
        } else {
            (1..size as u32).for_each(compare);
        }

        // Up to its first differing page a chain is the same in both images, so one is enough.
        let mut chain_differs = dirty.clone();
        let mut known = dirty.clone();
        known[0] = true;
        let mut chain = Vec::new();
        // The base's entries for covered pages are stale, and can only mark too much.
        for &(owner, first) in old.base.overflows.iter().chain(&old.top.overflows) {
            let mut number = first as usize;
            while known.get(number) == Some(&false) {
                known[number] = true;
                chain.push(number);
                number = old.entry(number as u32).map_or(0, |entry| entry.next as usize);
            }
            let differs = chain_differs.get(number) == Some(&true);
            chain.drain(..).for_each(|number| chain_differs[number] = differs);
            if differs && let Some(dirty) = dirty.get_mut(owner as usize) {
                *dirty = true;
            }
        }
        Some(Self { old, new, dirty, chain_differs })
    }

    /// Whether the tree at `root` in the old image is the tree at `root` in the new one.
    pub fn is_same_tree(&self, old_root: u32, new_root: u32) -> Result<bool> {
        Ok(old_root == new_root
            && !self.old.tree(old_root)?.pages().any(|page| self.dirty[page as usize]))
    }

    fn unclean(&self, old_root: u32, new_root: u32) -> Result<[Unclean; 2]> {
        let trees = [self.old.tree(old_root)?, self.new.tree(new_root)?];
        Ok([0, 1].map(|side| {
            let mut clean = vec![false; self.dirty.len()];
            trees[1 - side]
                .pages()
                .for_each(|page| clean[page as usize] = !self.dirty[page as usize]);
            let pages = trees[side].pages().filter(|&page| !clean[page as usize]).collect();
            Unclean { tree: Arc::clone(&trees[side]), pages }
        }))
    }

    fn overflow_differs(&self, overflow: Option<u32>) -> bool {
        overflow.is_some_and(|first| self.chain_differs.get(first as usize) != Some(&false))
    }

    /// Parses the pages of a tree in the new image that differ from the old one.
    pub fn check_new_pages(&self, root: u32) -> Result<()> {
        let tree = self.new.tree(root)?;
        for number in tree.pages().filter(|&page| self.dirty[page as usize]) {
            tree.cells(number, &self.new.page(number)?)?;
        }
        Ok(())
    }

    /// The rowids, in order, of a table's rows that are not stored identically in both images,
    /// each with whether the old and the new image have it.
    pub fn changed_rows(&self, old_root: u32, new_root: u32) -> Result<Vec<(i64, [bool; 2])>> {
        if self.is_same_tree(old_root, new_root)? {
            return Ok(Vec::new());
        }
        let [old, new] = self.unclean(old_root, new_root)?;
        let (mut old, mut new) =
            (RowCursor::new(self, self.old, old), RowCursor::new(self, self.new, new));
        let mut changed = Vec::new();
        loop {
            let rows = [old.peek()?, new.peek()?];
            let Some(rowid) = rows.iter().flatten().map(|row| row.rowid).min() else {
                return Ok(changed);
            };
            let [before, after] = rows.map(|row| row.filter(|row| row.rowid == rowid));
            let digest = |row: Option<StoredRow>| row.and_then(|row| row.digest);
            if digest(before).is_none() || digest(before) != digest(after) {
                changed.push((rowid, [before.is_some(), after.is_some()]));
            }
            old.advance_if(before.is_some());
            new.advance_if(after.is_some());
        }
    }

    /// The entries that an index gained (positive) or lost (negative), and how many times.
    pub fn changed_entries(&self, old_root: u32, new_root: u32) -> Result<Vec<(Vec<Value>, i64)>> {
        if self.is_same_tree(old_root, new_root)? {
            return Ok(Vec::new());
        }
        let sides = self.unclean(old_root, new_root)?;
        let mut numbers = HashMap::<u32, [bool; 2]>::new();
        for (side, unclean) in sides.iter().enumerate() {
            unclean.pages.iter().for_each(|&page| numbers.entry(page).or_default()[side] = true);
        }
        let mut balance = HashMap::<Vec<u8>, i64>::new();
        for (number, present) in numbers {
            let read =
                |image: &Image, side: usize| present[side].then(|| image.page(number)).transpose();
            let bytes = [read(self.old, 0)?, read(self.new, 1)?];
            let parse = |side: usize| {
                bytes[side]
                    .as_ref()
                    .map_or(Ok(Vec::new()), |bytes| sides[side].tree.cells(number, bytes))
            };
            let (old, new) = (parse(0)?, parse(1)?);
            // Most of a changed page is as it was; only the middle needs counting.
            let same = |(a, b): &(&super::page::Cell<'_>, &_)| {
                a == b && !self.overflow_differs(a.overflow)
            };
            let prefix = old.iter().zip(&new).take_while(same).count();
            let (old, new) = (&old[prefix..], &new[prefix..]);
            let suffix = old.iter().rev().zip(new.iter().rev()).take_while(same).count();
            for (image, cells, sign) in [(self.old, old, -1), (self.new, new, 1)] {
                for cell in &cells[..cells.len() - suffix] {
                    *balance.entry(btree::payload(image, cell)?).or_default() += sign;
                }
            }
        }
        let decode = |(payload, count): (Vec<u8>, i64)| {
            let malformed = || Error::corrupt_database("an index entry is malformed");
            Ok((decode_record(&payload).ok_or_else(malformed)?, count))
        };
        balance.into_iter().filter(|(_, count)| *count != 0).map(decode).collect()
    }
}

#[derive(Clone, Copy)]
struct StoredRow {
    rowid: i64,
    /// Equal only for equal rows. `None` if the row's overflow pages differ.
    digest: Option<(PageHash, u64, Option<u32>)>,
}

/// The rows in a table's unclean leaves, in order.
struct RowCursor<'a> {
    comparison: &'a Comparison<'a>,
    image: &'a Image,
    tree: Arc<Tree>,
    pages: std::vec::IntoIter<u32>,
    /// The rest of the current leaf, last row first.
    rows: Vec<StoredRow>,
    highest: Option<i64>,
}

impl<'a> RowCursor<'a> {
    fn new(
        comparison: &'a Comparison<'a>,
        image: &'a Image,
        Unclean { tree, pages }: Unclean,
    ) -> Self {
        Self { comparison, image, tree, pages: pages.into_iter(), rows: Vec::new(), highest: None }
    }

    fn peek(&mut self) -> Result<Option<StoredRow>> {
        while self.rows.is_empty()
            && let Some(number) = self.pages.next()
        {
            for cell in self.tree.cells(number, &self.image.page(number)?)? {
                if self.highest.replace(cell.rowid) >= Some(cell.rowid) {
                    return Err(malformed(number));
                }
                let digest = (!self.comparison.overflow_differs(cell.overflow)).then(|| {
                    (self.image.store().hash(cell.local), cell.payload_size, cell.overflow)
                });
                self.rows.push(StoredRow { rowid: cell.rowid, digest });
            }
            self.rows.reverse();
        }
        Ok(self.rows.last().copied())
    }

    fn advance_if(&mut self, consumed: bool) {
        self.rows.pop_if(|_| consumed);
    }
}
