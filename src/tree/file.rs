//! Reads and copies one file's bytes.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Content;
use crate::Result;
use crate::error::IoContext;

/// Reads the file from its start.
pub fn hash_file(mut file: &File, path: &Path) -> Result<Content> {
    let mut hasher = blake3::Hasher::new();
    file.rewind().and_then(|()| hasher.update_reader(file).map(drop)).at("read", path)?;
    Ok(Content { size: hasher.count(), hash: hasher.finalize().into(), blob: None })
}

/// Copies inside the kernel, which makes a reflink where the filesystem has them.
pub fn copy_contents(mut from: &File, mut to: &File, to_path: &Path) -> Result<()> {
    io::copy(&mut from, &mut to).map(drop).at("write", to_path)
}

/// Whether the file is a SQLite database.
pub fn is_database(file: &File) -> bool {
    let mut start = [0; 16];
    file.read_exact_at(&mut start, 0).is_ok() && start == *b"SQLite format 3\0"
}
