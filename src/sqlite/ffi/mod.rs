//! All of the crate's `unsafe`: two thin layers over SQLite's VFS interface.
#![allow(unsafe_code)]

mod raw_file;
mod vfs;

pub use raw_file::RawFile;
pub use vfs::{Storage, open};
