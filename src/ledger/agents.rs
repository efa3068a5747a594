//! Agents, and the calls that show them to be alive.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::params;
use rusqlite::types::Value as Sql;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::changesets::git;
use super::input::{self, Page};
use super::intents::{OPEN, Work};
use super::life::{Liveness, later};
use super::store::{Record, damaged, new_id};
use super::{Claim, DEFAULT_LIMIT, Intent, Ledger};
use crate::{Result, clock};

/// How long a read waits to record its caller's sign of life before it answers regardless.
const READER_PATIENCE: Duration = Duration::from_millis(250);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    pub name: String,
    pub model: Option<String>,
    pub capabilities: Vec<String>,
    /// Stored as the worktree's name. In an [`AgentView`] it is the folder, while that exists.
    pub worktree: Option<String>,
    pub git_branch: Option<String>,
    pub git_head: Option<String>,
    pub registered_at: Timestamp,
}

impl Record for Agent {
    const TABLE: &str = "agents";
    const ENTITY: &str = "Agent";
    const LISTED_BY: &str = "agent list";
    const COLUMNS: &[&str] = &["worktree"];

    fn id(&self) -> &str {
        &self.id
    }

    fn columns(&self) -> Vec<Sql> {
        vec![self.worktree.clone().into()]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct AgentView {
    #[serde(flatten)]
    pub agent: Agent,
    /// `ACTIVE` or `STALE`.
    pub status: &'static str,
    pub stale: bool,
    pub last_seen_at: Timestamp,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegisterAgent {
    pub name: String,
    pub model: Option<String>,
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// The Git worktree that it works in. Default: the current one.
    pub worktree: Option<PathBuf>,
    #[serde(default)]
    pub no_worktree: bool,
}

#[derive(Debug, Serialize)]
pub struct Heartbeat {
    pub agent_id: String,
    pub last_seen_at: Timestamp,
    pub renewed: Vec<Claim>,
    /// Its intents that were reaped, and can be restored.
    pub reaped: Vec<Intent>,
    pub warnings: Vec<String>,
}

/// Makes views, and looks each worktree up only once.
pub(super) struct AgentViews<'a> {
    liveness: &'a Liveness<'a>,
    folders: HashMap<String, Option<String>>,
}

impl<'a> AgentViews<'a> {
    pub fn new(liveness: &'a Liveness<'a>) -> Self {
        Self { liveness, folders: HashMap::new() }
    }

    pub fn of(&mut self, ledger: &Ledger, mut agent: Agent) -> Result<AgentView> {
        let owner = self.liveness.owner(&agent.id)?;
        agent.worktree = agent.worktree.and_then(|name| {
            let folder =
                |name: &String| Some(ledger.home.worktree_folder(name)?.display().to_string());
            self.folders.entry(name).or_insert_with_key(folder).clone()
        });
        let status = if owner.silent { "STALE" } else { "ACTIVE" };
        Ok(AgentView { agent, status, stale: owner.silent, last_seen_at: owner.last_sign })
    }
}

impl Ledger {
    /// The one call that creates a ledger.
    pub fn register(&mut self, request: &RegisterAgent) -> Result<AgentView> {
        let worktree = match request.no_worktree {
            true => None,
            false => self.home.worktree_name(request.worktree.as_deref())?,
        };
        let checkout = worktree.as_deref().and_then(|name| self.home.worktree(name));
        let agent = Agent {
            id: new_id("agt")?,
            name: input::name("name", &request.name)?,
            model: request.model.as_deref().map(|model| input::name("model", model)).transpose()?,
            capabilities: input::names("capability", &request.capabilities)?,
            worktree,
            git_branch: checkout.as_ref().and_then(git::branch),
            git_head: checkout.as_ref().and_then(git::head).map(|id| id.to_string()),
            registered_at: clock::now(),
        };
        self.create()?;
        self.db.write(|| {
            self.save(&agent, "agent.registered", Some(&agent.id), json!({"name": agent.name}))?;
            self.touch(&agent.id)
        })?;
        AgentViews::new(&self.liveness()?).of(self, agent)
    }

    /// The most recently seen first.
    pub fn agents(&self, limit: usize) -> Result<Page<AgentView>> {
        self.db.read(|| self.agents_under(&self.liveness()?, limit))
    }

    pub(super) fn agents_under(
        &self,
        liveness: &Liveness,
        limit: usize,
    ) -> Result<Page<AgentView>> {
        let agents =
            self.select("ORDER BY last_seen DESC, rowid LIMIT ?", [input::rows_for(limit)?])?;
        let mut views = AgentViews::new(liveness);
        let agents = agents.into_iter().map(|agent| views.of(self, agent));
        Ok(Page::first(limit, agents.collect::<Result<_>>()?))
    }

    /// A sign of life that also renews every lease that the agent has not released.
    pub fn heartbeat(&self, agent_id: &str) -> Result<Heartbeat> {
        self.act(agent_id, || {
            let mut renewed = Vec::new();
            for work in self.leased_work(agent_id)? {
                renewed.extend(self.renew_leases(work)?);
            }
            let reaped = self.reaped_since(agent_id, Timestamp::MIN)?;
            let warnings = reaped.iter().filter_map(Intent::reaped_notice).collect();
            let (agent_id, last_seen_at) = (agent_id.into(), self.last_seen(agent_id)?);
            Ok(Heartbeat { agent_id, last_seen_at, renewed, reaped, warnings })
        })
    }

    /// Renews only leases that are half spent, since each renewal is an event.
    pub(super) fn heartbeat_if_due(&self, agent_id: &str) -> Result<()> {
        let due = || -> Result<Vec<Work>> {
            let half_spent = |work: &Work| work.claims.iter().any(Claim::is_half_spent);
            Ok(self.leased_work(agent_id)?.into_iter().filter(half_spent).collect())
        };
        let interval = HEARTBEAT_INTERVAL.min(self.stale_after() / 4);
        if clock::now() <= later(self.last_seen(agent_id)?, interval) && due()?.is_empty() {
            return Ok(());
        }
        self.act(agent_id, || {
            due()?.into_iter().try_for_each(|work| self.renew_leases(work).map(drop))
        })
    }

    fn leased_work(&self, agent_id: &str) -> Result<Vec<Work>> {
        let clause = "WHERE agent_id = ? AND closed = ? AND lease_until IS NOT NULL";
        self.select(clause, params![agent_id, OPEN])
    }

    pub(super) fn reaped_since(&self, agent_id: &str, since: Timestamp) -> Result<Vec<Intent>> {
        let clause = "WHERE agent_id = ? AND closed < ? AND body -> '$.intent.reaped' IS NOT NULL
            ORDER BY closed DESC LIMIT ?";
        let reaped = self.select::<Work>(clause, params![agent_id, OPEN, DEFAULT_LIMIT as i64])?;
        let intents = reaped.into_iter().map(|work| work.intent);
        Ok(intents.filter(|intent| intent.updated_at >= since).collect())
    }

    /// One transaction on an agent's behalf. The call is a sign of life even if `work` is refused.
    pub(super) fn act<T>(&self, agent_id: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.act_if_named(Some(agent_id), work)
    }

    /// Like [`Self::act`], for what an operator may also do without being an agent.
    pub(super) fn act_if_named<T>(
        &self,
        agent_id: Option<&str>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.db.write(|| {
            agent_id.map(|id| self.touch(id)).transpose()?;
            match self.db.write(work) {
                // SQLite gave the whole transaction up, so there is nothing left to commit.
                Err(error) if self.db.is_autocommit() => Err(error),
                outcome => Ok(outcome),
            }
        })?
    }

    pub(super) fn touch(&self, agent_id: &str) -> Result<()> {
        let sql = "UPDATE agents SET last_seen = ? WHERE id = ?";
        match self.db.run(sql, params![clock::now().as_microsecond(), agent_id])? {
            0 => self.get::<Agent>(agent_id).map(drop),
            _ => Ok(()),
        }
    }

    /// For calls that must answer even while another process holds the write lock.
    pub(super) fn note_sign_of_life(&self, agent_id: &str) {
        if let Err(error) = self.db.write_within(READER_PATIENCE, || self.touch(agent_id)) {
            tracing::warn!(agent = agent_id, %error, "a sign of life was not recorded");
        }
    }

    /// Checks the agent that a read names, and counts the read as its sign of life.
    pub(super) fn greet(&self, agent_id: Option<&str>) -> Result<()> {
        if let Some(id) = agent_id {
            self.note_sign_of_life(&self.get::<Agent>(id)?.id);
        }
        Ok(())
    }

    pub(super) fn last_seen(&self, agent_id: &str) -> Result<Timestamp> {
        let time = self.db.value("SELECT last_seen FROM agents WHERE id = ?", [agent_id])?;
        time.and_then(|time| Timestamp::from_microsecond(time).ok())
            .ok_or_else(|| damaged(format!("the ledger has lost the agent {agent_id}")))
    }
}
