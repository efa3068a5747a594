//! The ledger's side of a site's branches: their diffs come in, and their merges are recorded.

use rusqlite::params;
use serde::Serialize;
use serde_json::json;

use super::{ChangeSet, ChangeSetStatus, Changes, UNACCEPTED};
use crate::ledger::Ledger;
use crate::ledger::intents::{OPEN, Work};
use crate::{Error, Result, clock};

/// Supplies what a branch has changed. It is never called under the ledger's write lock.
pub trait BranchChanges: Send + Sync {
    fn changes(&self, branch: &str) -> Result<Changes>;
}

impl<F: Fn(&str) -> Result<Changes> + Send + Sync> BranchChanges for F {
    fn changes(&self, branch: &str) -> Result<Changes> {
        self(branch)
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct MergedChangeSets {
    /// All that this run has committed, now or in an earlier call.
    pub committed: Vec<String>,
    /// Published for another state of the branch than the one merged.
    pub left_open: Vec<String>,
}

impl Ledger {
    pub(super) fn branch_changes(&self, branch: &str) -> Result<Changes> {
        self.home.branch_folder(branch)?;
        let branches = self.home.branches.as_ref().ok_or_else(|| {
            Error::internal("the ledger was opened without `Home::with_branches`")
        })?;
        branches.changes(branch)
    }

    /// The ChangeSets of `branch` that are on the ladder.
    pub fn branch_changesets(&self, branch: &str) -> Result<Vec<ChangeSet>> {
        self.db.read(|| {
            let open: Vec<Work> =
                self.select("WHERE branch = ? AND closed = ?", params![branch, OPEN])?;
            open.iter().filter_map(|work| self.open_changeset(work).transpose()).collect()
        })
    }

    fn committed_from(&self, branch: &str) -> Result<Vec<ChangeSet>> {
        let clause = "WHERE id IN (SELECT body ->> 'changeset_id' FROM intents
            WHERE branch = ? AND status = 'COMMITTED') ORDER BY rowid";
        self.select(clause, [branch])
    }

    /// The ChangeSets that merging `branch` may commit. With none, a merge needs no fingerprint.
    pub fn awaiting_merge(&self, branch: &str) -> Result<Vec<ChangeSet>> {
        let undone =
            self.committed_from(branch)?.into_iter().filter(|it| it.undone_by_run.is_some());
        Ok(self.branch_changesets(branch)?.into_iter().chain(undone).collect())
    }

    /// Notes that the run `undo` has taken the merge `merge` back. Its ChangeSets stay committed:
    /// reopened, they would outlive their owners, since no reaper ends an open one.
    /// It is safe to repeat. Returns them.
    pub fn note_undo(&self, branch: &str, merge: i64, undo: i64) -> Result<Vec<ChangeSet>> {
        let mut undone = self.committed_from(branch)?;
        undone.retain(|changeset| changeset.merge_run == Some(merge));
        for changeset in undone.iter_mut().filter(|it| it.undone_by_run.is_none()) {
            (changeset.undone_by_run, changeset.updated_at) = (Some(undo), clock::now());
            self.db
                .write(|| self.save(changeset, "changeset.undone", None, json!({"run": undo})))?;
        }
        Ok(undone)
    }

    /// Refuses to merge a branch that has moved since its ChangeSet was accepted.
    pub fn check_merge(&self, branch: &str, fingerprint: &str) -> Result<()> {
        for changeset in self.branch_changesets(branch)? {
            if changeset.status == ChangeSetStatus::Accepted && changeset.fingerprint != fingerprint
            {
                let how = format!("`{branch}` has changed since it was accepted");
                let hint = format!(
                    "run `forkpress changeset release {}`, then publish again",
                    changeset.id
                );
                return Err(changeset.stale(&how).hint(hint));
            }
        }
        Ok(())
    }

    /// Commits the ChangeSets that the merge `run` has landed: those of `branch` with `fingerprint`.
    /// It is safe to repeat, and takes the write lock only if there is something to commit.
    pub fn commit_merged(
        &self,
        branch: &str,
        run: i64,
        fingerprint: &str,
    ) -> Result<MergedChangeSets> {
        let landed = || -> Result<Vec<ChangeSet>> {
            let awaiting = self.awaiting_merge(branch)?.into_iter();
            Ok(awaiting.filter(|changeset| changeset.fingerprint == fingerprint).collect())
        };
        if !landed()?.is_empty() {
            self.db.write(|| {
                for mut changeset in landed()? {
                    if UNACCEPTED.contains(&changeset.status) {
                        changeset.record_verification();
                    }
                    (changeset.merge_run, changeset.undone_by_run) = (Some(run), None);
                    self.advance(
                        &mut changeset,
                        ChangeSetStatus::Committed,
                        None,
                        json!({"run": run}),
                    )?;
                }
                Ok(())
            })?;
        }
        let committed = self.committed_from(branch)?.into_iter();
        Ok(MergedChangeSets {
            committed: committed.filter(|it| it.merge_run == Some(run)).map(|it| it.id).collect(),
            left_open: self.branch_changesets(branch)?.into_iter().map(|open| open.id).collect(),
        })
    }
}
