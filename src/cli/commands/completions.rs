use clap::CommandFactory;
use clap_complete::Shell;
use forkpress::Result;
use serde_json::json;

use crate::cli::text::Text;
use crate::cli::{Cli, Report};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<Report> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "forkpress", &mut script);
        let script = String::from_utf8_lossy(&script).into_owned();
        Report::new(
            json!({"shell": self.shell.to_string(), "script": script}),
            Text::trusted(script),
        )
    }
}
