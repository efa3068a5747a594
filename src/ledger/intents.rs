//! Intents: announcements of work.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::params;
use rusqlite::types::Value as Sql;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agents::AgentViews;
use super::conflicts::{OpenConflicts, RelatedWork};
use super::store::{Record, damaged, digest, encode, new_id};
use super::{Agent, AgentView, Claim, Conflict, DEFAULT_LIMIT, DeclaredScope, Ledger, Scope};
use super::{ScopeSpec, input};
use crate::project::MAIN;
use crate::{Result, clock};

/// [`Work::closed`] of an intent that has not ended.
pub(super) const OPEN: i64 = i64::MAX;

words!(IntentStatus, "state" {
    Intent = "INTENT",
    Claimed = "CLAIMED",
    InProgress = "IN_PROGRESS",
    Provisional = "PROVISIONAL",
    Validated = "VALIDATED",
    Accepted = "ACCEPTED",
    Committed = "COMMITTED",
    Discarded = "DISCARDED",
});

impl IntentStatus {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Committed | Self::Discarded)
    }

    /// An intent is in one of these states exactly while its ChangeSet is.
    pub fn has_open_changeset(self) -> bool {
        matches!(self, Self::Provisional | Self::Validated | Self::Accepted)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub id: String,
    pub agent_id: String,
    pub task_id: String,
    pub task: String,
    pub summary: String,
    pub rationale: Option<String>,
    pub scopes: Vec<DeclaredScope>,
    pub depends_on: Vec<String>,
    pub metadata: Value,
    /// The site branch whose diff is its ChangeSet.
    pub branch: Option<String>,
    pub status: IntentStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaped: Option<Reaping>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reaping {
    pub at: Timestamp,
    pub reason: String,
    pub previous_status: IntentStatus,
    pub released_claims: Vec<String>,
}

impl Intent {
    /// Work on `main` has nothing to differ from, and no merge that could commit it.
    pub(super) fn branch_to_merge(&self) -> Option<&String> {
        self.branch.as_ref().filter(|branch| *branch != MAIN)
    }

    /// What its owner is told on returning.
    pub fn reaped_notice(&self) -> Option<String> {
        let Reaping { at, reason, .. } = self.reaped.as_ref()?;
        Some(format!("{} was reaped at {at:.0}: {reason}", self.id))
    }
}

/// An intent as it is stored, with its claims.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Work {
    pub intent: Intent,
    pub claims: Vec<Claim>,
    /// Its latest ChangeSet.
    pub changeset_id: Option<String>,
    /// The event that opened it.
    pub number: i64,
    /// The event that ended it, or [`OPEN`].
    pub closed: i64,
    /// Recognises a retried publish.
    pub request_hash: String,
    /// Where its owner's worktree stood when it was published.
    pub start_commit: Option<String>,
}

impl Record for Work {
    const TABLE: &str = "intents";
    const ENTITY: &str = "Intent";
    const LISTED_BY: &str = "work query";
    const COLUMNS: &[&str] = &[
        "number",
        "agent_id",
        "status",
        "closed",
        "request_hash",
        "branch",
        "lease_until",
        "has_dependencies",
    ];

    fn id(&self) -> &str {
        &self.intent.id
    }

    fn columns(&self) -> Vec<Sql> {
        vec![
            self.number.into(),
            self.intent.agent_id.clone().into(),
            self.intent.status.to_string().into(),
            self.closed.into(),
            self.request_hash.clone().into(),
            self.intent.branch.clone().into(),
            self.lease_until().map(Timestamp::as_microsecond).into(),
            (!self.intent.depends_on.is_empty()).into(),
        ]
    }
}

