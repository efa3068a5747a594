//! Conflicts, derived from the intents whenever they are asked for.
//!
//! Two agents' intents that were open at the same time have at most two conflicts: one of scopes and
//! one of claims. The id names the pair, and only a resolution is ever stored.

mod check;
mod index;
mod rules;
mod view;

use std::cmp::Reverse;
use std::rc::Rc;

use rusqlite::types::Value as Sql;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use check::{CheckConflicts, ConflictCheck};
pub use rules::Severity;
use rules::{Clash, Rule};
pub(super) use view::RelatedWork;
pub use view::{Conflict, Party};

use super::input::{self, Page};
use super::intents::{OPEN, Work};
use super::life::Liveness;
use super::store::Record;
use super::{DEFAULT_LIMIT, IntentStatus, Ledger};
use crate::{Code, Error, Result};

/// The number of an intent that is only being tried out: later than all others.
const WHAT_IF: i64 = OPEN - 1;

words!(ConflictStatus, "conflict state" {
    Open = "OPEN",
    Resolved = "RESOLVED",
    Overridden = "OVERRIDDEN",
    Dismissed = "DISMISSED",
});

#[derive(Serialize, Deserialize)]
pub(super) struct Resolution {
    id: String,
    status: ConflictStatus,
    resolution: String,
    rationale: String,
}

impl Record for Resolution {
    const TABLE: &str = "resolutions";
    const ENTITY: &str = "Conflict";
    const LISTED_BY: &str = "conflicts list";
    const COLUMNS: &[&str] = &["status"];

    fn id(&self) -> &str {
        &self.id
    }

    fn columns(&self) -> Vec<Sql> {
        vec![self.status.to_string().into()]
    }
}

#[derive(Debug, Serialize)]
pub struct OpenConflicts {
    pub count: usize,
    pub ids: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolveConflict {
    pub conflict_id: String,
    pub agent_id: String,
    /// What was agreed.
    pub resolution: String,
    pub rationale: String,
    /// Lets an agent that owns neither side settle it.
    #[serde(skip)]
    pub as_arbiter: bool,
}

struct Pair {
    /// The later intent.
    source: Rc<Work>,
    target: Rc<Work>,
    clash: Clash,
    status: ConflictStatus,
}

impl Pair {
    fn id(&self) -> String {
        let suffix = match self.clash.rule {
            Rule::OverlappingClaim => "_claim",
            Rule::DuplicateWork => "_summary",
            _ => "",
        };
        match self.source.number {
            WHAT_IF => format!("eph_{}{suffix}", self.target.number),
            source => format!("cfl_{source}_{}{suffix}", self.target.number),
        }
    }

    fn other_than(&self, work: &Work) -> &Rc<Work> {
        if self.source.number == work.number { &self.target } else { &self.source }
    }
}

impl Ledger {
    fn pairs(&self, a: &Rc<Work>, b: &Rc<Work>) -> Result<Vec<Pair>> {
        let (source, target) = if a.number > b.number { (a, b) } else { (b, a) };
        if source.intent.agent_id == target.intent.agent_id || target.closed < source.number {
            return Ok(Vec::new());
        }
        let first_ended = if source.closed < target.closed { source } else { target };
        let clashes = [rules::of_scopes(source, target), rules::of_claims(source, target)];
        let mut pairs = Vec::new();
        for clash in clashes.into_iter().flatten() {
            let status = match first_ended.intent.status {
                IntentStatus::Committed => ConflictStatus::Resolved,
                IntentStatus::Discarded => ConflictStatus::Dismissed,
                _ if clash.current => ConflictStatus::Open,
                _ => ConflictStatus::Dismissed,
            };
            let pair = pairs.push_mut(Pair {
                source: source.clone(),
                target: target.clone(),
                clash,
                status,
            });
            if let Some(resolution) = self.find::<Resolution>(&pair.id())? {
                pair.status = resolution.status;
            }
        }
        Ok(pairs)
    }

    fn open_pairs(&self, work: &Work) -> Result<Vec<Pair>> {
        let mut found = Vec::new();
        if work.intent.status.is_open() {
            let work = Rc::new(work.clone());
            for number in self.neighbours(work.anchors(), OPEN, Some(&work.intent.agent_id))? {
                found.extend(self.pairs(&work, &Rc::new(self.work_numbered(number)?))?);
            }
            found.retain(|pair| pair.status == ConflictStatus::Open);
        }
        Ok(found)
    }

    pub(super) fn open_conflict_ids(&self, work: &Work) -> Result<OpenConflicts> {
        let pairs = self.open_pairs(work)?;
        let ids = pairs.iter().take(DEFAULT_LIMIT).map(Pair::id).collect();
        Ok(OpenConflicts { count: pairs.len(), ids })
    }

