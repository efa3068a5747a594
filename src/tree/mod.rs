//! A site's files: the walk, its stat cache, snapshots in Git, and their diff.
//!
//! Paths are bytes, relative to a branch's folder, with `/` between their parts.

mod cache;
mod diff;
mod entry;
mod file;
pub mod path;
mod scope;
mod store;
mod survey;
mod walk;

pub use cache::StatCache;
pub use entry::{Content, Entry, FileChange, ObjectId, TreeId};
pub use file::{copy_contents, hash_file};
pub use scope::{STAGE_PREFIX, Scope};
pub use store::{Keeping, Trees};
pub use survey::{FileSurvey, ObjectSurvey};
pub use walk::{Links, Scan, Walk};
