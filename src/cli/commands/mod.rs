//! One file per command: its arguments, the library call, and its text.

mod branch;
mod completions;
mod config_check;
mod config_install;
mod demo;
mod gc;
mod init;
mod integrity;
mod ledger;
mod man_pages;
mod serve;
mod status;

use clap::Subcommand;
use forkpress::Result;

use super::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Status(status::Args),
    /// Create, compare, merge and review branches
    #[command(subcommand)]
    Branch(branch::Command),
    /// The same as `branch merge`
    Merge(branch::merge::Args),
    /// The same as `branch recover-crash`
    RecoverCrash(branch::recover_crash::Args),
    /// Find damage, and repair it
    #[command(subcommand)]
    Integrity(integrity::Command),
    Gc(gc::Args),
    Serve(serve::Args),
    #[command(flatten)]
    Ledger(ledger::Command),
    /// Work with the config file
    #[command(subcommand)]
    Config(ConfigCommand),
    Completions(completions::Args),
    ManPages(man_pages::Args),
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    Check(config_check::Args),
    Install(config_install::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Demo(args) => args.run(context),
            Self::Init(args) => args.run(context),
            Self::Status(args) => args.run(context),
            Self::Branch(command) => command.run(context),
            Self::Merge(args) => args.run(context),
            Self::RecoverCrash(args) => args.run(context),
            Self::Integrity(command) => command.run(context),
            Self::Gc(args) => args.run(context),
            Self::Serve(args) => args.run(context),
            Self::Ledger(command) => command.run(context),
            Self::Config(ConfigCommand::Check(args)) => args.run(context),
            Self::Config(ConfigCommand::Install(args)) => args.run(context),
            Self::Completions(args) => args.run(),
            Self::ManPages(args) => args.run(context),
        }
    }
}
