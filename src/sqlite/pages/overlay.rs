//! Presents an image to SQLite as a file, and keeps what SQLite writes apart from it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Image;
use super::layer::{Entry, Layer};
use super::store::NewPack;
use crate::Result;
use crate::sqlite::ffi::Storage;

/// The two header bytes that say whether the database is in WAL mode. There is no log here, so
/// SQLite is shown rollback mode, and the stored bytes stay as they were.
const JOURNAL_MODE: Range<usize> = 18..20;
const TAIL_BYTES: usize = 256 << 10;

pub struct Overlay {
    image: Arc<Image>,
    page_count: Cell<u32>,
    written: RefCell<Option<Written>>,
}

/// The pages that SQLite has written.
struct Written {
    pack: NewPack,
    /// Each page's place in the pack.
    slots: BTreeMap<u32, u32>,
    /// The lists of a [`Layer`], with the entries by slot. A first copy writes millions of pages,
    /// so none has an allocation of its own.
    entries: Vec<Entry>,
    overflows: BTreeSet<(u32, u32)>,
    unparsed: BTreeSet<u32>,
    /// The pages from `tail_slot` on, which are not in the file yet. One large write is far
    /// cheaper than many small ones.
    tail: Vec<u8>,
    tail_slot: u32,
}

impl Written {
    /// `page` describes one page, in the place of what was in its slot.
    fn note(&mut self, page: Layer) {
        let entry @ Entry { number, slot, .. } = page.entries[0];
        if self.slots.insert(number, slot).is_some() {
            self.entries[slot as usize] = entry;
            self.overflows.extract_if((number, 0)..=(number, u32::MAX), |_| true).for_each(drop);
            self.unparsed.remove(&number);
        } else {
            self.entries.push(entry);
        }
        self.overflows.extend(page.overflows);
        self.unparsed.extend(page.unparsed);
    }

    fn into_layer(self) -> Layer {
        let Self { mut entries, overflows, unparsed, .. } = self;
        entries.sort_unstable_by_key(|entry| entry.number);
        let (overflows, unparsed) = (Vec::from_iter(overflows), Vec::from_iter(unparsed));
        Layer { id: 0, entries, overflows, unparsed }
    }

    fn in_tail(&mut self, slot: u32, size: usize) -> Option<&mut [u8]> {
        self.tail.chunks_mut(size).nth(slot.checked_sub(self.tail_slot)? as usize)
    }

    fn flush(&mut self) -> Result<()> {
        self.pack.write(self.tail_slot, &self.tail)?;
        self.tail_slot = self.pack.reserve(0);
        self.tail.clear();
        Ok(())
    }
}

impl Overlay {
    pub fn new(image: Arc<Image>) -> Self {
        let page_count = Cell::new(image.id.page_count);
        Self { image, page_count, written: RefCell::default() }
    }

    fn page_size(&self) -> u64 {
        self.image.id.page_size as u64
    }

    fn slot(&self, number: u32) -> Option<u32> {
        self.written.borrow().as_ref()?.slots.get(&number).copied()
    }

    fn read_page(&self, number: u32, page: &mut [u8]) -> Result<()> {
        match (self.slot(number), self.written.borrow_mut().as_mut()) {
            (Some(slot), Some(written)) => match written.in_tail(slot, page.len()) {
                Some(bytes) => page.copy_from_slice(bytes),
                None => written.pack.read(slot, page)?,
            },
            // SQLite does not write a page that it adds and frees in one transaction.
            _ if number > self.image.id.page_count => page.fill(0),
            _ => self.image.read(number, page)?,
        }
        Ok(())
    }

    fn write_page(&self, number: u32, page: &[u8]) -> Result<()> {
        let (store, known) = (self.image.store(), self.slot(number));
        let mut written = self.written.borrow_mut();
        let written = match &mut *written {
            Some(written) => written,
            none => {
                let (slots, entries, overflows, unparsed, tail) = Default::default();
                let pack = store.new_pack(page.len())?;
                none.insert(Written {
                    pack,
                    slots,
                    entries,
                    overflows,
                    unparsed,
                    tail,
                    tail_slot: 0,
                })
            }
        };
        let slot = known.unwrap_or_else(|| written.pack.reserve(1));
        match written.in_tail(slot, page.len()) {
            Some(bytes) => bytes.copy_from_slice(page),
            None if known.is_some() => written.pack.write(slot, page)?,
            None => written.tail.extend_from_slice(page),
        }
        let mut described = Layer { entries: Vec::with_capacity(1), ..Layer::default() };
        let usable = &page[..self.image.id.usable_size];
        written.pack.describe(&mut described, number, slot, store.hash(page), usable);
        written.note(described);
        self.page_count.set(self.page_count.get().max(number));
        if written.tail.len() >= TAIL_BYTES { written.flush() } else { Ok(()) }
    }

    /// The image with everything written. Nothing may be read or written afterwards.
    pub fn freeze(&self) -> Result<Arc<Image>> {
        let id = self.image.id;
        for number in id.page_count + 1..=self.page_count.get() {
            if self.slot(number).is_none() {
                self.write_page(number, &vec![0; id.page_size])?;
            }
        }
        let mut changes = Layer::default();
        if let Some(mut written) = self.written.take() {
            written.flush()?;
            changes = written.into_layer();
        }
        self.image.with_changes(changes, self.page_count.get())
    }
}

impl Storage for Overlay {
    fn size(&self) -> u64 {
        u64::from(self.page_count.get()) * self.page_size()
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let number = (offset / self.page_size()) as u32 + 1;
        if number > 1 && buffer.len() == self.image.id.page_size {
            return self.read_page(number, buffer);
        }
        let mut page = vec![0; self.image.id.page_size];
        self.read_page(number, &mut page)?;
        if number == 1 {
            page[JOURNAL_MODE].fill(1);
        }
        let wanted = page.iter().skip((offset % self.page_size()) as usize);
        buffer.iter_mut().zip(wanted).for_each(|(out, byte)| *out = *byte);
        Ok(())
    }

    fn write(&self, page: &[u8], offset: u64) -> Result<()> {
        if offset > 0 {
            return self.write_page((offset / self.page_size()) as u32 + 1, page);
        }
        let mut page = page.to_vec();
        page[JOURNAL_MODE].copy_from_slice(&self.image.page(1)?[JOURNAL_MODE]);
        self.write_page(1, &page)
    }

    fn truncate(&self, size: u64) {
        self.page_count.set((size / self.page_size()) as u32);
    }
}
