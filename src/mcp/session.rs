//! What one connection holds: the project, the allowed checks, and the agents that it keeps alive.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::ledger::{Home, KeepAlive, Ledger};
use crate::{Code, Error, Result};

/// What the operator lets the client see.
#[derive(Clone, Copy)]
pub struct Shown {
    pub secrets: bool,
    pub personal_data: bool,
}

pub struct Session {
    pub home: Home,
    checks: BTreeMap<String, String>,
    pub shows: Shown,
    agents: Mutex<HashMap<String, KeepAlive>>,
    /// Set when the connection has closed, to end the checks that still run.
    pub closed: Arc<AtomicBool>,
}

impl Session {
    pub fn new(home: Home, checks: BTreeMap<String, String>, shows: Shown) -> Self {
        Self { home, checks, shows, agents: Mutex::default(), closed: Arc::default() }
    }

    pub fn message(&self, text: &str) -> String {
        if self.shows.secrets { text.into() } else { crate::content::redact_message(text) }
    }

    /// Opened for each call: calls run side by side, and the ledger may be created at any time.
    pub fn ledger(&self) -> Result<Ledger> {
        Ledger::open(&self.home)
    }

    pub fn keep_alive(&self, agent_id: &str) -> Result<()> {
        let mut agents = crate::lock(&self.agents);
        if let Entry::Vacant(entry) = agents.entry(agent_id.into()) {
            entry.insert(KeepAlive::start(&self.home, agent_id)?.0);
        }
        Ok(())
    }

    pub fn check_command(&self, name: &str) -> Result<Vec<String>> {
        let command = self.checks.get(name).ok_or_else(|| {
            let known: Vec<_> = self.checks.keys().collect();
            Error::failed(
                Code::NotFound,
                format!("there is no check `{name}`; there are {known:?}"),
            )
            .hint("an operator adds one with `forkpress mcp --check NAME=COMMAND`")
        })?;
        Ok(vec!["sh".into(), "-c".into(), command.clone()])
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        crate::lock(&self.agents).clear();
    }
}
