//! The one write path to a branch: journal, write, verify, record, publish.
//!
//! `docs/recovery.md` argues the order of the writes, and what recovery does after each.

mod abandon;
mod database;
mod databases;
mod definitions;
mod derived;
mod early;
mod flush;
mod journal;
mod live_files;
mod local;
mod overwrite;
mod pending;
mod push;
mod recover;
mod sandboxes;
mod second_look;
mod workspace;

use std::path::PathBuf;

pub use abandon::abandon;
pub use databases::drop_unused_databases;
pub use derived::{is_stale, refresh, stale_files};
pub use flush::{DueFlush, due_flushes, flush, refuse_unreachable_cache, retry_flushes};
pub use journal::{Direction, Journal};
pub use live_files::LiveFiles;
pub use local::caches;
pub(crate) use local::write_file;
pub use overwrite::Replacement;
pub use pending::{
    Pending, clear_way, make_way_for_merge, pending, refuse_pending, tidy, unsettled,
};
pub use push::push;
pub use recover::{Recovery, Settled, recover, rollback_failures};
pub use sandboxes::{has_outdated_sandbox, renew_sandboxes};

use crate::durable::{self, Unbroken, failpoint};
use crate::plan::Plan;
use crate::project::{Operation, Project, Record, Run, Status, band_limits};
use crate::site::LiveDatabase;
use crate::sqlite::witness::Witness;
use crate::sqlite::{Database, Live};
use crate::tree::FileChange;
use crate::{Error, Result, verify};
use database::Write;
use early::Early;
use live_files::{Nothing, Staging};
use workspace::Workspace;

/// The one place that says how a branch's files and caches are reached.
pub fn files<'a>(project: &'a Project, branch: &str) -> Box<dyn LiveFiles<'a> + 'a> {
    Box::new(local::Site { project, branch: branch.into(), root: project.root(branch) })
}

/// An operation that has written nothing that counts yet. Dropping it removes its folder.
///
/// Each way of carrying it out takes a record whose snapshots are on disk, and returns warnings.
pub struct Preparation<'a> {
    project: &'a Project,
    workspace: Workspace<'a>,
    staged: Box<dyn Staging + 'a>,
    pub witness: Witness,
    is_journaled: bool,
    /// From the journal on, a request to stop waits until the run is complete or taken back.
    unbroken: Option<Unbroken>,
}

impl<'a> Preparation<'a> {
    pub fn begin(project: &'a Project, run: &Run) -> Result<Self> {
        let (witness, workspace) = (project.witness(run)?, Workspace::new(project, run.id));
        let preparation = Self {
            project,
            workspace,
            staged: Box::new(Nothing),
            witness,
            is_journaled: false,
            unbroken: None,
        };
        durable::create_private_dir(preparation.workspace.path())?;
        Ok(preparation)
    }

    /// Where a new branch's folder is built.
    pub fn new_site(&self) -> PathBuf {
        self.workspace.site()
    }

    /// Puts the new files, synced, where one rename publishes each. Fails with `STATE_RACE` if a
    /// file is no longer as it was when the plan was made.
    pub fn stage(&mut self, branch: &str, files: &[FileChange]) -> Result<()> {
        let site = self::files(self.project, branch);
        self.staged = site.stage(&self.workspace, files.into())?;
        site.expect_unchanged(files)
    }

    fn journal(
        &mut self,
        mut record: Record,
        previous_witness: Option<Witness>,
    ) -> Result<Journal> {
        let mut after = record.branches.iter_mut().filter_map(|change| change.after.as_mut());
        if let Some(written) = after.find(|branch| branch.witness == Some(self.witness.run)) {
            written.token = Some(self.witness.token);
            self.witness.bands = band_limits(&written.bands);
        }
        let journal = Journal::new(
            record,
            self.witness.clone(),
            previous_witness,
            self.staged.changes().into(),
            self.project.config.choices(),
        );
        self.save(&journal).map(|()| journal)
    }

    fn save(&mut self, journal: &Journal) -> Result<()> {
        self.unbroken = Some(Unbroken::begin());
        failpoint::around("journal-write", || journal.save(&self.workspace)).map_err(|cause| {
            // It may be in place although its sync failed.
            match self.workspace.remove() {
                Err(_) if self.workspace.journal().exists() => {
                    recover::take_back(self.project, journal.clone(), &[], cause)
                }
                _ => cause,
            }
        })?;
        self.is_journaled = true;
        tracing::info!(run = journal.record.run.id, "the journal is on disk");
        Ok(())
    }

