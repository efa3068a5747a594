//! A kernel lock for each process that vouches for an agent. It needs no clock, so it holds under
//! any threshold and through a suspend, and it ends the moment that the process dies.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Result;
use crate::durable::{self, Lock};
use crate::error::{IoContext, unless_missing};
use crate::ledger::Home;
use crate::ledger::store::new_id;

const FOLDER: &str = "presence";
/// A younger file may be one that its process has created and is about to lock.
const LEFTOVER_AGE: Duration = Duration::from_secs(60);

/// Holds the empty file `presence/AGENT.UNIQUE`.
pub struct Presence {
    path: PathBuf,
    _lock: Lock,
}

impl Presence {
    pub fn hold(home: &Home, agent_id: &str) -> Result<Self> {
        let folder = home.state(FOLDER);
        durable::create_private_dir(&folder)?;
        let path = folder.join(format!("{agent_id}.{}", new_id("run")?));
        Ok(Self { _lock: Lock::exclusive(&path, home.config.lock_timeout)?, path })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // Unlocked, the file means nothing, and the next reap removes it.
        let _ = durable::remove(&self.path);
    }
}

pub fn running_agents(home: &Home) -> Result<HashSet<String>> {
    let mut agents = HashSet::new();
    for path in durable::list(&home.state(FOLDER))? {
        if is_held(&path)? {
            agents.extend(path.file_stem().map(|agent| agent.to_string_lossy().into_owned()));
        }
    }
    Ok(agents)
}

/// Removes the files of processes that were killed.
pub fn remove_leftovers(home: &Home) -> Result<()> {
    for path in durable::list(&home.state(FOLDER))? {
        let age =
            path.metadata().and_then(|file| file.modified()).ok().and_then(|t| t.elapsed().ok());
        if age > Some(LEFTOVER_AGE) && !is_held(&path)? {
            durable::remove(&path)?;
        }
    }
    Ok(())
}

/// Probes with a shared lock, so that two probes never take each other for the holder.
fn is_held(path: &Path) -> Result<bool> {
    let file = unless_missing(File::open(path)).at("open", path)?;
    Ok(file.is_some_and(|file| file.try_lock_shared().is_err()))
}
