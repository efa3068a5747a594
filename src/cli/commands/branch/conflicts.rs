use forkpress::Result;
use forkpress::plan::Detail;
use forkpress::project::StoredConflict;
use serde_json::json;

use crate::cli::text::{BOLD, DIM, Text};
use crate::cli::{Context, Report};

/// Show the open merge conflicts, with the command for each choice
#[derive(clap::Args)]
pub struct Args {
    /// Only those from or into this branch
    branch: Option<String>,
    /// Only those that stopped this run
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut conflicts = context.project_to_read()?.metadata()?.open_conflicts()?;
        conflicts.retain(|conflict| {
            let involves = |name: &String| {
                [&conflict.source, &conflict.target]
                    .iter()
                    .any(|own| own.eq_ignore_ascii_case(name))
            };
            self.branch.as_ref().is_none_or(involves)
                && self.run.is_none_or(|run| conflict.run == Some(run))
        });
        let mut text = Text::default();
        conflicts.iter().for_each(|conflict| describe(&mut text, conflict));
        if conflicts.is_empty() {
            text.line("No open conflicts.");
        }
        Report::new(json!({"conflicts": conflicts}), text)
    }
}

fn describe(text: &mut Text, conflict: &StoredConflict) {
    let StoredConflict { subject, reason, source, target, .. } = conflict;
    let id = conflict.id.unwrap_or_default();
    text.labelled(BOLD, format_args!("Conflict {id}: {subject}"), format_args!(": {reason}"));
    for Detail { what, base, source: theirs, target: ours } in &conflict.details {
        for (side, name, value) in [("source", source, theirs), ("target", target, ours)] {
            let note = match (base, value) {
                (None, None) => continue,
                (_, None) => "deleted".into(),
                _ if base == value => "as in the base".into(),
                _ => format!("from the {}", if base.is_some() { "base" } else { "start" }),
            };
            text.styled(DIM, format_args!("  {what}, {side} ({name}), {note}:"));
            if let Some(value) = value {
                text.difference("    ", base.as_deref().unwrap_or_default(), value);
            }
        }
    }
    for choice in &conflict.choices {
        let (flag, effect) = match choice.as_str() {
            "value" => ("--value-file FILE".into(), "use the bytes in FILE".into()),
            "both" => ("--choice both".into(), format!("keep both, renaming {source}'s")),
            side => (
                format!("--choice {side}"),
                format!("as in {}", if side == "source" { source } else { target }),
            ),
        };
        let mark = if conflict.choice.as_ref() == Some(choice) { " (chosen)" } else { "" };
        text.line(format_args!(
            "  forkpress branch merge-resolve conflict {id} {flag:17}  # {effect}{mark}"
        ));
    }
    text.line("");
}
