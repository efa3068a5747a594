//! Relative paths as bytes. The empty path is the branch's folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

pub fn from_path(path: &Path) -> BString {
    path.as_os_str().as_bytes().into()
}

pub fn below(root: &Path, path: &[u8]) -> PathBuf {
    root.join(OsStr::from_bytes(path))
}

pub fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, name].join(&b'/').into() }
}

/// The folder and the name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

/// `a`, `a/b` and `a/b/c`, for `a/b/c`.
pub fn prefixes(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (1..=path.len())
        .filter(|&end| path.get(end).is_none_or(|byte| *byte == b'/'))
        .map(|end| &path[..end])
}

/// Whether `path` is `folder` or below it.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}

/// Where a link at `path` leads, unless that may be outside the folder that `path` starts from.
/// A `..` after a name counts as outside, since that name could itself be a link.
pub fn resolve_link(path: &[u8], target: &[u8]) -> Option<BString> {
    if target.is_empty() || target.starts_with(b"/") {
        return None;
    }
    let (mut resolved, mut descended) = (BString::from(split(path).0), false);
    for part in target.split_str("/").filter(|part| !matches!(*part, b"" | b".")) {
        resolved = match part {
            b".." if descended || resolved.is_empty() => return None,
            b".." => split(&resolved).0.into(),
            name => join(&resolved, name),
        };
        descended |= part != b"..";
    }
    Some(resolved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_only_inside() {
        let resolve = |path: &str, target: &str| resolve_link(path.as_bytes(), target.as_bytes());
        assert_eq!(resolve("a/b/link", "../c//./d").unwrap(), "a/c/d");
        assert_eq!(resolve("a/link", "..").unwrap(), "");
        for target in ["", "/etc", "../..", "../../a/x", "b/../c"] {
            assert_eq!(resolve("a/link", target), None, "{target}");
        }
    }
}
