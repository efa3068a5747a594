//! Which other processes have a file open, as far as the kernel lets this user see.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::durable;

/// The processes with a POSIX lock on `inode`. Anyone may read that list, and every connection to
/// a database in WAL mode holds such a lock.
fn lockers(inode: u64) -> BTreeSet<u32> {
    let (locks, ending) = (std::fs::read_to_string("/proc/locks"), format!(":{inode}"));
    let holder = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        words.windows(2).find(|pair| pair[1].ends_with(&ending))?[0].parse().ok()
    };
    locks.unwrap_or_default().lines().filter_map(holder).collect()
}

/// A user sees only the descriptors of their own processes; root sees all.
fn has_descriptor(process: u32, file: &Path) -> bool {
    let descriptors = durable::list(format!("/proc/{process}/fd").as_ref()).unwrap_or_default();
    descriptors.iter().any(|descriptor| descriptor.read_link().is_ok_and(|open| open == file))
}

fn among(processes: impl Iterator<Item = u32>, file: &Path) -> BTreeSet<u32> {
    let (Ok(real), Ok(metadata)) = (file.canonicalize(), file.metadata()) else {
        return BTreeSet::new();
    };
    let lockers = lockers(metadata.ino());
    let others = processes.filter(|process| *process != std::process::id());
    others.filter(|process| lockers.contains(process) || has_descriptor(*process, &real)).collect()
}

pub fn openers(file: &Path) -> BTreeSet<u32> {
    let all = durable::list("/proc".as_ref()).unwrap_or_default();
    among(all.iter().filter_map(|entry| entry.file_name()?.to_str()?.parse().ok()), file)
}

/// Waits until each process that has `file` open now has closed it once, but no longer than
/// `limit`. Returns whether there was any.
pub(super) fn outlast(file: &Path, limit: Duration) -> bool {
    let (mut waiting, start) = (openers(file), Instant::now());
    let had_any = !waiting.is_empty();
    while !waiting.is_empty() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(1));
        waiting = among(waiting.into_iter(), file);
    }
    had_any
}
