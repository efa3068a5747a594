use forkpress::project::MAIN;
use forkpress::{Result, workflow};

use crate::cli::text::{DIM, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// 1 to 63 of A-Z, a-z, 0-9, _ and -
    name: String,
    /// The branch to copy
    #[arg(long, default_value = MAIN, value_name = "BRANCH")]
    from: String,
    /// Go on even if its database is a backup or another's
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let created = workflow::create(
            &context.project_to_change(false)?,
            &self.name,
            &self.from,
            self.force,
        )?;
        let mut text = Text::of(format_args!(
            "Created {} from {} at {}",
            self.name, self.from, created.branch.path
        ));
        text.styled(DIM, "Edit it with any tool; `forkpress serve` shows it in a browser.");
        Report::new(created, text)
    }
}
