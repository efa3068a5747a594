//! Writes that survive a crash, kernel locks and failpoints. No other module writes a file,
//! except through SQLite and libgit2; `.clippy.toml` enforces it.
#![allow(clippy::disallowed_methods)]

mod batch;
pub mod failpoint;
mod folder;
mod fs;
mod lock;
mod ownership;
mod safe_point;
mod sealed;

pub use batch::Batch;
pub use folder::Folder;
pub use fs::*;
pub use lock::Lock;
pub use ownership::Ownership;
pub use safe_point::{SafePoint, Unbroken, is_stop_requested, request_stop};
pub use sealed::Format;
