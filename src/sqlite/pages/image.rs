//! An immutable state of a database: a base layer with every page, and a top layer with those
//! that changed since. Many images share a base, and there is never a longer chain to follow.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Store;
use super::btree::{Tree, malformed};
use super::changed_rows::Memo;
use super::layer::{Entry, Layer, PageHash};
use super::page;
use crate::durable::Batch;
use crate::error::IoContext;
use crate::progress::Task;
use crate::{Error, Result, lock};

/// Small enough to stay in the processor's cache between reading and hashing.
const READ_BYTES: usize = 64 << 10;
const JOB_BYTES: usize = 1 << 20;
/// A top layer that outgrows this share of the base becomes a new base.
const TOP_SHARE: usize = 8;
const RESERVED_BYTES_OFFSET: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageId {
    pub(super) base: u64,
    pub(super) top: u64,
    pub(super) page_count: u32,
    pub(super) page_size: usize,
    /// The page size less the bytes reserved at the end of each page.
    pub(super) usable_size: usize,
}

pub struct Image {
    pub(super) id: ImageId,
    pub(super) base: Arc<Layer>,
    pub(super) top: Arc<Layer>,
    store: Arc<Store>,
    trees: Mutex<HashMap<u32, Arc<Tree>>>,
    pub(super) compared: Memo,
}

/// Fills a buffer with whole pages, starting at the given page number.
type ReadPages<'a> = dyn Fn(&mut [u8], u32) -> Result<()> + Sync + 'a;

impl Image {
    pub fn load(store: &Arc<Store>, id: ImageId) -> Result<Arc<Self>> {
        Ok(Self::new(store, id, store.layer(id.base)?, store.layer(id.top)?))
    }

    fn new(store: &Arc<Store>, id: ImageId, base: Arc<Layer>, top: Arc<Layer>) -> Arc<Self> {
        let id = ImageId { base: base.id, top: top.id, ..id };
        let (trees, compared) = Default::default();
        Arc::new(Self { id, base, top, store: Arc::clone(store), trees, compared })
    }

    /// The same state, holding on to no other.
    pub(super) fn without_memo(&self) -> Arc<Self> {
        Self::new(&self.store, self.id, Arc::clone(&self.base), Arc::clone(&self.top))
    }

