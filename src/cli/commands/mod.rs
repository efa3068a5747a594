//! One file per command: its arguments, the library call, and its text.

mod completions;
mod config_check;

use clap::Subcommand;
use forkpress::Result;

use super::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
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
            Self::Config(ConfigCommand::Check(args)) => args.run(context),
            Self::Completions(args) => args.run(),
        }
    }
}
