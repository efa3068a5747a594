use forkpress::operation::{self, Pending, Recovery};
use forkpress::project::{Status, name_of};
use forkpress::{Code, Error, Result};
use serde_json::json;

use crate::cli::text::{GOOD, NOTICE, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("way").multiple(true)))]
pub struct Args {
    /// Only this run
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    /// Take the run's rows back out
    #[arg(long, group = "way")]
    restore_target_db: bool,
    /// Take the run's files back out
    #[arg(long, group = "way")]
    restore_files: bool,
    /// Complete the run
    #[arg(long, group = "way", conflicts_with_all = ["restore_target_db", "restore_files", "auto"])]
    finish: bool,
    /// Complete the run if its database commit happened, and take it back if not
    #[arg(long, group = "way", conflicts_with_all = ["restore_target_db", "restore_files"])]
    auto: bool,
    /// Where later writes overlap the run, keep them and save what is skipped. Alone, implies --auto
    #[arg(long)]
    keep_live: bool,
    /// Give up on a run whose journal or target is lost, leaving the target as it is
    #[arg(long, requires = "run", conflicts_with_all = ["way", "keep_live"])]
    abandon: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let Self {
            run, restore_target_db: restore_database, restore_files, finish, keep_live, ..
        } = self;
        let is_directed = restore_database || restore_files || finish;
        let auto = self.auto || keep_live && !is_directed;
        let project = context.project_to_change(false)?;
        let abandoned = run.filter(|_| self.abandon).map(|run| operation::abandon(&project, run));
        let mut warnings = abandoned.transpose()?.unwrap_or_default();
        warnings.extend(operation::tidy(&project).err().map(|error| error.message));
        if auto {
            warnings
                .extend(operation::retry_flushes(&project).unwrap_or_else(|it| vec![it.message]));
        }
        let recovery = Recovery { run, restore_database, restore_files, finish, auto, keep_live };
        let (settled, failure) = match (is_directed || auto)
            .then(|| operation::recover(&project, &recovery))
            .transpose()
        {
            Ok(settled) => (settled.unwrap_or_default(), None),
            Err(error) => (Vec::new(), Some(error)),
        };

        let mut text = Text::default();
        for done in &settled {
            let (style, how) = match done.status {
                Status::Completed => (GOOD, "Finished"),
                Status::Pending => (NOTICE, "Could not yet settle"),
                _ => (GOOD, "Took back"),
            };
            text.labelled(
                style,
                how,
                format_args!(" run {} ({} on {}).", done.run, name_of(done.operation), done.target),
            );
            for overlap in &done.overlaps {
                text.line(format_args!("  written since: {overlap}"));
            }
            warnings.extend_from_slice(&done.warnings);
            if done.status != Status::Pending && done.operation.changes_a_site() {
                warnings.extend(forkpress::workflow::after_merge(&project, done.run, &done.target));
            }
        }
        let pending = operation::pending(&project)?;
        if let (Some(run), Ok(metadata)) =
            (run.filter(|_| pending.is_empty() && !self.abandon), project.metadata())
            && metadata.run(run)?.is_none()
        {
            return Err(Error::failed(Code::NotFound, format!("there is no run {run}"))
                .hint("see `forkpress branch history`"));
        }
        if pending.is_empty() {
            text.line("Nothing is pending.");
        } else {
            table(&mut text, &pending);
        }
        let overlaps: Vec<_> = settled
            .iter()
            .filter(|done| done.status == Status::Pending)
            .flat_map(|done| done.overlaps.clone())
            .collect();
        let error = operation::refuse_pending(&pending).err().map(|error| match failure {
            Some(failure) if matches!(failure.code, Code::DatabaseMissing | Code::NotADatabase | Code::CorruptDatabase | Code::CorruptStore) => {
                failure.hint("put back what is lost, or give the run up with `forkpress recover-crash --abandon --run ID`")
            }
            Some(failure) => failure,
            None if overlaps.is_empty() => error,
            None => Error {
                code: Code::LaterWrites,
                message: format!("{error}; later writes overlap it: {}", overlaps.join("; ")),
                ..error
            }
            .hint("add `--keep-live` to keep those writes, or go the other way"),
        });
        Ok(Report::new(
            json!({"pending": pending, "settled": settled, "warnings": warnings}),
            text,
        )?
        .with_error(error))
    }
}

pub fn table(text: &mut Text, pending: &[Pending]) {
    let row = |p: &Pending| {
        [p.run.to_string(), name_of(p.operation), p.target.clone(), p.checkpoint.into()]
    };
    text.table(["PENDING", "OPERATION", "TARGET", "CHECKPOINT"], pending.iter().map(row));
}
