//! Claims: advisory leases on scopes. An overlap is reported, never refused.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{self, invalid};
use super::intents::Work;
use super::life::later;
use super::store::new_id;
use super::{Conflict, DEFAULT_LIMIT, Intent, IntentStatus, Ledger, Scope, ScopeSpec};
use crate::{Code, Error, Result, clock};

pub const DEFAULT_LEASE_SECONDS: u64 = 3600;
const MAX_LEASE_SECONDS: u64 = 86_400;

words!(
    /// `EXPIRED` is worked out when a claim is shown, and never stored.
    ClaimStatus, "claim state" { Active = "ACTIVE", Expired = "EXPIRED", Released = "RELEASED" }
);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub id: String,
    pub agent_id: String,
    pub intent_id: String,
    pub scope: Scope,
    pub status: ClaimStatus,
    pub reason: Option<String>,
    pub lease_seconds: u64,
    pub lease_expires_at: Timestamp,
    pub created_at: Timestamp,
    pub released_at: Option<Timestamp>,
}

impl Claim {
    fn is_held(&self) -> bool {
        self.status == ClaimStatus::Active
    }

    pub(super) fn is_live(&self) -> bool {
        self.is_held() && self.lease_expires_at > clock::now()
    }

    pub(super) fn is_half_spent(&self) -> bool {
        let half = Duration::from_secs(self.lease_seconds) / 2;
        self.is_held() && self.lease_expires_at <= later(clock::now(), half)
    }

    pub(super) fn ends_at(&self) -> Timestamp {
        self.lease_expires_at.min(self.released_at.unwrap_or(Timestamp::MAX))
    }

    pub(super) fn renew(&mut self) {
        self.status = ClaimStatus::Active;
        self.released_at = None;
        self.lease_expires_at = later(clock::now(), Duration::from_secs(self.lease_seconds));
    }

    fn is_on(&self, scope: &Scope) -> bool {
        (self.scope.kind, &self.scope.key) == (scope.kind, &scope.key)
    }
}

impl Work {
    pub fn lease_until(&self) -> Option<Timestamp> {
        self.claims.iter().filter(|claim| claim.is_held()).map(|claim| claim.lease_expires_at).max()
    }

    pub fn shown_claims(&self) -> Vec<Claim> {
        let mut claims = self.claims.clone();
        for claim in claims.iter_mut().filter(|claim| claim.is_held() && !claim.is_live()) {
            claim.status = ClaimStatus::Expired;
        }
        claims
    }

    /// Returns the ids of the claims that it released.
    pub fn release_claims(&mut self, which: impl Fn(&Claim) -> bool) -> Vec<String> {
        let held = self.claims.iter_mut().filter(|claim| claim.is_held() && which(claim));
        held.map(|claim| {
            claim.status = ClaimStatus::Released;
            claim.released_at = Some(clock::now());
            claim.id.clone()
        })
        .collect()
    }

