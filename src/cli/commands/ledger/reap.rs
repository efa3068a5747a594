use std::time::{Duration, Instant};

use forkpress::Result;
use forkpress::audit::metrics::Metrics;
use forkpress::ledger::{DEFAULT_LIMIT, Home, Ledger, ReapOptions, ReapReport};
use forkpress::project::{Config, Layout};

use super::{Warned, find_home, show};
use crate::cli::context::become_owner_of;
use crate::cli::metrics_file::MetricsFile;
use crate::cli::signals::stop_on_signal;
use crate::cli::text::{BOLD, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Report, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The threshold in seconds [default: `ledger.stale_after` in the config, or 7200]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = seconds)]
    stale_seconds: Option<Duration>,
    /// The threshold with a unit, as in 90m or 2h
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = humantime::parse_duration, conflicts_with = "stale_seconds")]
    stale_after: Option<Duration>,
    /// Count no silence from before this host last started or woke
    #[arg(long)]
    wake_grace: bool,
    /// Reap the repository's foremerge ledger instead, in place
    #[arg(long)]
    foremerge: bool,
    #[command(flatten)]
    metrics: MetricsFile,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(Duration::from_secs).map_err(|_| "expected whole seconds, zero or more")
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let (start, mut warnings) = (Instant::now(), Vec::new());
        let reaped = self.reap(context, &mut warnings);
        let ledger = if self.foremerge { "foremerge" } else { "forkpress" };
        warnings.extend(self.metrics.write(context, &[("ledger", ledger)], |labels| {
            Metrics::of_reap(labels, reaped.as_ref().ok(), start.elapsed())
        }));
        let report = reaped?;
        let text = describe(&report);
        Report::new(Warned { result: report, warnings }, text)
    }

    fn reap(&self, context: &Context, warnings: &mut Vec<String>) -> Result<ReapReport> {
        let found = find_home(context)?;
        let is_project = found.is_some();
        // foremerge also keeps ledgers in plain folders.
        let home =
            found.unwrap_or_else(|| Home::site(Layout::new(&context.directory), Config::default()));
        match home.foremerge_ledger() {
            Some(ledger) if self.foremerge => become_owner_of(&ledger)?,
            Some(_) => {
                warnings.push("there is a foremerge ledger here; `--foremerge` reaps it".into())
            }
            None if is_project => {}
            None => warnings.push("this folder is in no site project or Git repository".into()),
        }
        let options = ReapOptions {
            dry_run: self.dry_run,
            stale_after: self.stale_seconds.or(self.stale_after),
            wake_grace: self.wake_grace,
            stop: stop_on_signal()?,
        };
        let report = match self.foremerge {
            true => home.reap_foremerge(&options)?,
            false => Ledger::open(&home)?.reap(&options)?,
        };
        if report.interrupted {
            warnings.push("stopped by a signal; the next run reaps the rest".into());
        }
        Ok(report)
    }
}

fn describe(report: &ReapReport) -> Text {
    if !report.ledger_exists {
        return Text::of("There is no ledger here, so there is nothing to reap.");
    }
    let (reaped, retained) = (&report.reaped, &report.retained);
    let mut text = Text::default();
    if !reaped.is_empty() {
        let rows = reaped.iter().take(DEFAULT_LIMIT).map(|entry| {
            [
                entry.intent_id.clone(),
                entry.previous_status.to_string(),
                show::time(entry.owner_last_seen_at),
            ]
        });
        text.table(
            [if report.dry_run { "WOULD REAP" } else { "REAPED" }, "STATE", "OWNER LAST SEEN"],
            rows,
        );
        show::omitted(&mut text, DEFAULT_LIMIT, reaped.len());
    }
    if !retained.is_empty() {
        let rows = retained.iter().take(DEFAULT_LIMIT).map(|entry| {
            let when = entry.reapable_at.map_or("`changeset release`".into(), show::time);
            [entry.intent_id.clone(), entry.status.to_string(), entry.reason.to_string(), when]
        });
        text.table(["RETAINED", "STATE", "GATE", "REAPABLE AFTER"], rows);
        show::omitted(&mut text, DEFAULT_LIMIT, retained.len());
    }
    let (verb, keep) =
        if report.dry_run { ("Would reap", "retain") } else { ("Reaped", "retained") };
    let threshold = humantime::format_duration(Duration::from_secs(report.stale_seconds));
    let ended = count(reaped.len(), "intent");
    text.styled(
        BOLD,
        format_args!("{verb} {ended} and {keep} {} (threshold: {threshold}).", retained.len()),
    );
    text
}
