//! Remembers what each file's inode looked like when its bytes were last read.
//!
//! The change time is part of that, and no program can set it. But a clock ticks coarsely, so an
//! edit could share its time with the one before: a file that changed recently is not remembered.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bstr::BString;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::TreeId;
use crate::Result;
use crate::durable::{self, Format};

const FORMAT: Format = Format { magic: *b"fp-stat", version: 1 };

/// Longer than the coarsest timestamp in use, and than any one `write` call.
const SETTLING: Duration = Duration::from_millis(2100);
/// Longer than a kernel tick. Enough for files that only this process could have written.
pub(super) const TICK: Duration = Duration::from_millis(11);

/// Matches nothing.
pub(super) const UNKNOWN: u64 = 0;

#[derive(Debug, Serialize, Deserialize)]
pub struct StatCache {
    /// It must be on disk before the cache is.
    pub tree: TreeId,
    /// One for each item of the tree's listing.
    pub(super) stamps: Vec<u64>,
    /// Sorted by name.
    pub(super) folders: Vec<(BString, StatCache)>,
}

impl StatCache {
    /// A cache that is missing or torn is no loss: the files are read again.
    pub fn load(path: &Path) -> Option<Self> {
        FORMAT.decode(&std::fs::read(path).ok()?, path).ok()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        durable::write_unsynced(path, &FORMAT.encode(self)?)
    }

    pub(super) fn folder(&self, name: &[u8]) -> Option<&Self> {
        let found = self.folders.binary_search_by(|(known, _)| known.as_slice().cmp(name));
        Some(&self.folders[found.ok()?].1)
    }
}

pub(super) fn stamp(name: &[u8], facts: &[u8]) -> u64 {
    let seed = XxHash3_128::oneshot(name) as u64;
    (XxHash3_128::oneshot_with_seed(seed, facts) as u64).max(UNKNOWN + 1)
}

pub(super) fn file_stamp(name: &[u8], stat: &Stat) -> u64 {
    let facts: [i128; 7] = [
        stat.st_ino.into(),
        stat.st_size.into(),
        stat.st_mode.into(),
        stat.st_mtime.into(),
        stat.st_mtime_nsec.into(),
        stat.st_ctime.into(),
        stat.st_ctime_nsec.into(),
    ];
    stamp(name, facts.map(|fact| (fact as u64).to_le_bytes()).as_flattened())
}

/// Whether any edit after `now` is sure to give the file another change time.
pub(super) fn is_settled(stat: &Stat, now: SystemTime) -> bool {
    let changed = Duration::new(stat.st_ctime.max(0).cast_unsigned(), stat.st_ctime_nsec as u32);
    now.duration_since(UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(changed) > SETTLING)
}

pub(super) fn has_fine_times(stat: &Stat) -> bool {
    i128::from(stat.st_ctime_nsec) % 1_000_000 != 0
}
