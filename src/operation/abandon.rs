//! The way out for a run that cannot go either way, because its journal or its target is lost.

use super::Journal;
use super::workspace::Workspace;
use crate::project::{Project, Status};
use crate::{Code, Error, Result, durable};

/// Gives up on a run, leaving its target as it is. Whatever the run had staged or displaced is
/// saved, and the target is marked as damaged, since it may hold a part of the run.
pub fn abandon(project: &Project, run: i64) -> Result<Vec<String>> {
    let workspace = Workspace::new(project, run);
    if !workspace.journal().exists() {
        return Err(Error::failed(Code::NotFound, format!("run {run} is not pending"))
            .hint("see `forkpress recover-crash`"));
    }
    let saved = project.layout.saved(run);
    for (file, content) in workspace.staged_files()? {
        durable::move_file(&file, &saved.join(content.hex()))?;
    }
    durable::create_private_dir(&saved)?;
    if workspace.site().symlink_metadata().is_ok() {
        durable::rename_new(&workspace.site(), &saved.join("site"))?;
    }
    let mut warnings = vec![format!("what run {run} left is saved in {}", saved.display())];
    match Journal::load(&workspace.journal()) {
        Ok(Some(mut journal)) => {
            let (cause, target) = (
                Error::failed(Code::Abandoned, "it was abandoned"),
                journal.record.run.target.clone(),
            );
            if journal.record.run.before.is_some() {
                project.mark_dirty(
                    &target,
                    &format!("it may hold a part of run {run}, which was abandoned"),
                    None,
                )?;
            }
            journal.turn(&workspace, super::Direction::Back)?;
            journal.record_as(project, Status::Failed, Some(&cause))?;
        }
        Err(error) if error.code == Code::UnsupportedFormat => return Err(error),
        _ => warnings.push("its journal is unreadable, so check by hand what it wrote".into()),
    }
    durable::move_file(&workspace.journal(), &saved.join("journal.json"))?;
    workspace.remove().map(|()| warnings)
}
