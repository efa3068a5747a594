//! A conflict as callers see it.

use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::rules::{Rule, Severity};
use super::{ConflictStatus, Pair, WHAT_IF};
use crate::ledger::intents::Work;
use crate::ledger::life::Liveness;
use crate::ledger::{IntentStatus, Ledger, Scope};
use crate::{Result, clock};

#[derive(Clone, Debug, Serialize)]
pub struct Conflict {
    pub id: String,
    pub kind: &'static str,
    pub severity: Severity,
    pub score: f64,
    pub status: ConflictStatus,
    pub scope: Option<Scope>,
    /// The later intent, or None for one that is only being tried out.
    pub source_intent_id: Option<String>,
    pub source_agent_name: Option<String>,
    pub source_owner_alive: Option<bool>,
    pub source_scopes: Vec<String>,
    pub target_intent_id: String,
    pub target_agent_name: String,
    pub target_owner_alive: bool,
    pub target_scopes: Vec<String>,
    /// The side that the caller did not ask about; in a list, the target.
    pub other_owner: Party,
    /// The other side's owner is silent and holds no live lease, so this blocks nothing.
    pub stranded: bool,
    pub explanation: String,
    pub suggestion: &'static str,
    pub evidence: Value,
    pub detected_at: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Party {
    pub intent_id: String,
    pub agent_id: String,
    pub name: String,
    pub alive: bool,
    pub last_seen_at: Timestamp,
}

impl Conflict {
    pub fn is_blocking(&self) -> bool {
        self.status == ConflictStatus::Open && self.severity == Severity::High && !self.stranded
    }

    pub(in crate::ledger) fn is_of_claims(&self) -> bool {
        self.kind == Rule::OverlappingClaim.words().0
    }
}

#[derive(Debug, Serialize)]
pub struct RelatedWork {
    pub intent_id: String,
    pub agent_id: String,
    pub agent: String,
    pub task: String,
    pub summary: String,
    pub status: IntentStatus,
    pub owner_alive: bool,
    pub overlap: Vec<Value>,
    pub asserted: bool,
}

impl RelatedWork {
    pub(in crate::ledger) fn list(conflicts: &[Conflict], others: &[Rc<Work>]) -> Vec<Self> {
        let related = conflicts.iter().zip(others).filter(|(conflict, _)| !conflict.is_of_claims());
        related
            .map(|(conflict, other)| Self {
                intent_id: other.intent.id.clone(),
                agent_id: other.intent.agent_id.clone(),
                agent: conflict.other_owner.name.clone(),
                task: other.intent.task.clone(),
                summary: other.intent.summary.clone(),
                status: other.intent.status,
                owner_alive: conflict.other_owner.alive,
                overlap: vec![json!({"scope": conflict.scope, "interaction": conflict.kind})],
                asserted: conflict.severity == Severity::High,
            })
            .collect()
    }
}

impl Ledger {
    /// `other` is the side of `pair` that the caller did not ask about.
    pub(super) fn describe(
        &self,
        pair: &Pair,
        other: &Work,
        liveness: &Liveness,
    ) -> Result<Conflict> {
        let party = |work: &Work| -> Result<Party> {
            let agent_id = work.intent.agent_id.clone();
            let (owner, name) = (liveness.owner(&agent_id)?, self.agent_name(&agent_id)?);
            let intent_id = work.intent.id.clone();
            Ok(Party {
                intent_id,
                agent_id,
                name,
                alive: !owner.silent,
                last_seen_at: owner.last_sign,
            })
        };
        let source = (pair.source.number != WHAT_IF).then(|| party(&pair.source)).transpose()?;
        let target = party(&pair.target)?;
        let other_owner = source.as_ref().filter(|_| other.number == pair.source.number);
        let clash = &pair.clash;
        let (kind, rule, suggestion) = clash.rule.words();
        let [source_part, target_part] = &clash.parts;
        let source_name = source.as_ref().map_or("this work", |party| &party.name);
        Ok(Conflict {
            id: pair.id(),
            kind,
            severity: clash.severity,
            score: if clash.severity == Severity::High { 1.0 } else { 0.5 },
            status: pair.status,
            scope: clash.scope.clone(),
            explanation: format!(
                "{source_name} has {source_part}, and {} has {target_part}",
                target.name
            ),
            suggestion,
            evidence: json!({"rule": rule}),
            detected_at: clash.since,
            other_owner: other_owner.unwrap_or(&target).clone(),
            stranded: liveness.standing(other)?.is_stranded(clock::now()),
            source_owner_alive: source.as_ref().map(|party| party.alive),
            source_intent_id: source.as_ref().map(|party| party.intent_id.clone()),
            source_agent_name: source.map(|party| party.name),
            source_scopes: vec![source_part.clone()],
            target_owner_alive: target.alive,
            target_intent_id: target.intent_id,
            target_agent_name: target.name,
            target_scopes: vec![target_part.clone()],
        })
    }
}
