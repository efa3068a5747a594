//! The reaper: ends the intents that pass all three gates, in forkpress's ledger or in foremerge's.

mod foremerge;
mod native;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::life::{self, Standing, Threshold};
use super::store::Database;
use super::{Gate, Home, IntentStatus};
use crate::{Result, clock};

/// How many intents are surveyed in one read.
const PAGE: i64 = 1000;
/// The write lock is given up after this long, and left free for [`PAUSE`].
const TURN: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, Default)]
pub struct ReapOptions {
    pub dry_run: bool,
    /// Default: the config's.
    pub stale_after: Option<Duration>,
    /// Counts no silence from before the host last started or woke.
    pub wake_grace: bool,
    /// Set it to end the run after the current batch.
    pub stop: Arc<AtomicBool>,
}

#[derive(Debug, Default, Serialize)]
pub struct ReapReport {
    pub dry_run: bool,
    pub stale_seconds: u64,
    pub ledger_exists: bool,
    /// It was stopped early, and the lists are of the intents that it reached.
    pub interrupted: bool,
    pub awake_since: Option<Timestamp>,
    pub reaped: Vec<Reaped>,
    pub retained: Vec<Retained>,
}

#[derive(Debug, Serialize)]
pub struct Reaped {
    pub intent_id: String,
    pub agent_id: String,
    pub previous_status: IntentStatus,
    pub owner_last_seen_at: Timestamp,
    pub claims_released: usize,
}

#[derive(Debug, Serialize)]
pub struct Retained {
    pub intent_id: String,
    pub agent_id: String,
    pub status: IntentStatus,
    pub reason: Gate,
    /// If nothing more happens. None while it has an open ChangeSet.
    pub reapable_at: Option<Timestamp>,
}

/// An open intent, in either kind of ledger.
struct Candidate<T> {
    intent_id: String,
    agent_id: String,
    status: IntentStatus,
    held_claims: usize,
    standing: Standing,
    record: T,
}

/// A ledger that can be reaped. Intents go by a number that rises.
trait Reapable {
    type Record;

    fn database(&self) -> &Database;
    /// Called at the start of every transaction.
    fn refresh(&self) -> Result<()>;
    fn open_after(&self, number: i64, limit: i64) -> Result<Vec<i64>>;
    /// None if the intent has ended.
    fn inspect(&self, number: i64) -> Result<Option<Candidate<Self::Record>>>;
    fn discard(&self, record: Self::Record, reason: &str) -> Result<()>;
}

impl ReapOptions {
    fn begin(&self, home: &Home, ledger: Option<&Path>) -> Result<(Threshold, ReapReport)> {
        let silence = self.stale_after.unwrap_or(home.config.ledger.stale_after);
        let graced = ledger.filter(|_| self.wake_grace);
        let awake_since = graced.map(|path| life::awake_since(path, !self.dry_run)).transpose()?;
        let report = ReapReport {
            dry_run: self.dry_run,
            stale_seconds: silence.as_secs(),
            ledger_exists: ledger.is_some(),
            awake_since,
            ..ReapReport::default()
        };
        Ok((Threshold { silence, awake_since }, report))
    }
}

impl ReapReport {
    /// Surveys each page without the write lock, and then asks the gates again under it.
    fn sweep(mut self, ledger: &impl Reapable, stop: &AtomicBool) -> Result<Self> {
        let db = ledger.database();
        let mut after = 0;
        while let page @ [.., last] = &ledger.open_after(after, PAGE)?[..] {
            after = *last;
            let mut doomed = Vec::new();
            db.read(|| {
                ledger.refresh()?;
                for &number in page {
                    match self.unless_held(ledger.inspect(number)?) {
                        Some(candidate) if self.dry_run => {
                            let reaped = candidate.reaped();
                            let (intent, agent) = (&reaped.intent_id, &reaped.agent_id);
                            tracing::info!(intent, agent, "would reap {intent}");
                            self.reaped.push(reaped);
                        }
                        Some(_) => doomed.push(number),
                        None => {}
                    }
                }
                Ok(())
            })?;
            let mut doomed = doomed.into_iter();
            while doomed.len() > 0 && !stop.load(Ordering::Relaxed) {
                let done = self.reaped.len();
                db.write(|| self.take_turn(ledger, &mut doomed))?;
                for Reaped { intent_id, agent_id, .. } in &self.reaped[done..] {
                    tracing::info!(intent = intent_id, agent = agent_id, "reaped {intent_id}");
                }
                std::thread::sleep(PAUSE);
            }
            if stop.load(Ordering::Relaxed) {
                return Ok(Self { interrupted: true, ..self });
            }
        }
        Ok(self)
    }

    fn take_turn(
        &mut self,
        ledger: &impl Reapable,
        doomed: &mut impl Iterator<Item = i64>,
    ) -> Result<()> {
        let start = Instant::now();
        ledger.refresh()?;
        while start.elapsed() < TURN
            && let Some(number) = doomed.next()
        {
            if let Some(candidate) = self.unless_held(ledger.inspect(number)?) {
                let reason = format!(
                    "its owner had been silent since {:.0}, which is more than {} s",
                    candidate.standing.owner.last_sign, self.stale_seconds
                );
                self.reaped.push(candidate.reaped());
                ledger.discard(candidate.record, &reason)?;
            }
        }
        Ok(())
    }

    /// Passes the candidate on if no gate holds it, and lists it as retained otherwise.
    fn unless_held<T>(&mut self, candidate: Option<Candidate<T>>) -> Option<Candidate<T>> {
        let candidate = candidate?;
        let Some(hold) = candidate.standing.hold(clock::now()) else { return Some(candidate) };
        let Candidate { intent_id, agent_id, status, .. } = candidate;
        let (reason, reapable_at) = (hold.gate, hold.reapable_at);
        self.retained.push(Retained { intent_id, agent_id, status, reason, reapable_at });
        None
    }
}

impl<T> Candidate<T> {
    fn reaped(&self) -> Reaped {
        Reaped {
            intent_id: self.intent_id.clone(),
            agent_id: self.agent_id.clone(),
            previous_status: self.status,
            owner_last_seen_at: self.standing.owner.last_sign,
            claims_released: self.held_claims,
        }
    }
}
