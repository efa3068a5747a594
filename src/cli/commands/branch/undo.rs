use forkpress::{Result, workflow};

use super::merge::{Planning, report};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The merge's run [default: the latest]
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    #[command(flatten)]
    planning: Planning,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        report(workflow::undo(
            &context.project_to_change(self.planning.dry_run)?,
            self.run,
            self.planning.options(),
        )?)
    }
}
