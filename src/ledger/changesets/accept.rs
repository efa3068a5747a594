//! The last two rungs: accepting a ChangeSet, and recording that it has landed.

use git2::Oid;
use serde_json::json;

use super::{ChangeSet, ChangeSetStatus, UNACCEPTED, git};
use crate::ledger::input::{self, invalid};
use crate::ledger::intents::Work;
use crate::ledger::life::Liveness;
use crate::ledger::{Conflict, ConflictStatus, IntentStatus, Ledger};
use crate::{Code, Error, Result, durable};

#[derive(Debug, Default)]
pub struct AcceptChangeSet {
    pub changeset_id: String,
    pub agent_id: Option<String>,
    /// The commit that holds the work. Default: its worktree's HEAD.
    pub git_ref: Option<String>,
    pub allow_high_conflicts: bool,
    pub allow_unverified: bool,
    pub override_reason: Option<String>,
}

impl Ledger {
    /// Pins the fingerprint: from here on, only this very work can land.
    pub fn accept(&self, request: &AcceptChangeSet) -> Result<ChangeSet> {
        let (id, agent_id) = (&request.changeset_id, request.agent_id.as_deref());
        self.greet(agent_id)?;
        let reason = input::optional_text("override reason", request.override_reason.as_deref())?;
        if (request.allow_high_conflicts || request.allow_unverified) && reason.is_none() {
            return Err(invalid("an override needs a reason", "add `--override-reason`"));
        }
        // Diffs and folder walks happen here; under the write lock only the gates are asked again.
        let liveness = self.liveness()?;
        let (changeset, _) = self.db.read(|| self.acceptable(request, &liveness))?;
        let commit = self.pin(&changeset, request.git_ref.as_deref())?;
        self.db.write(|| {
            let (mut changeset, overridden) = self.acceptable(request, &liveness)?;
            for conflict in overridden {
                let (what, why) =
                    (format!("{id} was accepted"), reason.clone().unwrap_or_default());
                self.settle(&conflict.id, ConflictStatus::Overridden, agent_id, what, why)?;
            }
            changeset.record_verification();
            changeset.acceptance_reason = reason.clone();
            changeset.accepted_commit = commit.map(|id| id.to_string());
            let payload = json!({"fingerprint": changeset.fingerprint, "reason": reason});
            self.advance(&mut changeset, ChangeSetStatus::Accepted, agent_id, payload)?;
            Ok(changeset)
        })
    }

    /// Returns the ChangeSet, and the conflicts that accepting it would override.
    fn acceptable(
        &self,
        request: &AcceptChangeSet,
        liveness: &Liveness,
    ) -> Result<(ChangeSet, Vec<Conflict>)> {
        let changeset: ChangeSet = self.get(&request.changeset_id)?;
        let id = &changeset.id;
        changeset.require("accept", UNACCEPTED)?;
        if changeset.status != ChangeSetStatus::Validated && !request.allow_unverified {
            return Err(Error::failed(Code::CheckFailed, format!("{id} has not passed a check"))
                .hint(format!("run `forkpress changeset validate {id} -- COMMAND`")));
        }
        self.dependencies(&changeset)?;
        let conflicts = self.open_conflicts(&self.get(&changeset.intent_id)?, liveness)?;
        let blocking: Vec<_> =
            conflicts.into_iter().map(|(c, _)| c).filter(Conflict::is_blocking).collect();
        match blocking.first() {
            Some(first) if !request.allow_high_conflicts => {
                let message = format!("{id} is blocked by {}: {}", first.id, first.explanation);
                Err(Error::failed(Code::BlockingConflict, message)
                    .hint("agree with the other owner, then run `forkpress conflicts resolve`"))
            }
            _ => Ok((changeset, blocking)),
        }
    }

    /// The ChangeSets that this one waits for, once they are all accepted.
    fn dependencies(&self, changeset: &ChangeSet) -> Result<Vec<ChangeSet>> {
        let own: Work = self.get(&changeset.intent_id)?;
        let ids = own.intent.depends_on.iter().chain(&changeset.dependencies);
        ids.map(|id| {
            let work: Work = self.get(id)?;
            match (work.intent.status, &work.changeset_id) {
                (IntentStatus::Accepted | IntentStatus::Committed, Some(changeset)) => {
                    let needed: ChangeSet = self.get(changeset)?;
                    let Some(run) = needed.undone_by_run else { return Ok(needed) };
                    Err(unsatisfied(format!(
                        "it depends on {id}, whose merge run {run} has undone"
                    ))
                    .hint("merge that work again, or publish the intent again without it"))
                }
                (status, _) => Err(unsatisfied(format!("it depends on {id}, which is {status}"))
                    .hint("get that accepted first, or publish the intent again without it")),
            }
        })
        .collect()
    }

