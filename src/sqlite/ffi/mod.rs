//! All of the crate's `unsafe`: thin layers over SQLite's VFS interface.
#![allow(unsafe_code)]

pub mod kept_log;
mod raw_file;
mod vfs;

use std::ffi::CStr;
use std::ptr;

use rusqlite::ffi;

pub use raw_file::RawFile;
pub use vfs::{Storage, open};

/// The default VFS, which lives for ever.
fn system() -> *mut ffi::sqlite3_vfs {
    // SAFETY: no name means the default.
    unsafe { ffi::sqlite3_vfs_find(ptr::null()) }
}

/// Adds a changed copy of the default VFS.
fn register(name: &'static CStr, change: impl FnOnce(ffi::sqlite3_vfs) -> ffi::sqlite3_vfs) {
    // SAFETY: the copy is leaked, and so lives as long as the original and what that points to.
    unsafe {
        let copy = ffi::sqlite3_vfs { pNext: ptr::null_mut(), zName: name.as_ptr(), ..*system() };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(change(copy))), 0);
    }
}
