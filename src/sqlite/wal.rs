//! Finds the pages of a live database that are newer in its write-ahead log than in its file.
//!
//! The wal-index ("WAL-mode File Format" in SQLite's manual) is the authority, not the log's
//! checksums: a writer that died may have left a whole commit in the log that no reader sees.
//!
//! The caller holds a transaction. So checkpoints write only pages that are found here, and the
//! log can start over at most once, which [`Log::was_restarted`] reveals.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::ffi::RawFile;
use crate::error::IoContext;
use crate::{Code, Error, Result};

const HEADER_WORDS: usize = 12;
/// Each region starts with this many words of page numbers, one for each frame.
const REGION_WORDS: usize = 4096;
/// In the first region, two headers and the checkpoint state come before them.
const FIRST_REGION_SKIP: usize = 34;
const FILE_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: u64 = 24;

#[derive(Clone, Copy)]
struct Header {
    committed_frames: u64,
    page_count: u32,
    salt: [u32; 2],
}

/// A place in the log. While the salt stays, every later write is in a later frame.
#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    salt: [u32; 2],
    frame: u64,
}

impl Position {
    /// After the last commit.
    pub fn now(raw: &RawFile<'_>) -> Result<Self> {
        read_header(raw).map(Header::end)
    }
}

impl Header {
    fn end(self) -> Position {
        Position { salt: self.salt, frame: self.committed_frames }
    }
}

pub struct Log {
    file: File,
    path: PathBuf,
    header: Header,
    page_size: u64,
    /// The latest frame, counted from zero, of each page that has one.
    frames: BTreeMap<u32, u64>,
}

impl Log {
    /// With `own_writes`, the frames after the last commit count too: the caller holds the write
    /// lock and has just flushed its cache.
    pub fn open(
        raw: &RawFile<'_>,
        path: &Path,
        page_size: usize,
        own_writes: bool,
    ) -> Result<Self> {
        // SQLite holds no lock on this file, so a second descriptor is safe.
        let file = File::open(path).at("read", path)?;
        let (header, page_size) = (read_header(raw)?, page_size as u64);
        let mut log = Self { file, path: path.into(), header, page_size, frames: BTreeMap::new() };
        let mut frame = 0;
        for region in 0.. {
            let Some(words) = raw.wal_index(region, REGION_WORDS)? else { break };
            let pages = &words[if region == 0 { FIRST_REGION_SKIP } else { 0 }..];
            for (position, &page) in pages.iter().enumerate() {
                // SQLite clears the rest of a region when it appends, but not later regions.
                let is_own = || own_writes && page != 0 && (position > 0 || log.is_current(frame));
                if frame >= header.committed_frames && !is_own() {
                    return Ok(log);
                }
                log.frames.insert(page, frame);
                frame += 1;
            }
        }
        Ok(log)
    }

    fn offset(&self, frame: u64) -> u64 {
        FILE_HEADER_BYTES + frame * (FRAME_HEADER_BYTES + self.page_size)
    }

    /// Whether a frame belongs to this round of the log. A writer leaves the salt zero in frames
    /// whose checksums it has put off until it commits.
    fn is_current(&self, frame: u64) -> bool {
        self.salt_at(self.offset(frame) + 8)
            .is_some_and(|salt| salt == [0; 2] || Some(salt) == self.own_salt())
    }

    /// The wal-index learns a new log's salt only at its first commit, so a writer reads the file's.
    fn own_salt(&self) -> Option<[u32; 2]> {
        self.salt_at(16)
    }

    fn salt_at(&self, offset: u64) -> Option<[u32; 2]> {
        let mut salt = [[0; 4]; 2];
        self.file.read_exact_at(salt.as_flattened_mut(), offset).ok()?;
        Some(salt.map(u32::from_ne_bytes))
    }

    /// After the last commit.
    pub fn end(&self) -> Position {
        self.header.end()
    }

    /// Where the caller's own writes begin.
    pub fn own_start(&self) -> Option<Position> {
        Some(Position { salt: self.own_salt()?, ..self.end() })
    }

    /// Every page that was written after `position`. `None` if the log has started over since.
    pub fn pages_since(&self, position: Position) -> Option<Vec<u32>> {
        let later = self.frames.iter().filter(|(_, frame)| **frame >= position.frame);
        (position.salt == self.header.salt && position.frame <= self.header.committed_frames)
            .then(|| later.map(|(page, _)| *page).collect())
    }

    /// The size of the database at the last commit in the log, if there is one.
    pub fn page_count(&self) -> Option<u32> {
        (self.header.committed_frames > 0).then_some(self.header.page_count)
    }

    /// Overwrites the pages in `buffer`, the first of which is `first`, that the log has.
    pub fn patch(&self, buffer: &mut [u8], first: u32) -> Result<()> {
        let size = self.page_size as usize;
        for (&page, &frame) in self.frames.range(first..first + (buffer.len() / size) as u32) {
            let slot = &mut buffer[(page - first) as usize * size..][..size];
            let offset = self.offset(frame) + FRAME_HEADER_BYTES;
            self.file.read_exact_at(slot, offset).at("read", &self.path)?;
        }
        Ok(())
    }

    /// If so, what was read from it may be from two rounds, and must be read again.
    pub fn was_restarted(&self, raw: &RawFile<'_>) -> Result<bool> {
        Ok(!self.frames.is_empty() && read_header(raw)?.salt != self.header.salt)
    }
}

/// Writers update the second copy of the header and then the first, so equal copies are whole.
fn read_header(raw: &RawFile<'_>) -> Result<Header> {
    for _ in 0..1000 {
        let words = raw.wal_index(0, 2 * HEADER_WORDS)?.unwrap_or_default();
        if let Some((first, second)) = words.split_at_checked(HEADER_WORDS)
            && first == second
        {
            let salt = [first[8], first[9]];
            return Ok(Header { committed_frames: first[4].into(), page_count: first[5], salt });
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Err(Error::failed(Code::Io, "the database's wal-index is not readable").hint("try again"))
}
