//! The `snapshots` folder: packs of raw pages, layers that list them, and the hash key.
//!
//! New packs are temporary files until an image that uses them is saved, so a command that only
//! looks leaves nothing behind.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use twox_hash::XxHash3_128;
use twox_hash::xxhash3_128::DEFAULT_SECRET_LENGTH;

use super::layer::{Entry, Layer, PageHash};
use super::page::{Page, u32_at};
use crate::durable::{self, Batch, Format};
use crate::error::IoContext;
use crate::{Error, Result, lock};

const KEY_FORMAT: Format = Format { magic: *b"fp-key-", version: 1 };
const OPEN_PACKS: usize = 128;

pub struct Store {
    pub(super) folder: PathBuf,
    /// Site visitors choose bytes in these pages. The hash is fast rather than cryptographic, so
    /// only a secret key keeps them from building two pages that look alike.
    key: [u8; DEFAULT_SECRET_LENGTH],
    open_packs: Mutex<HashMap<u32, Arc<File>>>,
    unsaved_packs: Mutex<HashSet<u32>>,
    saved_layers: Mutex<HashMap<u64, Arc<Layer>>>,
}

/// A pack that is being filled.
pub(super) struct NewPack {
    pub id: u32,
    file: Arc<File>,
    path: PathBuf,
    page_size: u64,
    used: AtomicU32,
}

impl Store {
    pub fn create(folder: &Path) -> Result<()> {
        let key = random_key()?;
        durable::create_private_dir(folder)?;
        durable::write(&folder.join("key"), &KEY_FORMAT.seal(key), durable::PRIVATE)
    }

    pub fn open(folder: &Path) -> Result<Arc<Self>> {
        let path = folder.join("key");
        let key = KEY_FORMAT.unseal(&read_stored(&path)?, &path)?.try_into();
        let key =
            key.map_err(|_| Error::damaged_store(format!("{} is damaged", path.display())))?;
        Ok(Self::with_key(folder, key))
    }

    /// For a store whose key is lost. It can take new pages in, and no stored one matches its hash.
    pub fn keyless(folder: &Path) -> Result<Arc<Self>> {
        durable::create_private_dir(folder)?;
        Ok(Self::with_key(folder, random_key()?))
    }

    fn with_key(folder: &Path, key: [u8; DEFAULT_SECRET_LENGTH]) -> Arc<Self> {
        let (open_packs, unsaved_packs, saved_layers) = Default::default();
        Arc::new(Self { folder: folder.into(), key, open_packs, unsaved_packs, saved_layers })
    }

    /// Fails unless the image's layers are whole and its packs are long enough. No page is read.
    pub fn expect_present(&self, image: super::ImageId) -> Result<()> {
        let mut ends = HashMap::new();
        for layer in [self.read_layer(image.base)?, self.read_layer(image.top)?] {
            for run in layer.entries.chunk_by(|a, b| a.pack == b.pack && a.slot < b.slot) {
                let (last, end) = (run[run.len() - 1].slot, ends.entry(run[0].pack).or_insert(0));
                *end = (u64::from(last) + 1).max(*end);
            }
        }
        for (pack, end) in std::collections::BTreeMap::from_iter(ends) {
            let path = self.pack_path(pack);
            if path.metadata().map_err(|error| unreadable(&path, &error))?.len()
                < end * image.page_size as u64
            {
                return Err(Error::damaged_store(format!("{} is cut short", path.display())));
            }
        }
        Ok(())
    }

    pub fn hash(&self, bytes: &[u8]) -> PageHash {
        // It fails only for a key that is too short.
        XxHash3_128::oneshot_with_secret(&self.key, bytes).unwrap_or_default().to_le_bytes()
    }

    pub(super) fn pack_path(&self, pack: u32) -> PathBuf {
        let prefix =
            if lock(&self.unsaved_packs).contains(&pack) { durable::TEMP_PREFIX } else { "" };
        self.folder.join(format!("{prefix}{pack:08x}.pack"))
    }

