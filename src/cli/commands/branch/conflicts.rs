use forkpress::Result;
use forkpress::plan::Detail;
use forkpress::project::StoredConflict;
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
            "value" => ("--value-file FILE".into(), "use the bytes in FILE".into()),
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
