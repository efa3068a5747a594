//! The ledger at a glance. Counts are exact; each list is cut at a limit.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::input::{self, Page};
use super::intents::Work;
use super::life::Liveness;
use super::{
    Agent, AgentView, ChangeSetStatus, Claim, Conflict, ConflictStatus, IntentStatus, Ledger,
};
use crate::{Result, clock};

#[derive(Debug, Serialize)]
pub struct Status {
    pub stale_seconds: u64,
    pub agent_count: usize,
    pub agents: Vec<AgentView>,
    pub intents: Vec<IntentGroup>,
    /// Live ones only.
    pub claims: Vec<NamedClaim>,
    /// Open ones only.
    pub conflicts: Vec<Conflict>,
    pub changesets: Vec<ChangeSetGroup>,
    /// The lists that were cut short.
    pub truncated: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct IntentGroup {
    pub status: IntentStatus,
    pub count: usize,
    pub intents: Vec<IntentLine>,
}

#[derive(Debug, Serialize)]
pub struct IntentLine {
    pub id: String,
    pub agent_id: String,
    pub agent_name: String,
    pub summary: String,
    pub branch: Option<String>,
    pub stranded: bool,
}

#[derive(Debug, Serialize)]
pub struct NamedClaim {
    #[serde(flatten)]
    pub claim: Claim,
    pub agent_name: String,
}

#[derive(Debug, Serialize)]
pub struct ChangeSetGroup {
    pub status: ChangeSetStatus,
    pub count: usize,
    pub ids: Vec<String>,
}

impl Ledger {
    pub fn status(&self, limit: usize) -> Result<Status> {
        let rows = input::rows_for(limit)? - 1;
        self.db.read(|| {
            let liveness = self.liveness()?;
            let agents = self.agents_under(&liveness, limit)?;
            let intents = self.intent_groups(&liveness, rows)?;
            let claims = self.live_claims(clock::now(), limit)?;
            let conflicts = self.conflicts_under(&liveness, Some(ConflictStatus::Open), limit)?;
            let changesets = self.changeset_groups(rows)?;
            let cut = [
                ("agents", agents.truncated),
                ("intents", intents.iter().any(|group| group.count > limit)),
                ("claims", claims.truncated),
                ("conflicts", conflicts.truncated),
                ("changesets", changesets.iter().any(|group| group.count > limit)),
            ];
            Ok(Status {
                stale_seconds: self.stale_after().as_secs(),
                agent_count: self.count("agents", [])?,
                agents: agents.items,
                intents,
                claims: claims.items,
                conflicts: conflicts.items,
                changesets,
                truncated: cut.into_iter().filter(|(_, cut)| *cut).map(|(name, _)| name).collect(),
            })
        })
    }

    pub(super) fn count(&self, from: &str, params: impl rusqlite::Params) -> Result<usize> {
        let count: Option<u32> = self.db.value(&format!("SELECT count(*) FROM {from}"), params)?;
        Ok(count.unwrap_or(0) as usize)
    }

    pub(super) fn agent_name(&self, agent_id: &str) -> Result<String> {
        Ok(self.get::<Agent>(agent_id)?.name)
    }

    fn intent_groups(&self, liveness: &Liveness, rows: i64) -> Result<Vec<IntentGroup>> {
        let line = |work: Work| {
            let stranded =
                work.intent.status.is_open() && liveness.standing(&work)?.is_stranded(clock::now());
            let intent = work.intent;
            Ok(IntentLine {
                agent_name: self.agent_name(&intent.agent_id)?,
                id: intent.id,
                agent_id: intent.agent_id,
                summary: intent.summary,
                branch: intent.branch,
                stranded,
            })
        };
        let mut groups = Vec::new();
        for &status in IntentStatus::ALL {
            let count = self.count("intents WHERE status = ?", [status.as_str()])?;
            if count > 0 {
                let clause = "WHERE status = ? ORDER BY number DESC LIMIT ?";
                let newest = self.select(clause, params![status.as_str(), rows])?;
                let intents = newest.into_iter().map(line).collect::<Result<_>>()?;
                groups.push(IntentGroup { status, count, intents });
            }
        }
        Ok(groups)
    }

    fn live_claims(&self, now: Timestamp, limit: usize) -> Result<Page<NamedClaim>> {
        let clause = "WHERE lease_until > ? ORDER BY lease_until DESC LIMIT ?";
        let leased =
            self.select::<Work>(clause, [now.as_microsecond(), input::rows_for(limit)?])?;
        let claims = leased.into_iter().flat_map(|work| work.claims).filter(Claim::is_live);
        let named = claims
            .map(|claim| Ok(NamedClaim { agent_name: self.agent_name(&claim.agent_id)?, claim }));
        Ok(Page::first(limit, named.take(limit + 1).collect::<Result<_>>()?))
    }

    fn changeset_groups(&self, rows: i64) -> Result<Vec<ChangeSetGroup>> {
        let mut groups = Vec::new();
        for &status in ChangeSetStatus::ALL {
            let count = self.count("changesets WHERE status = ?", [status.as_str()])?;
            if count > 0 {
                let sql = "SELECT id FROM changesets WHERE status = ? ORDER BY rowid DESC LIMIT ?";
                let ids = self.db.column(sql, params![status.as_str(), rows])?;
                groups.push(ChangeSetGroup { status, count, ids });
            }
        }
        Ok(groups)
    }
}
