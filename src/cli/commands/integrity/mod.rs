//! Audits and repairs.

mod check;
mod repair;

use clap::Subcommand;
use forkpress::Result;

use crate::cli::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
    Check(check::Args),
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
