//! Keeps a plan's files from parting a database from the code or the log that it needs.

use bstr::ByteSlice;

use super::super::capture::Capture;
use crate::merge::Outcome;
use crate::project::{Project, beside};
use crate::site::{Site, follows_moves};
use crate::tree::{Entry, FileChange, path};
use crate::{Code, Error, Result};

/// A SQLite file is whole only with its log, and a merge carries only the file.
pub fn refuse_unfinished(source: &Capture, files: &[FileChange]) -> Result<()> {
    let Some(root) = &source.state.folder else { return Ok(()) };
    let has_log = |change: &&FileChange| {
        let file = root.path_of(&change.path);
        let is_filled =
            |end| beside(&file, end).metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        (is_filled("-wal") || is_filled("-journal"))
            && std::fs::File::open(&file).is_ok_and(|file| crate::tree::is_database(&file))
    };
    files.iter().find(has_log).map_or(Ok(()), |change| {
        let message =
            format!("{}/{} is a database that is being written", source.branch.name, change.path);
        Err(Error::failed(Code::FileInUse, message).hint(
            "let whatever has it open finish; if nothing has, run `sqlite3 FILE .tables` once",
        ))
    })
}

/// The SQLite plugin moves the database when it is updated to 3.1, and no older release finds it
/// there. WordPress would offer its installer to every visitor.
pub fn refuse_older_driver(project: &Project, site: &Site, outcome: &Outcome) -> Result<()> {
    let trees = &project.trees;
    if !site.runtime().is_some_and(|runtime| runtime.is_database_moved) {
        return Ok(());
    }
    let knows = |path: &[u8], entry: Option<&Entry>| {
        let is_driver = path.ends_with(b".php") && path.contains_str("sqlite");
        Ok::<_, Error>(is_driver && trees.read_file(entry)?.is_some_and(|it| follows_moves(&it)))
    };
    let mut is_losing = false;
    for change in &outcome.plan.files {
        is_losing = is_losing || knows(&change.path, change.before.as_ref())?;
    }
    if !is_losing {
        return Ok(());
    }
    for file in trees.diff(None, Some(outcome.result.tree))? {
        if knows(&file.path, file.after.as_ref())? {
            return Ok(());
        }
    }
    let folder = path::split(site.plan.database.as_bytes()).0.as_bstr();
    let message = "this would bring back a release of the SQLite plugin that cannot find the database, which the newer one has moved";
    Err(Error::failed(Code::DatabaseMoved, message).hint(format!(
        "first define `DB_DIR` in wp-config.php as the full path of the folder {folder}, which every release follows"
    )))
}