    /// Writes a plan's rows and the staged files. `live` holds the write lock.
    pub fn write(
        mut self,
        live: Box<dyn LiveDatabase>,
        plan: &Plan,
        expected: &Database,
        record: Record,
    ) -> Result<Vec<String>> {
        let journal = self.journal(record, live.witness()?)?;
        let (project, run) = (self.project, &journal.record.run);
        let mut published = Vec::new();
        let mut write = || {
            if let Ok([before, after]) = journal.snapshots() {
                verify::reconcile_files(&project.trees, [before.tree, after.tree], &journal.files)?;
            }
            let early = Early::of(project, &journal, Direction::Forward)?;
            let mut warnings = Vec::new();
            let write = Write { live: &*live, expected, may_stop: true };
            let committed = write.run(plan.transaction(), Some(&self.witness), || {
                early.publish(&*self.staged, &mut published).map(|it| warnings = it)
            })?;
            warnings.extend(early.publish_rest(&*self.staged, &mut published)?);
            second_look::take(project, &journal, Some(&committed), &*self.staged).map(|()| warnings)
        };
        let written = match run.operation {
            Operation::Reset => failpoint::around("branch-reset", write),
            _ => write(),
        };
        drop(live);
        published.sort_by(|a, b| a.path.cmp(&b.path));
        let recorded = written.and_then(|warnings| Ok([warnings, self.record(&journal)?].concat()));
        self.conclude(journal, recorded, &published)
    }

    /// Puts a sound database in the place of a damaged one. See [`Replacement::write`].
    pub fn overwrite(
        mut self,
        new: &Replacement,
        damaged: Option<Live>,
        record: Record,
    ) -> Result<Vec<String>> {
        let journal = self.journal(record, None)?;
        let written = new.write(self.project, &journal.record.run.target, damaged);
        let recorded = written.and_then(|()| self.record(&journal));
        // An error after the commit finishes the run, instead of taking it back.
        self.conclude(journal, recorded, &[]).or_else(|cause| {
            match self.project.metadata().and_then(|metadata| metadata.run(self.witness.run)) {
                Ok(Some(run)) if run.status == Status::Completed => Ok(vec![cause.to_string()]),
                _ => Err(cause),
            }
        })
    }

    /// Records a branch and only then shows its folder, so that none is ever seen without its base.
    pub fn create(mut self, record: Record) -> Result<Vec<String>> {
        let journal = self.journal(record, None)?;
        let created = failpoint::around("branch-birth", || {
            journal.record_as(self.project, Status::Completed, None)
        })
        .and_then(|()| self.finish_init(&journal))
        .and_then(|()| failpoint::around("branch-publish", || self.workspace.show_site(&journal)));
        self.conclude(journal, created.map(|()| Vec::new()), &[])
    }

    fn finish_init(&self, journal: &Journal) -> Result<()> {
        if journal.record.run.operation != Operation::Init {
            return Ok(());
        }
        failpoint::around("init-publish", || {
            durable::remove_synced(&self.project.layout.unfinished_mark())
        })
    }

    /// Hides a branch's folder and only then forgets the branch.
    pub fn delete(mut self, record: Record) -> Result<Vec<String>> {
        let journal = self.journal(record, None)?;
        let hidden = failpoint::around("branch-delete", || self.workspace.hide_site(&journal));
        let recorded = hidden.and_then(|()| self.record(&journal));
        self.conclude(journal, recorded, &[])
    }

    /// From here on the run counts, and trouble is only a warning.
    fn record(&self, journal: &Journal) -> Result<Vec<String>> {
        failpoint::before("metadata-commit")?;
        journal.record_as(self.project, Status::Completed, None)?;
        Ok(failpoint::after("metadata-commit").err().iter().map(Error::to_string).collect())
    }

    fn conclude(
        &self,
        journal: Journal,
        outcome: Result<Vec<String>>,
        published: &[FileChange],
    ) -> Result<Vec<String>> {
        let mut warnings = outcome
            .map_err(|cause| recover::take_back(self.project, journal.clone(), published, cause))?;
        tracing::info!(run = journal.record.run.id, "completed");
        match derived::finish(self.project, &journal, Status::Completed) {
            Ok(notes) => warnings.extend(notes),
            Err(error) => warnings.push(format!(
                "{error}. The run is complete; the next command will tidy up after it"
            )),
        }
        Ok(warnings)
    }
}

impl Drop for Preparation<'_> {
    fn drop(&mut self) {
        if !self.is_journaled {
            // The next command sweeps up whatever this leaves.
            let _ = self.workspace.remove();
        }
    }
}
