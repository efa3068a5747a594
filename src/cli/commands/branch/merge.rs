use clap::ValueEnum;
use forkpress::Result;
use forkpress::plan::Side;
use forkpress::workflow::{self, MergeOptions, MergeReport, MergeStatus};

use crate::cli::text::{DIM, GOOD, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The branch whose work is brought in
    source: String,
    /// The branch to change
    #[arg(long, value_name = "TARGET")]
    into: String,
    #[command(flatten)]
    planning: Planning,
}

#[derive(clap::Args)]
pub struct Planning {
    /// Plan and check everything, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The side that wins each conflict. Two different rows with one ID or slug are both kept
    #[arg(long, value_name = "SIDE")]
    on_conflict: Option<Winner>,
    /// Go on even if the source has lost most of its data, or a database is a backup or another's
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Winner {
    Source,
    Target,
}

impl Planning {
    pub fn options(&self) -> MergeOptions {
        let on_conflict = self.on_conflict.map(|winner| match winner {
            Winner::Source => Side::Source,
            Winner::Target => Side::Target,
        });
        MergeOptions { dry_run: self.dry_run, on_conflict, force: self.force }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let options = self.planning.options();
        report(workflow::merge(
            &context.project_to_change(options.dry_run)?,
            &self.source,
            &self.into,
            options,
        )?)
    }
}

pub fn report(merge: MergeReport) -> Result<Report> {
    let (source, target, changes) =
        (merge.source.as_deref().unwrap_or_default(), &merge.target, merge.changes);
    let (done, to_do) = match merge.undoes {
        Some(run) => (
            format!("Took run {run} back out of {target}"),
            format!("take run {run} back out of {target}"),
        ),
        None => (format!("Merged {source} into {target}"), format!("merge {source} into {target}")),
    };
    let mut text = Text::default();
    for settled in &merge.settled {
        super::conflicts::describe_settled(&mut text, settled, target);
    }
    match (merge.status, merge.run) {
        (MergeStatus::Conflicts, _) => {
            let row = |c: &forkpress::project::StoredConflict| {
                [
                    c.run.and(c.id).map_or("-".into(), |id| id.to_string()),
                    c.kind.clone(),
                    format!("{}: {}", c.subject, c.reason),
                ]
            };
            text.table(["ID", "TYPE", "CONFLICT"], merge.conflicts.iter().map(row));
        }
        (MergeStatus::UpToDate, _) => {
            text.line(format_args!("{target} already has all of {source}'s work."));
        }
        (_, None) => {
            text.line(format_args!("Would {to_do}: {changes}."));
        }
        (_, Some(run)) => {
            text.labelled(GOOD, done, format_args!(" (run {run}): {changes}, verified."));
            if merge.decisions + merge.resolved > 0 {
                let settled = count(merge.decisions + merge.resolved, "decision");
                text.styled(
                    DIM,
                    format_args!(
                        "{settled}: forkpress branch merge-audit --run {run} --records decisions"
                    ),
                );
            }
        }
    }
    let error = merge.error();
    Ok(Report::new(merge, text)?.with_error(error))
}
