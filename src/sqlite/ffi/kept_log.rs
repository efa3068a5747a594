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
        super::register(NAME, |system| ffi::sqlite3_vfs {
            xOpen: Some(open),
            xDelete: Some(delete),
            ..system
        });
    });
    NAME
}

/// The path and length of a log that has, or has had, a frame. SQLite syncs a new log's folder
/// before it writes the first.
///
/// # Safety
/// `name` is null or a C string, which outlives the result.
unsafe fn used_log<'a>(name: *const c_char) -> Option<(&'a Path, u64)> {
    let bytes = unsafe { CStr::from_ptr(name.as_ref()?) }.to_bytes();
    let path = bytes.ends_with(b"-wal").then(|| Path::new(OsStr::from_bytes(bytes)))?;
    let length = path.metadata().ok()?.len();
    (length > HEADER_BYTES as u64).then_some((path, length))
}

// SAFETY, for both: SQLite passes valid arguments, and they are passed on.

/// SQLite syncs the folder of any log that it was free to create. The lock that it holds on the
/// database keeps an existing one from being deleted meanwhile.
unsafe extern "C" fn open(
    _: *mut ffi::sqlite3_vfs,
    name: *const c_char,
    file: *mut ffi::sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    let system = super::system();
    unsafe {
        let flags = used_log(name).map_or(flags, |_| flags & !ffi::SQLITE_OPEN_CREATE);
        (*system)
            .xOpen
            .map_or(ffi::SQLITE_CANTOPEN, |open| open(system, name, file, flags, out_flags))
    }
}

unsafe extern "C" fn delete(_: *mut ffi::sqlite3_vfs, name: *const c_char, sync: c_int) -> c_int {
    if let Some((path, ..=MOST_BYTES)) = unsafe { used_log(name) }
        && durable::zero_start(path, HEADER_BYTES).is_ok()
    {
        return ffi::SQLITE_OK;
    }
    let system = super::system();
    unsafe { (*system).xDelete.map_or(ffi::SQLITE_IOERR, |delete| delete(system, name, sync)) }
}
