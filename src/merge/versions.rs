//! The rows that share one identity: in the base, on each side, and in the result.

use std::collections::{BTreeMap, HashMap};

use bstr::BString;

use crate::plan::{RowChange, Side, Sides};
use crate::sqlite::diff::RowDiff;
use crate::sqlite::{Layout, Row, Value};

/// Rows that neither side touched are left out of all four.
#[derive(Default)]
pub struct Versions {
    pub base: Vec<Row>,
    pub source: Vec<Row>,
    pub target: Vec<Row>,
    pub result: Vec<Row>,
    /// Both sides made this row, and it is known to be the same thing.
    pub twins: bool,
}

impl Versions {
    pub fn side(&self, side: Side) -> &[Row] {
        side.pick(&self.source, &self.target)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.target.iter().chain(&self.source).chain(&self.base)
    }

    pub fn is_changed_by(&self, side: Side) -> bool {
        self.side(side) != self.base
    }

    /// The row that `side` added, if the base has none.
    pub fn added_by(&self, side: Side) -> Option<&Row> {
        self.side(side).first().filter(|_| self.base.is_empty())
    }

    /// From the target's rows to the result's.
    pub fn changes(&self, layout: &Layout) -> Vec<RowChange> {
        if self.result == self.target {
            return Vec::new();
        }
        if self.result.len() <= 1 && self.target.len() <= 1 {
            return vec![RowChange {
                before: self.target.first().cloned(),
                after: self.result.first().cloned(),
            }];
        }
        let RowDiff { removed, added } =
            RowDiff::cancelled(self.target.clone(), self.result.clone());
        let mut changes: Vec<_> =
            removed.into_iter().map(|row| RowChange { before: Some(row), after: None }).collect();
        let keys = changes
            .iter()
            .enumerate()
            .filter_map(|(at, row)| Some((layout.key_of(&row.before.as_ref()?.cells)?, at)));
        let mut positions: HashMap<_, _> = keys.collect();
        for row in added {
            match layout.key_of(&row.cells).and_then(|key| positions.remove(&key)) {
                Some(at) => changes[at].after = Some(row),
                None => changes.push(RowChange { before: None, after: Some(row) }),
            }
        }
        changes
    }
}

fn without(rows: &[Row], others: &[Row]) -> Vec<Row> {
    if others.is_empty() {
        rows.into()
    } else {
        RowDiff::cancelled(rows.to_vec(), others.to_vec()).removed
    }
}

/// Groups what the source and the target changed.
pub fn group(
    diffs: Sides<RowDiff>,
    identity: impl Fn(&Row) -> Vec<Value>,
) -> BTreeMap<Vec<Value>, Versions> {
    let mut groups = BTreeMap::<_, Sides<RowDiff>>::new();
    for (side, diff) in [(Side::Source, diffs.source), (Side::Target, diffs.target)] {
        for (rows, is_added) in [(diff.removed, false), (diff.added, true)] {
            for row in rows {
                let group = &mut groups.entry(identity(&row)).or_default()[side];
                let rows = if is_added { &mut group.added } else { &mut group.removed };
                // Nearly every list ends with one row, and a plain `push` makes room for four.
                if rows.is_empty() { *rows = vec![row] } else { rows.push(row) }
            }
        }
    }
    let versions = |Sides { source, target }: Sides<RowDiff>| {
        let kept_by_source = without(&target.removed, &source.removed);
        let kept_by_target = without(&source.removed, &target.removed);
        let mut versions = [
            [source.removed, kept_by_source.clone()].concat(),
            [source.added, kept_by_source].concat(),
            [target.added, kept_by_target].concat(),
        ];
        versions.iter_mut().for_each(|rows| rows.sort_by(|a, b| a.cells.cmp(&b.cells)));
        let [base, source, target] = versions;
        Versions { base, source, target, ..Versions::default() }
    };
    groups.into_iter().map(|(identity, diffs)| (identity, versions(diffs))).collect()
}

/// One line for each cell that is not NULL.
pub fn show(layout: &Layout, rows: &[Row]) -> Option<BString> {
    let line =
        |(name, value): (&str, &Value)| [name.as_bytes(), b": ", &value.bytes(), b"\n"].concat();
    let cells = rows.iter().flat_map(|row| layout.names().zip(&row.cells));
    let lines = cells.filter(|(_, value)| **value != Value::Null).flat_map(line);
    (!rows.is_empty()).then(|| lines.collect())
}
