//! The last edit in a folder, by modification times. A folder's own time shows deletions.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::Repository;
use jiff::Timestamp;

use super::later;
use crate::clock;
use crate::project::Config;

/// A time further ahead than this came from an archive or a wrong clock, and would keep its
/// agent alive until then.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Leaves out what a visitor's request writes: the database, caches and logs.
pub fn last_edit_in_branch(root: &Path, config: &Config) -> Option<Timestamp> {
    let database = root.join(&config.database);
    let folder = database.parent()?;
    let mut ignored: Vec<_> = config.environment.files.iter().map(|file| root.join(file)).collect();
    ignored.push(root.join("wp-content/cache"));
    let is_shared = folder == root || folder == root.join("wp-content");
    let database_files = database.as_os_str().as_encoded_bytes();
    newest(root, |path| {
        if ignored.iter().any(|ignored| ignored == path)
            || path.as_os_str().as_encoded_bytes().starts_with(database_files)
        {
            Visit::Skip
        } else if path != folder {
            Visit::Count
        } else if is_shared {
            Visit::ContentsOnly
        } else {
            Visit::Skip
        }
    })
}

/// Commits and checkouts count too.
pub fn last_edit_in_worktree(worktree: &Repository) -> Option<Timestamp> {
    let reflog = worktree.path().join("logs/HEAD").metadata().ok();
    let files = newest(worktree.workdir()?, |path| {
        if path.ends_with(".git") { Visit::Skip } else { Visit::Count }
    });
    files.max(reflog.as_ref().and_then(modified))
}

#[derive(PartialEq)]
enum Visit {
    Count,
    ContentsOnly,
    Skip,
}

/// Follows no links below `root`.
fn newest(root: &Path, visit: impl Fn(&Path) -> Visit) -> Option<Timestamp> {
    let mut newest = None;
    let mut pending: Vec<(PathBuf, Metadata)> = vec![(root.into(), root.metadata().ok()?)];
    while let Some((path, metadata)) = pending.pop() {
        match visit(&path) {
            Visit::Skip => continue,
            Visit::Count => newest = newest.max(modified(&metadata)),
            Visit::ContentsOnly => {}
        }
        match metadata.is_dir().then(|| fs::read_dir(&path)) {
            Some(Ok(entries)) => pending.extend(
                entries.flatten().filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))),
            ),
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(?path, %error, "cannot look for edits");
            }
            _ => {}
        }
    }
    newest
}

fn modified(metadata: &Metadata) -> Option<Timestamp> {
    let time = Timestamp::try_from(metadata.modified().ok()?).ok()?;
    (time <= later(clock::now(), CLOCK_SKEW)).then_some(time)
}
