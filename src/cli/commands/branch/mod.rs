//! The commands under `branch`.

mod conflicts;
mod create;
mod delete;
pub mod diff;
pub mod history;
pub mod list;
pub mod merge;
mod merge_audit;
mod merge_resolve;
pub mod recover_crash;
mod reset;
mod show;
pub mod undo;

use clap::Subcommand;
use forkpress::Result;

use crate::cli::{Context, Report};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Copy a branch to a new folder that can be edited and merged back
    Create(create::Args),
    /// List the branches
    List(list::Args),
    /// Show where a branch's folder and database are
    Show(show::Args),
    /// Show what a branch has changed
    Diff(diff::Args),
    /// Make a branch the same as another is now, keeping its own address and wp-config.php
    Reset(reset::Args),
    /// Delete a branch and its folder
    Delete(delete::Args),
    /// Merge one branch into another: all of it, verified, or none of it
    Merge(merge::Args),
    /// Take a completed merge back out, keeping everything written since
    Undo(undo::Args),
    /// List what has been done to the branches, newest first
    History(history::Args),
    /// Show the open merge conflicts, with the command for each choice
    Conflicts(conflicts::Args),
    #[command(subcommand)]
    MergeResolve(merge_resolve::Command),
    /// Show the records that merges leave
    MergeAudit(merge_audit::Args),
    /// Report an interrupted operation, or settle it. What the site wrote since is kept
    RecoverCrash(recover_crash::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Create(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Show(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::Reset(args) => args.run(context),
            Self::Delete(args) => args.run(context),
            Self::Merge(args) => args.run(context),
            Self::Undo(args) => args.run(context),
            Self::History(args) => args.run(context),
            Self::Conflicts(args) => args.run(context),
            Self::MergeResolve(command) => command.run(context),
            Self::MergeAudit(args) => args.run(context),
            Self::RecoverCrash(args) => args.run(context),
        }
    }
}
