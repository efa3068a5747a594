use forkpress::{Result, workflow};

use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Discard work that no other branch has
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let done = workflow::delete(&context.project_to_change(false)?, &self.name, self.force)?;
        let text = Text::of(format_args!("Deleted {}.", done.branch));
        Report::new(done, text)
    }
}
