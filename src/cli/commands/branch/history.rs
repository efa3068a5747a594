use forkpress::project::{Operation, Run, Status, name_of};
use forkpress::{Result, workflow};
use serde_json::json;

use crate::cli::text::{Text, time};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Only runs from or into this branch
    branch: Option<String>,
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: usize,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut runs = workflow::runs(&context.project_to_read()?)?;
        if let Some(name) = &self.branch {
            runs.retain(|run| {
                run.source
                    .iter()
                    .chain([&run.target])
                    .any(|branch| branch.eq_ignore_ascii_case(name))
            });
        }
        let total = runs.len();
        runs.truncate(self.limit);
        Report::new(json!({"runs": runs, "total": total}), table(&runs))
    }
}

pub fn table(runs: &[Run]) -> Text {
    let row = |run: &Run| {
        let (source, target) = (run.source.as_deref().unwrap_or_default(), &run.target);
        let what = match run.operation {
            Operation::Merge if run.selection.is_partial() => {
                format!("merge part of {source} into {target}")
            }
            Operation::Merge => format!("merge {source} into {target}"),
            Operation::Undo => format!("undo run {} in {target}", run.undoes.unwrap_or_default()),
            Operation::Create if let Some(at) = run.at => format!("create {target} at run {at}"),
            Operation::Create | Operation::Reset => {
                format!("{} {target} from {source}", name_of(run.operation))
            }
            operation => format!("{} {target}", name_of(operation)),
        };
        let wrote = run.status == Status::Completed && run.before.is_some();
        let outcome = run
            .error
            .clone()
            .unwrap_or_else(|| if wrote { run.changes.to_string() } else { String::new() });
        [run.id.to_string(), time(run.started_at), what, name_of(run.status), outcome]
    };
    let mut text = Text::default();
    text.table(["RUN", "WHEN", "WHAT", "STATUS", ""], runs.iter().map(row));
    text
}
