use forkpress::{Result, workflow};
use indicatif::HumanBytes;

use crate::cli::text::{Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be freed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let report = workflow::gc(&context.project_to_change(self.dry_run)?, self.dry_run)?;
        let text = Text::of(format_args!(
            "{} {}, dropping {} and keeping {}.",
            if self.dry_run { "Would free" } else { "Freed" },
            HumanBytes(report.bytes_freed),
            count(report.snapshots_dropped, "snapshot"),
            report.snapshots_kept,
        ));
        Report::new(report, text)
    }
}
