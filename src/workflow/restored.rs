//! What `--force` does about a database that was restored: it counts as current from then on.

use super::capture::{Capture, destination, setting};
use super::change::{Change, MergeOptions};
use crate::Result;
use crate::merge::{Mode, Request};
use crate::project::{Operation, Project};

/// Gives each restored one of these branches a snapshot, a witness of its own and fresh bands.
/// That is a run of its own, since the forced one may have nothing to write, or meet a conflict.
pub(super) fn accept(project: &Project, branches: &[&str]) -> Result<()> {
    for name in branches {
        project.refuse_dirty(&project.branch(name)?.name)?;
        let capture = Capture::of(project, name)?;
        if capture.restore(project)?.is_none() {
            continue;
        }
        let home = destination(project, crate::project::MAIN, &[&capture])?;
        let run = project.metadata()?.new_run(Operation::Repair, None, &capture.branch.name)?;
        let change = Change {
            project,
            run,
            options: MergeOptions::default(),
            source: None,
            part: None,
            annotate: &|_, _, _| Ok(()),
        };
        change.carry_out(capture, &|now, planning| {
            let request = Request::new(setting(project, &home), Mode::Reset, [now, now, now]);
            Request { bands: planning.bands, ..request }.run()
        })?;
    }
    Ok(())
}
