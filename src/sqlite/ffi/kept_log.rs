//! The system's VFS, except that a finished write-ahead log is voided and not deleted.
//!
//! A short process would otherwise allocate the log's blocks, sync that, and free them again.
//!
//! SQLite deletes a log under the database's exclusive lock, once the database has all of it on
//! disk. A log without a valid header counts as empty, so to void it is as good: the database is
//! whole by itself, and nothing is replayed into one that is put back from a backup. If a crash
//! loses the voiding, as it may lose a deletion, the replay writes what is there already. The next
//! writer syncs a header with new salts before it overwrites a frame.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use rusqlite::ffi;

use crate::durable;

const NAME: &CStr = c"forkpress-kept-log";
const HEADER_BYTES: usize = 32;
/// A longer log comes from a long job, and would only waste space.
const MOST_BYTES: u64 = 256 * 1024;

/// The name to open a database with.
pub fn vfs() -> &'static CStr {
    static REGISTERED: OnceLock<()> = OnceLock::new();
    REGISTERED.get_or_init(|| {
        super::register(NAME, |system| ffi::sqlite3_vfs { xDelete: Some(delete), ..system });
    });
    NAME
}

unsafe extern "C" fn delete(_: *mut ffi::sqlite3_vfs, name: *const c_char, sync: c_int) -> c_int {
    // SAFETY: SQLite passes a C string.
    let bytes = unsafe { CStr::from_ptr(name) }.to_bytes();
    let path = Path::new(OsStr::from_bytes(bytes));
    let is_worth_keeping = bytes.ends_with(b"-wal")
        && path.metadata().is_ok_and(|log| (1..=MOST_BYTES).contains(&log.len()));
    if is_worth_keeping && durable::zero_start(path, HEADER_BYTES).is_ok() {
        return ffi::SQLITE_OK;
    }
    let system = super::system();
    // SAFETY: the call is passed on as it came.
    unsafe { (*system).xDelete.map_or(ffi::SQLITE_IOERR, |delete| delete(system, name, sync)) }
}
