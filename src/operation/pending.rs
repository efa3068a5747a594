//! Finds what killed processes left. A run whose status is recorded is finished without asking;
//! any other is pending, and blocks every operation until it is recovered.

use std::time::Duration;

use serde::Serialize;

use super::early::Early;
use super::recover::{Recovery, has_committed, recover};
use super::workspace::Workspace;
use super::{Direction, Journal, derived};
use crate::durable::{self, Lock};
use crate::project::{Operation, Project, Run, Status, name_of};
use crate::{Code, Error, ErrorKind, Result};

#[derive(Clone, Debug, Serialize)]
pub struct Pending {
    pub run: i64,
    pub operation: Operation,
    /// How far it is known to have come.
    pub checkpoint: &'static str,
    pub source: Option<String>,
    pub target: String,
    pub direction: Option<Direction>,
}

/// The status that the metadata has for a run, unless recovery has since turned the other way.
fn recorded_status(project: &Project, journal: &Journal) -> Option<Status> {
    let status = project.metadata().ok()?.run(journal.record.run.id).ok()??.status;
    let contrary = if status == Status::Completed { Direction::Back } else { Direction::Forward };
    (journal.direction != Some(contrary)).then_some(status)
}

/// The journals of runs without a status. Unless the caller holds the project lock, one of them
/// may belong to a process that is still running.
pub fn unsettled(project: &Project) -> Result<Vec<Journal>> {
    let mut journals = Vec::new();
    for workspace in Workspace::all(project)? {
        journals.extend(
            Journal::load(&workspace.journal())?
                .filter(|journal| recorded_status(project, journal).is_none()),
        );
    }
    Ok(journals)
}

pub fn pending(project: &Project) -> Result<Vec<Pending>> {
    let mut journals = unsettled(project)?;
    if !journals.is_empty() {
        // The run may have ended between the two looks, so there is a third.
        journals = if project.is_busy() { Vec::new() } else { unsettled(project)? };
    }
    let describe = |journal: Journal| {
        let checkpoint = checkpoint(project, &journal).unwrap_or("unknown");
        let Run { id: run, operation, source, target, .. } = journal.record.run;
        Pending { run, operation, checkpoint, source, target, direction: journal.direction }
    };
    Ok(journals.into_iter().map(describe).collect())
}

fn checkpoint(project: &Project, journal: &Journal) -> Result<&'static str> {
    let run = &journal.record.run;
    Ok(match (run.operation, has_committed(project, journal)?) {
        _ if journal.direction == Some(Direction::Back) => "crash-recovery-restore",
        (Operation::Init | Operation::Create, false) => "before-branch-birth",
        (Operation::Init | Operation::Create, true) => "after-branch-publish",
        (Operation::Delete, false) => "before-branch-delete",
        (Operation::Delete, true) => "after-branch-delete",
        (Operation::Push, _) => {
            let is_untouched =
                super::files(project, &run.target).expect_unchanged(&journal.files).is_ok();
            if is_untouched { "before-branch-update" } else { "after-file-op" }
        }
        (_, false) => "before-target-db-commit",
        (_, true) => {
            let site = super::files(project, &run.target);
            let early = Early::of(project, journal, Direction::Forward)?;
            let rest: Vec<_> =
                journal.files.iter().filter(|it| !early.contains(it)).cloned().collect();
            match site.verify(&journal.files) {
                Ok(()) => "before-metadata-commit",
                _ if site.expect_unchanged(&rest).is_ok() => "after-target-db-commit",
                _ => "after-file-op",
            }
        }
    })
}

pub fn refuse_pending(pending: &[Pending]) -> Result<()> {
    let Some(Pending { run, operation, target, .. }) = pending.first() else { return Ok(()) };
    let message =
        format!("run {run} ({} on {target}) was interrupted, and is pending", name_of(operation));
    Err(Error::new(ErrorKind::Pending, Code::RecoveryPending, message).hint(
        "settle it with `forkpress recover-crash --auto`; or go forward with `--finish`, or back with `--restore-target-db --restore-files`",
    ))
}

/// Finishes the runs that have a status and returns them, and removes litter.
/// The caller holds the project lock.
pub fn tidy(project: &Project) -> Result<Vec<Run>> {
    let mut finished = Vec::new();
    for workspace in Workspace::all(project)? {
        let Some(journal) = Journal::load(&workspace.journal())? else {
            workspace.remove()?;
            continue;
        };
        if let Some(status) = recorded_status(project, &journal) {
            for note in derived::finish(project, &journal, status)? {
                tracing::warn!("{note}");
            }
            finished.push(Run { status, ..journal.record.run });
        }
    }
    let layout = &project.layout;
    let mut litter =
        [durable::list_temps(layout.state())?, durable::list_temps(&layout.caches())?].concat();
    // A killed merge's validator may still be writing there, which must hold nothing up.
    let _ = durable::remove(&layout.candidates());
    // Commands that only read make temporary packs too, and audits write marks.
    let no_readers = Lock::exclusive(&layout.store_lock(), Duration::ZERO);
    if no_readers.is_ok() {
        litter.extend(durable::list_temps(&layout.snapshots())?);
        litter.extend(durable::list_temps(&layout.dirty_marks())?);
    }
    let served = durable::list_temps(&layout.serve())?;
    let no_server =
        (!served.is_empty()).then(|| Lock::exclusive(&layout.serve().join("lock"), Duration::ZERO));
    if matches!(no_server, Some(Ok(_))) {
        litter.extend(served);
    }
    litter.iter().try_for_each(|path| durable::remove(path))?;
    if project.metadata().is_ok() {
        derived::refresh(project)?;
        let warnings =
            [super::renew_sandboxes(project)?, super::drop_unused_databases(project, false)?];
        warnings.iter().flatten().for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(finished)
}

/// Fails if a run is pending, unless it is an earlier try at `operation` on `target`: that one is
/// settled. Returns that try's id if it turns out to have completed.
pub fn clear_way(project: &Project, operation: Operation, target: &str) -> Result<Option<i64>> {
    let is_retry =
        |run: &Run| run.operation == operation && run.target.eq_ignore_ascii_case(target);
    let finished = tidy(project)?;
    let mut completed = finished
        .iter()
        .find(|run| is_retry(run) && run.status == Status::Completed)
        .map(|run| run.id);
    for journal in unsettled(project)?.iter().filter(|journal| is_retry(&journal.record.run)) {
        let recovery = Recovery {
            run: Some(journal.record.run.id),
            auto: true,
            keep_live: true,
            ..Recovery::default()
        };
        let settled = recover(project, &recovery)?;
        completed = settled
            .iter()
            .find(|settled| settled.status == Status::Completed)
            .map(|settled| settled.run);
    }
    refuse_pending(&pending(project)?).map(|()| completed)
}

/// Like [`clear_way`], but an interrupted merge or undo is never settled unasked.
pub fn make_way_for_merge(project: &Project, dry_run: bool) -> Result<()> {
    if !dry_run {
        tidy(project)?;
    }
    refuse_pending(&pending(project)?)
}
