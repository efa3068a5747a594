//! Takes an interrupted run forward or back, around whatever the site has written since.
//!
//! Both ways are one three-way merge: from one of the run's snapshots to the other, onto the site
//! as it is now. What is already done drops out of that merge, so recovery can be killed and rerun.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::early::Early;
use super::journal::write_json;
use super::live_files::Nothing;
use super::pending::unsettled;
use super::workspace::Workspace;
use super::{
    Direction, Journal, LiveFiles, database, definitions, derived, local, push, second_look,
};
use crate::durable::{self, Folder, Unbroken, failpoint};
use crate::merge::{self, Mode, Request, Setting, State};
use crate::plan::{Choice, Conflict, Side, Sides, Step};
use crate::project::{Operation, Project, RollbackFailure, Status, StoredConflict, name_of};
use crate::site::LiveDatabase;
use crate::tree::{Entry, FileChange, Scope, path};
use crate::wordpress::Core;
use crate::{Code, Error, ErrorKind, Result, clock, verify};

#[derive(Clone, Copy, Debug, Default)]
pub struct Recovery {
    pub run: Option<i64>,
    pub restore_database: bool,
    pub restore_files: bool,
    pub finish: bool,
    /// Forward if the commit point was passed, and back if not.
    pub auto: bool,
    /// Where later writes overlap the run, keep them.
    pub keep_live: bool,
}

#[derive(Debug, Serialize)]
pub struct Settled {
    pub run: i64,
    pub operation: Operation,
    pub target: String,
    /// `pending` if only part of it was restored, or later writes are in the way.
    pub status: Status,
    /// What was written since and is in the way. With `--keep-live`, what was left as it is.
    pub overlaps: Vec<String>,
    pub warnings: Vec<String>,
}

pub(super) fn has_committed(project: &Project, journal: &Journal) -> Result<bool> {
    let run = &journal.record.run;
    let has_site = Workspace::new(project, run.id).site().symlink_metadata().is_ok();
    Ok(match run.operation {
        Operation::Init | Operation::Create => !has_site,
        Operation::Delete => has_site,
        // It has no rows to commit, so its files may be in place from the start.
        Operation::Push => true,
        // Until a repair commits, the database may not even open.
        Operation::Repair => project
            .live_database(&run.target)
            .and_then(|live| live.witness())
            .is_ok_and(|found| found.as_ref() == Some(&journal.witness)),
        _ => project.live_database(&run.target)?.witness()?.as_ref() == Some(&journal.witness),
    })
}

pub fn recover(project: &Project, recovery: &Recovery) -> Result<Vec<Settled>> {
    let _unbroken = Unbroken::begin();
    let mut settled = Vec::new();
    let mut journals = unsettled(project)?;
    journals.retain(|Journal { record, together, .. }| {
        recovery.run.is_none_or(|run| run == record.run.id || together.contains(&run))
    });
    // The runs of one push build on each other: they go forward in order, and back in reverse.
    let push = journals.iter().find(|journal| !journal.together.is_empty());
    let way = push.map(|journal| push::direction(project, journal, recovery)).transpose()?;
    if way != Some(Direction::Forward) {
        journals.reverse();
    }
    for journal in journals {
        let (files, target) = (journal.files.clone(), journal.record.run.target.clone());
        let moved = Mover::new(project, journal, recovery)
            .and_then(|mover| mover.settle(&files, None))
            .map_err(|error| verify::blame(project, &[&target], error));
        // Whatever went wrong, the run is still pending, and that is what the exit code must say.
        let moved = moved.map_err(|error| Error { kind: ErrorKind::Pending, ..error })?;
        let (run, status) = (moved.run, name_of(moved.status));
        tracing::info!(run, branch = moved.target, status, "after recovery, run {run} is {status}");
        settled.push(moved);
    }
    Ok(settled)
}

