//! The files that go in before the commit: those of each plugin and theme that the commit switches
//! on. Nothing loads them until then, and no request finds one active without its code.

use bstr::BString;

use super::live_files::Staging;
use super::local::makes_folder;
use super::{Direction, Journal};
use crate::Result;
use crate::durable::failpoint;
use crate::project::{Operation, Project};
use crate::tree::{FileChange, path};
use crate::wordpress;

#[derive(Default)]
pub struct Early {
    roots: Vec<BString>,
}

impl Early {
    /// It follows from the run's two snapshots, so recovery comes to the same answer.
    pub fn of(project: &Project, journal: &Journal, direction: Direction) -> Result<Self> {
        let has_rows = matches!(
            journal.record.run.operation,
            Operation::Merge | Operation::Undo | Operation::Reset
        );
        let folders = &project.trees.scope.folders;
        if !has_rows
            || !journal.files.iter().any(|change| folders.extension(&change.path).is_some())
        {
            return Ok(Self::default());
        }
        let is_forward = direction == Direction::Forward;
        let [before, after] = journal.snapshots()?;
        let [from, to] = if is_forward { [before, after] } else { [after, before] };
        let (from, to) = (project.stored_database(from)?, project.stored_database(to)?);
        // A new folder arrives whole, so one that is on the way to a plugin comes with it.
        let widen = |root: BString| {
            let mut above = journal.files.iter().filter(|it| path::is_within(&root, &it.path));
            let new = above.find(|it| match is_forward {
                true => makes_folder(it),
                false => makes_folder(&it.inverse()),
            });
            new.map(|folder| folder.path.clone()).unwrap_or(root)
        };
        Ok(Self {
            roots: wordpress::newly_active(folders, &from, &to)?.into_iter().map(widen).collect(),
        })
    }

    /// Publishes them. Returns warnings.
    pub fn publish(&self, staged: &dyn Staging, done: &mut Vec<FileChange>) -> Result<Vec<String>> {
        staged.publish(&|it| self.contains(it), "early-file-op", done)
    }

    /// Publishes all other files, after the commit.
    pub fn publish_rest(
        &self,
        staged: &dyn Staging,
        done: &mut Vec<FileChange>,
    ) -> Result<Vec<String>> {
        let changes = staged.changes();
        if !changes.is_empty() && changes.iter().all(|it| self.contains(it)) {
            // Every run that has files passes these failpoints after its commit.
            failpoint::around("file-op", || Ok(()))?;
        }
        staged.publish(&|it| !self.contains(it), "file-op", done)
    }

    pub fn contains(&self, change: &FileChange) -> bool {
        self.roots.iter().any(|root| path::is_within(&change.path, root))
    }
}
