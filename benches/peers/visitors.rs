//! A live site's own writes, 200 a second, while something else is timed.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::data::Content;
use crate::measure::{DATABASE, Samples};

const PAUSE: Duration = Duration::from_millis(5);

/// Adds the writer's longest wait to `waits`. Returns what it wrote, as one transaction.
pub fn beside(
    root: &Path,
    content: &mut Content,
    waits: &mut Samples,
    work: impl FnOnce() + Send,
) -> String {
    let mut connection = Connection::open(root.join("main").join(DATABASE)).unwrap();
    // SQLite's own handler sleeps for up to 100 ms at a time, which would hide the real wait.
    let poll = |_| (std::thread::sleep(Duration::from_millis(1)), true).1;
    connection.busy_handler(Some(poll)).unwrap();
    let write = move || {
        let (start, visit) = (Instant::now(), content.visit());
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        let wait = start.elapsed();
        connection.execute_batch(&format!("{visit} COMMIT")).unwrap();
        (wait, visit)
    };
    repeat(write, waits, work)
}

/// The same for any engine. `write` returns how long it waited, and what it wrote.
pub fn repeat(
    mut write: impl FnMut() -> (Duration, String) + Send,
    waits: &mut Samples,
    work: impl FnOnce() + Send,
) -> String {
    rustix::fs::sync();
    let done = AtomicBool::new(false);
    let write = || {
        let (mut longest, mut script) = (Duration::ZERO, String::from("BEGIN;"));
        while !done.load(Ordering::Relaxed) {
            let (start, (wait, visit)) = (Instant::now(), write());
            longest = longest.max(wait);
            script += &visit;
            std::thread::sleep(PAUSE.saturating_sub(start.elapsed()));
        }
        (longest, script + "COMMIT;")
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        let worked = scope.spawn(work).join();
        done.store(true, Ordering::Relaxed);
        worked.unwrap();
        let (longest, script) = writer.join().unwrap();
        waits.times.push(longest);
        script
    })
}
