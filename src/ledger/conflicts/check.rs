//! Asks what an intent collides with, or what it would collide with if it were published.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conflict, ConflictStatus, Pair, WHAT_IF, rules};
use crate::Result;
use crate::ledger::input::{self, invalid};
use crate::ledger::intents::{OPEN, Work};
use crate::ledger::{DEFAULT_LIMIT, Ledger, PublishIntent, ScopeSpec};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckConflicts {
    /// Who is asking. Its own intents are no conflict.
    pub agent_id: Option<String>,
    /// A published intent to check.
    pub intent_id: Option<String>,
    /// The summary of work that is not published yet.
    pub intent: Option<String>,
    /// Scopes to try out; with `intent_id`, in place of its own.
    #[serde(default)]
    pub scopes: Vec<ScopeSpec>,
}

#[derive(Debug, Serialize)]
pub struct ConflictCheck {
    pub conflicts: Vec<Conflict>,
    pub conflict_count: usize,
    pub checked_intents: usize,
    /// Acceptance would be refused.
    pub blocking: bool,
    pub policy: &'static str,
}

impl Ledger {
    pub fn check_conflicts(&self, request: &CheckConflicts) -> Result<ConflictCheck> {
        self.greet(request.agent_id.as_deref())?;
        self.db.read(|| {
            let work = Rc::new(self.subject(request)?);
            let mut pairs = self.open_pairs(&work)?;
            if request.intent.is_some() {
                let clause = "WHERE closed = ? AND agent_id <> ?";
                for target in self.select(clause, rusqlite::params![OPEN, work.intent.agent_id])? {
                    if let Some(clash) = rules::of_summaries(&work, &target) {
                        let (source, target) = (work.clone(), Rc::new(target));
                        pairs.push(Pair { source, target, clash, status: ConflictStatus::Open });
                    }
                }
            }
            let found = self.ranked(&pairs, &work, &self.liveness()?)?;
            Ok(ConflictCheck {
                conflict_count: found.len(),
                checked_intents: self.count("intents WHERE closed = ? AND number <> ?", [OPEN, work.number])?,
                blocking: found.iter().any(|(conflict, _)| conflict.is_blocking()),
                conflicts: found.into_iter().take(DEFAULT_LIMIT).map(|(conflict, _)| conflict).collect(),
                policy: "an open HIGH conflict blocks acceptance, unless its other side is stranded",
            })
        })
    }

    fn subject(&self, request: &CheckConflicts) -> Result<Work> {
        let published = request.intent_id.as_deref().map(|id| self.get::<Work>(id)).transpose()?;
        let summary = input::optional_text("intent", request.intent.as_deref())?;
        match (published, summary.is_some() || !request.scopes.is_empty()) {
            (Some(work), false) => Ok(work),
            (None, false) => Err(invalid(
                "there is nothing to check",
                "give `--intent-id`, `--intent` or `--scope`",
            )),
            (published, true) => {
                let owner = published.map(|work| work.intent.agent_id).or(request.agent_id.clone());
                let trial = PublishIntent {
                    agent_id: owner.unwrap_or_default(),
                    task: "check".into(),
                    summary: summary.unwrap_or_else(|| "check".into()),
                    scopes: request.scopes.clone(),
                    ..PublishIntent::default()
                };
                Ok(Work { number: WHAT_IF, ..self.draft(&trial, None)? })
            }
        }
    }
}
