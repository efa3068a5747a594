//! A choice is only recorded. It is an input to the next plan, so there is no second write path.

use super::{MergeOptions, MergeReport, merge_selection, undo};
use crate::plan::Choice;
use crate::project::{Project, Resolution, StoredConflict};
use crate::{Code, Error, Result, clock};

const MAX_NOTE_BYTES: usize = 4096;

pub fn resolve(
    project: &Project,
    id: i64,
    choice: Choice,
    note: Option<String>,
) -> Result<StoredConflict> {
    let metadata = project.metadata()?;
    let conflict = metadata.conflict(id)?.ok_or_else(|| {
        Error::failed(Code::NotFound, format!("there is no conflict {id}"))
            .hint("see `forkpress branch conflicts`")
    })?;
    if !conflict.open && conflict.choice.is_none() {
        return Err(Error::failed(
            Code::ConflictClosed,
            format!("conflict {id} is no longer open"),
        )
        .hint("merge again, then see `forkpress branch conflicts`"));
    }
    if !conflict.choices.iter().any(|allowed| allowed == choice.name()) {
        return Err(Error::failed(
            Code::InvalidChoice,
            format!("conflict {id} cannot be settled with `{}`", choice.name()),
        )
        .hint(format!("its choices are: {}", conflict.choices.join(", "))));
    }
    if let (Choice::Value(bytes), Some(kind)) = (&choice, conflict.value_kind)
        && !kind.admits(bytes)
    {
        let message =
            format!("like the one that it replaces, the value must be {}", kind.requirement());
        return Err(Error::failed(Code::InvalidInput, message).hint(
            "correct it; for a value of another kind, write it in the branch and choose `source`",
        ));
    }
    if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        return Err(Error::usage(format!("a note may have at most {MAX_NOTE_BYTES} bytes"))
            .hint("shorten it"));
    }
    let name = choice.name().into();
    metadata.add_resolution(&Resolution { conflict: id, choice, note, at: clock::now() })?;
    Ok(StoredConflict { choice: Some(name), ..conflict })
}

/// Runs the merge or the undo that met a conflict again.
pub fn retry(project: &Project, conflict: &StoredConflict) -> Result<MergeReport> {
    let stopped = conflict.run.map_or(Ok(None), |run| project.metadata()?.run(run))?;
    let (undoes, selection) = stopped.map(|run| (run.undoes, run.selection)).unwrap_or_default();
    match undoes {
        Some(merge) => undo(project, None, Some(merge), MergeOptions::default()),
        None => merge_selection(
            project,
            &conflict.source,
            Some(&conflict.target),
            selection,
            MergeOptions::default(),
        ),
    }
}
