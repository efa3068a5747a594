//! What a run leaves in a branch that it only reads: a new token, and perhaps new bands.
//!
//! Without the token, a backup from before the run would look like the database that the run read,
//! and all that it lacks would look deleted on purpose. It is written before the run is recorded, and
//! names the token before it, so the branch is recognised whether or not the run completes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::capture::Capture;
use crate::project::{Band, Branch, MAIN, Project, band_limits};
use crate::sqlite::witness::{self, Witness};
use crate::{Code, Error, Result};

/// A run does not need the branch's lock, so it waits for it only briefly.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Reading {
    token: Option<i64>,
    /// By table name in lower case.
    moves: BTreeMap<String, Band>,
    pub warning: Option<String>,
}

impl Reading {
    /// Main is the live site, which only a merge into it may write.
    pub fn mark(project: &Project, read: &Capture, moves: &BTreeMap<String, Band>) -> Result<Self> {
        if read.branch.name == MAIN {
            return Ok(Self::default());
        }
        let patience = project.config.lock_timeout.min(PATIENCE);
        let (live, database) =
            (project.live_database_within(&read.branch.name, patience)?, &read.state.database);
        live.lock()?;
        let race = || Error::failed(Code::StateRace, "its database was written meanwhile");
        let found = live.witness()?;
        if found != witness::read(&database.connection)? {
            return Err(race());
        }
        let mut found = found.unwrap_or_default();
        let (now, then) = (live.counters()?, database.counters()?);
        if moves.keys().any(|table| now.get(table).unwrap_or(&0) != then.get(table).unwrap_or(&0)) {
            return Err(race());
        }
        let counters = moves.iter().map(|(table, band)| (table.clone(), band.start)).collect();
        let token = crate::random_id()?.cast_signed();
        let reading = Self { token: Some(token), moves: moves.clone(), warning: None };
        if !moves.is_empty() {
            found.bands = band_limits(&reading.apply_to(read.branch.clone()).bands);
        }
        let witness = Witness { token, previous: read.branch.token, ..found };
        live.mark(counters, &witness)?;
        live.commit().map(|()| reading)
    }

    /// For a run that goes on all the same.
    pub fn failed(read: &Capture, error: &Error) -> Self {
        let name = &read.branch.name;
        let warning = format!(
            "{name} could not be marked as read, so restoring an earlier backup of it may go unnoticed: {error}"
        );
        Self { warning: Some(warning), ..Self::default() }
    }

    pub fn apply_to(&self, mut branch: Branch) -> Branch {
        branch.bands.extend(self.moves.clone());
        Branch { token: self.token.or(branch.token), ..branch }
    }
}
