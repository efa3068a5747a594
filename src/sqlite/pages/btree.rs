//! Which pages make up a table or an index. Only interior pages are read.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Image;
use super::page::{Cell, Page, u32_at};
use crate::{Error, Result};

/// SQLite's own limit.
pub const MAX_DEPTH: usize = 20;

pub struct Tree {
    pub interior: Vec<u32>,
    /// In key order.
    pub leaves: Vec<u32>,
    pub is_table: bool,
}

pub fn malformed(number: u32) -> Error {
    Error::corrupt_database(format!("page {number} is malformed"))
}

impl Tree {
    pub fn walk(image: &Image, root: u32) -> Result<Self> {
        let (mut interior, mut level) = (Vec::new(), vec![root]);
        loop {
            // All leaves are at one depth, so the first page speaks for its level.
            let bytes = image.page(level[0])?;
            let first = Page::parse(&bytes).ok_or_else(|| malformed(level[0]))?;
            if first.is_leaf() {
                return Ok(Self { interior, leaves: level, is_table: first.is_table() });
            }
            let mut children = Vec::new();
            for &number in &level {
                let bytes = image.page(number)?;
                let page = Page::parse(&bytes).filter(|page| !page.is_leaf());
                let exists = |child: &u32| (2..=image.id.page_count).contains(child);
                let listed =
                    page.and_then(Page::children).filter(|listed| listed.iter().all(exists));
                children.extend(listed.ok_or_else(|| malformed(number))?);
                // More pages than the file has: the tree has a cycle.
                if interior.len() + children.len() > image.id.page_count as usize {
                    return Err(malformed(number));
                }
            }
            interior.append(&mut level);
            level = children;
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = u32> {
        self.interior.iter().chain(&self.leaves).copied()
    }

    /// Page `number` of this tree, whose bytes are `bytes`. Its rows may never pass through
    /// SQLite, so this refuses what SQLite would on reading it.
    pub fn parse<'a>(&self, number: u32, bytes: &'a [u8]) -> Result<Page<'a>> {
        let fits = |page: &Page<'_>| {
            page.is_table() == self.is_table
                && (page.is_leaf() || self.interior.contains(&number))
                && (!page.is_empty() || self.interior.is_empty())
                && page.has_sound_offsets()
        };
        Page::parse(bytes).filter(fits).ok_or_else(|| malformed(number))
    }
}

/// Looks rowids up in a table's interior pages, as SQLite would.
pub struct Search<'a> {
    image: &'a Image,
    root: u32,
    /// The pages that have been read. `None` for one that is no sound interior page.
    nodes: HashMap<u32, Option<Node>>,
}

/// An interior page's keys and children.
type Node = (Vec<i64>, Vec<u32>);

impl<'a> Search<'a> {
    pub fn new(image: &'a Image, root: u32) -> Self {
        Self { image, root, nodes: HashMap::new() }
    }

    pub fn leads_to(&mut self, rowid: i64, leaf: u32) -> Result<bool> {
        let mut number = self.root;
        for _ in 0..MAX_DEPTH {
            if number == leaf {
                return Ok(true);
            }
            let node = match self.nodes.entry(number) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let bytes = self.image.page(number)?;
                    let page = Page::parse(&bytes).filter(|it| it.is_table() && !it.is_leaf());
                    let node = page.and_then(|page| page.rowids().zip(page.children()));
                    slot.insert(node.filter(|(keys, _)| keys.is_sorted_by(|a, b| a < b)))
                }
            };
            let Some((keys, children)) = node else { break };
            number = children[keys.partition_point(|key| *key < rowid)];
        }
        Ok(false)
    }
}

/// A cell's whole payload.
pub fn payload<'a>(image: &Image, cell: &Cell<'a>) -> Result<Cow<'a, [u8]>> {
    let Some(mut next) = cell.overflow else { return Ok(cell.local.into()) };
    let mut payload = cell.local.to_vec();
    let most = u64::from(image.id.page_count) * image.id.usable_size as u64;
    while (payload.len() as u64) < cell.payload_size {
        if cell.payload_size > most {
            return Err(malformed(next));
        }
        let page = image.page(next)?;
        next = u32_at(&page, 0).unwrap_or(0);
        payload.extend(&page[4..]);
    }
    payload.truncate(cell.payload_size as usize);
    Ok(payload.into())
}
