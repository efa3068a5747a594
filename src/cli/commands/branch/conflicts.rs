use forkpress::Result;
use forkpress::plan::{Detail, Effect};
use forkpress::project::{Settled, StoredConflict};
use serde_json::json;

use crate::cli::difference::{self, is_one_line};
use crate::cli::text::{BOLD, DIM, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Only those from or into this branch
    branch: Option<String>,
    /// Only those that stopped this run
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
}

/// The JSON form has more.
const SHOWN_DETAILS: usize = 8;
const SHOWN_CHANGES: usize = 20;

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
        } else {
            text.styled(
                DIM,
                "Add `--apply` to the last choice to go on, and `--note TEXT` to say why.",
            );
        }
        Report::new(json!({"conflicts": conflicts}), text)
    }
}

fn describe(text: &mut Text, conflict: &StoredConflict) {
    let StoredConflict { subject, reason, target, details, .. } = conflict;
    let id = conflict.id.unwrap_or_default();
    let source = if conflict.source.starts_with("undo:") { "the undo" } else { &conflict.source };
    let is_finding = conflict.kind.starts_with("plugin-");
    text.labelled(BOLD, format_args!("Conflict {id}: {subject}"), format_args!(": {reason}"));
    for detail in details.iter().take(SHOWN_DETAILS) {
        match (detail.what.as_str(), &detail.source) {
            ("finding", _) if is_finding => {}
            (what, Some(value)) if is_finding && what != "value" => {
                text.line(format_args!(
                    "  {what}: {}",
                    value.split_whitespace().collect::<Vec<_>>().join(" ")
                ));
            }
            _ => compare(text, detail, [source, target]),
        }
    }
    if details.len() > SHOWN_DETAILS {
        text.styled(DIM, "  and more; see `--json`");
    }
    for choice in &conflict.choices {
        let (flag, usual) = match choice.as_str() {
            "value" => (
                "--value-file FILE".into(),
                match conflict.value_kind {
                    Some(kind) => format!("use the bytes in FILE: {}", kind.requirement()),
                    None => "use the bytes in FILE".into(),
                },
            ),
            "both" => ("--choice both".into(), "keep both, one under another ID or slug".into()),
            _ if is_finding => ("--choice accept".into(), "merge all the same".into()),
            side => (
                format!("--choice {side}"),
                format!("as in {}", if side == "source" { source } else { target }),
            ),
        };
        let effect =
            conflict.effects.get(choice).map_or(String::new(), |effect| format!(": {effect}"));
        let mark = if conflict.choice.as_ref() == Some(choice) { " (chosen)" } else { "" };
        text.line(format_args!(
            "  forkpress branch merge-resolve conflict {id} {flag:17}  # {usual}{effect}{mark}"
        ));
        let changes = conflict.changes.get(choice).map_or(&[][..], Vec::as_slice);
        list_changes(text, changes, target);
    }
    text.line("");
}

/// Every change that takes work from the target is shown, however many there are.
fn list_changes(text: &mut Text, changes: &[Effect], target: &str) {
    let mut harmless = 0;
    for effect in changes {
        harmless += usize::from(effect.loses.is_none());
        if effect.loses.is_some() || harmless <= SHOWN_CHANGES {
            text.line(format_args!("      {}", effect.sentence(target)));
        }
    }
    if harmless > SHOWN_CHANGES {
        let more = harmless - SHOWN_CHANGES;
        text.styled(
            DIM,
            format_args!("      and {more} more that take no work from {target}; see `--json`"),
        );
    }
}

/// What comes of a choice, in a dry run.
pub fn describe_settled(text: &mut Text, settled: &Settled, target: &str) {
    text.labelled(BOLD, &settled.subject, format_args!(": the choice `{}`", settled.choice));
    list_changes(text, &settled.changes, target);
    for result in &settled.results {
        match result.value.as_deref() {
            None => drop(text.line(format_args!("  {} will be absent", result.subject))),
            Some(value) => {
                text.line(format_args!("  {} will have, as {}", result.subject, result.what));
                for line in value.lines() {
                    text.line(format_args!("    {line}"));
                }
            }
        }
    }
    text.line("");
}

/// Short values stand one above the other. Of long ones, what each side did to the base is shown.
fn compare(text: &mut Text, detail: &Detail<String>, names: [&str; 2]) {
    let Detail { what, base, source, target } = detail;
    let width = names.iter().map(|name| name.len()).fold("base".len(), usize::max);
    text.styled(DIM, format_args!("  {what}"));
    let is_short = [base, source, target].into_iter().flatten().all(|value| is_one_line(value));
    if let Some(base) = base.as_ref().filter(|_| is_short) {
        text.line(format_args!("    {:width$}  {base}", "base"));
    }
    for (name, value) in names.into_iter().zip([source, target]) {
        let label = format!("    {name:width$}  ");
        match value {
            None if base.is_none() => {}
            None => drop(text.line(format_args!("{label}(deleted)"))),
            Some(value) if is_short => drop(text.line(format_args!("{label}{value}"))),
            _ if value == base => drop(text.line(format_args!("{label}(unchanged)"))),
            Some(value) => difference::show(text, &label, base.as_deref(), value),
        }
    }
}