    /// Takes or renews the owner's claim on `scope`.
    fn claim(
        &mut self,
        scope: Scope,
        lease_seconds: u64,
        reason: Option<&String>,
    ) -> Result<Claim> {
        let Intent { id, agent_id, .. } = &self.intent;
        let own =
            self.claims.iter().position(|claim| claim.agent_id == *agent_id && claim.is_on(&scope));
        let claim = match own {
            Some(index) => &mut self.claims[index],
            None => self.claims.push_mut(Claim {
                id: new_id("clm")?,
                agent_id: agent_id.clone(),
                intent_id: id.clone(),
                scope,
                status: ClaimStatus::Active,
                reason: None,
                lease_seconds,
                lease_expires_at: clock::now(),
                created_at: clock::now(),
                released_at: None,
            }),
        };
        claim.reason = reason.cloned().or(claim.reason.take());
        claim.lease_seconds = lease_seconds;
        claim.renew();
        Ok(claim.clone())
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClaimWork {
    pub agent_id: String,
    pub intent_id: String,
    /// Default: all that the intent declares.
    #[serde(default)]
    pub scopes: Vec<ScopeSpec>,
    pub reason: Option<String>,
    /// Default: 3600.
    pub lease_seconds: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Claimed {
    pub claims: Vec<Claim>,
    /// Other agents' live claims on the same ground.
    pub warnings: Vec<Conflict>,
    pub advisory_only: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseWork {
    pub agent_id: String,
    pub intent_id: String,
    /// Default: all of its claims.
    #[serde(default)]
    pub scopes: Vec<ScopeSpec>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Released {
    #[serde(flatten)]
    pub intent: Intent,
    pub released_claims: Vec<String>,
}

impl Ledger {
    pub fn claim(&self, request: &ClaimWork) -> Result<Claimed> {
        let agent_id = &request.agent_id;
        let (work, claims) = self.act(agent_id, || {
            let lease = request.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS);
            let lease = input::within("lease in seconds", lease, 1..=MAX_LEASE_SECONDS)?;
            let reason = input::optional_text("reason", request.reason.as_deref())?;
            let mut scopes = self.scopes(&request.scopes)?;
            let mut work = self.own_open_work(agent_id, &request.intent_id)?;
            if scopes.is_empty() {
                scopes.extend(work.intent.scopes.iter().map(|declared| declared.scope.clone()));
            }
            if scopes.is_empty() {
                return Err(invalid("there is nothing to claim", "name a scope with `--scope`"));
            }
            let payload = json!({"scopes": scopes, "lease_seconds": lease});
            let claims = scopes.into_iter().map(|scope| work.claim(scope, lease, reason.as_ref()));
            let claims = claims.collect::<Result<Vec<_>>>()?;
            work.intent.status = work.intent.status.max(IntentStatus::Claimed);
            self.save_work(&mut work, "claim.created", Some(agent_id), payload)?;
            Ok((work, claims))
        })?;
        let found = self.db.read(|| self.open_conflicts(&work, &self.liveness()?))?;
        let overlaps =
            found.into_iter().map(|(conflict, _)| conflict).filter(Conflict::is_of_claims);
        Ok(Claimed {
            claims,
            warnings: overlaps.take(DEFAULT_LIMIT).collect(),
            advisory_only: true,
        })
    }

    /// Gives claims up and keeps the intent.
    pub fn release(&self, request: &ReleaseWork) -> Result<Released> {
        let agent_id = &request.agent_id;
        self.act(agent_id, || {
            let scopes = self.scopes(&request.scopes)?;
            let reason = input::optional_text("reason", request.reason.as_deref())?;
            let mut work = self.own_open_work(agent_id, &request.intent_id)?;
            if let Some(scope) = scopes.iter().find(|s| !work.claims.iter().any(|c| c.is_on(s))) {
                return Err(Error::failed(
                    Code::NotFound,
                    format!("the intent has no claim on {scope}"),
                )
                .hint(format!("`forkpress intent show {}` lists its claims", work.intent.id)));
            }
            let released = work
                .release_claims(|claim| scopes.is_empty() || scopes.iter().any(|s| claim.is_on(s)));
            if !released.is_empty() {
                if work.intent.status == IntentStatus::Claimed && work.lease_until().is_none() {
                    work.intent.status = IntentStatus::Intent;
                }
                let payload = json!({"claims": released, "reason": reason});
                self.save_work(&mut work, "claim.released", Some(agent_id), payload)?;
            }
            Ok(Released { intent: work.intent, released_claims: released })
        })
    }

    pub(super) fn renew_leases(&self, mut work: Work) -> Result<Vec<Claim>> {
        let mut renewed = Vec::new();
        for claim in work.claims.iter_mut().filter(|claim| claim.is_held()) {
            claim.renew();
            renewed.push(claim.clone());
        }
        let (owner, payload) = (work.intent.agent_id.clone(), json!({"until": work.lease_until()}));
        self.save_work(&mut work, "claim.renewed", Some(&owner), payload)?;
        Ok(renewed)
    }

    fn scopes(&self, specs: &[ScopeSpec]) -> Result<Vec<Scope>> {
        input::list("a scope", specs, |spec| spec.scope(&self.home))
    }
}
