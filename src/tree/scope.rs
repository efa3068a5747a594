//! Which paths are tracked, and how.

use bstr::BString;

use super::path::{self, is_within};

/// Staging folders inside a site start with this. Apache's default config denies `.ht*`.
pub const STAGE_PREFIX: &str = ".ht-forkpress-";

const DATABASE_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];

#[derive(Clone, Debug)]
pub struct Scope {
    pub database: BString,
    /// Copied to a new branch, and otherwise left alone.
    pub environment: Vec<BString>,
    pub hash_only: Vec<BString>,
    pub large_bytes: u64,
    /// Symlinks that the operator vouches for: they are read and written through.
    pub linked: Vec<BString>,
}

/// Whether `name` is the database called `database`, or one of the files beside it.
pub(super) fn is_database_file(name: &[u8], database: &[u8]) -> bool {
    let suffix = name.strip_prefix(database);
    DATABASE_SUFFIXES.iter().any(|known| suffix == Some(known.as_bytes()))
}

impl Scope {
    /// Neither tracked nor copied.
    pub(super) fn is_skipped(&self, path: &[u8]) -> bool {
        is_database_file(path, &self.database)
            || path::split(path).1.starts_with(STAGE_PREFIX.as_bytes())
    }

    /// Copied but not tracked. Merging a repository file by file would corrupt it.
    pub(super) fn is_untracked(&self, path: &[u8]) -> bool {
        path::split(path).1 == b".git" || self.environment.iter().any(|known| known == path)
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