/// Takes back a run of this process that failed with `cause`, having published `files`.
/// Returns the error to report.
pub(super) fn take_back(
    project: &Project,
    journal: Journal,
    files: &[FileChange],
    cause: Error,
) -> Error {
    let run = journal.record.run.id;
    // What was found damaged is in the way too. It stays, with the dirty mark, for a repair.
    let keep_live = cause.kind == ErrorKind::Damaged;
    let recovery =
        Recovery { restore_database: true, restore_files: true, keep_live, ..Recovery::default() };
    let error = match Mover::new(project, journal, &recovery)
        .and_then(|mover| mover.settle(files, Some(&cause)))
    {
        Ok(settled) if settled.status != Status::Pending => return cause,
        Ok(settled) => format!("later writes overlap it: {}", settled.overlaps.join("; ")),
        Err(error) => error.message,
    };
    let message = format!("{cause}. Run {run} could not be taken back, and is pending: {error}");
    let failure = RollbackFailure { run, at: clock::now(), cause: cause.message, error };
    if project.metadata().and_then(|metadata| metadata.add_rollback_failure(&failure)).is_err() {
        let line = serde_json::to_string(&failure).unwrap_or_default() + "\n";
        // The journal alone keeps the run pending, so nothing depends on this line.
        let _ = durable::append(&project.layout.rollback_failures(), line.as_bytes());
    }
    Error::new(ErrorKind::Pending, Code::RollbackFailed, message)
        .hint("remove the cause, then run `forkpress recover-crash --auto`")
}

pub fn rollback_failures(project: &Project) -> Result<Vec<RollbackFailure>> {
    let path = project.layout.rollback_failures();
    let bytes = durable::read(&path)?.unwrap_or_default();
    // A line that a full disk cut short says nothing.
    let logged =
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    Ok(project
        .metadata()
        .and_then(|metadata| metadata.rollback_failures())
        .unwrap_or_default()
        .into_iter()
        .chain(logged)
        .collect())
}

struct Mover<'a> {
    project: &'a Project,
    workspace: Workspace<'a>,
    journal: Journal,
    recovery: &'a Recovery,
    direction: Direction,
    committed: bool,
    /// The database has been replaced or tampered with, so it may or may not have the rows.
    witness_is_lost: bool,
    skipped_rows: Vec<Conflict>,
    skipped_files: Vec<FileChange>,
    warnings: Vec<String>,
}

impl<'a> Mover<'a> {
    fn new(project: &'a Project, journal: Journal, recovery: &'a Recovery) -> Result<Self> {
        let run = &journal.record.run;
        project.refuse_lost()?;
        // Only then is the witness's answer final.
        let bury = || project.live_database(&run.target)?.settle_last_commit();
        match run.operation {
            Operation::Init | Operation::Create | Operation::Delete | Operation::Push => {}
            // Its database may be too damaged to write to.
            Operation::Repair => drop(bury()),
            _ => bury().or_else(|error| match error.kind {
                ErrorKind::Damaged => Ok(()),
                _ => Err(error),
            })?,
        }
        let committed = has_committed(project, &journal)?;
        // What DDL left half done would otherwise look like the site's own work.
        definitions::settle(project, &journal, committed)?;
        // A run on a branch that was found damaged must never count as completed.
        let is_spoiled = !matches!(
            run.operation,
            Operation::Init | Operation::Create | Operation::Delete | Operation::Repair
        ) && project.dirty_mark(&run.target)?.is_some();
        if is_spoiled && recovery.finish {
            project.refuse_dirty(&run.target)?;
        }
        let direction = match journal.direction {
            _ if !journal.together.is_empty() => push::direction(project, &journal, recovery)?,
            _ if is_spoiled || run.operation == Operation::Repair && !committed => Direction::Back,
            // Damage is never put back, so a repair that has committed can only be finished.
            _ if run.operation == Operation::Repair => Direction::Forward,
            Some(direction) if recovery.auto => direction,
            _ if recovery.finish || recovery.auto && committed => Direction::Forward,
            _ => Direction::Back,
        };
        let workspace = Workspace::new(project, journal.record.run.id);
        let (skipped_rows, skipped_files, warnings) = Default::default();
        Ok(Self {
            project,
            workspace,
            journal,
            recovery,
            direction,
            committed,
            witness_is_lost: false,
            skipped_rows,
            skipped_files,
            warnings,
        })
    }

    fn is_forward(&self) -> bool {
        self.direction == Direction::Forward
    }

    fn turn(&mut self) -> Result<()> {
        self.journal.turn(&self.workspace, self.direction)
    }

