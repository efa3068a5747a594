use clap::ValueEnum;
use forkpress::Result;
use forkpress::plan::Side;
use forkpress::project::Selection;
use forkpress::workflow::{self, MergeOptions, MergeReport, MergeStatus};

use crate::cli::text::{DIM, GOOD, Text, count};
use crate::cli::{Context, Report};

/// Of what a selection came to, the text lists this many things.
const SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// The branch whose work is brought in
    source: String,
    /// The branch to change [default: the one that SOURCE came from]
    #[arg(long, value_name = "TARGET")]
    into: Option<String>,
    /// Merge only this, with what it owns and needs: post:ID, option:NAME, table:NAME, file:GLOB, plugin:SLUG or theme:SLUG
    #[arg(long, value_name = "THING")]
    only: Vec<String>,
    /// Leave this out, with what it owns and what needs it
    #[arg(long, value_name = "THING")]
    except: Vec<String>,
    /// Stop if the source has changed since the dry run that gave this fingerprint
    #[arg(long, value_name = "FINGERPRINT")]
    expect: Option<String>,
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
    /// Go on even if the source has lost most of its data, a database is a backup or another's, or main would be locked for long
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
        report(workflow::merge_selection(
            &context.project_to_change(options.dry_run)?,
            &self.source,
            self.into.as_deref(),
            Selection { only: self.only, except: self.except, expect: self.expect },
            options,
        )?)
    }
}

pub fn report(merge: MergeReport) -> Result<Report> {
    let (source, target, changes) =
        (merge.source.as_deref().unwrap_or_default(), &merge.target, merge.changes);
    let source = &match merge.additions {
        Some(_) => format!("part of {source}"),
        None => source.to_owned(),
    };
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
        (MergeStatus::UpToDate, _) if merge.additions.is_some() => {
            text.line(format_args!("{target} already has that {source}."));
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
    if let Some(left) = merge.left_behind.sentence(merge.source.as_deref().unwrap_or_default()) {
        text.line(format_args!("{left}."));
    }
    if let Some(additions) = &merge.additions {
        for (label, all) in [("Added", &additions.added), ("Also left out", &additions.left_out)] {
            for it in all.iter().take(SHOWN) {
                text.line(format_args!("{label}: {}, which {}", it.subject, it.reason));
            }
            if let more @ 1.. = all.len().saturating_sub(SHOWN) {
                text.line(format_args!("{label}: {more} more, which `--json` lists"));
            }
        }
    }
    if let (Some(fingerprint), MergeStatus::DryRun) = (&merge.fingerprint, merge.status) {
        text.styled(DIM, format_args!("To merge exactly this: --expect {fingerprint}"));
    }
    let error = merge.error();
    Ok(Report::new(merge, text)?.with_error(error))
}
