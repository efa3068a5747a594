//! Live-only data, such as orders. It flows from the live site to its branches, and never back.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::rules::{Rules, Treatment};
use super::table::Tables;
use super::versions::Versions;
use crate::plan::{Conflict, Decision, Place, Side};
use crate::sqlite::{Row, Value};

/// Which way a merge goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    ToLive,
    /// From the live site, or from the branch through which its data reaches the target.
    FromLive,
    /// Between branches, or back to a branch's own past.
    Aside,
}

/// The side whose live-only rows the result has. That is never a conflict.
///
/// `ruling` counts where only one side has the row, since it then comes or goes with its thing.
pub(super) fn side(
    flow: Flow,
    rules: &dyn Rules,
    versions: &Versions,
    takes_first: bool,
    ruling: Option<Side>,
) -> Side {
    let Versions { source, target, .. } = versions;
    let is_blank = |row: &Row| {
        rules
            .value_position()
            .is_some_and(|at| row.cells[at].as_text().is_none_or(<[u8]>::is_empty))
    };
    let is_contested = versions.is_changed_by(Side::Target);
    let takes_source = match (flow, ruling) {
        (_, Some(side)) if target.is_empty() => side == Side::Source,
        (Flow::ToLive, _) => {
            takes_first && !is_contested && !source.is_empty() && target.iter().all(is_blank)
        }
        (_, Some(side)) if source.is_empty() => side == Side::Source,
        (Flow::FromLive, _) => versions.is_changed_by(Side::Source),
        (Flow::Aside, _) => !is_contested,
    };
    if takes_source { Side::Source } else { Side::Target }
}

/// Takes out the conflicts that are only among live-only rows, such as a test customer with a real
/// one's address. Returns the rulings in their place, each with its reason.
pub(super) fn settle(
    flow: Flow,
    tables: &Tables<'_>,
    conflicts: &mut Vec<Conflict>,
    is_ruled: impl Fn(&Place) -> bool,
) -> Vec<(Vec<(Place, Side)>, Decision)> {
    let treatment = |place: &Place| {
        let Place::Row(table, identity) = place else { return None };
        let merge = tables.get(table)?;
        Some(merge.rules.treatment(merge.rows.get(identity)?.rows().next()?))
    };
    let is_settled = |conflict: &mut Conflict| {
        let treatments = || conflict.places.iter().map(treatment);
        flow != Flow::ToLive
            && treatments().all(|it| it.is_some_and(|it| it != Treatment::Merge))
            && treatments().any(|it| matches!(it, Some(Treatment::Live { .. })))
            && !conflict.places.iter().all(&is_ruled)
    };
    let side = if flow == Flow::FromLive { Side::Source } else { Side::Target };
    let rule = |conflict: Conflict| {
        let why = format!("{}; what is nearer to the live site stands", conflict.reason);
        let rulings = conflict.places.into_iter().map(|place| (place, side)).collect();
        (rulings, Decision::new("live-only", conflict.subject, why))
    };
    conflicts.extract_if(.., is_settled).map(rule).collect()
}

/// A thing, by its site and its ID or name.
type Thing = (String, Value);

/// The things in which a merge leaves the source's changes out.
#[derive(Default)]
pub struct Tally {
    /// By whether they were deleted, and by their noun and its plural.
    named: BTreeMap<(bool, [String; 2]), BTreeSet<Thing>>,
    /// Rows that are mostly parts of those.
    unnamed: usize,
}

impl Tally {
    pub fn note(&mut self, nouns: [String; 2], is_deleted: bool, thing: Thing) {
        self.named.entry((is_deleted, nouns)).or_default().insert(thing);
    }

    pub fn note_unnamed(&mut self) {
        self.unnamed += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.unnamed == 0
    }

    /// The most numerous come first.
    pub(super) fn sum_up(&self) -> LeftBehind {
        let left = |deleted, [noun, plural]: [&str; 2], count| Left {
            noun: noun.into(),
            plural: plural.into(),
            count,
            deleted,
        };
        let mut all = Vec::new();
        for ((deleted, [noun, plural]), things) in &self.named {
            all.push(left(*deleted, [noun, plural], things.len()));
        }
        if all.is_empty() && self.unnamed > 0 {
            all.push(left(false, ["live-only row", "live-only rows"], self.unnamed));
        }
        all.sort_by_key(|it| (it.deleted, std::cmp::Reverse(it.count)));
        LeftBehind(all)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Left {
    pub noun: String,
    #[serde(skip)]
    plural: String,
    pub count: usize,
    /// It is their deletion that stays behind.
    pub deleted: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LeftBehind(pub Vec<Left>);

impl LeftBehind {
    /// "3 orders and 2 customers stay in promo"
    pub fn sentence(&self, branch: &str) -> Option<String> {
        let phrase = |Left { noun, plural, count, deleted }: &Left| {
            let prefix = if *deleted { "the deletion of " } else { "" };
            format!("{prefix}{count} {}", if *count == 1 { noun } else { plural })
        };
        let (last, others) = self.0.split_last()?;
        let others = Vec::from_iter(others.iter().map(phrase)).join(", ");
        Some(match &*others {
            "" if last.count == 1 || last.deleted => format!("{} stays in {branch}", phrase(last)),
            "" => format!("{} stay in {branch}", phrase(last)),
            _ => format!("{others} and {} stay in {branch}", phrase(last)),
        })
    }
}