    fn settle(mut self, files: &[FileChange], cause: Option<&Error>) -> Result<Settled> {
        let run = self.journal.record.run.clone();
        failpoint::before("crash-recovery-restore")?;
        let is_whole = match run.operation {
            Operation::Init | Operation::Create | Operation::Delete => {
                self.move_folder(run.operation).map(|()| true)?
            }
            Operation::Repair if !self.is_forward() => true,
            _ if self.committed => self.move_contents(files)?,
            _ => {
                let (early, has_others) = self.published(files)?;
                let live = self.project.live_database(&run.target)?;
                self.witness_is_lost =
                    has_others || live.witness()? != self.journal.previous_witness;
                drop(live);
                if self.journal.direction.is_some() || self.witness_is_lost || self.is_forward() {
                    self.move_contents(files)?
                } else {
                    early.is_empty() || self.move_contents(&early)?
                }
            }
        };
        let mut status = Status::Pending;
        if is_whole {
            failpoint::after("crash-recovery-restore")?;
            self.save_skipped()?;
            status = match cause {
                _ if self.is_forward() => Status::Completed,
                Some(_) => Status::Failed,
                None => Status::RolledBack,
            };
            if self.journal.direction == Some(Direction::Back) && run.operation.changes_a_site() {
                self.journal.keep_entered_bands(self.project, &self.workspace)?;
            }
            let is_untouched = self.journal.direction.is_none() && !self.is_forward();
            let recorded = self.journal.record_as(self.project, status, cause);
            let is_recorded = recorded.is_ok();
            match recorded {
                // The journal goes into the history, from which repair rebuilds the metadata.
                Err(error) if error.kind == ErrorKind::Damaged || is_untouched => {
                    self.warnings.push(error.message)
                }
                recorded => recorded?,
            }
            match derived::finish(self.project, &self.journal, status) {
                Ok(notes) => self.warnings.extend(notes),
                // A journal without a status is what makes a run pending.
                Err(error) if !is_recorded && self.workspace.journal().exists() => {
                    return Err(error);
                }
                Err(error) => self.warnings.push(error.message),
            }
        } else if self.journal.direction.is_some() {
            self.warnings.extend(super::flush::after(self.project, &self.journal)?);
        }
        let rows = self
            .skipped_rows
            .iter()
            .map(|conflict| format!("{}: {}", conflict.subject, conflict.reason));
        let overlaps = rows
            .chain(self.skipped_files.iter().map(|change| format!("file {}", change.path)))
            .collect();
        Ok(Settled {
            run: run.id,
            operation: run.operation,
            target: run.target,
            status,
            overlaps,
            warnings: self.warnings,
        })
    }

    /// For a run that never committed, as the witness has it: its early files if any of them is in
    /// place, and whether any other is, which only a commit would have led to.
    fn published(&self, files: &[FileChange]) -> Result<(Vec<FileChange>, bool)> {
        let site = super::files(self.project, &self.journal.record.run.target);
        let is_published = |change: &FileChange| {
            site.entry(&change.path).is_ok_and(|now| {
                *as_planned(&self.project.trees.scope, change, &now) == change.after
            })
        };
        if self.journal.direction.is_some() || !files.iter().any(is_published) {
            return Ok(Default::default());
        }
        let early = Early::of(self.project, &self.journal, Direction::Forward)?;
        let (early, others): (Vec<_>, Vec<_>) =
            files.iter().cloned().partition(|change| early.contains(change));
        Ok((early, others.iter().any(is_published)))
    }

    fn move_folder(&mut self, operation: Operation) -> Result<()> {
        self.turn()?;
        match (operation, self.direction) {
            (Operation::Delete, Direction::Back) => self.workspace.show_site(&self.journal),
            // An adopted `main` was never forkpress's to remove.
            (Operation::Init, Direction::Back) if self.journal.record.run.source.is_none() => {
                Ok(())
            }
            (Operation::Delete, _) | (_, Direction::Back) => {
                self.workspace.hide_site(&self.journal)
            }
            // A new branch is shown once it is recorded.
            _ => Ok(()),
        }
    }