    /// Each with the intent on its other side. Those that matter most come first.
    pub(super) fn open_conflicts(
        &self,
        work: &Work,
        liveness: &Liveness,
    ) -> Result<Vec<(Conflict, Rc<Work>)>> {
        self.ranked(&self.open_pairs(work)?, work, liveness)
    }

    fn ranked(
        &self,
        pairs: &[Pair],
        work: &Work,
        liveness: &Liveness,
    ) -> Result<Vec<(Conflict, Rc<Work>)>> {
        let mut found = Vec::new();
        for pair in pairs {
            let other = pair.other_than(work);
            found.push((self.describe(pair, other, liveness)?, other.clone()));
        }
        found.sort_by_key(|(conflict, _)| (conflict.stranded, Reverse(conflict.severity)));
        Ok(found)
    }

    /// The newest first.
    pub fn conflicts(&self, status: Option<&str>, limit: usize) -> Result<Page<Conflict>> {
        let status = status.map(str::parse).transpose()?;
        self.db.read(|| self.conflicts_under(&self.liveness()?, status, limit))
    }

    pub(super) fn conflicts_under(
        &self,
        liveness: &Liveness,
        status: Option<ConflictStatus>,
        limit: usize,
    ) -> Result<Page<Conflict>> {
        input::rows_for(limit)?;
        let open_only = status == Some(ConflictStatus::Open);
        let mut found = Vec::new();
        'search: for number in self.contested(open_only)?.into_iter().rev() {
            let source = Rc::new(self.work_numbered(number)?);
            let since = if open_only { OPEN } else { number };
            let neighbours =
                self.neighbours(source.anchors(), since, Some(&source.intent.agent_id))?;
            for &earlier in neighbours.range(..number).rev() {
                for pair in self.pairs(&source, &Rc::new(self.work_numbered(earlier)?))? {
                    if status.is_none_or(|status| status == pair.status) {
                        found.push(self.describe(&pair, &pair.target, liveness)?);
                    }
                }
                if found.len() > limit {
                    break 'search;
                }
            }
        }
        Ok(Page::first(limit, found))
    }

    pub fn resolve(&self, request: &ResolveConflict) -> Result<Conflict> {
        let ResolveConflict { conflict_id: id, agent_id, .. } = request;
        let pair = self.act(agent_id, || {
            let resolution = input::text("resolution", &request.resolution)?;
            let rationale = input::text("rationale", &request.rationale)?;
            let pair = self.pair_with_id(id)?;
            let is_party =
                [&pair.source, &pair.target].iter().any(|work| work.intent.agent_id == *agent_id);
            if !is_party && !request.as_arbiter {
                return Err(Error::failed(
                    Code::Forbidden,
                    format!("{id} is between two other agents"),
                )
                .hint("leave it to them, or to an operator's `forkpress conflicts resolve`"));
            }
            if pair.status != ConflictStatus::Open {
                return Err(Error::failed(
                    Code::InvalidTransition,
                    format!("{id} is already {}", pair.status),
                )
                .hint("`forkpress conflicts list --status OPEN` shows what is left"));
            }
            self.settle(id, ConflictStatus::Resolved, Some(agent_id), resolution, rationale)?;
            Ok(Pair { status: ConflictStatus::Resolved, ..pair })
        })?;
        let other =
            if pair.target.intent.agent_id == *agent_id { &pair.source } else { &pair.target };
        self.describe(&pair, other, &self.liveness()?)
    }

    pub(super) fn settle(
        &self,
        id: &str,
        status: ConflictStatus,
        agent_id: Option<&str>,
        resolution: String,
        rationale: String,
    ) -> Result<()> {
        let event_type = format!("conflict.{}", status.as_str().to_lowercase());
        let payload = json!({"resolution": resolution, "rationale": rationale});
        self.save(
            &Resolution { id: id.into(), status, resolution, rationale },
            &event_type,
            agent_id,
            payload,
        )
    }

    fn pair_with_id(&self, id: &str) -> Result<Pair> {
        let mut sides = Vec::new();
        for number in id.split('_').filter_map(|part| part.parse::<i64>().ok()).take(2) {
            sides.extend(self.select::<Work>("WHERE number = ?", [number])?.pop().map(Rc::new));
        }
        let pairs = match &sides[..] {
            [a, b] => self.pairs(a, b)?,
            _ => Vec::new(),
        };
        pairs.into_iter().find(|pair| pair.id() == id).ok_or_else(|| Resolution::not_found(id))
    }
}
