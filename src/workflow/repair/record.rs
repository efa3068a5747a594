//! What the metadata keeps of a repair.

use std::collections::BTreeMap;

use crate::project::{Band, Branch, BranchChange, Record};

/// A repair takes no snapshot: the branch's head stays, and no damaged state becomes an ancestor.
pub fn of_repair(
    mut record: Record,
    branch: Branch,
    bands: Option<BTreeMap<String, Band>>,
) -> Record {
    let bands = bands.unwrap_or_else(|| branch.bands.clone());
    let after = Branch { witness: Some(record.run.id), bands, ..branch.clone() };
    record.branches.push(BranchChange { before: Some(branch), after: Some(after) });
    record
}
