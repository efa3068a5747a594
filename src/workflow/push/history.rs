//! Brings the mirror up to date: first with each run since it was last used, then with the folders.
//! All of it waits until a client asks, so that no merge pays for a dump.

use super::super::capture::Capture;
use crate::mirror::{FOLDER, Mirror, Revision, Tip};
use crate::operation::{self, Recovery};
use crate::project::{MAIN, Operation, Project, Run, Status};
use crate::sqlite::pages::Image;
use crate::tree::ObjectId;
use crate::{Error, Result, clock};

/// Each run may cost three dumps. Earlier runs than so many keep their place in the graph, and
/// their changes show in the next commit.
const DETAILED_RUNS: usize = 32;

/// Takes back pushes that a killed server left, and finishes those that had been recorded.
pub fn settle_pushes(project: &Project) -> Result<()> {
    operation::tidy(project)?;
    while let Some(journal) =
        operation::unsettled(project)?.into_iter().find(|journal| !journal.together.is_empty())
    {
        let run = Some(journal.record.run.id);
        let recovery = Recovery { run, auto: true, keep_live: true, ..Recovery::default() };
        let settled = operation::recover(project, &recovery)?;
        settled.iter().flat_map(|run| &run.warnings).for_each(|note| tracing::warn!("{note}"));
        if settled.iter().any(|settled| settled.status == Status::Pending) {
            break;
        }
    }
    Ok(())
}

/// The mirror, with a commit for each run that has completed.
pub fn replay(project: &Project) -> Result<Mirror<'_>> {
    let (mut mirror, metadata) = (Mirror::open(project)?, project.metadata()?);
    let runs = metadata.runs_after(mirror.state.last_run)?;
    let completed: Vec<_> = runs.iter().filter(|run| run.status == Status::Completed).collect();
    for (position, run) in completed.iter().enumerate() {
        let is_detailed = completed.len() - position <= DETAILED_RUNS;
        Replay { project, mirror: &mut mirror, run, is_detailed }.run()?;
    }
    mirror.state.last_run = metadata.next_run_id()? - 1;
    let branches = metadata.branches()?;
    mirror.state.tips.retain(|name, _| branches.iter().any(|branch| branch.name == *name));
    mirror.save()?;
    Ok(mirror)
}

struct Replay<'a, 'p> {
    project: &'p Project,
    mirror: &'a mut Mirror<'p>,
    run: &'a Run,
    is_detailed: bool,
}

impl Replay<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let Run { id, operation, target, before, after, merged, .. } = self.run;
        let source = self.run.source.as_deref().unwrap_or(MAIN);
        let tips = &self.mirror.state.tips;
        // A pushed commit is missing only if the mirror was removed.
        let is_here = |commit: &ObjectId| self.mirror.repository.find_commit(commit.oid()).is_ok();
        if let Some(commit) = self.run.commit.filter(is_here) {
            let like = tips.get(if *operation == Operation::Create { source } else { target });
            let tip =
                like.map_or(Tip::at(commit), |like| like.moved_to(commit, &self.mirror.repository));
            self.mirror.state.tips.insert(target.clone(), tip);
            return Ok(());
        }
        let message = match operation {
            Operation::Delete => {
                self.mirror.state.tips.remove(target);
                return Ok(());
            }
            Operation::Create => {
                self.edits(source, *merged)?;
                let tip = self.mirror.state.tips.get(source).copied();
                self.mirror.state.tips.extend(tip.map(|tip| (target.clone(), tip)));
                let Some(at) = self.run.at else { return Ok(()) };
                format!("Go back to run {at}")
            }
            Operation::Init => "Start the site".into(),
            // In Git, a second parent would claim the rest of the source as merged too.
            Operation::Merge if self.run.selection.is_partial() => {
                self.edits(target, *before)?;
                let message =
                    format!("Merge part of {source} into {target}\n\nForkpress-Run: {id}");
                return self.commit(target, *after, None, &message);
            }
            Operation::Merge => format!("Merge {source} into {target}"),
            Operation::Reset => format!("Reset {target} from {source}"),
            Operation::Undo => format!("Undo the merge of {source} into {target}"),
            _ => format!("Update {target}"),
        };
        self.edits(target, *before)?;
        self.edits(source, *merged)?;
        let other = merged.and_then(|_| self.mirror.tip(source));
        self.commit(target, *after, other, &format!("{message}\n\nForkpress-Run: {id}"))
    }

    /// Commits what was edited directly before the run.
    fn edits(&mut self, branch: &str, snapshot: Option<i64>) -> Result<()> {
        snapshot.map_or(Ok(()), |_| self.commit(branch, snapshot, None, &edits_in(branch)))
    }

    fn commit(
        &mut self,
        branch: &str,
        snapshot: Option<i64>,
        merged: Option<git2::Oid>,
        message: &str,
    ) -> Result<()> {
        let metadata = self.project.metadata()?;
        let snapshot = snapshot
            .filter(|_| self.is_detailed)
            .map_or(Ok(None), |id| metadata.find_snapshot(id))?;
        let database =
            snapshot.as_ref().map(|found| self.project.stored_database(found)).transpose()?;
        let revision = Revision {
            files: snapshot.as_ref().map(|snapshot| snapshot.tree),
            database: database
                .as_ref()
                .map(|database| (database, snapshot.map(|found| found.image))),
            merged,
            message,
            time: self.run.started_at,
        };
        self.mirror.advance(branch, revision)
    }
}

fn edits_in(branch: &str) -> String {
    format!("Record edits made in {branch}")
}

/// Commits what is in a branch's folder now. With `files_only`, a change to the database alone is
/// left for later, so that a site's visitors do not make every push stale. True if nothing is left.
pub fn commit_edits(
    project: &Project,
    mirror: &mut Mirror<'_>,
    branch: &str,
    files_only: bool,
) -> Result<bool> {
    let capture = Capture::of(project, branch)?;
    project.trees.unsynced.sync()?;
    capture.save_cache(project);
    if files_only && mirror.tip(branch).is_some() && shows(mirror, &capture)? {
        return Ok(false);
    }
    let (database, stored) = (&capture.state.database, capture.head.image);
    let is_stored = database.image.is_identical_to(&*Image::load(&project.pages, stored)?);
    let revision = Revision {
        files: Some(capture.state.tree),
        database: Some((database, is_stored.then_some(stored))),
        merged: None,
        message: &edits_in(branch),
        time: clock::now(),
    };
    mirror.advance(branch, revision).map(|()| true)
}

/// Whether the branch's newest commit has the captured files.
pub(super) fn shows(mirror: &Mirror<'_>, capture: &Capture) -> Result<bool> {
    let name = &capture.branch.name;
    let tip = mirror.tip(name).ok_or_else(|| Error::internal(format!("{name} has no commit")))?;
    let exported = mirror.export_files(name, capture.state.tree)?;
    Ok(exported.map(ObjectId::oid) == mirror.part(tip, FOLDER)?)
}
