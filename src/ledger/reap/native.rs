//! Reaps forkpress's own ledger.

use serde_json::json;

use super::{Candidate, ReapOptions, ReapReport, Reapable};
use crate::ledger::intents::{OPEN, Work};
use crate::ledger::life::{self, Liveness};
use crate::ledger::store::Database;
use crate::ledger::{ClaimStatus, IntentStatus, Ledger, Reaping};
use crate::{Result, clock};

struct Native<'a> {
    ledger: &'a Ledger,
    liveness: Liveness<'a>,
}

impl Ledger {
    pub fn reap(&self, options: &ReapOptions) -> Result<ReapReport> {
        let (threshold, report) =
            options.begin(&self.home, self.exists().then(|| self.home.database()))?;
        if !options.dry_run {
            life::remove_leftovers(&self.home)?;
        }
        report.sweep(
            &Native { ledger: self, liveness: self.liveness_under(threshold)? },
            &options.stop,
        )
    }
}

impl Reapable for Native<'_> {
    type Record = Work;

    fn database(&self) -> &Database {
        &self.ledger.db
    }

    fn refresh(&self) -> Result<()> {
        self.liveness.refresh()
    }

    fn open_after(&self, number: i64, limit: i64) -> Result<Vec<i64>> {
        let sql =
            "SELECT number FROM intents WHERE number > ? AND closed = ? ORDER BY number LIMIT ?";
        self.ledger.db.column(sql, [number, OPEN, limit])
    }

    fn inspect(&self, number: i64) -> Result<Option<Candidate<Work>>> {
        let work = self.ledger.work_numbered(number)?;
        if !work.intent.status.is_open() {
            return Ok(None);
        }
        Ok(Some(Candidate {
            intent_id: work.intent.id.clone(),
            agent_id: work.intent.agent_id.clone(),
            status: work.intent.status,
            held_claims: work.claims.iter().filter(|c| c.status == ClaimStatus::Active).count(),
            standing: self.liveness.standing(&work)?,
            record: work,
        }))
    }

    /// Its conflicts are derived, so they read as dismissed from here on.
    fn discard(&self, mut work: Work, reason: &str) -> Result<()> {
        let released_claims = work.release_claims(|_| true);
        let previous_status = std::mem::replace(&mut work.intent.status, IntentStatus::Discarded);
        let payload = json!({
            "from": previous_status,
            "owner": work.intent.agent_id,
            "reason": reason,
            "released_claims": released_claims,
        });
        let (at, reason) = (clock::now(), reason.into());
        work.intent.reaped = Some(Reaping { at, reason, previous_status, released_claims });
        self.ledger.save_work(&mut work, "work.reaped", None, payload)
    }
}
