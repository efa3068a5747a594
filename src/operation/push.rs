//! A Git push: one run for each ref, which all complete or all go back.
//!
//! Every journal is written before any branch is touched, and names the others. The commit point is
//! the one metadata transaction that records them all. No database of a visible branch is written.

use super::local::Site;
use super::recover::take_back;
use super::workspace::Workspace;
use super::{Direction, Journal, LiveFiles, Preparation, Recovery, second_look};
use crate::durable::failpoint;
use crate::project::{Operation, Project, Record, Status};
use crate::tree::{FileChange, Root};
use crate::{Error, ErrorKind, Result, verify};

impl Preparation<'_> {
    /// Changes the files of a new branch while no one can see it yet.
    pub fn edit_new_site(&self, branch: &str, files: &[FileChange]) -> Result<()> {
        let root = Root::whole(self.new_site(), &self.project.trees.scope.database);
        let site = Site { project: self.project, branch: branch.into(), root };
        site.stage(&self.workspace, files.into())?.publish(
            &|_| true,
            "file-op",
            &mut Vec::new(),
        )?;
        self.workspace.remove_stages()?;
        site.verify(files)
    }

    fn write_part(
        &self,
        journal: &Journal,
        published: &mut Vec<FileChange>,
    ) -> Result<Vec<String>> {
        let run = &journal.record.run;
        match run.operation {
            Operation::Push => failpoint::around("branch-update", || {
                let trees = journal.snapshots()?.map(|snapshot| snapshot.tree);
                verify::reconcile_files(&self.project.trees, trees, &journal.files)?;
                let warnings = self.staged.publish(&|_| true, "file-op", published)?;
                second_look::take(self.project, journal, None, &*self.staged).map(|()| warnings)
            }),
            Operation::Delete => {
                failpoint::around("branch-delete", || self.workspace.hide_site(journal))?;
                Ok(Vec::new())
            }
            _ => failpoint::before("branch-birth").map(|()| Vec::new()),
        }
    }
}

/// Carries out `parts`, whose records follow one another. Returns warnings.
pub fn push(project: &Project, mut parts: Vec<(Preparation<'_>, Record)>) -> Result<Vec<String>> {
    let runs: Vec<_> = parts.iter().map(|(_, record)| record.run.id).collect();
    let (mut begun, mut warnings) = (Vec::<(Journal, Vec<FileChange>)>::new(), Vec::new());
    let mut write = || {
        for (preparation, record) in &mut parts {
            let (witness, files) =
                (preparation.witness.clone(), preparation.staged.changes().into());
            let mut journal =
                Journal::new(record.clone(), witness, None, files, project.config.choices());
            journal.together.clone_from(&runs);
            preparation.save(&journal)?;
            begun.push((journal, Vec::new()));
        }
        for ((preparation, _), (journal, published)) in parts.iter().zip(&mut begun) {
            warnings.extend(preparation.write_part(journal, published)?);
        }
        let completed = |(journal, _): &(Journal, _)| {
            let mut record = journal.record.clone();
            record.run.status = Status::Completed;
            record
        };
        failpoint::before("metadata-commit")?;
        project.metadata()?.settle_all(&begun.iter().map(completed).collect::<Vec<_>>())
    };
    if let Err(cause) = write() {
        let mut error = cause.clone();
        for (journal, mut published) in begun.into_iter().rev() {
            published.sort_by(|a, b| a.path.cmp(&b.path));
            let outcome = take_back(project, journal, &published, cause.clone());
            if outcome.kind == ErrorKind::Pending {
                error = outcome;
            }
        }
        return Err(error);
    }

    // The push counts now. Concluding a part does again whatever fails here.
    let mut trouble: Vec<Error> = Vec::from_iter(failpoint::after("metadata-commit").err());
    for ((preparation, _), (journal, _)) in parts.iter().zip(begun) {
        if journal.record.run.operation == Operation::Create {
            let show = || preparation.workspace.show_site(&journal);
            let shown = failpoint::after("branch-birth")
                .and_then(|()| failpoint::around("branch-publish", show));
            trouble.extend(shown.err());
        }
        warnings.extend(preparation.conclude(journal, Ok(Vec::new()), &[])?);
    }
    warnings.extend(trouble.iter().map(Error::to_string));
    Ok(warnings)
}

/// The way that one run of an interrupted push must go, so that all go the same way.
pub(super) fn direction(
    project: &Project,
    journal: &Journal,
    recovery: &Recovery,
) -> Result<Direction> {
    let mut is_whole = true;
    for run in journal.together.iter().filter(|run| **run != journal.record.run.id) {
        // Where the metadata is damaged, the history still tells how a run ended.
        let filed = project.layout.history().join(format!("{run}.completed.json"));
        let recorded = project.metadata().ok().and_then(|metadata| metadata.run(*run).ok()?);
        match recorded.map(|run| run.status) {
            Some(Status::Completed) => return Ok(Direction::Forward),
            Some(_) => return Ok(Direction::Back),
            None if filed.exists() => return Ok(Direction::Forward),
            None => {
                let folder = Workspace::new(project, *run);
                is_whole &= folder.journal().exists();
            }
        }
    }
    // Left alone it goes back, since its client was told that it failed.
    let is_wanted =
        recovery.finish || recovery.auto && journal.direction == Some(Direction::Forward);
    Ok(if is_whole && is_wanted { Direction::Forward } else { Direction::Back })
}
