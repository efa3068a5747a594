use forkpress::Result;
use forkpress::mcp::{Server, Shown};

use super::{OptionalActor, home};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    actor: OptionalActor,
    /// A shell command that `run_verification` may run by name; repeatable
    #[arg(long = "check", value_name = "NAME=COMMAND", value_parser = check)]
    checks: Vec<(String, String)>,
    /// Leave passwords and keys in the values of diffs and conflicts
    #[arg(long)]
    show_secrets: bool,
    /// Leave live-only data and contact details in diffs and conflicts
    #[arg(long)]
    show_personal_data: bool,
}

fn check(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(name, command)| !name.is_empty() && !command.trim().is_empty());
    parts.map(|(name, command)| (name.into(), command.into())).ok_or("expected NAME=COMMAND")
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        crate::cli::signals::stop_at_safe_point()?;
        let shows = Shown { secrets: self.show_secrets, personal_data: self.show_personal_data };
        let server = Server::new(home(context)?, self.checks.into_iter().collect(), shows);
        server.serve_stdio(self.actor.agent.as_deref())?;
        Ok(Report::default())
    }
}
