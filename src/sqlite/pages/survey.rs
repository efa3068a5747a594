//! Reads trees and packs that may be damaged, for audits and repairs.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rayon::prelude::*;

use super::btree::{MAX_DEPTH, malformed, payload};
use super::layer::Entry;
use super::page::Page;
use super::{Image, ImageId, Store};
use crate::{Error, Result};

/// A part of a table's tree.
pub struct Stretch {
    pub page: u32,
    /// The rowids that belong in it.
    pub span: RangeInclusive<i64>,
    /// Those that it has. `None` if its page is damaged.
    pub rowids: Option<Vec<i64>>,
}

impl Image {
    pub fn is_wal(&self) -> Result<bool> {
        const WRITE_VERSION: usize = 18;
        Ok(self.page(1)?[WRITE_VERSION] == 2)
    }

    /// Passes each record of an index to `visit`, in the order of the tree, until that fails.
    pub fn each_entry(&self, root: u32, visit: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.entries_below(root, 0, visit)
    }

    fn entries_below(
        &self,
        number: u32,
        depth: usize,
        visit: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (bytes, bad) = (self.page(number)?, || malformed(number));
        let page = Page::parse(&bytes).filter(|page| !page.is_table() && depth < MAX_DEPTH);
        let page = page.ok_or_else(bad)?;
        let children = if page.is_leaf() { Vec::new() } else { page.children().ok_or_else(bad)? };
        for (position, cell) in page.cells().enumerate() {
            if let Some(&child) = children.get(position) {
                self.entries_below(child, depth + 1, visit)?;
            }
            visit(&payload(self, &cell.ok_or_else(bad)?)?)?;
        }
        children.last().map_or(Ok(()), |&last| self.entries_below(last, depth + 1, visit))
    }

    /// Divides a table with rowids into its leaves, and the parts whose pages cannot be trusted.
    pub fn stretches(&self, root: u32) -> Vec<Stretch> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut waiting = vec![(root, i64::MIN..=i64::MAX)];
        while let Some((number, span)) = waiting.pop() {
            let bytes = self.page(number).ok().filter(|_| seen.insert(number)).unwrap_or_default();
            let page = Page::parse(&bytes).filter(|page| page.is_table());
            // Only a root may be empty.
            let keys = page.and_then(Page::rowids).filter(|keys| {
                keys.is_sorted_by(|a, b| a < b)
                    && keys.iter().all(|key| span.contains(key))
                    && (number == root || !keys.is_empty())
            });
            match (page.filter(|page| !page.is_leaf()).map(Page::children), keys) {
                (Some(Some(children)), Some(keys)) => {
                    let span_of = |at: usize| {
                        let after = at.checked_sub(1).map(|before| keys[before].saturating_add(1));
                        after.unwrap_or(*span.start())..=*keys.get(at).unwrap_or(span.end())
                    };
                    let children = children.into_iter().enumerate().rev();
                    waiting.extend(children.map(|(at, child)| (child, span_of(at))));
                }
                (None, rowids) => found.push(Stretch { page: number, span, rowids }),
                _ => found.push(Stretch { page: number, span, rowids: None }),
            }
        }
        found
    }
}

/// The state of the pages that a set of images uses.
#[derive(Default)]
pub struct PageSurvey {
    pub pages: u64,
    /// Each image that cannot be read whole, with the first reason.
    pub broken: Vec<(ImageId, Error)>,
    damaged: Vec<(Entry, usize)>,
}

impl PageSurvey {
    /// Reads each page once, however many images share it, and checks it against its hash.
    pub fn of(store: &Arc<Store>, images: &[ImageId]) -> Self {
        let layers: BTreeMap<_, _> =
            images.iter().flat_map(|id| [id.base, id.top].map(|at| (at, id.page_size))).collect();
        let (mut survey, mut seen) = (Self::default(), HashSet::new());
        let (mut bad_layers, mut bad_slots) = (BTreeMap::new(), BTreeMap::new());
        for (id, page_size) in layers {
            let layer = match store.read_layer(id) {
                Ok(layer) => layer,
                Err(error) => {
                    bad_layers.insert(id, error);
                    continue;
                }
            };
            let place = |entry: &Entry| (entry.pack, entry.slot);
            let new: Vec<_> = layer.entries.iter().filter(|at| seen.insert(place(at))).collect();
            survey.pages += new.len() as u64;
            let read = |page: &mut Vec<u8>, entry| Some((entry, store.read(entry, page).err()?));
            let failed = new.into_par_iter().map_init(|| vec![0; page_size], read).flatten_iter();
            for (entry, error) in failed.collect::<Vec<_>>() {
                survey.damaged.push((*entry, page_size));
                bad_slots.insert(place(entry), error);
            }
            let error = layer.entries.iter().find_map(|entry| bad_slots.get(&place(entry)));
            bad_layers.extend(error.map(|error| (id, error.clone())));
        }
        let verdict = |id: &ImageId| {
            Some((*id, bad_layers.get(&id.base).or(bad_layers.get(&id.top))?.clone()))
        };
        survey.broken = images.iter().filter_map(verdict).collect();
        survey
    }

    pub fn has_damaged_pages(&self) -> bool {
        !self.damaged.is_empty()
    }

    /// Takes the damaged pages that `donor` has too off the list, and returns how many they are.
    /// With `write`, puts the donor's bytes in their place, which no reader can be worse off for.
    pub fn heal_from(&mut self, donor: &Image, write: bool) -> Result<usize> {
        let (store, before) = (donor.store(), self.damaged.len());
        let (mut pages, mut left) = (BTreeMap::<u32, Vec<_>>::new(), Vec::new());
        for (entry, page_size) in std::mem::take(&mut self.damaged) {
            match donor.entry(entry.number).filter(|twin| twin.hash == entry.hash) {
                Some(twin) => pages.entry(entry.pack).or_default().push((entry.slot, twin)),
                None => left.push((entry, page_size)),
            }
        }
        self.damaged = left;
        for (pack, pages) in pages.into_iter().filter(|_| write) {
            let patches = pages.into_iter().map(|(slot, twin)| {
                let mut page = vec![0; donor.id.page_size];
                store.read(twin, &mut page)?;
                Ok((u64::from(slot) * page.len() as u64, page))
            });
            crate::durable::patch(&store.pack_path(pack), patches)?;
        }
        Ok(before - self.damaged.len())
    }
}
