//! A plugin may keep a SQLite file of its own. To replace one that is open would corrupt it or lose
//! writes, and on main any visitor's request may open it, so there a person has to ask for it.

use bstr::BStr;

use super::attempt::Attempt;
use super::paths::{PathVersions, ruling};
use super::state::Mode;
use crate::plan::{Conflict, ConflictKind, Place, Side};
use crate::tree::{Entry, is_database};

pub fn conflict(attempt: &Attempt<'_>, path: &BStr, versions: &PathVersions) -> Option<Conflict> {
    versions.target.as_ref().and_then(Entry::content)?;
    let is_asked = attempt.is_for_main && matches!(attempt.mode, Mode::Merge | Mode::Undo);
    if !is_asked || versions.result == versions.target || ruling(attempt, path).is_some() {
        return None;
    }
    let file = std::fs::File::open(attempt.target.folder.as_ref()?.path_of(path)).ok()?;
    let reason = "it is a database of its own, which the live site may have open";
    let verb = if versions.result.is_some() { "replace" } else { "delete" };
    is_database(&file).then(|| {
        Conflict::new(
            ConflictKind::DatabaseFile,
            Place::Path(path.into()),
            format!("file {path}"),
            reason,
        )
        .with_effects(
            Side::Source,
            format!("{verb} it, at a moment when nothing has it open"),
            "keep it",
        )
        .showing(path.to_string(), versions.all().map(|it| Some(it?.to_string().into())))
    })
}
