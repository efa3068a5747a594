//! Gives back the space of pages that no kept image uses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::layer::{Entry, Layer};
use super::{ImageId, Store};
use crate::Result;
use crate::durable::{self, Batch, failpoint};
use crate::error::IoContext;

/// A pack is rewritten once this share of it is dead.
const DEAD_SHARE: u64 = 4;
/// Packs below this size are gathered into one when there are more than `SMALL_PACKS` of them.
const SMALL_PACK_BYTES: u64 = 4 << 20;
const SMALL_PACKS: usize = 32;

/// What a store holds beyond a set of images. No other process may use the store meanwhile.
pub struct Garbage<'a> {
    store: &'a Store,
    layers: BTreeSet<u64>,
    dead_files: Vec<PathBuf>,
    /// By page size: the live pages of the packs that are worth rewriting.
    movers: BTreeMap<usize, Vec<Entry>>,
    pub bytes: u64,
}

impl<'a> Garbage<'a> {
    pub fn find(store: &'a Store, kept: &[ImageId]) -> Result<Self> {
        let layers: BTreeMap<_, _> =
            kept.iter().flat_map(|id| [(id.base, id.page_size), (id.top, id.page_size)]).collect();
        let mut packs = BTreeMap::<u32, (usize, BTreeMap<u32, Entry>)>::new();
        for (&id, &page_size) in &layers {
            for entry in store.read_layer(id)?.entries {
                packs
                    .entry(entry.pack)
                    .or_insert((page_size, BTreeMap::new()))
                    .1
                    .insert(entry.slot, entry);
            }
        }
        let size =
            |path: &PathBuf| Ok::<_, crate::Error>(path.metadata().at("inspect", path)?.len());
        let mut live_files: HashSet<_> = layers.keys().map(|&id| store.layer_path(id)).collect();
        live_files.insert(store.folder.join("key"));
        let sizes =
            packs.keys().map(|&pack| size(&store.pack_path(pack))).collect::<Result<Vec<_>>>()?;
        let gather = sizes.iter().filter(|size| **size < SMALL_PACK_BYTES).count() > SMALL_PACKS;
        let (mut movers, mut moved_bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for ((pack, (page_size, slots)), size) in packs.into_iter().zip(sizes) {
            let live = (slots.len() * page_size) as u64;
            if size.saturating_sub(live) > size / DEAD_SHARE || gather && size < SMALL_PACK_BYTES {
                movers.entry(page_size).or_default().extend(slots.into_values());
                moved_bytes += live;
            } else {
                live_files.insert(store.pack_path(pack));
            }
        }
        let mut dead_files = durable::list(&store.folder)?;
        dead_files.retain(|path| !live_files.contains(path));
        let bytes = dead_files.iter().map(size).sum::<Result<u64>>()?.saturating_sub(moved_bytes);
        Ok(Self { store, layers: layers.into_keys().collect(), dead_files, movers, bytes })
    }

    /// Copies, then repoints, then deletes. After a crash each layer is whole, old or new.
    pub fn collect(self) -> Result<()> {
        let (store, batch) = (self.store, Batch::default());
        let mut moves = HashMap::new();
        for (&page_size, entries) in &self.movers {
            let (pack, mut page) = (store.new_pack(page_size)?, vec![0; page_size]);
            for entry in entries {
                let slot = pack.reserve(1);
                store.read(entry, &mut page)?;
                pack.write(slot, &page)?;
                moves.insert((entry.pack, entry.slot), (pack.id, slot));
            }
            store.save_pack(pack.id, &batch)?;
        }
        batch.sync()?;
        for &id in self.layers.iter().filter(|_| !moves.is_empty()) {
            let mut layer: Layer = store.read_layer(id)?;
            let mut moved = false;
            for entry in &mut layer.entries {
                if let Some(&place) = moves.get(&(entry.pack, entry.slot)) {
                    (entry.pack, entry.slot) = place;
                    moved = true;
                }
            }
            if moved {
                let bytes = Vec::from_iter(layer.encode()).concat();
                durable::write(&store.layer_path(id), &bytes, durable::PRIVATE)?;
            }
        }
        store.forget_layers();
        self.dead_files
            .iter()
            .try_for_each(|path| failpoint::around("prune", || durable::remove(path)))
    }
}
