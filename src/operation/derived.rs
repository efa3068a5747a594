//! What follows from the metadata, and can be written again at any time: Git refs and the list.

use std::path::PathBuf;

use super::workspace::Workspace;
use super::{Journal, definitions, flush};
use crate::durable::{self, failpoint};
use crate::ledger::{ChangeSet, Home, Ledger};
use crate::project::{Operation, Project, Run, Status};
use crate::{ErrorKind, Result};

/// A file with what it should hold, or `None` if it should not exist.
type Update = (PathBuf, Option<String>);

/// The updates for the refs, and for the list.
fn updates(project: &Project) -> Result<[Vec<Update>; 2]> {
    let metadata = project.metadata()?;
    let branches = metadata.branches()?;
    let heads = branches
        .iter()
        .map(|branch| Ok((branch.name.clone(), metadata.snapshot(branch.head)?.commit)));
    let refs = project.trees.stale_refs(&heads.collect::<Result<Vec<_>>>()?)?;
    let (path, list) = (
        project.layout.branch_list(),
        branches.iter().map(|branch| branch.name.clone() + "\n").collect::<String>(),
    );
    let is_current = durable::read(&path)?.as_deref() == Some(list.as_bytes());
    Ok([refs, Vec::from_iter((!is_current).then_some((path, Some(list))))])
}

pub fn stale_files(project: &Project) -> Result<Vec<Update>> {
    Ok(updates(project)?.concat())
}

pub fn is_stale(project: &Project) -> Result<bool> {
    Ok(!stale_files(project)?.is_empty())
}

fn write(updates: &[Update]) -> Result<()> {
    updates.iter().try_for_each(|(path, text)| match text {
        Some(text) => durable::write(path, text.as_bytes(), durable::PRIVATE),
        None => durable::remove_synced(path),
    })
}

pub fn refresh(project: &Project) -> Result<()> {
    write(&stale_files(project)?)
}

/// All that is left to do once a run's status is recorded.
#[tracing::instrument(level = "debug", skip_all)]
pub fn finish(project: &Project, journal: &Journal, status: Status) -> Result<Vec<String>> {
    let run = &journal.record.run;
    let workspace = Workspace::new(project, run.id);
    let has_written = status == Status::Completed || journal.direction.is_some();
    let is_in_place =
        !matches!(run.operation, Operation::Init | Operation::Create | Operation::Delete);
    let mut warnings =
        if has_written && is_in_place { flush::after(project, journal)? } else { Vec::new() };
    warnings.extend(definitions::settle(project, journal, status == Status::Completed)?);
    if status == Status::Completed {
        match run.operation {
            Operation::Init | Operation::Create => workspace.show_site(journal)?,
            Operation::Delete => {
                durable::remove(&project.cache_path(&run.target))?;
                flush::forget(project, &run.target)?;
                durable::remove(&project.layout.dirty_marks().join(&run.target))?;
            }
            _ => {}
        }
    }
    if status == Status::Completed && project.metadata().is_ok() {
        let [refs, list] = updates(project)?;
        failpoint::around("git-ref-update", || write(&refs))?;
        failpoint::around("branch-list-update", || write(&list))?;
    }
    if status == Status::Completed {
        match update_ledger(project, run) {
            // The ledger is advice among agents. Its damage must not hold up a site.
            Err(error) if error.kind == ErrorKind::Damaged => {
                warnings.push(format!("the ledger was not updated: {error}"))
            }
            updated => warnings.extend(updated?),
        }
    }
    warnings.extend(workspace.clean_up(journal, status)?);
    if !is_in_place {
        warnings.extend(super::drop_unused_databases(project, false)?);
    }
    Ok(warnings)
}

/// A merge commits its source's ChangeSet, and an undo marks that. Deleting or resetting a
/// branch releases its own, whose work is gone and which could hold up the next.
fn update_ledger(project: &Project, run: &Run) -> Result<Vec<String>> {
    let ledger = || Ledger::open(&Home::site(project.layout.clone(), project.config.clone()));
    if matches!(run.operation, Operation::Delete | Operation::Reset) {
        let (ledger, reason) = (ledger()?, format!("run {} discarded its branch's work", run.id));
        for changeset in ledger.branch_changesets(&run.target)? {
            ledger.release_changeset(None, &changeset.id, Some(&reason))?;
        }
    }
    if let Some((source, merge)) = run.source.as_ref().zip(run.undoes) {
        let undone = ledger()?.note_undo(source, merge, run.id)?;
        return Ok(undone.iter().flat_map(ChangeSet::warnings).collect());
    }
    let Some((source, fingerprint)) = run.source.as_ref().zip(run.changeset.as_ref()) else {
        return Ok(Vec::new());
    };
    let merged = failpoint::around("changeset-commit", || {
        ledger()?.commit_merged(source, run.id, fingerprint)
    })?;
    Ok(merged
        .left_open
        .iter()
        .map(|id| {
            format!("ChangeSet {id} stays open, since {source} has changed since it was published")
        })
        .collect())
}
