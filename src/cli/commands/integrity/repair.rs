use forkpress::Result;
use forkpress::audit::{self, Depth};
use forkpress::workflow::{self, RepairReport};

use super::check;
use crate::cli::text::{BOLD, DIM, GOOD, NOTICE, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be done and what would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let dry_run = self.dry_run;
        let report = match context.find_layout()? {
            Some(layout) => workflow::repair(&layout, dry_run)?,
            // Nothing in a ledger is derived, so there is only the check.
            None => {
                let check = Some(check::check(context, None, Depth::Full)?);
                RepairReport { dry_run, repairs: Vec::new(), warnings: Vec::new(), check }
            }
        };
        let mut text = Text::default();
        for repair in &report.repairs {
            let line = format_args!("{}: {}", repair.subject, repair.message);
            text.labelled(GOOD, if dry_run { "to do: " } else { "done: " }, line);
            for lost in &repair.lost {
                text.labelled(NOTICE, "  cannot bring back: ", lost);
            }
            if let Some(original) = &repair.original {
                text.labelled(DIM, "  the original is in ", original);
            }
        }
        match (report.repairs.len(), dry_run) {
            (0, _) => text.styled(BOLD, "There is nothing that a repair can mend."),
            (number, true) => {
                text.styled(BOLD, format_args!("Would make {}.", count(number, "repair")))
            }
            (number, false) => text.styled(BOLD, format_args!("Made {}.", count(number, "repair"))),
        };
        report.check.iter().for_each(|checked| check::describe(&mut text, checked));
        let error = report.check.as_ref().and_then(audit::Report::error);
        Ok(Report::new(report, text)?.with_error(error))
    }
}
