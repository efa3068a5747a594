//! A list of pages: what each contains, where it is stored, and which pages it continues in.

use std::path::Path;

use crate::durable::Format;
use crate::{Error, Result};

const FORMAT: Format = Format { magic: *b"fplayer", version: 1 };
const ENTRY_BYTES: usize = 32;

pub type PageHash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub number: u32,
    pub hash: PageHash,
    pub pack: u32,
    /// The position in the pack, in pages.
    pub slot: u32,
    /// The page's first word: the next page, if this is an overflow page.
    pub next: u32,
}

/// Its lists are sorted by page number.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// Zero for an empty layer, which is never stored.
    pub id: u64,
    pub entries: Vec<Entry>,
    /// A page, and the first overflow page of one of its cells. With `next`, this tells whether a
    /// long value changed without reading the page that owns it.
    pub overflows: Vec<(u32, u32)>,
    /// Of pages that have just been read, those that are no well-formed b-tree pages. Not stored.
    pub unparsed: Vec<u32>,
}

impl Layer {
    pub fn get(&self, number: u32) -> Option<&Entry> {
        // A base layer has every page, so the first guess is right.
        let guess = self.entries.get((number as usize).wrapping_sub(1));
        guess.filter(|entry| entry.number == number).or_else(|| {
            let found = self.entries.binary_search_by_key(&number, |entry| entry.number);
            self.entries.get(found.ok()?)
        })
    }

    /// Adds pages that come after all of its own.
    pub fn append(&mut self, later: Self) {
        self.entries.extend(later.entries);
        self.overflows.extend(later.overflows);
        self.unparsed.extend(later.unparsed);
    }

    /// This layer with `newer` laid over it, cut off after `page_count` pages.
    pub fn covered_by(&self, newer: Self, page_count: u32) -> Result<Self> {
        let shows = |(page, _): &&(u32, u32)| newer.get(*page).is_none();
        let mut overflows =
            Vec::from_iter(self.overflows.iter().filter(shows).chain(&newer.overflows).copied());
        overflows.retain(|(page, _)| *page <= page_count);
        overflows.sort();
        let mut entries = match self.entries.is_empty() {
            true => newer.entries,
            false => self.entries_under(&newer.entries),
        };
        entries.retain(|entry| entry.number <= page_count);
        let id = if entries.is_empty() { 0 } else { crate::random_id()? };
        Ok(Self { id, entries, overflows, unparsed: newer.unparsed })
    }

    fn entries_under(&self, newer: &[Entry]) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.entries.len() + newer.len());
        let mut older = self.entries.iter().peekable();
        for entry in newer {
            entries.extend(std::iter::from_fn(|| older.next_if(|it| it.number < entry.number)));
            older.next_if(|it| it.number == entry.number);
            entries.push(*entry);
        }
        entries.extend(older);
        entries
    }

    /// The file's bytes, in pieces.
    pub fn encode(&self) -> impl Iterator<Item = Vec<u8>> {
        let entries = self.entries.chunks(1 << 12).map(|entries| {
            let mut bytes = Vec::with_capacity(entries.len() * ENTRY_BYTES);
            for Entry { number, hash, pack, slot, next } in entries {
                bytes.extend(hash);
                bytes.extend([number, pack, slot, next].map(|it| it.to_le_bytes()).as_flattened());
            }
            bytes
        });
        let count = (self.entries.len() as u32).to_le_bytes().to_vec();
        let overflows = self.overflows.iter().flat_map(|&(page, first)| [page, first]);
        let overflows = overflows.flat_map(u32::to_le_bytes).collect();
        FORMAT.seal_parts([count].into_iter().chain(entries).chain([overflows]))
    }

    pub fn decode(id: u64, bytes: &[u8], path: &Path) -> Result<Self> {
        let word =
            |bytes: &[u8], position: usize| u32::from_le_bytes(bytes.as_chunks().0[position]);
        let (entries, overflows) = FORMAT
            .unseal(bytes, path)?
            .split_first_chunk()
            .and_then(|(count, rest)| {
                rest.split_at_checked(u32::from_le_bytes(*count) as usize * ENTRY_BYTES)
            })
            .ok_or_else(|| Error::damaged_store(format!("{} is cut short", path.display())))?;
        let entries = entries.as_chunks::<ENTRY_BYTES>().0.iter().map(|bytes| Entry {
            hash: bytes.as_chunks().0[0],
            number: word(bytes, 4),
            pack: word(bytes, 5),
            slot: word(bytes, 6),
            next: word(bytes, 7),
        });
        let overflows =
            overflows.as_chunks::<8>().0.iter().map(|bytes| (word(bytes, 0), word(bytes, 1)));
        let (entries, overflows) = (entries.collect(), overflows.collect());
        Ok(Self { id, entries, overflows, unparsed: Vec::new() })
    }
}