    /// False if something is left to do.
    fn move_contents(&mut self, files: &[FileChange]) -> Result<bool> {
        let Recovery { restore_database, restore_files, keep_live, .. } = *self.recovery;
        let both = restore_database == restore_files;
        let (project, target) = (self.project, self.journal.record.run.target.clone());
        let site = super::files(project, &target);
        for (path, content) in self.workspace.staged_files()? {
            project.trees.note_location(&content, path);
        }
        let wanted = files
            .iter()
            .map(|change| if self.is_forward() { change.clone() } else { change.inverse() });
        let (todo, overlaps) = remaining(&*site, &project.trees.scope, wanted)?;
        let files_are_done = todo.is_empty() && overlaps.is_empty();
        let (move_files, move_rows) = (both || restore_files, both || restore_database);
        if move_files {
            self.skipped_files = overlaps;
        }
        let staged = move_files.then(|| site.stage(&self.workspace, todo)).transpose()?;

        let rows_are_done = self.committed == self.is_forward() && !self.witness_is_lost
            || self.journal.record.run.operation == Operation::Push;
        let live =
            (move_rows && !rows_are_done).then(|| project.live_database(&target)).transpose()?;
        let rows = live.as_deref().map(|live| self.plan_rows(live)).transpose()?;
        if matches!(rows, Some(None))
            || !keep_live && (!self.skipped_files.is_empty() || !self.skipped_rows.is_empty())
        {
            return Ok(false);
        }
        // Were this run killed after skipping something, the next would no longer meet it.
        self.save_skipped()?;
        if self.is_forward() {
            let (rows, files) = (&self.skipped_rows, &self.skipped_files);
            self.journal.leave_out(&self.workspace, rows, files)?;
        }
        self.turn()?;
        let mut early = Early::default();
        if let Some((live, (steps, expected))) = live.as_deref().zip(rows.flatten()) {
            let witness = if self.is_forward() {
                Some(&self.journal.witness)
            } else {
                self.journal.previous_witness.as_ref()
            };
            early = Early::of(project, &self.journal, self.direction)?;
            let write = database::Write { live, expected: &expected, may_stop: false };
            let committed = write.run(steps.iter(), witness, || {
                let Some(staged) = &staged else { return Ok(()) };
                early
                    .publish(&**staged, &mut Vec::new())
                    .map(|warnings| self.warnings.extend(warnings))
            })?;
            second_look::take(project, &self.journal, Some(&committed), &Nothing)?;
        }
        if rows_are_done && self.is_forward() {
            second_look::take_late(project, &self.journal)?;
        }
        if let Some(staged) = &staged {
            self.warnings.extend(early.publish_rest(&**staged, &mut Vec::new())?);
            site.verify(&staged.damaged()?)?;
        }
        Ok((move_rows || rows_are_done) && (move_files || files_are_done))
    }

    /// Takes the write lock, and plans the rows. `None` if later writes leave no valid way.
    fn plan_rows(
        &mut self,
        live: &dyn LiveDatabase,
    ) -> Result<Option<(Vec<Step>, crate::sqlite::Database)>> {
        let (project, [before, after]) = (self.project, self.journal.snapshots()?);
        let state = |database| State { database, tree: before.tree, folder: None };
        let [from, to] = if self.is_forward() { [before, after] } else { [after, before] };
        let (from, to) =
            (state(project.stored_database(from)?), state(project.stored_database(to)?));
        live.lock()?;
        let now = state(live.snapshot(&project.pages, Some(&from.database.image))?);
        let planned = self.journal.rules.as_ref().map(crate::rules::Rulebook::new);
        let setting = Setting {
            application: &Core,
            config: &project.config,
            rules: planned.as_ref().unwrap_or(project.config.rulebook()),
            trees: &project.trees,
            destination: merge::Destination::none(),
        };
        let source = if self.is_forward() { "finishing" } else { "going back" };
        let names = Sides { source, target: "the live site" };
        let choose = &|_: &Conflict| Some(Choice::Side(Side::Target));
        let outcome = Request {
            names,
            choose,
            independent: !self.witness_is_lost,
            ..Request::new(setting, Mode::Restore, [&from, &to, &now])
        }
        .run()?;
        self.skipped_rows = outcome.settled.into_iter().map(|(conflict, _)| conflict).collect();
        if !outcome.conflicts.is_empty() {
            self.skipped_rows.extend(outcome.conflicts);
            return Ok(None);
        }
        // Going forward includes the move to a fresh band. Going back leaves counters where they are.
        let (mut steps, reached) = (outcome.plan.steps, outcome.result.database.counters()?);
        let mut counters = to.database.counters()?;
        counters
            .retain(|table, counter| reached.get(table).is_some_and(|reached| reached < counter));
        let bands = Step { counters, ..Step::default() };
        let expected = merge::rehearse_exactly(&outcome.result.database, &bands)?;
        steps.push(bands);
        Ok(Some((steps, expected)))
    }

