//! Takes the target's write lock for a plan that was made without it, and keeps that lock short.

use std::collections::BTreeSet;
use std::time::Duration;

use super::capture::{Capture, sound_snapshot};
use crate::merge::{self, Guards, Outcome, Setting};
use crate::plan::{Choice, Conflict};
use crate::project::{MAIN, Project};
use crate::sqlite::Database;
use crate::{Code, Error, Result};

/// A site's own database also has to log the write, sync it, and have it read back.
const SLOWER_THAN_SCRATCH: f64 = 1.5;

/// How the target was found, once it was locked.
#[derive(Debug, PartialEq)]
pub enum Found {
    Unchanged,
    /// It had been written, and the plan now allows for that.
    CaughtUp,
    /// It needs a new plan. These tables have been handing out IDs that a branch may have used too.
    Moved(BTreeSet<String>),
}

pub struct Locking<'a> {
    pub project: &'a Project,
    pub setting: Setting<'a>,
    pub choose: &'a dyn Fn(&Conflict) -> Option<Choice>,
}

impl Locking<'_> {
    /// Afterwards `target` is as it is under the lock.
    pub fn lock(
        &self,
        target: &mut Capture,
        outcome: &mut Outcome,
        may_catch_up: bool,
    ) -> Result<Found> {
        tracing::info!("taking the target's lock");
        let lookups = || merge::lookups(self.setting, &target.state, &outcome.result);
        target.live.watch(&outcome.result.database, &lookups)?;
        let is_unchanged = || Ok::<_, Error>(target.live.version()? == target.version);
        if is_unchanged()? {
            target.live.lock()?;
            if is_unchanged()? {
                return Ok(Found::Unchanged);
            }
            target.live.unlock()?;
        }
        // They cost what the plan changes, so they are not worked out under the lock.
        let guards = may_catch_up.then(|| Guards::of(self.setting, &target.state, outcome));
        let (guards, old) = (guards.transpose()?, target.state.database.clone());
        // Nor is most of what the site has written read there.
        let read = |earlier: &Database| {
            sound_snapshot(self.project, &target.branch.name, &*target.live, earlier)
        };
        let (version, recent) = (target.live.version()?, read(&old)?);
        target.live.lock()?;
        target.version = target.live.version()?;
        target.state.database = if target.version == version { recent } else { read(&recent)? };
        if let Some(guards) = guards
            && guards.catch_up(self.setting, outcome, &target.state, self.choose)?
        {
            tracing::info!("the target was written meanwhile, and the plan has caught up");
            return Ok(Found::CaughtUp);
        }
        growing_tables(&old, &target.state.database).map(Found::Moved)
    }
}

/// The tables without ID bands that have got new last rows.
fn growing_tables(old: &Database, new: &Database) -> Result<BTreeSet<String>> {
    let mut growing = BTreeSet::new();
    for (name, table) in new.schema.tables.iter().filter(|(_, table)| table.reuses_ids()) {
        if old.schema.table(name) == Some(table) && old.last_id(table)? < new.last_id(table)? {
            growing.insert(name.clone());
        }
    }
    Ok(growing)
}

/// The objection to a write that would keep the live site's own writers waiting until they give up.
/// `planning` is what else would be done under the lock.
pub fn outage(
    project: &Project,
    target: &str,
    outcome: &Outcome,
    planning: Duration,
) -> Option<Error> {
    let (wait, limit) =
        (outcome.write_time.mul_f64(SLOWER_THAN_SCRATCH) + planning, project.config.site_timeout);
    (target == MAIN && wait > limit).then(|| {
        let message = format!(
            "{MAIN} would be locked for about {:.1} s, and the site waits only {} for its database",
            wait.as_secs_f64(),
            humantime::format_duration(limit)
        );
        Error::failed(Code::LongLock, message).hint(
            "pass `--force` at a quiet time or in maintenance mode, or merge it in parts with `--only`",
        )
    })
}
