//! Lets SQLite open any [`Storage`] as a database. It has no journal and no locks: one connection
//! uses it, and a failed write is thrown away whole.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::rc::Rc;
use std::sync::OnceLock;
use std::{ptr, slice};

use rusqlite::{Connection, OpenFlags, ffi};

use crate::{Code, Result};

const NAME: &CStr = c"forkpress";

pub trait Storage {
    fn size(&self) -> u64;
    /// The range lies within one page, and within `size`.
    fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
    /// Always one whole page.
    fn write(&self, page: &[u8], offset: u64) -> Result<()>;
    fn truncate(&self, size: u64);
}

thread_local! {
    /// Carries the storage from `open` to the `xOpen` call that SQLite makes inside it.
    static OPENING: Cell<Option<Rc<dyn Storage>>> = const { Cell::new(None) };
}

pub fn open(storage: Rc<dyn Storage>, flags: OpenFlags) -> Result<Connection> {
    static REGISTERED: OnceLock<()> = OnceLock::new();
    REGISTERED.get_or_init(register);
    OPENING.set(Some(storage));
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags_and_vfs("/snapshot", flags, NAME)?)
}

#[repr(C)]
struct File {
    base: ffi::sqlite3_file,
    storage: Rc<dyn Storage>,
}

fn register() {
    super::register(NAME, |system| ffi::sqlite3_vfs {
        szOsFile: system.szOsFile.max(size_of::<File>() as c_int),
        xOpen: Some(open_file),
        xDelete: Some(delete),
        xAccess: Some(access),
        ..system
    });
}

static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(nothing_to_do),
    xFileSize: Some(file_size),
    xLock: Some(nothing_to_do),
    xUnlock: Some(nothing_to_do),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(file_control),
    xSectorSize: Some(no_properties),
    xDeviceCharacteristics: Some(no_properties),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: None,
    xUnfetch: None,
};

// SAFETY, for all that follows: SQLite passes valid pointers and lengths, and calls `METHODS` only
// on a `File` that `open_file` filled and `close` has not dropped.

unsafe fn storage<'a>(file: *mut ffi::sqlite3_file) -> &'a dyn Storage {
    unsafe { &*(*file.cast::<File>()).storage }
}

unsafe extern "C" fn open_file(
    _: *mut ffi::sqlite3_vfs,
    name: *const c_char,
    file: *mut ffi::sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    unsafe {
        let system = super::system();
        match (OPENING.take(), (*system).xOpen) {
            (Some(storage), _) => {
                let base = ffi::sqlite3_file { pMethods: &METHODS };
                file.cast::<File>().write(File { base, storage });
                if let Some(out_flags) = out_flags.as_mut() {
                    *out_flags = flags;
                }
                ffi::SQLITE_OK
            }
            // Nameless files are temporary ones, for sorting.
            (None, Some(open)) if name.is_null() => open(system, name, file, flags, out_flags),
            (None, _) => ffi::SQLITE_CANTOPEN,
        }
    }
}

extern "C" fn delete(_: *mut ffi::sqlite3_vfs, _: *const c_char, _: c_int) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn access(
    _: *mut ffi::sqlite3_vfs,
    _: *const c_char,
    _: c_int,
    exists: *mut c_int,
) -> c_int {
    unsafe { exists.write(0) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn close(file: *mut ffi::sqlite3_file) -> c_int {
    unsafe { ptr::drop_in_place(&raw mut (*file.cast::<File>()).storage) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn read(
    file: *mut ffi::sqlite3_file,
    out: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    let (storage, buffer) = unsafe {
        out.write_bytes(0, length as usize);
        (storage(file), slice::from_raw_parts_mut(out.cast(), length as usize))
    };
    if offset.cast_unsigned() + buffer.len() as u64 > storage.size() {
        return ffi::SQLITE_IOERR_SHORT_READ;
    }
    storage.read(buffer, offset.cast_unsigned()).map_or(ffi::SQLITE_IOERR_DATA, |()| ffi::SQLITE_OK)
}

unsafe extern "C" fn write(
    file: *mut ffi::sqlite3_file,
    page: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    let (storage, page) =
        unsafe { (storage(file), slice::from_raw_parts(page.cast(), length as usize)) };
    match storage.write(page, offset.cast_unsigned()) {
        Ok(()) => ffi::SQLITE_OK,
        Err(error) if error.code == Code::DiskFull => ffi::SQLITE_FULL,
        Err(_) => ffi::SQLITE_IOERR_WRITE,
    }
}

unsafe extern "C" fn truncate(file: *mut ffi::sqlite3_file, size: i64) -> c_int {
    unsafe { storage(file) }.truncate(size.cast_unsigned());
    ffi::SQLITE_OK
}

unsafe extern "C" fn file_size(file: *mut ffi::sqlite3_file, size: *mut i64) -> c_int {
    unsafe { size.write(storage(file).size().cast_signed()) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn check_reserved_lock(_: *mut ffi::sqlite3_file, held: *mut c_int) -> c_int {
    unsafe { held.write(0) };
    ffi::SQLITE_OK
}

extern "C" fn nothing_to_do(_: *mut ffi::sqlite3_file, _: c_int) -> c_int {
    ffi::SQLITE_OK
}

extern "C" fn file_control(_: *mut ffi::sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn no_properties(_: *mut ffi::sqlite3_file) -> c_int {
    0
}
