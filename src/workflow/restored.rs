//! What `--force` does about a database that was restored: it counts as current from then on.

use std::collections::BTreeSet;

use super::capture::{Capture, destination, setting};
use super::change::{Change, MergeOptions};
use crate::Result;
use crate::merge::{Mode, Request};
use crate::project::{IdRanges, MAIN, Operation, Project, Vacated, reused_ids};

/// Gives each restored one of these branches a snapshot, a witness of its own and fresh bands, and
/// returns them as they then are. That is a run of its own, since the forced one may have nothing to
/// write, or meet a conflict.
pub(super) fn accept<const N: usize>(
    project: &Project,
    capture: impl Fn() -> Result<[Capture; N]>,
) -> Result<[Capture; N]> {
    let captures = capture()?;
    let mut restored = Vec::new();
    for capture in &captures {
        restored.extend(capture.restore(project)?.map(|_| capture.branch.name.clone()));
    }
    if restored.is_empty() {
        return Ok(captures);
    }
    drop(captures);
    for name in restored {
        let capture = Capture::of(project, &name)?;
        let home = destination(project, MAIN, &[&capture])?;
        let run = project.metadata()?.new_run(Operation::Repair, None, &capture.branch.name)?;
        let setting = setting(project, &home);
        let change = Change {
            project,
            setting,
            run,
            options: MergeOptions::default(),
            source: None,
            part: None,
            vacated: vec![vacated_ids(&capture)?],
        };
        change.carry_out(capture, &|now, planning| {
            let request = Request::new(setting, Mode::Reset, [now, now, now]);
            Request { bands: planning.bands, ..request }.run()
        })?;
    }
    capture()
}

pub(super) fn accept_one(project: &Project, name: &str) -> Result<Capture> {
    project.refuse_dirty(&project.branch(name)?.name)?;
    accept(project, || Ok([Capture::of(project, name)?])).map(|[capture]| capture)
}

/// Otherwise an edit of a lost row, in another branch, would land on the row that has its ID now.
fn vacated_ids(capture: &Capture) -> Result<Vacated> {
    let reused = reused_ids(&capture.recorded, &capture.state.database)?.into_iter();
    let ranges =
        |ids: BTreeSet<i64>| IdRanges { vacated: ids.into_iter().map(|id| (id, id)).collect() };
    Ok(reused.map(|(table, ids)| (table, ranges(ids))).collect())
}
