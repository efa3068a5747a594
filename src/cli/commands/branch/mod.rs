//! The commands under `branch`.

mod conflicts;
mod create;
mod delete;
mod diff;
mod history;
pub mod list;
pub mod merge;
mod merge_audit;
mod merge_resolve;
pub mod recover_crash;
mod reset;
mod show;
mod undo;

use clap::Subcommand;
use forkpress::Result;

use crate::cli::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
    Create(create::Args),
    List(list::Args),
    Show(show::Args),
    Diff(diff::Args),
    Reset(reset::Args),
    Delete(delete::Args),
    Merge(merge::Args),
    Undo(undo::Args),
    History(history::Args),
    Conflicts(conflicts::Args),
    #[command(subcommand)]
    MergeResolve(merge_resolve::Command),
    MergeAudit(merge_audit::Args),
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
