use forkpress::{Result, workflow};

use super::merge::{Planning, report};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The branch whose latest merge to take back [default: main]
    branch: Option<String>,
    /// The run to take back instead: a merge, or an undo to redo its merge
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    #[command(flatten)]
    planning: Planning,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        report(workflow::undo(
            &context.project_to_change(self.planning.dry_run)?,
            self.branch.as_deref(),
            self.run,
            self.planning.options(),
        )?)
    }
}