    /// Keeps the values and files that later writes kept from being written.
    fn save_skipped(&mut self) -> Result<()> {
        let run = &self.journal.record.run;
        let folder = self.project.layout.saved(run.id);
        let note = format!("what was skipped is saved in {}", folder.display());
        if self.skipped_rows.is_empty() && self.skipped_files.is_empty()
            || self.warnings.contains(&note)
        {
            return Ok(());
        }
        durable::create_private_dir(&folder)?;
        let (saved, mut files) = (Folder::open(&folder)?, BTreeMap::new());
        for change in &self.skipped_files {
            let content = change.after.as_ref().and_then(Entry::content);
            if let Some(content) = content.filter(|content| !folder.join(content.hex()).exists()) {
                let private = &saved.ownership()?.with_mode(durable::PRIVATE);
                local::write_file(
                    &self.project.trees,
                    &saved,
                    content.hex().as_bytes(),
                    content,
                    private,
                )?;
            }
            files.insert(change.path.to_string(), content.map(|content| content.hex()));
        }
        let rows: Vec<_> =
            self.skipped_rows.iter().map(|conflict| StoredConflict::new(conflict, run)).collect();
        let name = format!("skipped-{}.json", durable::list(&folder)?.len());
        write_json(&folder.join(name), &serde_json::json!({"rows": rows, "files": files}))?;
        durable::sync_filesystem(&folder)?;
        self.warnings.push(note);
        Ok(())
    }
}

/// `now`, or the version in `change` that it is apart from its mode. A host may set the modes of all
/// uploads, as NixOS does at the very boot that follows a crash.
fn as_planned<'a>(
    scope: &Scope,
    change: &'a FileChange,
    now: &'a Option<Entry>,
) -> &'a Option<Entry> {
    let content = |entry: &Option<Entry>| entry.as_ref().and_then(Entry::content).cloned();
    let may_differ =
        scope.is_hash_only(&change.path) && content(now).is_some() && *now != change.after;
    let mut versions = [&change.before, &change.after].into_iter();
    versions.find(|it| may_differ && content(it) == content(now)).unwrap_or(now)
}

/// Of `wanted`, the changes still to make, and those whose path someone else has written since.
fn remaining(
    site: &dyn LiveFiles<'_>,
    scope: &Scope,
    wanted: impl Iterator<Item = FileChange>,
) -> Result<(Vec<FileChange>, Vec<FileChange>)> {
    let (mut todo, mut overlaps, mut coming) = (Vec::new(), Vec::new(), HashSet::new());
    let is_there = |folder: &[u8]| {
        Ok::<_, Error>(folder.is_empty() || site.entry(folder)?.is_some_and(|it| it.is_folder()))
    };
    for change in wanted {
        let now = site.entry(&change.path)?;
        let seen = as_planned(scope, &change, &now);
        let is_folder = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
        let parent = path::split(&change.path).0;
        let is_expected = *seen == change.before
            || is_folder(&now) && (is_folder(&change.before) || is_folder(&change.after));
        if *seen == change.after {
            continue;
        }
        if !is_expected || !coming.contains(parent) && !is_there(parent)? {
            overlaps.push(change);
            continue;
        }
        if is_folder(&change.after) {
            coming.insert(change.path.to_vec());
        }
        todo.push(FileChange { before: now, ..change });
    }
    // A folder cannot give way to a file while it holds anything that is staying.
    let leaving: HashSet<_> = todo
        .iter()
        .filter(|change| change.after.is_none())
        .map(|change| change.path.clone())
        .collect();
    let mut feasible = Vec::new();
    for change in todo {
        let displaced = change
            .after
            .as_ref()
            .filter(|after| !after.is_folder())
            .map_or(Ok(None), |_| site.names(&change.path))?;
        if displaced.iter().flatten().all(|name| leaving.contains(&path::join(&change.path, name)))
        {
            &mut feasible
        } else {
            &mut overlaps
        }
        .push(change);
    }
    Ok((feasible, overlaps))
}
