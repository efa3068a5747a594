//! Who is alive. Reap, adopt, accept and status all ask here, and so cannot disagree.

mod edits;
mod gates;
mod keep_alive;
mod presence;
mod wake;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::params;

pub(super) use edits::last_edit_in_worktree;
pub use gates::Gate;
pub(super) use gates::{Owner, Standing, Threshold, later};
pub use keep_alive::KeepAlive;
pub(super) use presence::remove_leftovers;
pub(super) use wake::awake_since;

use super::home::MAIN_WORKTREE;
use super::intents::{OPEN, Work};
use super::{Agent, Ledger};
use crate::project::Sites;
use crate::{Result, clock};

/// Gathers signs of life. It remembers each agent's last edit: ask once before taking the write
/// lock and again under it, and no folder is walked while others wait.
pub(super) struct Liveness<'a> {
    ledger: &'a Ledger,
    pub threshold: Threshold,
    running: RefCell<HashSet<String>>,
    last_edits: RefCell<HashMap<String, Option<Timestamp>>>,
    sites: OnceCell<Sites>,
}

impl Ledger {
    pub(super) fn liveness(&self) -> Result<Liveness<'_>> {
        self.liveness_under(Threshold { silence: self.stale_after(), awake_since: None })
    }

    /// For use under the write lock: the folders of the intent's owner have been walked already.
    pub(super) fn liveness_around(&self, intent_id: &str) -> Result<Liveness<'_>> {
        let liveness = self.liveness()?;
        self.find(intent_id)?.map(|work| liveness.standing(&work)).transpose()?;
        Ok(liveness)
    }

    pub(super) fn liveness_under(&self, threshold: Threshold) -> Result<Liveness<'_>> {
        let running = RefCell::new(presence::running_agents(&self.home)?);
        Ok(Liveness {
            ledger: self,
            threshold,
            running,
            last_edits: RefCell::default(),
            sites: OnceCell::new(),
        })
    }

    pub(super) fn stale_after(&self) -> Duration {
        self.home.config.ledger.stale_after
    }
}

impl Liveness<'_> {
    /// Looks again for agents that a process is keeping alive.
    pub fn refresh(&self) -> Result<()> {
        self.running.replace(presence::running_agents(&self.ledger.home)?);
        Ok(())
    }

    pub fn owner(&self, agent_id: &str) -> Result<Owner> {
        let last_call = self.ledger.last_seen(agent_id)?;
        let running = self.running.borrow().contains(agent_id);
        self.threshold.judge(last_call, running, clock::now(), || self.last_edit(agent_id))
    }

    pub fn standing(&self, work: &Work) -> Result<Standing> {
        Ok(Standing {
            owner: self.owner(&work.intent.agent_id)?,
            lease_until: work.lease_until(),
            open_changeset: work.intent.status.has_open_changeset(),
        })
    }

    fn last_edit(&self, agent_id: &str) -> Result<Option<Timestamp>> {
        if let Some(known) = self.last_edits.borrow().get(agent_id) {
            return Ok(*known);
        }
        let home = &self.ledger.home;
        let newest = match home.layout() {
            Some(layout) => (self.own_branches(agent_id)?.iter())
                .filter_map(|name| {
                    let sites = self.sites.get_or_init(|| Sites::find(layout, &home.config));
                    let site = sites.of(layout, &home.config, name);
                    let scope = home.config.scope(&sites.main);
                    edits::last_edit_in_branch(&site, &scope, self.threshold.silence)
                })
                .max(),
            None => (self.own_worktree(agent_id)?.and_then(|name| home.worktree(&name)))
                .and_then(|worktree| last_edit_in_worktree(&worktree)),
        };
        self.last_edits.borrow_mut().insert(agent_id.into(), newest);
        Ok(newest)
    }

    /// Branches where it has open work and nobody else has. Everyone edits `main`.
    fn own_branches(&self, agent_id: &str) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT branch FROM intents own
            WHERE agent_id = ?1 AND closed = ?2 AND branch <> 'main' AND NOT EXISTS (
                SELECT 1 FROM intents WHERE branch = own.branch AND closed = ?2 AND agent_id <> ?1)";
        self.ledger.db.column(sql, params![agent_id, OPEN])
    }

    /// Its linked worktree, unless another agent came there later or has open work there.
    fn own_worktree(&self, agent_id: &str) -> Result<Option<String>> {
        let agent: Agent = self.ledger.get(agent_id)?;
        let Some(name) = agent.worktree.filter(|name| name != MAIN_WORKTREE) else {
            return Ok(None);
        };
        let sql = "SELECT 1 FROM agents other WHERE worktree = ?3 AND id <> ?1 AND (
                rowid > (SELECT rowid FROM agents WHERE id = ?1)
                OR EXISTS (SELECT 1 FROM intents WHERE agent_id = other.id AND closed = ?2)) LIMIT 1";
        let shared = self.ledger.db.value::<i64>(sql, params![agent_id, OPEN, name])?.is_some();
        Ok((!shared).then_some(name))
    }
}
