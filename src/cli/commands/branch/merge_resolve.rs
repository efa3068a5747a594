use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use forkpress::plan::{Choice, Side};
use forkpress::project::StoredConflict;
use forkpress::{Code, Error, Result, durable, workflow};
use serde_json::json;

use crate::cli::text::{DIM, Text};
use crate::cli::{Context, Report};

/// A choice is stored as JSON, at up to four bytes a byte, in a cell of at most 1 GB.
const MAX_VALUE_BYTES: u64 = 240_000_000;

/// Record a choice for a merge conflict
#[derive(Subcommand)]
#[command(subcommand_value_name = "conflict ID")]
pub enum Command {
    /// Settle one conflict. The choice holds until one of its three values changes
    Conflict(Args),
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("answer").required(true)))]
pub struct Args {
    /// As `branch conflicts` shows it
    id: i64,
    /// The side to take, or both things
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
        let mut warnings = Vec::new();
        if let (Choice::Value(bytes), Some(conflict)) =
            (&choice, project.metadata()?.conflict(args.id)?)
        {
            warnings.extend(check_saving(&conflict, bytes)?);
        }
        let conflict = workflow::resolve(&project, args.id, choice, args.note)?;
        if args.apply {
            let mut merge = workflow::retry(&project, &conflict)?;
            merge.warnings.extend(warnings);
            return super::merge::report(merge);
        }
        let mut text = Text::of(format_args!(
            "Recorded `{name}` for conflict {}: {}",
            args.id, conflict.subject
        ));
        text.styled(DIM, "It takes effect when the merge is run again, as `--apply` does.");
        Report::new(json!({"conflict": conflict, "warnings": warnings}), text)
    }
}

/// Looks for what editors and shells add unasked, and that neither side has. A byte-order mark
/// would spoil a cell or a PHP file. The rest may be meant, and gets a warning.
fn check_saving(conflict: &StoredConflict, bytes: &[u8]) -> Result<Option<String>> {
    let sides = conflict.details.iter().flat_map(|detail| [&detail.source, &detail.target]);
    let is_new = |marks: &[char]| !sides.clone().flatten().any(|side| side.contains(marks));
    let is_cell = !conflict.key.starts_with("file:");
    let encoding = match bytes {
        [0xef, 0xbb, 0xbf, ..] => Some("UTF-8"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some("UTF-16"),
        _ => None,
    };
    if let Some(encoding) = encoding
        && (is_cell || conflict.key.ends_with(".php"))
        && is_new(&['\u{feff}', '\u{fffd}'])
    {
        let message = format!("the value file starts with a {encoding} byte-order mark");
        return Err(Error::failed(Code::InvalidInput, message).hint("save it as UTF-8 without one"));
    }
    let oddity = match bytes {
        [.., b'\n'] if is_cell && is_new(&['\n']) => "ends in a line break",
        _ if is_cell && str::from_utf8(bytes).is_err() && is_new(&['\u{fffd}']) => "is not UTF-8",
        _ => return Ok(None),
    };
    Ok(Some(format!("the value file {oddity}, unlike both sides; it is used byte for byte")))
}
