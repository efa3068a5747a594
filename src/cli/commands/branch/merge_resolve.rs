use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use forkpress::plan::{Choice, Side};
use forkpress::{Result, durable, workflow};
use serde_json::json;

use crate::cli::text::{DIM, Text};
use crate::cli::{Context, Report};

/// A choice is stored as JSON, at up to four bytes a byte, in a cell of at most 1 GB.
const MAX_VALUE_BYTES: u64 = 240_000_000;

/// Record a choice for a merge conflict
#[derive(Subcommand)]
pub enum Command {
    /// Settle one conflict. The choice holds until one of its three values changes
    Conflict(Args),
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("answer").required(true)))]
pub struct Args {
    id: i64,
    #[arg(long, group = "answer")]
    choice: Option<Answer>,
    /// A file with the exact bytes to use
    #[arg(long, group = "answer", value_name = "FILE")]
    value_file: Option<PathBuf>,
    /// Why, for the record
    #[arg(long)]
    note: Option<String>,
    /// Then run the merge again
    #[arg(long)]
    apply: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Answer {
    /// Also `accept`, for a validator's finding
    #[value(alias = "accept")]
    Source,
    Target,
    Both,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        let Self::Conflict(args) = self;
        let choice = match args.choice {
            Some(Answer::Source) => Choice::Side(Side::Source),
            Some(Answer::Target) => Choice::Side(Side::Target),
            Some(Answer::Both) => Choice::Both,
            None => {
                let path = context.directory.join(args.value_file.unwrap_or_default());
                Choice::Value(durable::read_at_most(&path, MAX_VALUE_BYTES)?.into())
            }
        };
        let (project, name) = (context.project_to_change(false)?, choice.name());
        let conflict = workflow::resolve(&project, args.id, choice, args.note)?;
        if args.apply {
            return super::merge::report(workflow::retry(&project, &conflict)?);
        }
        let mut text = Text::of(format_args!(
            "Recorded `{name}` for conflict {}: {}",
            args.id, conflict.subject
        ));
        text.styled(DIM, "It takes effect when the merge is run again, as `--apply` does.");
        Report::new(json!({"conflict": conflict}), text)
    }
}
