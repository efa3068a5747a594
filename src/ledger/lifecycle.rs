//! Moves an intent between states and owners: start, discard, adopt and restore.

use serde_json::json;

use super::intents::Work;
use super::life::Liveness;
use super::{ChangeSetStatus, Gate, Intent, IntentStatus, Ledger, input};
use crate::{Code, Error, Result, clock};

impl Work {
    pub fn wrong_state(&self, action: &str, hint: impl Into<String>) -> Error {
        let Intent { id, status, .. } = &self.intent;
        Error::failed(Code::InvalidTransition, format!("cannot {action} {id}: it is {status}"))
            .hint(hint)
    }

    pub fn check_owner(&self, agent_id: &str) -> Result<()> {
        let Intent { id, agent_id: owner, .. } = &self.intent;
        if owner == agent_id {
            return Ok(());
        }
        Err(Error::failed(Code::Forbidden, format!("{id} belongs to {owner}"))
            .hint("if its owner is gone, take it over with `forkpress work adopt`"))
    }

    fn check_open(&self) -> Result<()> {
        let Intent { id, agent_id, status, .. } = &self.intent;
        if let Some(notice) = self.intent.reaped_notice() {
            let hint = format!("`forkpress work restore {id} --agent {agent_id}` gives it back");
            return Err(Error::failed(Code::IntentReaped, notice).hint(hint));
        }
        match status.is_open() {
            true => Ok(()),
            false => Err(self.wrong_state("change", "publish a new intent")),
        }
    }

    /// Refuses to let others take the work while its owner may still be at it.
    pub fn check_stranded(&self, liveness: &Liveness) -> Result<()> {
        let standing = liveness.standing(self)?;
        let Intent { id, agent_id, .. } = &self.intent;
        let why = match standing.hold(clock::now()).map(|hold| hold.gate) {
            Some(Gate::OwnerActive) => format!("was last seen at {:.0}", standing.owner.last_sign),
            Some(Gate::LiveClaim) => "holds a live lease on it".into(),
            Some(Gate::OpenChangeSet) | None => return Ok(()),
        };
        Err(Error::failed(Code::Forbidden, format!("{id} belongs to {agent_id}, who {why}"))
            .hint("ask its owner, or wait: `forkpress work reap --dry-run` shows until when"))
    }
}

impl Ledger {
    pub(super) fn own_open_work(&self, agent_id: &str, intent_id: &str) -> Result<Work> {
        let work: Work = self.get(intent_id)?;
        work.check_owner(agent_id)?;
        work.check_open()?;
        Ok(work)
    }

    pub(super) fn move_work(
        &self,
        work: &mut Work,
        to: IntentStatus,
        agent_id: Option<&str>,
    ) -> Result<()> {
        let from = std::mem::replace(&mut work.intent.status, to);
        if !to.is_open() {
            work.release_claims(|_| true);
        }
        self.save_work(work, "lifecycle.transitioned", agent_id, json!({"from": from}))
    }

    pub fn start(&self, agent_id: &str, intent_id: &str) -> Result<Intent> {
        self.act(agent_id, || {
            let mut work = self.own_open_work(agent_id, intent_id)?;
            match work.intent.status {
                IntentStatus::InProgress => {}
                IntentStatus::Claimed => {
                    self.move_work(&mut work, IntentStatus::InProgress, Some(agent_id))?;
                }
                IntentStatus::Intent => {
                    return Err(work.wrong_state("start", "run `forkpress work claim` first"));
                }
                _ => {
                    return Err(
                        work.wrong_state("start", "carry on, and publish its ChangeSet again")
                    );
                }
            }
            Ok(work.intent)
        })
    }

    pub fn discard(&self, agent_id: &str, intent_id: &str, reason: &str) -> Result<Intent> {
        self.act(agent_id, || {
            let reason = input::text("reason", reason)?;
            let mut work = self.own_open_work(agent_id, intent_id)?;
            if work.intent.status == IntentStatus::Accepted {
                return Err(work.wrong_state("discard", "run `forkpress changeset release` first"));
            }
            if let Some(mut changeset) = self.open_changeset(&work)? {
                let payload = json!({"reason": reason});
                self.move_changeset(
                    &mut changeset,
                    ChangeSetStatus::Discarded,
                    Some(agent_id),
                    payload,
                )?;
            }
            let from = std::mem::replace(&mut work.intent.status, IntentStatus::Discarded);
            let released = work.release_claims(|_| true);
            let payload = json!({"from": from, "reason": reason, "released_claims": released});
            self.save_work(&mut work, "work.discarded", Some(agent_id), payload)?;
            Ok(work.intent)
        })
    }

    /// Takes over stranded work in any open state, with its ChangeSet.
    pub fn adopt(&self, agent_id: &str, intent_id: &str, reason: &str) -> Result<Intent> {
        let liveness = self.liveness_around(intent_id)?;
        self.act(agent_id, || {
            let reason = input::text("reason", reason)?;
            let mut work: Work = self.get(intent_id)?;
            work.check_open()?;
            if work.intent.agent_id == agent_id {
                return Err(input::invalid(format!("{intent_id} is already yours"), "carry on with it"));
            }
            liveness.refresh()?;
            work.check_stranded(&liveness)?;
            let previous = std::mem::replace(&mut work.intent.agent_id, agent_id.into());
            let released = work.release_claims(|_| true);
            let payload =
                json!({"previous_agent_id": previous, "reason": reason, "released_claims": released});
            self.save_work(&mut work, "intent.adopted", Some(agent_id), payload)?;
            Ok(work.intent)
        })
    }

    /// Undoes a reap: the state, the claims under fresh leases, and so the conflicts.
    /// Without `agent_id`, an operator does it on the owner's behalf.
    pub fn restore(&self, agent_id: Option<&str>, intent_id: &str) -> Result<Intent> {
        self.act_if_named(agent_id, || {
            let mut work: Work = self.get(intent_id)?;
            agent_id.map(|id| work.check_owner(id)).transpose()?;
            let Some(reaping) = work.intent.reaped.take() else {
                return Err(work.wrong_state("restore", "only a reaped intent can be restored"));
            };
            work.intent.status = reaping.previous_status;
            for claim in &mut work.claims {
                if reaping.released_claims.contains(&claim.id) {
                    claim.renew();
                }
            }
            // Otherwise the next reap would take it again.
            self.touch(&work.intent.agent_id)?;
            self.save_work(&mut work, "work.restored", agent_id, json!({"reaped_at": reaping.at}))?;
            Ok(work.intent)
        })
    }
}
