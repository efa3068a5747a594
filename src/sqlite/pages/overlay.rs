//! Presents an image to SQLite as a file, and keeps what SQLite writes apart from it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::Image;
use super::layer::Layer;
use super::store::NewPack;
use crate::Result;
use crate::sqlite::ffi::Storage;

/// The two header bytes that say whether the database is in WAL mode. There is no log here, so
/// SQLite is shown rollback mode, and the stored bytes stay as they were.
const JOURNAL_MODE: Range<usize> = 18..20;

pub struct Overlay {
    image: Arc<Image>,
    page_count: Cell<u32>,
    pack: OnceCell<NewPack>,
    slots: RefCell<BTreeMap<u32, u32>>,
}

impl Overlay {
    pub fn new(image: Arc<Image>) -> Self {
        let page_count = Cell::new(image.id.page_count);
        Self { image, page_count, pack: OnceCell::new(), slots: RefCell::default() }
    }

    fn page_size(&self) -> u64 {
        self.image.id.page_size as u64
    }

    fn read_page(&self, number: u32, page: &mut [u8]) -> Result<()> {
        match (self.pack.get(), self.slots.borrow().get(&number)) {
            (Some(pack), Some(&slot)) => pack.read(slot, page),
            // SQLite does not write a page that it adds and frees in one transaction.
            _ if number > self.image.id.page_count => {
                page.fill(0);
                Ok(())
            }
            _ => self.image.read(number, page),
        }
    }

    fn write_page(&self, number: u32, page: &[u8]) -> Result<()> {
        let pack = match self.pack.get() {
            Some(pack) => pack,
            None => {
                let pack = self.image.store().new_pack(page.len())?;
                self.pack.get_or_init(|| pack)
            }
        };
        self.page_count.set(self.page_count.get().max(number));
        pack.write(*self.slots.borrow_mut().entry(number).or_insert_with(|| pack.reserve(1)), page)
    }

    /// The image with everything written so far.
    pub fn freeze(&self) -> Result<Arc<Image>> {
        let id = self.image.id;
        let mut page = vec![0; id.page_size];
        for number in id.page_count + 1..=self.page_count.get() {
            if !self.slots.borrow().contains_key(&number) {
                self.write_page(number, &page)?;
            }
        }
        let mut changes = Layer::default();
        if let Some(pack) = self.pack.get() {
            for (&number, &slot) in self.slots.borrow().iter() {
                pack.read(slot, &mut page)?;
                let hash = self.image.store().hash(&page);
                pack.describe(&mut changes, number, slot, hash, &page[..id.usable_size]);
            }
        }
        self.image.with_changes(&changes, self.page_count.get())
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
