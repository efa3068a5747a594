//! Writes that survive a crash, kernel locks and failpoints. No other module writes a file,
//! except through SQLite and libgit2; `.clippy.toml` enforces it.
#![allow(clippy::disallowed_methods)]

pub mod failpoint;
mod fs;
mod lock;

pub use fs::*;
pub use lock::Lock;
