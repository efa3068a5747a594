//! A row without a key that both sides edited looks like one row gone and two new ones.

use std::collections::{HashMap, HashSet};

use super::attempt::Findings;
use super::rules::Rules;
use crate::plan::{Decision, Place, Sides};
use crate::sqlite::Row;
use crate::sqlite::diff::RowDiff;

/// Where both sides put a new row in the very place of the same old one, and one's edit includes
/// the other's, only that one is kept. Otherwise both are, as no key says that they are one row.
pub fn fold_edits(
    rules: &dyn Rules,
    Sides { source, target }: &mut Sides<RowDiff>,
    findings: &mut Findings,
) {
    let by_rowid = |rows: &[Row]| -> HashMap<i64, Row> {
        rows.iter().filter_map(|row| Some((row.rowid?, row.clone()))).collect()
    };
    if !rules.layout.key.is_empty() || source.removed.is_empty() || target.removed.is_empty() {
        return;
    }
    let (gone, theirs, ours) =
        (by_rowid(&target.removed), by_rowid(&source.added), by_rowid(&target.added));
    let (mut redundant, mut overtaken) = (HashSet::new(), HashSet::new());
    for base in &mut source.removed {
        let twins = base
            .rowid
            .filter(|rowid| gone.contains_key(rowid))
            .and_then(|rowid| theirs.get(&rowid).zip(ours.get(&rowid)));
        let Some((theirs, ours)) = twins.filter(|(theirs, ours)| theirs != ours) else { continue };
        let is_within = |lesser: &Row, greater: &Row| {
            (0..base.cells.len())
                .all(|at| [&*base, greater].iter().any(|row| row.cells[at] == lesser.cells[at]))
        };
        if is_within(theirs, ours) {
            redundant.insert(base.rowid);
        } else if is_within(ours, theirs) {
            // As if the target had left the row alone, and the source had started from the target's.
            overtaken.insert(base.rowid);
            findings.waive("included-edit", Place::Row(rules.name.clone(), rules.identity(ours)));
            base.clone_from(ours);
        } else {
            let decision = Decision::new(
                "kept-both",
                rules.describe(base),
                "the table has no key and both sides replaced this row, so both versions are kept",
            );
            findings.decisions.push(Decision { needs_attention: true, ..decision });
        }
    }
    source.added.retain(|row| !redundant.contains(&row.rowid));
    target.added.retain(|row| !overtaken.contains(&row.rowid));
    target.removed.retain(|row| !overtaken.contains(&row.rowid));
}
