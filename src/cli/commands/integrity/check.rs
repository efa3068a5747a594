use std::time::Instant;

use forkpress::audit::metrics::Metrics;
use forkpress::audit::{self, Depth, Severity};
use forkpress::{Code, Error, Result};

use crate::cli::commands::ledger::{self, Warned};
use crate::cli::metrics_file::MetricsFile;
use crate::cli::text::{BAD, BOLD, DIM, GOOD, NOTICE, Text, count};
use crate::cli::{Context, Report, logging};

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the sites and snapshots of other branches
    branch: Option<String>,
    /// Also check every row against every index, and every stored byte against its hash
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    metrics: MetricsFile,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let (depth, mode) = if self.full { (Depth::Full, "full") } else { (Depth::Quick, "quick") };
        let (start, branch) = (Instant::now(), self.branch.as_deref());
        let checked = check(context, branch, depth);
        let labels: Vec<_> =
            [("mode", mode)].into_iter().chain(branch.map(|name| ("branch", name))).collect();
        let warning = self.metrics.write(context, &labels, |labels| {
            Metrics::of_check(labels, checked.as_ref().ok(), start.elapsed())
        });
        let (result, mut text) = (checked?, Text::default());
        if let Some(layout) = context.find_layout()?.filter(|_| branch.is_none())
            && let Err(error) = audit::LastAudit::save(&layout, &result)
        {
            tracing::info!("{error}");
        }
        describe(&mut text, &result);
        if logging::uses_journal() {
            result.findings.iter().for_each(log);
        }
        let error = result.error();
        Ok(Report::new(Warned { result, warnings: Vec::from_iter(warning) }, text)?
            .with_error(error))
    }
}

fn log(found: &audit::Finding) {
    let audit::Finding { kind: finding, subject, branch, message, remedy, .. } = found;
    let line = logging::for_log(&format!("{subject}: {message}; {remedy}"));
    match found.severity {
        Severity::Error => tracing::error!(finding, subject, branch, "{line}"),
        Severity::Warning => tracing::warn!(finding, subject, branch, "{line}"),
    }
}

pub fn check(context: &Context, branch: Option<&str>, depth: Depth) -> Result<audit::Report> {
    if let Some(layout) = context.find_layout()? {
        return audit::check_project(layout, branch, depth);
    }
    let home = ledger::home(context)?;
    match branch {
        Some(name) => {
            Err(Error::failed(Code::NotFound, format!("there is no branch called {name}"))
                .hint("only a site project has branches; leave the name out to check the ledger"))
        }
        None => Ok(audit::check_repository(&home, depth)),
    }
}

pub fn describe(text: &mut Text, report: &audit::Report) {
    for finding in &report.findings {
        let (style, label) = if finding.is_error() { (BAD, "error") } else { (NOTICE, "warning") };
        let line = format_args!("{}: {}", finding.subject, finding.message);
        text.labelled(style, format_args!("{label} [{}] ", finding.kind), line);
        text.labelled(DIM, "  remedy: ", &finding.remedy);
    }
    for name in &report.cleared {
        text.styled(GOOD, format_args!("{name} is no longer marked as damaged."));
    }
    let checked = report.checked;
    let amounts = [
        (checked.rows, "row"),
        (checked.files, "file"),
        (checked.snapshots, "snapshot"),
        (checked.pages, "stored page"),
        (checked.objects, "Git object"),
        (checked.events, "ledger event"),
    ];
    let read = amounts.into_iter().filter(|(number, noun)| *number > 0 || *noun == "ledger event");
    let read: Vec<_> = read.map(|(number, noun)| count(number as usize, noun)).collect();
    let verdict = match [Severity::Error, Severity::Warning].map(|level| report.count(level)) {
        [0, 0] => "No damage found.".into(),
        [0, warnings] => format!("No damage found; {}.", count(warnings, "warning")),
        [errors, warnings] => {
            format!("{} and {}.", count(errors, "error"), count(warnings, "warning"))
        }
    };
    text.labelled(BOLD, verdict, format_args!(" Checked {}.", read.join(", ")));
}
