use std::collections::BTreeMap;

use super::Done;
use super::base::History;
use super::capture::{Capture, Recorder, Unrecorded, destination, setting};
use crate::operation::{self, Preparation};
use crate::project::{BranchChange, MAIN, Operation, Project, Record, Run};
use crate::tree::path;
use crate::{Code, Error, Result};

pub fn delete(project: &Project, name: &str, force: bool) -> Result<Done> {
    // A run on a branch that is being thrown away need not be recovered first.
    for run in operation::unsettled(project)?.into_iter().map(|journal| journal.record.run) {
        if force
            && run.before.is_some()
            && run.target != MAIN
            && run.target.eq_ignore_ascii_case(name)
        {
            operation::abandon(project, run.id)?;
        }
    }
    if let Some(run) = operation::clear_way(project, Operation::Delete, name)? {
        return Ok(Done { run, branch: name.into(), warnings: Vec::new() });
    }
    let name = project.branch(name)?.name;
    if name == MAIN {
        return Err(Error::failed(Code::ProtectedBranch, "main cannot be deleted")
            .hint("name another branch; see `forkpress branch list`"));
    }
    let mut seen = None;
    if !force {
        let unreadable = |error: Error| {
            error.hint(format!("delete it unseen with `forkpress branch delete {name} --force`"))
        };
        let (capture, home) =
            (Capture::of(project, &name).map_err(unreadable)?, destination(project, MAIN, &[])?);
        History::load(project, setting(project, &home))?.refuse_unmerged(&capture, "delete")?;
        refuse_own_commits(project, &capture)?;
        seen = Some(capture);
    }
    let run = project.metadata()?.new_run(Operation::Delete, None, &name)?;
    let (record, warning) = record(project, run, seen, &Unrecorded::default())?;
    let (run, preparation) = (record.run.id, Preparation::begin(project, &record.run)?);
    let warnings = warning.into_iter().chain(preparation.delete(record)?).collect();
    Ok(Done { run, warnings, branch: name })
}

/// The record of a delete, with the branch's last state. A branch must be deletable however broken
/// it is, and on a full disk, so trouble with that state is only a warning.
pub(super) fn record(
    project: &Project,
    run: Run,
    seen: Option<Capture>,
    earlier: &Unrecorded,
) -> Result<(Record, Option<String>)> {
    let branch = project.branch(&run.target)?;
    let with_state = || {
        project.refuse_dirty(&branch.name)?;
        let capture = seen.map_or_else(|| Capture::of(project, &branch.name), Ok)?;
        capture.refuse_restored(project, false)?;
        let capture = earlier.apply_to(capture);
        let mut recorder = Recorder::new(project, Record::of(run.clone()))?.after(earlier);
        recorder.record.run.after = Some(recorder.advance(&capture, &capture.head.followed)?.head);
        recorder.record.band_tops = used_ids(&capture)?;
        super::past::keep_files(project, &capture)?;
        recorder.finish()
    };
    let (mut record, warning) = match (!project.config.retention.is_zero()).then(with_state) {
        Some(Ok(record)) => (record, None),
        Some(Err(error)) => {
            (Record::of(run), Some(format!("{} cannot be brought back: {error}", branch.name)))
        }
        None => (Record::of(run), None),
    };
    record.branches.push(BranchChange { before: Some(branch), after: None });
    Ok((record, warning))
}

/// Its rows may come back, so their IDs are not free. A spare band is too far up to give away.
fn used_ids(capture: &Capture) -> Result<BTreeMap<String, i64>> {
    let mut counters = capture.state.database.counters()?;
    counters.retain(|table, id| {
        capture.branch.bands.get(table).is_some_and(|band| band.start < *id && *id <= band.end)
    });
    Ok(counters)
}

/// Merges carry a repository's files, but not its commits. Its log of `HEAD` shows whether it has
/// been used since it was copied.
fn refuse_own_commits(project: &Project, capture: &Capture) -> Result<()> {
    let (name, branches) = (&capture.branch.name, project.metadata()?.branches()?);
    for repository in &capture.scan.repositories {
        let log = |branch: &str| {
            std::fs::read(path::below(&project.layout.branch(branch), repository).join("logs/HEAD"))
                .unwrap_or_default()
        };
        let own = log(name);
        if !branches.iter().any(|other| other.name != *name && log(&other.name).starts_with(&own)) {
            return Err(Error::failed(
                Code::UnmergedWork,
                format!("{name}/{repository} has Git history that is in no other branch"),
            )
            .hint("push its commits, then delete the branch with `--force`"));
        }
    }
    Ok(())
}
