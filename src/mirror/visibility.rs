//! Which of a site's paths may leave the server.

use bstr::ByteSlice;

use crate::tree::{Entry, Scope, is_config_name, path};

const DATABASE_ENDINGS: [&str; 3] = [".sqlite", ".sqlite3", ".db"];

/// Whether a path holds, or is in something that holds, credentials or a database. Editors and
/// backups leave copies of those under longer names, so the copies count too.
pub fn is_confidential(scope: &Scope, path: &[u8]) -> bool {
    let lower = path.to_ascii_lowercase();
    let is_secret_name = |name: &[u8]| {
        let endings = ["-wal", "-shm", "-journal"].iter();
        let stem = endings.filter_map(|end| name.strip_suffix(end.as_bytes())).next();
        matches!(name, b"db-path.php" | b".htpasswd" | b".git" | b"git~1" | b".forkpress")
            || is_config_name(name)
            || DATABASE_ENDINGS.iter().any(|end| stem.unwrap_or(name).ends_with_str(end))
    };
    scope.is_private(path)
        || path.starts_with(&scope.database)
        || lower.split_str("/").any(is_secret_name)
}

/// Whether nothing at `path` is in a checkout.
pub(super) fn is_hidden(scope: &Scope, path: &[u8]) -> bool {
    is_confidential(scope, path)
        || scope.is_hash_only(path)
        || path::is_within(path, scope.folders.uploads.as_bytes())
}

pub(super) fn is_safe_link(scope: &Scope, path: &[u8], target: &[u8]) -> bool {
    scope.is_safe_link(path, target)
        && path::resolve_link(path, target).is_some_and(|to| !is_confidential(scope, &to))
}

pub(super) fn is_shown(scope: &Scope, path: &[u8], entry: &Entry) -> bool {
    !is_hidden(scope, path)
        && match entry {
            Entry::File { content, .. } => content.is_stored() && content.size <= scope.large_bytes,
            Entry::Link { target } => is_safe_link(scope, path, target),
            Entry::Folder { .. } => true,
        }
}
