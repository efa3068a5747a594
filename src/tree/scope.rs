//! Which paths are tracked, and how.

use bstr::{BString, ByteSlice};

use super::Folders;
use super::path::{self, is_within};

/// Staging folders inside a site start with this. Apache's default config denies `.ht*`.
pub const STAGE_PREFIX: &str = ".ht-forkpress-";
/// The script that flushes the web server's caches starts with this. It has to be served.
pub const FLUSH_PREFIX: &str = "forkpress-flush-";

/// The endings of the files that SQLite keeps beside a database.
pub const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

#[derive(Clone, Debug)]
pub struct Scope {
    pub folders: Folders,
    /// Where a new copy has it.
    pub database: BString,
    /// Copied to a new branch, and otherwise left alone.
    pub environment: Vec<BString>,
    /// The same, with a `*` that stands for anything. They are apart since every file is tested.
    pub environment_patterns: Vec<BString>,
    pub hash_only: Vec<BString>,
    pub large_bytes: u64,
    /// Symlinks that the operator vouches for: they are read and written through.
    pub linked: Vec<BString>,
}

/// Whether `name` is the database called `database`, or one of the files beside it.
pub(super) fn is_database_file(name: &[u8], database: &[u8]) -> bool {
    let suffix = name.strip_prefix(database);
    suffix.is_some_and(|it| it.is_empty() || SIDE_FILES.iter().any(|end| it == end.as_bytes()))
}

/// `.env` and `wp-config.php`, and what editors and people call their copies of those. A page may
/// well be called `wp-config-tips`.
pub fn is_config_name(name: &[u8]) -> bool {
    let bare = name.strip_prefix(b".").or(name.strip_prefix(b"#")).unwrap_or(name);
    let rest = bare.strip_prefix(b"wp-config").filter(|_| name != b"wp-config-sample.php");
    name.starts_with(b".env")
        || rest
            .is_some_and(|rest| matches!(rest, [] | [b'.' | b'~', ..]) || rest.contains_str(".php"))
}

/// At any depth. Merging a repository file by file would corrupt it, and the others hold settings.
fn is_own_name(name: &[u8]) -> bool {
    name == b".git" || is_config_name(name)
}

fn matches(pattern: &[u8], path: &[u8]) -> bool {
    // Every file is tested, and nearly all differ before the first `*`.
    if pattern.iter().zip(path).take_while(|(own, _)| **own != b'*').any(|(a, b)| a != b) {
        return false;
    }
    let Some((head, rest)) = pattern.split_once_str("*") else { return pattern == path };
    let (middle, tail) = rest.rsplit_once_str("*").unwrap_or((b"", rest));
    let inner = path.strip_prefix(head).and_then(|path| path.strip_suffix(tail));
    let mut parts = middle.split_str("*");
    inner.is_some_and(|inner| {
        parts.try_fold(inner, |it, part| Some(it.split_once_str(part)?.1)).is_some()
    })
}

impl Scope {
    /// Neither tracked nor copied.
    pub(super) fn is_skipped(&self, path: &[u8]) -> bool {
        let name = path::split(path).1;
        is_database_file(path, &self.database)
            || [STAGE_PREFIX, FLUSH_PREFIX].iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// Copied but not tracked.
    pub(super) fn is_untracked(&self, path: &[u8]) -> bool {
        is_own_name(path::split(path).1)
            || self.environment.iter().any(|known| known == path)
            || self.environment_patterns.iter().any(|pattern| matches(pattern, path))
    }

    /// Whether `path` is, or is in, something that merges leave alone.
    pub fn is_private(&self, path: &[u8]) -> bool {
        path::prefixes(path).any(|path| self.is_skipped(path) || self.is_untracked(path))
    }

    pub fn is_hash_only(&self, path: &[u8]) -> bool {
        self.hash_only.iter().any(|folder| is_within(path, folder))
    }

    /// Whether a link can be published without exposing anything outside the site or private to it.
    pub fn is_safe_link(&self, path: &[u8], target: &[u8]) -> bool {
        // Behind a trusted link, `..` leads somewhere else than it seems to.
        let anchor = self
            .linked
            .iter()
            .filter(|link| is_within(path, link))
            .map(|link| link.len() + 1)
            .max();
        let stays =
            path.get(anchor.unwrap_or(0)..).and_then(|rest| path::resolve_link(rest, target));
        let is_harmless = |to: BString| {
            to != path && !self.is_private(&to) && !is_within(&self.database, &to) && !to.is_empty()
        };
        stays.is_some() && path::resolve_link(path, target).is_some_and(is_harmless)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_stands_for_anything() {
        let matches = |pattern: &str, path: &str| super::matches(pattern.as_ref(), path.as_ref());
        assert!(matches("keys*", "keys.local") && matches("*.log", "a/b.log"));
        assert!(matches("a/*/*.ini", "a/b/c.ini") && matches("*b*", "abc"));
        assert!(
            !matches("keys", "keys.local") && !matches("ab*ba", "aba") && !matches("*b*", "ac")
        );
    }
}
