//! What `--force` does about a database that was restored: it counts as current from then on.

use super::capture::{Capture, destination, setting};
use super::change::{Change, MergeOptions};
use crate::Result;
use crate::history::{Gains, Vacated};
use crate::merge::{Mode, Outcome, Request};
use crate::project::{MAIN, Operation, Project, Snapshot, reused_ids};

/// Gives each restored one of these branches a snapshot, a witness of its own and fresh bands.
/// That is a run of its own, since the forced one may have nothing to write, or meet a conflict.
pub(super) fn accept(project: &Project, branches: &[&str]) -> Result<()> {
    for name in branches {
        project.refuse_dirty(&project.branch(name)?.name)?;
        let capture = Capture::of(project, name)?;
        if capture.restore(project)?.is_none() {
            continue;
        }
        let home = destination(project, MAIN, &[&capture])?;
        let run = project.metadata()?.new_run(Operation::Repair, None, &capture.branch.name)?;
        let change = Change {
            project,
            run,
            options: MergeOptions::default(),
            source: None,
            part: None,
            annotate: &note_reused_ids,
        };
        change.carry_out(capture, &|now, planning| {
            let request = Request::new(setting(project, &home), Mode::Reset, [now, now, now]);
            Request { bands: planning.bands, ..request }.run()
        })?;
    }
    Ok(())
}

/// Otherwise an edit of a lost row, in another branch, would land on the row that has its ID now.
fn note_reused_ids(result: &mut Snapshot, capture: &Capture, _: &Outcome) -> Result<()> {
    let mut vacated = Vacated::default();
    for (table, new) in reused_ids(&capture.recorded, &capture.state.database)? {
        let last = new.last().copied();
        vacated.add(&table, last, last, &Gains { new, ..Gains::default() });
    }
    result.vacated = vec![vacated];
    Ok(())
}
