//! ChangeSets: the work that an intent led to, on its way from published to committed.

mod accept;
mod branch;
pub(super) mod git;
mod publish;
mod validate;

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::types::Value as Sql;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use accept::AcceptChangeSet;
pub use branch::{BranchChanges, MergedChangeSets};
pub use publish::PublishChangeSet;
pub use validate::{ValidateChangeSet, Validation};

use super::intents::Work;
use super::store::Record;
use super::{IntentStatus, Ledger, Scope, input};
use crate::{Code, Error, Result, clock};

words!(ChangeSetStatus, "ChangeSet state" {
    Provisional = "PROVISIONAL",
    Validated = "VALIDATED",
    Accepted = "ACCEPTED",
    Committed = "COMMITTED",
    Superseded = "SUPERSEDED",
    Released = "RELEASED",
    Discarded = "DISCARDED",
});

/// A diff, as far as the ledger cares.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The `file:`, `post:`, `option:` and `table:` scopes that differ.
    pub touched: Vec<Scope>,
    /// Equal exactly when the changes are, content included.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSet {
    pub id: String,
    pub agent_id: String,
    pub task_id: String,
    pub intent_id: String,
    pub summary: String,
    /// Those in the diff, and those that its author named.
    pub files: Vec<String>,
    pub symbols: Vec<String>,
    pub contracts: Vec<String>,
    pub dependencies: Vec<String>,
    pub tests: Vec<ReportedTest>,
    pub decisions: Vec<Decision>,
    pub provenance: Value,
    /// Every scope in the diff.
    pub changes: Vec<String>,
    /// Those of `changes` that no scope of the intent covers.
    pub undeclared: Vec<String>,
    pub fingerprint: String,
    /// The site branch that it is the diff of.
    pub branch: Option<String>,
    /// The Git worktree that it was made in.
    pub worktree_name: Option<String>,
    pub git_branch: Option<String>,
    pub base_ref: Option<String>,
    pub git_ref: Option<String>,
    /// It is the diff of `git_ref` alone, whatever the worktree holds.
    pub of_commit: bool,
    pub accepted_commit: Option<String>,
    pub integration_commit: Option<String>,
    /// The merge that committed it, in a site.
    pub merge_run: Option<i64>,
    /// The run that took that merge back, until the same work is merged again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone_by_run: Option<i64>,
    pub supersedes_changeset_id: Option<String>,
    pub status: ChangeSetStatus,
    pub last_validation: Option<Validation>,
    /// `VERIFIED` or `UNVERIFIED`, once accepted.
    pub acceptance_verification: Option<String>,
    pub acceptance_reason: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What its author says about a test. It counts for nothing at acceptance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ReportedTest {
    pub command: String,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Decision {
    pub title: String,
    #[serde(default)]
    pub rationale: String,
}

impl Record for ChangeSet {
    const TABLE: &str = "changesets";
    const ENTITY: &str = "ChangeSet";
    const LISTED_BY: &str = "status --json";
    const COLUMNS: &[&str] = &["status"];

    fn id(&self) -> &str {
        &self.id
    }

    fn columns(&self) -> Vec<Sql> {
        vec![self.status.to_string().into()]
    }
}

impl ChangeSet {
    fn require(&self, action: &str, states: &[ChangeSetStatus]) -> Result<()> {
        if states.contains(&self.status) {
            return Ok(());
        }
        let Self { id, status, intent_id, .. } = self;
        let hint = match status {
            ChangeSetStatus::Provisional | ChangeSetStatus::Validated => "accept it first".into(),
            ChangeSetStatus::Accepted => "commit it, or run `forkpress changeset release`".into(),
            _ => format!("`forkpress intent show {intent_id}` names the latest ChangeSet"),
        };
        Err(Error::failed(Code::InvalidTransition, format!("cannot {action} {id}: it is {status}"))
            .hint(hint))
    }

    fn stale(&self, how: &str) -> Error {
        Error::failed(Code::StaleChangeset, format!("{} is out of date: {how}", self.id))
            .hint("publish the ChangeSet again")
    }

    fn record_verification(&mut self) {
        let verified = self.status == ChangeSetStatus::Validated;
        self.acceptance_verification =
            Some(if verified { "VERIFIED" } else { "UNVERIFIED" }.into());
    }
}

const UNACCEPTED: &[ChangeSetStatus] = &[ChangeSetStatus::Provisional, ChangeSetStatus::Validated];

impl Ledger {
    pub fn changeset(&self, id: &str) -> Result<ChangeSet> {
        self.get(id)
    }

    pub(super) fn open_changeset(&self, work: &Work) -> Result<Option<ChangeSet>> {
        let id = work.changeset_id.as_deref().filter(|_| work.intent.status.has_open_changeset());
        id.map(|id| self.get(id)).transpose()
    }

    /// Takes a ChangeSet off the ladder, so that its intent can go on, be discarded or be reaped.
    /// An operator may always; an agent if the work is its own or is stranded.
    pub fn release_changeset(
        &self,
        agent_id: Option<&str>,
        id: &str,
        reason: Option<&str>,
    ) -> Result<ChangeSet> {
        let intent_id = self.find::<ChangeSet>(id)?.map(|changeset| changeset.intent_id);
        let liveness = self.liveness_around(&intent_id.unwrap_or_default())?;
        self.act_if_named(agent_id, || {
            let reason = input::optional_text("reason", reason)?;
            let mut changeset: ChangeSet = self.get(id)?;
            changeset.require("release", &[UNACCEPTED, &[ChangeSetStatus::Accepted]].concat())?;
            let work: Work = self.get(&changeset.intent_id)?;
            if agent_id.is_some_and(|id| id != work.intent.agent_id) {
                work.check_stranded(&liveness)?;
            }
            self.advance(
                &mut changeset,
                ChangeSetStatus::Released,
                agent_id,
                json!({"reason": reason}),
            )?;
            Ok(changeset)
        })
    }

    pub(super) fn move_changeset(
        &self,
        changeset: &mut ChangeSet,
        to: ChangeSetStatus,
        agent_id: Option<&str>,
        payload: Value,
    ) -> Result<()> {
        changeset.status = to;
        changeset.updated_at = clock::now();
        let event_type = match to {
            ChangeSetStatus::Provisional | ChangeSetStatus::Validated => {
                "validation.completed".into()
            }
            _ => format!("changeset.{}", to.as_str().to_lowercase()),
        };
        self.save(changeset, &event_type, agent_id, payload)
    }

    /// Moves a ChangeSet, and its intent with it.
    fn advance(
        &self,
        changeset: &mut ChangeSet,
        to: ChangeSetStatus,
        agent_id: Option<&str>,
        payload: Value,
    ) -> Result<()> {
        self.move_changeset(changeset, to, agent_id, payload)?;
        let status = match to {
            ChangeSetStatus::Provisional => IntentStatus::Provisional,
            ChangeSetStatus::Validated => IntentStatus::Validated,
            ChangeSetStatus::Accepted => IntentStatus::Accepted,
            ChangeSetStatus::Committed => IntentStatus::Committed,
            _ => IntentStatus::InProgress,
        };
        let mut work: Work = self.get(&changeset.intent_id)?;
        if work.intent.status == status {
            Ok(())
        } else {
            self.move_work(&mut work, status, agent_id)
        }
    }

    /// Fails unless the branch, or the Git worktree `worktree`, still holds exactly this ChangeSet.
    /// Returns that folder.
    fn check_current(&self, changeset: &ChangeSet, worktree: Option<&str>) -> Result<PathBuf> {
        let (folder, now) = match (&changeset.branch, self.home.layout()) {
            (Some(branch), _) => (self.home.branch_folder(branch)?, self.branch_changes(branch)?),
            // Without a branch there is no diff, only the author's word.
            (None, Some(layout)) => return Ok(layout.root().into()),
            (None, None) => {
                let checkout = self.checkout(worktree)?;
                let now = git::changes(&checkout, git::base_of(changeset)?, None)?;
                (checkout.workdir().map(Into::into).unwrap_or_default(), now)
            }
        };
        if now.fingerprint != changeset.fingerprint {
            return Err(changeset.stale(&format!("{} has other changes now", folder.display())));
        }
        Ok(folder)
    }

    fn checkout(&self, worktree: Option<&str>) -> Result<git2::Repository> {
        worktree.and_then(|name| self.home.worktree(name)).ok_or_else(|| {
            Error::failed(Code::NotFound, "the work's Git worktree is gone")
                .hint("check the work out, and name that folder with `--worktree`")
        })
    }
}
