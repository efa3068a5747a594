//! Narrows the difference between two images down to the rows that may differ.
//!
//! A page is *clean* only if it belongs to the same tree in both images, has the same bytes, and
//! every overflow page that its cells continue in has the same bytes too. Freed pages keep their
//! bytes, and a long value can change in place, so each of the three is needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Image;
use super::btree::{self, Tree, malformed};
use super::page::{Cell, Page};
use crate::Result;

pub struct Comparison<'a> {
    pub(super) old: &'a Image,
    pub(super) new: &'a Image,
    /// By page number: the page differs, or a chain that starts in one of its cells does.
    dirty: Vec<bool>,
    /// By page number: a chain that starts here differs.
    chain_differs: Vec<bool>,
}

/// A tree's pages that are not clean.
pub(super) struct Unclean {
    pub tree: Arc<Tree>,
    pub pages: Vec<u32>,
}

impl<'a> Comparison<'a> {
    /// `None` if their pages have different sizes.
    pub fn new(old: &'a Image, new: &'a Image) -> Option<Self> {
        if !old.has_pages_like(new.id) {
            return None;
        }
        let size = old.id.page_count.max(new.id.page_count) as usize + 1;
        let mut dirty = vec![false; size];
        old.unlike(new).into_iter().for_each(|number| dirty[number as usize] = true);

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
        let is_dirty = |page: u32| self.dirty[page as usize];
        Ok(old_root == new_root
            && (self.old.is_identical_to(self.new)
                || !self.old.tree(old_root)?.pages().any(is_dirty)))
    }

    pub(super) fn unclean(&self, [old_root, new_root]: [u32; 2]) -> Result<[Unclean; 2]> {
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

    /// Whether two cells hold the same payload, as far as their own pages can show it.
    #[inline]
    pub(super) fn is_same_cell(&self, old: &Cell<'_>, new: &Cell<'_>) -> bool {
        let differs = |first: u32| self.chain_differs.get(first as usize) != Some(&false);
        old == new && !old.overflow.is_some_and(differs)
    }

    /// Passes to `visit` each entry that an index may have lost (side 0) or gained (side 1).
    /// One that has only moved comes on both sides.
    pub fn changed_entries(
        &self,
        roots: [u32; 2],
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let sides = self.unclean(roots)?;
        let mut numbers = BTreeMap::<u32, [bool; 2]>::new();
        for (side, unclean) in sides.iter().enumerate() {
            unclean.pages.iter().for_each(|&page| numbers.entry(page).or_default()[side] = true);
        }
        let (images, mut bytes) = ([self.old, self.new], [Vec::new(), Vec::new()]);
        // By offset: the old page has a cell there that is still unaccounted for.
        let mut is_open = vec![false; 1 << 16];
        for (number, present) in numbers {
            let mut pages = [None, None];
            for (side, bytes) in bytes.iter_mut().enumerate().filter(|(side, _)| present[*side]) {
                images[side].page_into(number, bytes)?;
                pages[side] = Some(sides[side].tree.parse(number, bytes)?);
            }
            let mut report = |side: usize, cell: Option<Cell<'_>>| {
                visit(side, &btree::payload(images[side], &cell.ok_or_else(|| malformed(number))?)?)
            };
            // SQLite leaves most cells of a page where they are.
            let [old, new] = pages;
            old.into_iter().flat_map(Page::offsets).for_each(|offset| is_open[offset] = true);
            if let Some(new) = new {
                for offset in new.offsets() {
                    let twin = old.filter(|_| is_open[offset]).and_then(|old| old.cell(offset));
                    match (twin, new.cell(offset)) {
                        (Some(a), Some(b)) if self.is_same_cell(&a, &b) => is_open[offset] = false,
                        (_, cell) => report(1, cell)?,
                    }
                }
            }
            if let Some(old) = old {
                for offset in old.offsets().filter(|&at| std::mem::take(&mut is_open[at])) {
                    report(0, old.cell(offset))?;
                }
            }
        }
        Ok(())
    }
}
