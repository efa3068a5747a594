use clap::ValueEnum;
use forkpress::project::{Operation, Project, Run};
use forkpress::{Code, Error, Result, operation, workflow};
use serde_json::json;

use super::{history, recover_crash};
use crate::cli::text::{Text, time};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Only this run's
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    #[arg(long, default_value = "runs")]
    records: Records,
}

#[derive(Clone, Copy, ValueEnum)]
enum Records {
    /// Merges and undos, newest first
    Runs,
    /// What was settled, and why
    Decisions,
    /// Open and closed conflicts
    Conflicts,
    /// The choices that people recorded
    Resolutions,
    /// Failed runs that could not take themselves back
    RollbackFailures,
    /// Interrupted runs that are pending
    CrashRecovery,
}

impl Args {
    fn includes(&self, run: i64) -> bool {
        self.run.is_none_or(|wanted| wanted == run)
    }

    fn runs(&self, project: &Project) -> Result<Vec<Run>> {
        let mut runs = workflow::runs(project)?;
        runs.retain(|run| {
            self.run.map_or(matches!(run.operation, Operation::Merge | Operation::Undo), |id| {
                id == run.id
            })
        });
        match self.run.filter(|_| runs.is_empty()) {
            Some(id) => Err(Error::failed(Code::NotFound, format!("there is no run {id}"))
                .hint("see `forkpress branch history`")),
            None => Ok(runs),
        }
    }

    pub fn run(self, context: &Context) -> Result<Report> {
        let project = &context.project_to_read()?;
        let conflicts = || {
            project
                .metadata()?
                .conflicts(self.runs(project)?.first().filter(|_| self.run.is_some()))
        };
        let mut text = Text::default();
        let data = match self.records {
            Records::Runs => {
                let runs = self.runs(project)?;
                text = history::table(&runs);
                json!({"runs": runs})
            }
            Records::Decisions => {
                let mut decisions = Vec::new();
                for run in self.runs(project)? {
                    decisions.extend(
                        project
                            .metadata()?
                            .decisions(run.id)?
                            .into_iter()
                            .map(|decision| (run.id, decision)),
                    );
                }
                let rows = decisions.iter().map(|(run, d)| {
                    [run.to_string(), d.rule.clone(), format!("{}: {}", d.subject, d.explanation)]
                });
                text.table(["RUN", "RULE", "DECISION"], rows);
                let items = decisions.iter().map(|(run, d)| json!({"run": run, "rule": d.rule, "subject": d.subject, "explanation": d.explanation}));
                json!({"decisions": items.collect::<Vec<_>>()})
            }
            Records::Conflicts => {
                let conflicts = conflicts()?;
                let rows = conflicts.iter().map(|c| {
                    let state =
                        c.choice.clone().unwrap_or(if c.open { "open" } else { "closed" }.into());
                    [
                        c.id.unwrap_or_default().to_string(),
                        state,
                        c.kind.clone(),
                        format!("{}: {}", c.subject, c.reason),
                    ]
                });
                text.table(["ID", "STATE", "TYPE", "CONFLICT"], rows);
                json!({"conflicts": conflicts})
            }
            Records::Resolutions => {
                let (conflicts, mut resolutions) =
                    (conflicts()?, project.metadata()?.resolutions()?);
                resolutions.retain(|r| {
                    self.run.is_none()
                        || conflicts.iter().any(|conflict| conflict.id == Some(r.conflict))
                });
                let rows = resolutions.iter().map(|r| {
                    [
                        r.conflict.to_string(),
                        time(r.at),
                        r.choice.name().into(),
                        r.note.clone().unwrap_or_default(),
                    ]
                });
                text.table(["CONFLICT", "WHEN", "CHOICE", "NOTE"], rows);
                let items = resolutions.iter().map(|r| json!({"conflict": r.conflict, "choice": r.choice.name(), "note": r.note, "at": r.at}));
                json!({"resolutions": items.collect::<Vec<_>>()})
            }
            Records::RollbackFailures => {
                let mut failures = operation::rollback_failures(project)?;
                failures.retain(|failure| self.includes(failure.run));
                let rows = failures
                    .iter()
                    .map(|f| [f.run.to_string(), time(f.at), f.cause.clone(), f.error.clone()]);
                text.table(["RUN", "WHEN", "CAUSE", "THEN"], rows);
                json!({"rollback_failures": failures})
            }
            Records::CrashRecovery => {
                let mut pending = operation::pending(project)?;
                pending.retain(|pending| self.includes(pending.run));
                recover_crash::table(&mut text, &pending);
                json!({"crash_recovery": pending, "pending": pending})
            }
        };
        Report::new(data, text)
    }
}