    /// Hashes the pages, and stores those that `previous` does not have in the same place.
    ///
    /// `written` is an earlier state, and every page that has been written since. The others are
    /// as they were, so they are read only where that differs from `previous`.
    pub(in crate::sqlite) fn capture(
        store: &Arc<Store>,
        previous: Option<&Arc<Self>>,
        (page_size, page_count): (usize, u32),
        written: Option<(&Self, Vec<u32>)>,
        read: &ReadPages<'_>,
    ) -> Result<Arc<Self>> {
        let mut first_page = vec![0; page_size];
        read(&mut first_page, 1)?;
        let usable_size = page_size - usize::from(first_page[RESERVED_BYTES_OFFSET]);
        let shape = ImageId { base: 0, top: 0, page_count: 0, page_size, usable_size };
        let previous = previous
            .filter(|previous| previous.has_pages_like(shape))
            .map_or_else(|| Self::new(store, shape, Arc::default(), Arc::default()), Arc::clone);

        let mut numbers = Vec::new();
        match written.filter(|(earlier, _)| earlier.has_pages_like(shape)) {
            Some((earlier, written)) => {
                numbers.extend([1].into_iter().chain(written).chain(earlier.unlike(&previous)));
                numbers.extend(previous.id.page_count + 1..=page_count);
                numbers.retain(|number| *number <= page_count);
                numbers.sort_unstable();
                numbers.dedup();
            }
            None => numbers.extend(1..=page_count),
        }

        let pack = store.new_pack(page_size)?;
        let task = Task::begin("Reading the database", numbers.len() as u64);
        let (per_read, per_job) = (READ_BYTES / page_size, JOB_BYTES / page_size);
        let capture_job = |buffer: &mut Vec<u8>, job: &[u32]| {
            let (mut changed, mut bytes) = (Vec::new(), Vec::new());
            for run in job.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(per_read)) {
                let buffer = &mut buffer[..run.len() * page_size];
                read(buffer, run[0])?;
                let known = previous.hashes(run[0]..run[0] + run.len() as u32);
                for ((&number, page), known) in run.iter().zip(buffer.chunks(page_size)).zip(known)
                {
                    let hash = store.hash(page);
                    if known != Some(&hash) {
                        changed.push((number, hash));
                        bytes.extend_from_slice(page);
                    }
                }
            }
            let (mut layer, first_slot) = (Layer::default(), pack.reserve(changed.len()));
            pack.write(first_slot, &bytes)?;
            for ((slot, (number, hash)), page) in
                (first_slot..).zip(changed).zip(bytes.chunks(page_size))
            {
                pack.describe(&mut layer, number, slot, hash, &page[..usable_size]);
            }
            task.advance(job.len() as u64);
            Ok(layer)
        };
        let layers = numbers.par_chunks(per_job).map_init(|| vec![0; READ_BYTES], capture_job);
        let mut changes = Layer::default();
        layers.collect::<Result<Vec<_>>>()?.into_iter().for_each(|layer| changes.append(layer));
        previous.with_changes(changes, page_count)
    }

    pub(super) fn with_changes(
        self: &Arc<Self>,
        changes: Layer,
        page_count: u32,
    ) -> Result<Arc<Self>> {
        if changes.entries.is_empty() && page_count == self.id.page_count {
            return Ok(Arc::clone(self));
        }
        let id = ImageId { page_count, ..self.id };
        let top = self.top.covered_by(changes, page_count)?;
        let base_size = self.base.entries.len();
        let cut_off = base_size.saturating_sub(page_count as usize);
        Ok(if top.entries.len() + cut_off > base_size / TOP_SHARE {
            Self::new(
                &self.store,
                id,
                self.base.covered_by(top, page_count)?.into(),
                Arc::default(),
            )
        } else {
            Self::new(&self.store, id, Arc::clone(&self.base), top.into())
        })
    }

    pub(super) fn has_pages_like(&self, other: ImageId) -> bool {
        (self.id.page_size, self.id.usable_size) == (other.page_size, other.usable_size)
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Keeps the image in the store. The id may be recorded once `batch` is synced.
    pub fn save(&self, batch: &Batch) -> Result<ImageId> {
        self.store.save(&self.base, batch)?;
        self.store.save(&self.top, batch)?;
        Ok(self.id)
    }

    pub fn is_identical_to(&self, other: &Self) -> bool {
        self.id == other.id
    }

    pub(super) fn entry(&self, number: u32) -> Option<&Entry> {
        (number <= self.id.page_count)
            .then(|| self.top.get(number).or_else(|| self.base.get(number)))?
    }

    /// The pages that the two images do not have alike. One may come twice.
    pub(super) fn unlike(&self, other: &Self) -> Vec<u32> {
        let [short, long] =
            [u32::min, u32::max].map(|f| f(self.id.page_count, other.id.page_count));
        let hash = |image: &Self, number| image.entry(number).map(|entry| entry.hash);
        let differs = |number: &u32| hash(self, *number) != hash(other, *number);
        if self.id.base != other.id.base {
            let [ours, theirs] = [self, other].map(|image| image.hashes(1..long + 1));
            let pairs = (1..).zip(ours.into_iter().zip(theirs));
            return pairs.filter(|(_, (a, b))| a != b).map(|(number, _)| number).collect();
        }
        let tops = self.top.entries.iter().chain(&other.top.entries).map(|entry| entry.number);
        tops.chain(short + 1..=long).filter(differs).collect()
    }

    /// Those of a run of pages, without a search for each.
    fn hashes(&self, pages: Range<u32>) -> Vec<Option<&PageHash>> {
        let mut hashes = vec![None; pages.len()];
        for Layer { entries, .. } in [&*self.base, &*self.top] {
            let rest = &entries[entries.partition_point(|entry| entry.number < pages.start)..];
            let end = pages.end.min(self.id.page_count + 1);
            for entry in rest.iter().take_while(|entry| entry.number < end) {
                hashes[(entry.number - pages.start) as usize] = Some(&entry.hash);
            }
        }
        hashes
    }

    fn existing_entry(&self, number: u32) -> Result<&Entry> {
        let missing =
            || Error::corrupt_database(format!("page {number} is used but does not exist"));
        self.entry(number).ok_or_else(missing)
    }

    pub(super) fn read(&self, number: u32, page: &mut [u8]) -> Result<()> {
        self.store.read(self.existing_entry(number)?, page)
    }

    /// A page without its reserved bytes.
    pub(super) fn page(&self, number: u32) -> Result<Vec<u8>> {
        let mut page = Vec::new();
        self.page_into(number, &mut page).map(|()| page)
    }

    pub(super) fn page_into(&self, number: u32, page: &mut Vec<u8>) -> Result<()> {
        page.resize(self.id.page_size, 0);
        self.read(number, page)?;
        page.truncate(self.id.usable_size);
        Ok(())
    }

    /// For an image that has just been captured: fails if one of the trees has a new page that is
    /// malformed, so that damage is met before anything depends on it.
    pub(in crate::sqlite) fn check_new_pages(&self, previous: &Self, roots: &[u32]) -> Result<()> {
        let is_new = |entry: &&Entry| previous.entry(entry.number) != Some(entry);
        let is_unparsed = |number| {
            let layer = if self.top.get(number).is_some() { &self.top } else { &self.base };
            layer.unparsed.binary_search(&number).is_ok()
        };
        roots.par_iter().try_for_each(|&root| {
            let tree = self.tree(root)?;
            for (pages, is_leaf) in [(&tree.interior, false), (&tree.leaves, true)] {
                let kind = page::kind(tree.is_table, is_leaf);
                for entry in pages.iter().filter_map(|&number| self.entry(number)).filter(is_new) {
                    if entry.next.to_be_bytes()[0] != kind || is_unparsed(entry.number) {
                        return Err(malformed(entry.number));
                    }
                }
            }
            Ok(())
        })
    }

    pub(super) fn tree(&self, root: u32) -> Result<Arc<Tree>> {
        if let Some(tree) = lock(&self.trees).get(&root) {
            return Ok(Arc::clone(tree));
        }
        let tree = Arc::new(Tree::walk(self, root)?);
        lock(&self.trees).insert(root, Arc::clone(&tree));
        Ok(tree)
    }

    pub fn leaf_count(&self, root: u32) -> Result<usize> {
        Ok(self.tree(root)?.leaves.len())
    }

    /// In bytes, without overflow pages.
    pub fn size_of_leaves(&self, root: u32) -> Result<u64> {
        Ok((self.leaf_count(root)? * self.id.page_size) as u64)
    }

    /// Writes the database into an empty file, by reflink where the filesystem has them.
    /// The bytes are not checked here, since they do not pass through this process.
    pub fn export(&self, mut file: &File, path: &Path) -> Result<()> {
        let entries = (1..=self.id.page_count).map(|number| self.existing_entry(number));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let task = Task::begin("Copying the database", entries.len() as u64);
        let page_size = self.id.page_size as u64;
        for run in entries.chunk_by(|a, b| a.pack == b.pack && a.slot + 1 == b.slot) {
            let pack = self.store.pack(run[0].pack)?;
            (&*pack)
                .seek(SeekFrom::Start(u64::from(run[0].slot) * page_size))
                .and_then(|_| io::copy(&mut (&*pack).take(run.len() as u64 * page_size), &mut file))
                .at("write", path)?;
            task.advance(run.len() as u64);
        }
        Ok(())
    }
}
