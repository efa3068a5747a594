//! The last edit in a folder, by modification times, or to a post. A folder's own time shows deletions.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::Repository;
use jiff::Timestamp;

use super::later;
use crate::project::beside;
use crate::site::Site;
use crate::sqlite::Live;
use crate::sqlite::sql::quote;
use crate::tree::{Root, Scope, path};
use crate::{Result, clock};

/// A time further ahead than this came from an archive or a wrong clock, and would keep its
/// agent alive until then.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const DATABASE_PATIENCE: Duration = Duration::from_millis(250);
/// Leaves out the posts that WordPress makes by itself. Writing in one of those adds a revision.
const BY_PEOPLE: &str = "post_status <> 'auto-draft' AND post_type NOT IN ('oembed_cache', 'wp_navigation', 'wp_global_styles')";

/// A post that was saved more than `silence` ago may be missed.
pub fn last_edit_in_branch(site: &Site, scope: &Scope, silence: Duration) -> Option<Timestamp> {
    let (database, limit) = (&site.root.database, later(clock::now(), CLOCK_SKEW).as_second());
    let is_fresh = |suffix| {
        let written = beside(database, suffix).metadata().ok().as_ref().and_then(modified);
        written.is_some_and(|time| later(time, silence) >= clock::now())
    };
    let post = match site.server() {
        Some(server) => server.last_post_edit(BY_PEOPLE, limit, DATABASE_PATIENCE),
        None if is_fresh("") || is_fresh("-wal") => last_post_edit(database, limit),
        None => Ok(None),
    };
    let post = post.inspect_err(|error| tracing::warn!(%error, "cannot look for edits"));
    let post = post.ok().flatten().and_then(|second| Timestamp::from_second(second).ok());
    last_file_edit(&site.root, scope).max(post)
}

fn last_post_edit(database: &Path, limit: i64) -> Result<Option<i64>> {
    let live = Live::open(database, DATABASE_PATIENCE)?;
    let tables =
        "SELECT t.name FROM sqlite_schema t WHERE t.type = 'table' AND t.name LIKE '%posts' AND (
        SELECT count(*) FROM pragma_table_info(t.name)
        WHERE name IN ('post_modified_gmt', 'post_status', 'post_type')) = 3";
    let mut newest = None;
    for table in live.connection().prepare(tables)?.query_map([], |row| row.get::<_, String>(0))? {
        let select = format!(
            "SELECT max(time) FROM (SELECT unixepoch(post_modified_gmt) AS time FROM {}
                WHERE {BY_PEOPLE}) WHERE time <= ?",
            quote(&table?)
        );
        newest = newest.max(live.connection().query_row(&select, [limit], |row| row.get(0))?);
    }
    Ok(newest)
}

/// Leaves out what a visitor's request or forkpress writes: the database, caches, logs and the sandbox.
fn last_file_edit(root: &Root, scope: &Scope) -> Option<Timestamp> {
    let database = root.database.as_os_str().as_encoded_bytes();
    newest(&root.folder, |path| {
        let place = path::from_path(path.strip_prefix(&root.folder).unwrap_or(path));
        let is_repository = path.components().any(|part| part.as_os_str() == ".git");
        if scope.is_private(&place) && !is_repository
            || path.as_os_str().as_encoded_bytes().starts_with(database)
        {
            Visit::Skip
        } else if Some(path) == root.database.parent() {
            Visit::ContentsOnly
        } else {
            Visit::Count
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
