//! Reads a live database through its connection's own descriptor. Closing any other descriptor of
//! that file would silently drop the process's POSIX locks on it.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use rusqlite::{Connection, ffi};

/// The size of each region of the wal-index.
const REGION_BYTES: usize = 32 * 1024;

pub struct RawFile<'a> {
    file: *mut ffi::sqlite3_file,
    methods: &'a ffi::sqlite3_io_methods,
    connection: PhantomData<&'a ()>,
}

// SAFETY: with memory mapping off, the unix VFS reads by `pread` and keeps no position, and it
// guards its shared-memory table with a mutex.
unsafe impl Sync for RawFile<'_> {}

fn check(code: c_int) -> rusqlite::Result<()> {
    match code {
        ffi::SQLITE_OK => Ok(()),
        code => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)),
    }
}

impl<'a> RawFile<'a> {
    /// The connection must be in a transaction for as long as the result is used.
    pub fn of(connection: &'a Connection) -> rusqlite::Result<Self> {
        let mut file: *mut ffi::sqlite3_file = ptr::null_mut();
        // SAFETY: this opcode stores a pointer that is valid while the connection is open.
        let methods = unsafe {
            let (handle, out) = (connection.handle(), (&raw mut file).cast());
            check(ffi::sqlite3_file_control(
                handle,
                c"main".as_ptr(),
                ffi::SQLITE_FCNTL_FILE_POINTER,
                out,
            ))?;
            file.as_ref().and_then(|file| file.pMethods.as_ref())
        };
        Ok(Self {
            file,
            methods: methods.ok_or(rusqlite::Error::InvalidQuery)?,
            connection: PhantomData,
        })
    }

    /// Bytes past the end of the file read as zero.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> rusqlite::Result<()> {
        let read = self.methods.xRead.ok_or(rusqlite::Error::InvalidQuery)?;
        let length = c_int::try_from(buffer.len()).map_err(|_| rusqlite::Error::InvalidQuery)?;
        // SAFETY: `buffer` has room for `length` bytes.
        match unsafe { read(self.file, buffer.as_mut_ptr().cast(), length, offset.cast_signed()) } {
            ffi::SQLITE_IOERR_SHORT_READ => Ok(()),
            code => check(code),
        }
    }

    /// A copy of the first `words` of one region of the wal-index, if that region exists.
    /// The database must be in WAL mode.
    pub fn wal_index(&self, region: usize, words: usize) -> rusqlite::Result<Option<Vec<u32>>> {
        let map = self.methods.xShmMap.ok_or(rusqlite::Error::InvalidQuery)?;
        let mut start: *mut c_void = ptr::null_mut();
        // SAFETY: a region is aligned and stays mapped while the connection is open. Other
        // processes write to it, hence the atomic loads.
        unsafe {
            check(map(self.file, region as c_int, REGION_BYTES as c_int, 0, &raw mut start))?;
            let load =
                |word| AtomicU32::from_ptr(start.cast::<u32>().add(word)).load(Ordering::Acquire);
            Ok((!start.is_null()).then(|| (0..words.min(REGION_BYTES / 4)).map(load).collect()))
        }
    }
}
