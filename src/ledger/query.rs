//! Finds work by owner, state and scope.

use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::AgentViews;
use super::input::{self, Page};
use super::intents::Work;
use super::{AgentView, ChangeSet, Claim, Intent, IntentStatus, Ledger, ScopeSpec};
use crate::Result;

const DEFAULT_LIMIT: usize = 50;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryWork {
    /// Only this agent's work. Naming it is a sign of its life.
    pub agent_id: Option<String>,
    pub status: Option<String>,
    /// Only work that declares or claims something that overlaps this.
    pub scope: Option<ScopeSpec>,
    /// Default: 50.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct WorkItem {
    pub intent: Intent,
    pub agent: AgentView,
    pub claims: Vec<Claim>,
    pub latest_changeset_id: Option<String>,
    pub latest_changeset: Option<ChangeSet>,
    pub dependents: Vec<String>,
    pub open_conflicts: usize,
}

impl Ledger {
    /// The newest first.
    pub fn query(&self, request: &QueryWork) -> Result<Page<WorkItem>> {
        self.greet(request.agent_id.as_deref())?;
        let limit = request.limit.unwrap_or(DEFAULT_LIMIT);
        self.db.read(|| {
            let Page { items, truncated } = Page::first(limit, self.matching(request, limit)?);
            let dependents: Vec<Work> = self.select("WHERE has_dependencies", [])?;
            let liveness = self.liveness()?;
            let mut views = AgentViews::new(&liveness);
            let items = items.into_iter().map(|work| {
                let waiting = dependents
                    .iter()
                    .filter(|other| other.intent.depends_on.contains(&work.intent.id));
                Ok(WorkItem {
                    agent: views.of(self, self.get(&work.intent.agent_id)?)?,
                    claims: work.shown_claims(),
                    latest_changeset: work
                        .changeset_id
                        .as_deref()
                        .map(|id| self.get(id))
                        .transpose()?,
                    dependents: waiting.map(|other| other.intent.id.clone()).collect(),
                    open_conflicts: self.open_conflict_ids(&work)?.count,
                    latest_changeset_id: work.changeset_id,
                    intent: work.intent,
                })
            });
            Ok(Page { items: items.collect::<Result<_>>()?, truncated })
        })
    }

    fn matching(&self, request: &QueryWork, limit: usize) -> Result<Vec<Work>> {
        let rows = input::rows_for(limit)?;
        let status: Option<IntentStatus> = request.status.as_deref().map(str::parse).transpose()?;
        let Some(spec) = &request.scope else {
            let clause = "WHERE (?1 IS NULL OR agent_id = ?1) AND (?2 IS NULL OR status = ?2)
                ORDER BY number DESC LIMIT ?3";
            return self
                .select(clause, params![request.agent_id, status.map(IntentStatus::as_str), rows]);
        };
        let scope = spec.scope(&self.home)?;
        let mut found = Vec::new();
        for number in self.neighbours([scope.anchor()], 0, None)?.into_iter().rev() {
            let work = self.work_numbered(number)?;
            if request.agent_id.as_ref().is_none_or(|id| *id == work.intent.agent_id)
                && status.is_none_or(|status| status == work.intent.status)
                && work.scopes().any(|own| own.overlap(&scope).is_some())
            {
                found.push(work);
            }
            if found.len() > limit {
                break;
            }
        }
        Ok(found)
    }
}
