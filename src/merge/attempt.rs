//! What every stage of one try reads, and what it reports.

use std::collections::{BTreeSet, HashSet};

use bstr::BString;

use super::Request;
use super::live::{Flow, Tally};
use super::marks::Mark;
use super::rulings::Rulings;
use super::state::{Mode, State};
use crate::history::Slugs;
use crate::plan::{
    Alias, Conflict, Decision, Judge, Place, Rebuild, Settlement, Side, Sides, Uses,
};
use crate::sqlite::diff::Differ;
use crate::sqlite::{Database, Table};
use crate::tree::Trees;

pub struct Attempt<'a> {
    pub mode: Mode,
    pub independent: bool,
    pub is_partial: bool,
    /// The marks of rows that must not be [streamed](super::streaming). `None` if no row may be.
    pub held: Option<&'a HashSet<Mark>>,
    pub yielder: Side,
    /// The target is the live site.
    pub is_for_main: bool,
    pub flow: Flow,
    pub base: &'a State,
    pub source: &'a State,
    pub target: &'a State,
    pub trees: &'a Trees,
    pub rulings: &'a Rulings<'a>,
    pub slugs: &'a [Slugs],
    pub engine: Judge<'a>,
    names: Sides<&'a str>,
    differs: Sides<Differ<'a>>,
}

#[derive(Default)]
pub struct Findings {
    pub conflicts: Vec<Conflict>,
    /// What needs no person, but does need another try.
    pub aliases: Vec<Alias>,
    pub rulings: Vec<(Place, Side)>,
    /// The reasons for those rulings, which later tries will not find again.
    pub lasting_decisions: Vec<Decision>,
    pub decisions: Vec<Decision>,
    /// Where a rule gives up work of the target's on purpose. See [`Self::waive`].
    pub waived: Vec<Place>,
    /// The paths at which each side has a new file, which only shares its name with the base's.
    pub renewed_files: Sides<BTreeSet<BString>>,
    /// For each conflict that has a choice, the disputed values as this try leaves them.
    pub results: Vec<Vec<Settlement>>,
    /// The source's changes that rules keep from the target.
    pub left: Tally,
    /// The caches that the result must not have, whether or not the target has them yet.
    pub outdated: Vec<Place>,
    /// What is to follow the commit.
    pub rebuilds: BTreeSet<Rebuild>,
}

impl Findings {
    /// Tells the last check that `rule` may remove or overwrite what the target wrote at `place`.
    pub fn waive(&mut self, rule: &str, place: Place) {
        #[cfg(test)]
        if crate::verify::controls::FORGETS_WAIVERS.get() {
            return;
        }
        tracing::trace!(rule, ?place, "the target's work may go");
        self.waived.push(place);
    }
}

impl<'a> Attempt<'a> {
    pub fn new(
        request: &'a Request<'a>,
        rulings: &'a Rulings<'a>,
        [base, source, target]: [&'a State; 3],
    ) -> Self {
        Self {
            mode: request.mode,
            independent: request.independent,
            is_partial: request.is_partial,
            held: None,
            yielder: request.yielder,
            is_for_main: request.setting.destination.is_main,
            flow: match (request.mode, request.yielder) {
                (Mode::Merge, _) if request.setting.destination.is_main => Flow::ToLive,
                (Mode::Merge, Side::Target) => Flow::FromLive,
                _ => Flow::Aside,
            },
            base,
            source,
            target,
            trees: request.setting.trees,
            rulings,
            slugs: &request.slugs,
            engine: request.engine,
            names: request.names,
            // The last check looks at the target's changes again.
            differs: Sides {
                source: Differ::new(&base.database, &source.database),
                target: Differ { is_reused: true, ..Differ::new(&base.database, &target.database) },
            },
        }
    }

    pub fn name(&self, side: Side) -> &str {
        self.names[side]
    }

    pub fn state(&self, side: Side) -> &'a State {
        side.pick(self.source, self.target)
    }

    /// The base, the source and the target.
    pub fn databases(&self) -> [&'a Database; 3] {
        [self.base, self.source, self.target].map(|state| &state.database)
    }

    pub fn sides(&self) -> [&'a Database; 2] {
        [&self.source.database, &self.target.database]
    }

    pub fn definitions(&self, table: &str) -> [Option<&'a Table>; 3] {
        self.databases().map(|database| database.schema.table(table))
    }

    /// Compares the base with one side.
    pub fn differ(&self, side: Side) -> &Differ<'a> {
        &self.differs[side]
    }

    /// "deleted in promo, edited in main"
    pub fn contrast(&self, side: Side, what: &str, other: &str) -> String {
        format!("{what} in {}, {other} in {}", self.name(side), self.name(side.other()))
    }

    /// "deleted in promo, used by `user` in main"
    pub fn uses(&self, side: Side, what: &str, user: String) -> Uses {
        let fate = format!("{what} in {}", self.name(side));
        Uses { fate, users: vec![user], branch: self.name(side.other()).into() }
    }

    /// How the sides came to differ, given which of the three versions exist.
    pub fn disagreement(&self, present: [bool; 3]) -> String {
        match present {
            [_, false, _] => self.contrast(Side::Source, "deleted", "edited"),
            [_, _, false] => self.contrast(Side::Target, "deleted", "edited"),
            [false, ..] => {
                format!("added differently in {} and {}", self.names.source, self.names.target)
            }
            _ => format!("changed differently in {} and {}", self.names.source, self.names.target),
        }
    }
}
