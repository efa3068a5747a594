//! The ledger's side of a site's branches: their diffs come in, and their merges are recorded.

use rusqlite::params;
use serde::Serialize;
use serde_json::json;

use super::{ChangeSet, ChangeSetStatus, Changes};
use crate::ledger::Ledger;
use crate::ledger::intents::{OPEN, Work};
use crate::{Error, Result};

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

    /// The ChangeSets of `branch` that are on the ladder. With none, a merge needs no fingerprint.
    pub fn branch_changesets(&self, branch: &str) -> Result<Vec<ChangeSet>> {
        self.db.read(|| {
            let open: Vec<Work> =
                self.select("WHERE branch = ? AND closed = ?", params![branch, OPEN])?;
            open.iter().filter_map(|work| self.open_changeset(work).transpose()).collect()
        })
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
            let open = self.branch_changesets(branch)?.into_iter();
            Ok(open.filter(|changeset| changeset.fingerprint == fingerprint).collect())
        };
        if !landed()?.is_empty() {
            self.db.write(|| {
                for mut changeset in landed()? {
                    if changeset.status != ChangeSetStatus::Accepted {
                        changeset.record_verification();
                    }
                    changeset.merge_run = Some(run);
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
        let sql = "SELECT changesets.id FROM intents
            JOIN changesets ON changesets.id = intents.body ->> 'changeset_id'
            WHERE branch = ? AND changesets.body ->> 'merge_run' = ? ORDER BY number";
        Ok(MergedChangeSets {
            committed: self.db.column(sql, params![branch, run])?,
            left_open: self.branch_changesets(branch)?.into_iter().map(|open| open.id).collect(),
        })
    }
}
