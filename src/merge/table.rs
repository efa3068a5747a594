//! One table on its way through the stages.

use std::collections::BTreeMap;

use super::rules::Rules;
use super::versions::Versions;
use crate::plan::{Action, Place, Sides, Streamed};
use crate::sqlite::diff::RowDiff;
use crate::sqlite::{Table, Value};

pub type TableMerge<'a> = Merging<Box<dyn Rules + 'a>>;

/// By name in lower case: the tables that are merged by row, or taken from the source.
pub type Tables<'a> = BTreeMap<String, TableMerge<'a>>;

/// The stages see the rules as [`Rules`], and an application sees them as its own type.
pub struct Merging<R> {
    /// As it will be, or as it was if it is dropped.
    pub table: Table,
    pub action: Action,
    pub rules: R,
    /// What the sides changed, until that is grouped into `rows`.
    pub diffs: Sides<RowDiff>,
    /// By identity.
    pub rows: BTreeMap<Vec<Value>, Versions>,
    /// What the sides changed that is in neither `diffs` nor `rows`. See [`super::streaming`].
    pub streamed: Sides<Option<Streamed>>,
    pub has_work: bool,
}

impl<R> Merging<R> {
    pub fn place(&self, identity: &[Value]) -> Place {
        Place::Row(self.table.name.to_ascii_lowercase(), identity.into())
    }

    /// The same with other rules, and the rules that it had.
    pub fn swap_rules<N>(self, new: N) -> (Merging<N>, R) {
        let Self { table, action, rules, diffs, rows, streamed, has_work } = self;
        (Merging { table, action, rules: new, diffs, rows, streamed, has_work }, rules)
    }
}
