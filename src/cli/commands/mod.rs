//! One file per command: its arguments, the library call, and its text.

mod completions;
mod config_check;
mod ledger;

use clap::Subcommand;
use forkpress::Result;

use super::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Ledger(ledger::Command),
    /// Work with the config file
    #[command(subcommand)]
    Config(ConfigCommand),
    Completions(completions::Args),
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    Check(config_check::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Ledger(command) => command.run(context),
            Self::Config(ConfigCommand::Check(args)) => args.run(context),
            Self::Completions(args) => args.run(),
        }
    }
}
