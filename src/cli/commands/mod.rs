//! One file per command: its arguments, the library call, and its text.
//!
//! Each list of commands is deferred, since to build every argument of every command takes a tenth
//! of a short call. So a command's description is on its variant; on its `Args`, no list would show it.

mod branch;
mod completions;
mod config_check;
mod config_install;
mod demo;
mod doctor;
mod flush;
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
#[command(defer = true)]
pub enum Command {
    /// Branch, edit, crash, recover and merge a small site, before your eyes
    Demo(demo::Args),
    /// Make a project here, for a live site or for a copy of one
    Init(init::Args),
    /// Show the branches, anything that needs attention, and who is working on what
    Status(status::Args),
    /// Show where the site keeps its things, its caches, and what needs doing
    Doctor(doctor::Args),
    /// Create, compare, merge and review branches
    Branch(Group<branch::Command>),
    /// The same as `branch merge`
    Merge(branch::merge::Args),
    /// The same as `branch diff`
    Diff(branch::diff::Args),
    /// The same as `branch undo`
    Undo(branch::undo::Args),
    /// The same as `branch history`
    Log(branch::history::Args),
    /// The same as `branch recover-crash`
    RecoverCrash(branch::recover_crash::Args),
    /// Empty a site's object cache and page caches, and do any flush that is due
    Flush(flush::Args),
    /// Find damage, and repair it
    Integrity(Group<integrity::Command>),
    /// Free the space of snapshots that no merge, undo or recovery can need
    Gc(gc::Args),
    /// Serve Git, a preview of each branch, and the review page
    Serve(serve::Args),
    #[command(flatten)]
    Ledger(ledger::Command),
    /// Work with the config file
    Config(Group<ConfigCommand>),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write a manual page for each command
    ManPages(man_pages::Args),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ConfigCommand {
    /// Check a config file, and show its values with the defaults filled in
    Check(config_check::Args),
    /// Check a file and make it the project's config, keeping the old one as config.toml.previous
    Install(config_install::Args),
}

// Commands under a common word. As arguments, they can be deferred too.
#[derive(clap::Args)]
pub struct Group<Command: Subcommand> {
    #[command(subcommand)]
    command: Command,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Demo(args) => args.run(context),
            Self::Init(args) => args.run(context),
            Self::Status(args) => args.run(context),
            Self::Branch(group) => group.command.run(context),
            Self::Merge(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::Undo(args) => args.run(context),
            Self::Log(args) => args.run(context),
            Self::RecoverCrash(args) => args.run(context),
            Self::Integrity(group) => group.command.run(context),
            Self::Doctor(args) => args.run(context),
            Self::Flush(args) => args.run(context),
            Self::Gc(args) => args.run(context),
            Self::Serve(args) => args.run(context),
            Self::Ledger(command) => command.run(context),
            Self::Config(group) => match group.command {
                ConfigCommand::Check(args) => args.run(context),
                ConfigCommand::Install(args) => args.run(context),
            },
            Self::Completions(args) => args.run(),
            Self::ManPages(args) => args.run(context),
        }
    }
}