impl Work {
    /// Everything that it has declared or claimed.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        let declared = self.intent.scopes.iter().map(|declared| &declared.scope);
        declared.chain(self.claims.iter().map(|claim| &claim.scope))
    }

    pub fn anchors(&self) -> BTreeSet<String> {
        self.scopes().map(Scope::anchor).collect()
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishIntent {
    pub agent_id: String,
    pub task: String,
    pub summary: String,
    pub rationale: Option<String>,
    /// What it will touch and how, such as `file:src/**=modify` or `post:42=replace`.
    #[serde(default)]
    pub scopes: Vec<ScopeSpec>,
    /// Intents that must be accepted first.
    #[serde(default)]
    pub depends_on: Vec<String>,
    pub metadata: Option<Value>,
    /// The site branch where the work is done.
    pub branch: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Published {
    pub intent: Intent,
    /// The agent already had this very intent open, and nothing was added.
    pub already_published: bool,
    /// Those of living owners first, and then the most severe.
    pub conflicts: Vec<Conflict>,
    pub conflict_count: usize,
    /// Some of the conflicts are with a living owner.
    pub assessment_required: bool,
    pub related_work: Vec<RelatedWork>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct IntentDetail {
    pub intent: Intent,
    pub agent: AgentView,
    pub claims: Vec<Claim>,
    pub latest_changeset_id: Option<String>,
    pub open_conflicts: OpenConflicts,
}

impl Ledger {
    pub fn publish(&self, request: &PublishIntent) -> Result<Published> {
        let agent_id = &request.agent_id;
        let agent: Agent = self.get(agent_id)?;
        let last_seen = self.last_seen(agent_id)?;
        let head = agent.worktree.and_then(|name| self.home.worktree_head(&name));
        let start_commit = head.map(|id| id.to_string());
        let (work, already_published) = self.act(agent_id, || {
            let mut work = self.draft(request, start_commit)?;
            let clause = "WHERE agent_id = ? AND closed = ? AND request_hash = ?";
            if let Some(same) =
                self.select(clause, params![agent_id, OPEN, work.request_hash])?.pop()
            {
                return Ok((same, true));
            }
            let scopes: Vec<_> = work.intent.scopes.iter().map(ToString::to_string).collect();
            let payload = json!({"summary": work.intent.summary, "scopes": scopes});
            self.save_work(&mut work, "intent.published", Some(agent_id), payload)?;
            Ok((work, false))
        })?;
        self.db.read(|| {
            let found = self.open_conflicts(&work, &self.liveness()?)?;
            let reaped = self.reaped_since(agent_id, last_seen)?;
            let mut warnings: Vec<_> = reaped.iter().filter_map(Intent::reaped_notice).collect();
            if work.intent.scopes.is_empty() {
                warnings.push("the intent has no scopes, so no conflict can be found".into());
            }
            let conflict_count = found.len();
            let (conflicts, others): (Vec<_>, Vec<_>) =
                found.into_iter().take(DEFAULT_LIMIT).unzip();
            Ok(Published {
                already_published,
                conflict_count,
                assessment_required: conflicts.iter().any(|conflict| !conflict.stranded),
                related_work: RelatedWork::list(&conflicts, &others),
                conflicts,
                warnings,
                intent: work.intent,
            })
        })
    }

    pub(super) fn draft(
        &self,
        request: &PublishIntent,
        start_commit: Option<String>,
    ) -> Result<Work> {
        let task = input::text("task", &request.task)?;
        let now = clock::now();
        let branch =
            request.branch.as_deref().map(|name| self.home.branch_name(name)).transpose()?;
        let intent = Intent {
            id: new_id("int")?,
            agent_id: request.agent_id.clone(),
            task_id: format!("tsk_{}", digest(&task)),
            task,
            summary: input::text("summary", &request.summary)?,
            rationale: input::optional_text("rationale", request.rationale.as_deref())?,
            scopes: input::list("a scope", &request.scopes, |spec| spec.declared(&self.home))?,
            depends_on: self.known_intents(&request.depends_on)?,
            metadata: input::object("metadata", request.metadata.as_ref())?,
            branch,
            status: IntentStatus::Intent,
            created_at: now,
            updated_at: now,
            reaped: None,
        };
        let Intent { task, summary, rationale, depends_on, metadata, branch, .. } = &intent;
        let scopes: BTreeSet<_> = intent.scopes.iter().map(ToString::to_string).collect();
        let request = encode(&(task, summary, rationale, scopes, depends_on, metadata, branch))?;
        Ok(Work {
            intent,
            claims: Vec::new(),
            changeset_id: None,
            number: self.next_seq()?,
            closed: OPEN,
            request_hash: digest(&request),
            start_commit,
        })
    }

    pub(super) fn known_intents(&self, ids: &[String]) -> Result<Vec<String>> {
        input::list("a dependency", ids, |id| Ok(self.get::<Work>(id)?.intent.id))
    }

    pub fn intent(&self, id: &str) -> Result<IntentDetail> {
        self.db.read(|| {
            let (work, liveness) = (self.get::<Work>(id)?, self.liveness()?);
            Ok(IntentDetail {
                agent: AgentViews::new(&liveness).of(self, self.get(&work.intent.agent_id)?)?,
                open_conflicts: self.open_conflict_ids(&work)?,
                claims: work.shown_claims(),
                latest_changeset_id: work.changeset_id,
                intent: work.intent,
            })
        })
    }

    pub(super) fn work_numbered(&self, number: i64) -> Result<Work> {
        let work = self.select("WHERE number = ?", [number])?.pop();
        work.ok_or_else(|| damaged(format!("the ledger has lost the intent of event {number}")))
    }

    /// Saves `work` with one event, and keeps the index of scopes in step.
    pub(super) fn save_work(
        &self,
        work: &mut Work,
        event_type: &str,
        agent_id: Option<&str>,
        mut payload: Value,
    ) -> Result<()> {
        let was_closed = work.closed;
        work.closed = if work.intent.status.is_open() { OPEN } else { self.next_seq()? };
        work.intent.updated_at = clock::now();
        // Claims are never dropped, so every anchor that it had before is among these.
        for anchor in work.anchors() {
            self.db.run(
                "DELETE FROM anchors WHERE closed = ? AND anchor = ? AND intent = ?",
                params![was_closed, anchor, work.number],
            )?;
            self.db.run(
                "INSERT INTO anchors VALUES (?, ?, ?, ?)",
                params![work.closed, anchor, work.number, work.intent.agent_id],
            )?;
        }
        payload["to"] = work.intent.status.as_str().into();
        self.save(work, event_type, agent_id, payload)
    }
}
