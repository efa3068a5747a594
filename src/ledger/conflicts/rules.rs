//! What two intents' scopes and claims mean for each other.

use jiff::Timestamp;

use crate::ledger::intents::Work;
use crate::ledger::scope::Overlap;
use crate::ledger::{DeclaredScope, Scope};

words!(
    /// Only `HIGH` blocks, and only acceptance.
    Severity, "severity" { Medium = "MEDIUM", High = "HIGH" }
);

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    DuplicateWork,
    OverlappingClaim,
    SharedContract,
    DestructiveVsAdditive,
    DivergentRewrite,
}

impl Rule {
    /// Its kind, its code, and the advice that goes with it.
    pub fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::DestructiveVsAdditive => (
                "destructive_vs_additive",
                "FM-C001",
                "agree on an order: the addition is lost unless it builds on the rewrite",
            ),
            Self::DivergentRewrite => {
                ("divergent_rewrite", "FM-C002", "agree on one rewrite, and discard the other")
            }
            Self::SharedContract => {
                ("shared_contract", "FM-C003", "keep the changes compatible, and land them early")
            }
            Self::DuplicateWork => {
                ("duplicate_work", "FM-C004", "check that it is not the same job")
            }
            Self::OverlappingClaim => {
                ("overlapping_claim", "FM-C005", "wait for the other claim, or narrow one of them")
            }
        }
    }
}

/// The worst that two intents have in common.
#[derive(Debug)]
pub struct Clash {
    pub rule: Rule,
    pub severity: Severity,
    /// The narrower side of the overlap.
    pub scope: Option<Scope>,
    /// Each side's part in it, source first.
    pub parts: [String; 2],
    /// False once the claims that clashed are no longer both live.
    pub current: bool,
    pub since: Timestamp,
}

pub fn of_scopes(source: &Work, target: &Work) -> Option<Clash> {
    let pairs = pairs(&source.intent.scopes, &target.intent.scopes);
    let judged = pairs.filter_map(|(a, b)| Some((judge(a, b)?, a, b)));
    let ((severity, rule), a, b) = judged.max_by_key(|(verdict, ..)| *verdict)?;
    Some(Clash {
        rule,
        severity,
        scope: Some(narrower(&a.scope, &b.scope)),
        parts: [a.to_string(), b.to_string()],
        current: true,
        since: source.intent.created_at.max(target.intent.created_at),
    })
}

fn judge(a: &DeclaredScope, b: &DeclaredScope) -> Option<(Severity, Rule)> {
    let certain = a.scope.overlap(&b.scope)? == Overlap::Certain && !a.inferred && !b.inferred;
    let severity = if certain { Severity::High } else { Severity::Medium };
    Some(match (a.operation.is_destructive(), b.operation.is_destructive()) {
        (true, true) => (severity, Rule::DivergentRewrite),
        (false, false) => (Severity::Medium, Rule::SharedContract),
        _ => (severity, Rule::DestructiveVsAdditive),
    })
}

pub fn of_claims(source: &Work, target: &Work) -> Option<Clash> {
    let met = pairs(&source.claims, &target.claims).filter(|(a, b)| {
        a.created_at.max(b.created_at) <= a.ends_at().min(b.ends_at())
            && a.scope.overlap(&b.scope).is_some()
    });
    let (a, b) = met.max_by_key(|(a, b)| a.is_live() && b.is_live())?;
    Some(Clash {
        rule: Rule::OverlappingClaim,
        severity: Severity::Medium,
        scope: Some(narrower(&a.scope, &b.scope)),
        parts: [a, b].map(|claim| format!("a claim on {}", claim.scope)),
        current: a.is_live() && b.is_live(),
        since: a.created_at.max(b.created_at),
    })
}

/// The same words, in any order and case. Near matches are left out: `upgrade host A` and
/// `upgrade host B` are two jobs.
pub fn of_summaries(source: &Work, target: &Work) -> Option<Clash> {
    let words = |work: &Work| {
        let summary = work.intent.summary.to_lowercase();
        let words = summary.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    (words(source) == words(target)).then(|| Clash {
        rule: Rule::DuplicateWork,
        severity: Severity::Medium,
        scope: None,
        parts: [source, target].map(|work| format!("the summary `{}`", work.intent.summary)),
        current: true,
        since: source.intent.created_at.max(target.intent.created_at),
    })
}

fn pairs<'a, T>(left: &'a [T], right: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T)> {
    left.iter().flat_map(move |a| right.iter().map(move |b| (a, b)))
}

fn narrower(a: &Scope, b: &Scope) -> Scope {
    if a.covers(b) { b } else { a }.clone()
}