    pub(super) fn layer_path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id:016x}.layer"))
    }

    pub(super) fn new_pack(&self, page_size: usize) -> Result<NewPack> {
        let id = loop {
            let id = crate::random_id()? as u32;
            if !self.pack_path(id).exists() && lock(&self.unsaved_packs).insert(id) {
                break id;
            }
        };
        let path = self.pack_path(id);
        let file = Arc::new(durable::create_new(&path)?);
        Ok(NewPack { id, file, path, page_size: page_size as u64, used: AtomicU32::new(0) })
    }

    pub(super) fn pack(&self, id: u32) -> Result<Arc<File>> {
        let mut open = lock(&self.open_packs);
        if let Some(file) = open.get(&id) {
            return Ok(Arc::clone(file));
        }
        if open.len() == OPEN_PACKS {
            open.clear();
        }
        let path = self.pack_path(id);
        let file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
        Ok(Arc::clone(open.entry(id).or_insert(Arc::new(file))))
    }

    /// Fills `page`, and checks it against its hash.
    pub(super) fn read(&self, entry: &Entry, page: &mut [u8]) -> Result<()> {
        let read =
            self.pack(entry.pack)?.read_exact_at(page, u64::from(entry.slot) * page.len() as u64);
        read.map_err(|error| unreadable(&self.pack_path(entry.pack), &error))?;
        if self.hash(page) != entry.hash {
            let (slot, path) = (entry.slot, self.pack_path(entry.pack));
            return Err(Error::damaged_store(format!(
                "page {slot} of {} is damaged",
                path.display()
            )));
        }
        Ok(())
    }

    pub(super) fn layer(&self, id: u64) -> Result<Arc<Layer>> {
        if let Some(layer) = lock(&self.saved_layers).get(&id) {
            return Ok(Arc::clone(layer));
        }
        let layer = Arc::new(self.read_layer(id)?);
        lock(&self.saved_layers).insert(id, Arc::clone(&layer));
        Ok(layer)
    }

    pub(super) fn read_layer(&self, id: u64) -> Result<Layer> {
        let path = self.layer_path(id);
        if id == 0 { Ok(Layer::default()) } else { Layer::decode(id, &read_stored(&path)?, &path) }
    }

    /// For when their pages have moved.
    pub(super) fn forget_layers(&self) {
        lock(&self.saved_layers).clear();
    }

    /// Keeps the layer and its packs. Their names are new, so a torn write harms nothing.
    pub(super) fn save(&self, layer: &Arc<Layer>, batch: &Batch) -> Result<()> {
        if layer.id == 0 || lock(&self.saved_layers).contains_key(&layer.id) {
            return Ok(());
        }
        let unsaved = lock(&self.unsaved_packs).clone();
        for pack in unsaved {
            if layer.entries.iter().any(|entry| entry.pack == pack) {
                self.save_pack(pack, batch)?;
            }
        }
        let path = self.layer_path(layer.id);
        let mut file = durable::create_new(&path)?;
        layer.encode().try_for_each(|part| file.write_all(&part)).at("write", &path)?;
        batch.add_new(&path);
        lock(&self.saved_layers).insert(layer.id, Arc::clone(layer));
        Ok(())
    }

    pub(super) fn save_pack(&self, pack: u32, batch: &Batch) -> Result<()> {
        let path = self.folder.join(format!("{pack:08x}.pack"));
        durable::rename_unsynced(&self.pack_path(pack), &path)?;
        lock(&self.unsaved_packs).remove(&pack);
        batch.add_new(&path);
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let unsaved = lock(&self.unsaved_packs).clone();
        for pack in unsaved {
            // What is left here goes with the next `gc`.
            let _ = durable::remove(&self.pack_path(pack));
        }
    }
}

impl NewPack {
    /// The first of `count` free slots.
    pub fn reserve(&self, count: usize) -> u32 {
        self.used.fetch_add(count as u32, Ordering::Relaxed)
    }

    pub fn write(&self, slot: u32, pages: &[u8]) -> Result<()> {
        self.file.write_all_at(pages, u64::from(slot) * self.page_size).at("write", &self.path)
    }

    pub fn read(&self, slot: u32, page: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(page, u64::from(slot) * self.page_size).at("read", &self.path)
    }

    /// Lists a page that is in `slot`. `usable` is the page without its reserved bytes.
    pub fn describe(
        &self,
        layer: &mut Layer,
        number: u32,
        slot: u32,
        hash: PageHash,
        usable: &[u8],
    ) {
        let next = u32_at(usable, 0).unwrap_or(0);
        layer.entries.push(Entry { number, hash, pack: self.id, slot, next });
        // A free or overflow page may parse by chance. That only makes it look changed more often.
        let is_whole = Page::parse(usable).is_some_and(|page| {
            page.account(|cell| layer.overflows.extend(cell.overflow.map(|first| (number, first))))
        });
        layer.unparsed.extend((!is_whole).then_some(number));
    }
}

fn random_key() -> Result<[u8; DEFAULT_SECRET_LENGTH]> {
    let mut key = [0; DEFAULT_SECRET_LENGTH];
    getrandom::fill(&mut key).map(|()| key).map_err(Error::internal)
}

fn read_stored(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::damaged_store(format!("cannot read {}: {error}", path.display()))
}