    /// Checks that the work is still this ChangeSet. In Git, finds its commit and keeps that from
    /// garbage collection.
    fn pin(&self, changeset: &ChangeSet, git_ref: Option<&str>) -> Result<Option<Oid>> {
        let Some(repository) = self.home.repository().transpose()? else {
            if git_ref.is_some() {
                return Err(invalid(
                    "a site's ChangeSet is not a Git commit",
                    "leave out `--git-ref`",
                ));
            }
            return self.check_current(changeset, None).map(|_| None);
        };
        let name = changeset.worktree_name.as_deref();
        let checkout = name.and_then(|name| self.home.worktree(name));
        let commit = match (git_ref, &checkout) {
            (Some(git_ref), _) => {
                Some(git::resolve(checkout.as_ref().unwrap_or(&repository), git_ref)?)
            }
            (None, Some(checkout)) if !changeset.of_commit => {
                self.check_current(changeset, name)?;
                git::head(checkout)
            }
            (None, _) => git::stored(changeset.git_ref.as_ref())?,
        };
        let uncommitted = || {
            changeset
                .stale("the commit does not hold exactly its changes")
                .hint("commit the work and accept again; `--git-ref` names another commit")
        };
        let commit = commit.ok_or_else(uncommitted)?;
        let base = git::base_of(changeset)?;
        if git::changes(&repository, base, Some(commit))?.fingerprint != changeset.fingerprint {
            return Err(uncommitted());
        }
        for needed in self.dependencies(changeset)? {
            if !git::contains(&repository, commit, &needed)? {
                return Err(unsatisfied(format!("it lacks the work of {}", needed.intent_id))
                    .hint("merge that work in, then publish the ChangeSet again"));
            }
        }
        let pin = format!("refs/forkpress/accepted/{}", changeset.id);
        repository.reference(&pin, commit, true, "forkpress: accept")?;
        // libgit2 syncs nothing: neither the ref's file nor the folders that lead to it.
        for path in
            repository.commondir().join(pin).ancestors().take(4).filter(|path| path.exists())
        {
            durable::sync_dir(path)?;
        }
        Ok(Some(commit))
    }

    /// Records that the accepted work has landed in `git_ref`. It needs no worktree.
    pub fn commit(&self, agent_id: Option<&str>, id: &str, git_ref: &str) -> Result<ChangeSet> {
        self.greet(agent_id)?;
        let landed = self.landing(&self.get(id)?, git_ref)?;
        self.db.write(|| {
            let mut changeset: ChangeSet = self.get(id)?;
            if changeset.integration_commit.as_ref() != Some(&landed) {
                changeset.require("commit", &[ChangeSetStatus::Accepted])?;
                let payload = json!({"integration_commit": landed});
                changeset.integration_commit = Some(landed);
                self.advance(&mut changeset, ChangeSetStatus::Committed, agent_id, payload)?;
            }
            Ok(changeset)
        })
    }

    fn landing(&self, changeset: &ChangeSet, git_ref: &str) -> Result<String> {
        changeset.require("commit", &[ChangeSetStatus::Accepted, ChangeSetStatus::Committed])?;
        if let Some(branch) = &changeset.branch {
            let hint = format!("run `forkpress branch merge {branch} --into main`");
            return Err(invalid("a branch's ChangeSet is committed by merging the branch", hint));
        }
        let Some(repository) = self.home.repository().transpose()? else {
            return input::name("reference", git_ref);
        };
        // `HEAD` means the caller's own.
        let here = self.home.worktree_name(None)?.and_then(|name| self.home.worktree(&name));
        let commit = git::resolve(here.as_ref().unwrap_or(&repository), git_ref)?;
        let diverged = |why: String| {
            Error::failed(Code::TargetDiverged, format!("`{git_ref}` {why}"))
                .hint("merge the work, then name the commit where it landed")
        };
        if !git::contains(&repository, commit, changeset)? {
            return Err(diverged(format!("does not contain the work of {}", changeset.id)));
        }
        if let Some(own) = &changeset.git_branch
            && !git::has_left_branch(&repository, commit, own)?
        {
            return Err(diverged(format!("is only on `{own}`, the work's own branch")));
        }
        Ok(commit.to_string())
    }
}

fn unsatisfied(message: String) -> Error {
    Error::failed(Code::UnsatisfiedDependency, message).about("cannot accept the ChangeSet")
}
