use std::path::PathBuf;

use forkpress::project::not_initialized;
use forkpress::{Result, workflow};
use serde_json::json;

use crate::cli::context::become_owner_of;
use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let config = workflow::NewConfig::read(&context.directory.join(self.file))?;
        let path = forkpress::ledger::Home::config_path(&context.directory, become_owner_of)?
            .ok_or_else(not_initialized)?;
        let changed = config.install(&path, context.find_layout()?.as_ref())?;
        let outcome = if changed { "was replaced" } else { "is up to date" };
        let text = Text::of(format_args!("{} {outcome}.", path.display()));
        Report::new(json!({"path": path.to_string_lossy(), "changed": changed}), text)
    }
}
