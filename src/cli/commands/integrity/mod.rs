//! Audits and repairs.

mod check;
mod repair;

use clap::Subcommand;
use forkpress::Result;

use crate::cli::{Context, Report};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Look for damage in the sites, the snapshots, the metadata and the ledger
    ///
    /// It blocks neither a site nor a merge. Errors give exit 5, and warnings do not. A branch in which
    /// damage is found is marked as dirty until a full check of it passes.
    Check(check::Args),
    /// Rebuild what is derived, and restore what is damaged from the last verified snapshot
    ///
    /// It keeps each damaged original under .forkpress/saved, says which later writes it cannot bring
    /// back, and ends with a full check.
    Repair(repair::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Check(args) => args.run(context),
            Self::Repair(args) => args.run(context),
        }
    }
}
