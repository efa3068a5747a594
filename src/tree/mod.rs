//! A site's files: the walk, its stat cache, snapshots in Git, and their diff.
//!
//! Paths are bytes, relative to a branch's folder, with `/` between their parts.

mod cache;
mod diff;
mod entry;
mod file;
mod folders;
pub mod path;
mod root;
mod scope;
mod store;
mod survey;
mod walk;

pub use cache::StatCache;
pub use entry::{Content, Entry, FileChange, ObjectId, TreeId};
pub use file::{copy_contents, hash_file, is_database};
pub use folders::{Folders, SQLITE_PLUGIN};
pub use root::Root;
pub use scope::{FLUSH_PREFIX, SIDE_FILES, STAGE_PREFIX, Scope, is_config_name};
pub use store::{Keeping, Trees};
pub use survey::{FileSurvey, ObjectSurvey};
pub use walk::{Links, Portion, Scan, Walk};

use rayon::prelude::*;

use crate::Result;

/// Visits what is in a folder that is `depth` levels down, on every core if it is near the top.
/// Sharing a level out among threads takes more stack than a thread has for every level.
fn visit_level<T: Send, R: Send>(
    depth: usize,
    items: Vec<T>,
    visit: impl Fn(T) -> Result<R> + Send + Sync,
) -> Result<Vec<R>> {
    const PARALLEL_DEPTH: usize = 12;
    if depth < PARALLEL_DEPTH {
        return items.into_par_iter().map(visit).collect();
    }
    let mut results = Vec::new();
    for item in items {
        results.push(visit(item)?);
    }
    Ok(results)
}
