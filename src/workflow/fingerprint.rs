//! Names a branch's work exactly, so that what is merged can be held to what was reviewed.

use crate::merge::Changes;
use crate::plan::Action;
use crate::tree::Entry;
use crate::{Code, Error, Result};

/// The ledger stores these, so equal changes must give the same one in every release.
pub(super) fn of(Changes { step, files, .. }: &Changes) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    let mut absorb = |bytes: postcard::Result<Vec<u8>>| {
        hasher.update(&bytes.map_err(Error::internal)?);
        Ok::<_, Error>(())
    };
    for change in &step.tables {
        if change.action != Action::Edit(Vec::new()) {
            absorb(postcard::to_stdvec(&(&change.table.sql, change.action == Action::Drop)))?;
        }
        let name = change.table.name.to_ascii_lowercase();
        for row in &change.rows {
            let cells = [&row.before, &row.after].map(|row| row.as_ref().map(|row| &*row.cells));
            absorb(postcard::to_stdvec(&(&name, cells)))?;
        }
    }
    for (objects, is_created) in [(&step.dropped_objects, false), (&step.created_objects, true)] {
        for object in objects {
            absorb(postcard::to_stdvec(&(is_created, &object.definition.structure)))?;
        }
    }
    if let Some(version) = step.user_version {
        absorb(postcard::to_stdvec(&version))?;
    }
    for change in files {
        let after = change.after.as_ref();
        let hash = after.and_then(Entry::content).map(|content| content.hash);
        absorb(postcard::to_stdvec(&(&change.path, after.map(Entry::to_string), hash)))?;
    }
    Ok(hasher.finalize().to_hex().to_string())
}

/// A dry run's fingerprint: that of the source's work, and that of the selection if there is one.
pub(super) fn of_merge(changes: &Changes, selection: Option<String>) -> Result<String> {
    Ok(Vec::from_iter([of(changes)?].into_iter().chain(selection)).join("-"))
}

/// Whoever reviewed all of the work may ship any part of it.
pub(super) fn check(expected: &str, found: &str, source: &str) -> Result<()> {
    let [work, found_work] = [expected, found].map(|it| it.split('-').next());
    let message = match () {
        () if expected == found || Some(expected) == found_work => return Ok(()),
        () if work == found_work => "that fingerprint is of another selection".into(),
        () => format!("{source} has changed since the dry run that gave that fingerprint"),
    };
    Err(Error::failed(Code::NotAsExpected, message)
        .hint("review it again with `--dry-run`, and pass the fingerprint that this gives"))
}
