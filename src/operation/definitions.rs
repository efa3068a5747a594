//! A server's DDL is outside its transactions, so a run's tables and columns are settled apart from its rows.

use super::Journal;
use crate::Result;
use crate::project::Project;

/// Leaves the target with the definitions from after the run, or else from before it. Returns warnings.
pub fn settle(project: &Project, journal: &Journal, has_rows: bool) -> Result<Vec<String>> {
    let run = &journal.record.run;
    let (Ok([before, after]), Some(_)) = (journal.snapshots(), project.server(&run.target)) else {
        return Ok(Vec::new());
    };
    let [before, after] = [project.stored_database(before)?, project.stored_database(after)?];
    let states = if has_rows { [&after, &before] } else { [&before, &after] };
    project.live_database(&run.target)?.settle_schema(states)
}
