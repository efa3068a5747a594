use forkpress::{Result, workflow};

use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// The branch to take everything from
    #[arg(long, value_name = "BRANCH")]
    from: String,
    /// Discard work that no other branch has, reset main, or take an older backup
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let done = workflow::reset(
            &context.project_to_change(false)?,
            &self.name,
            &self.from,
            self.force,
        )?;
        let text =
            Text::of(format_args!("Reset {} from {} (run {}).", done.branch, self.from, done.run));
        Report::new(done, text)
    }
}
