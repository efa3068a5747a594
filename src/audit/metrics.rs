//! Prometheus text files, for the node exporter's textfile collector.

use std::fmt::{Display, Write};
use std::path::Path;
use std::time::Duration;

use super::{Report, Severity};
use crate::ledger::ReapReport;
use crate::{Result, clock, durable};

/// The collector runs as another user.
const MODE: u32 = 0o644;

/// The gauges of one run of one command.
pub struct Metrics {
    prefix: String,
    /// They tell the files of several projects and timers apart: equal series would collide.
    labels: String,
    text: String,
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

impl Metrics {
    fn new(command: &str, labels: &[(&str, &str)], succeeded: bool, took: Duration) -> Self {
        let labels: Vec<_> = labels.iter().map(|(name, value)| label(name, value)).collect();
        let prefix = format!("forkpress_{command}");
        let mut metrics = Self { prefix, labels: labels.join(","), text: String::new() };
        metrics.gauge("success", "1 if the last run exited with 0.", u8::from(succeeded));
        metrics.gauge(
            "last_run_timestamp_seconds",
            "When the last run ended.",
            clock::now().as_second(),
        );
        metrics.gauge("duration_seconds", "How long the last run took.", took.as_secs_f64());
        metrics
    }

    fn heading(&mut self, name: &str, help: &str) {
        let prefix = &self.prefix;
        let _ = writeln!(self.text, "# HELP {prefix}_{name} {help}\n# TYPE {prefix}_{name} gauge");
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.heading(name, help);
        let _ = writeln!(self.text, "{}_{name}{{{}}} {value}", self.prefix, self.labels);
    }

    fn gauges<T: Display>(&mut self, name: &str, help: &str, key: &str, values: &[(&str, T)]) {
        self.heading(name, help);
        for (text, value) in values {
            let (prefix, labels, own) = (&self.prefix, &self.labels, label(key, text));
            let _ = writeln!(self.text, "{prefix}_{name}{{{labels},{own}}} {value}");
        }
    }

    /// `report` is `None` if the check could not be made.
    pub fn of_check(labels: &[(&str, &str)], report: Option<&Report>, took: Duration) -> Self {
        let passed = report.is_some_and(|report| report.error().is_none());
        let mut metrics = Self::new("integrity", labels, passed, took);
        if let Some(report @ Report { checked, .. }) = report {
            let counts = [
                ("error", report.count(Severity::Error)),
                ("warning", report.count(Severity::Warning)),
            ];
            metrics.gauges("findings", "What the last check found.", "severity", &counts);
            let read =
                [("rows", checked.rows), ("files", checked.files), ("events", checked.events)];
            metrics.gauges("checked", "What the last check read.", "what", &read);
            metrics.gauge(
                "dirty_branches",
                "Branches that are marked as damaged.",
                report.dirty.len(),
            );
            let pending = report.findings.iter().filter(|found| found.kind == "operation_pending");
            metrics.gauge(
                "pending_operations",
                "Interrupted runs that await recovery.",
                pending.count(),
            );
        }
        metrics
    }

    /// `report` is `None` if the reaper failed.
    pub fn of_reap(labels: &[(&str, &str)], report: Option<&ReapReport>, took: Duration) -> Self {
        let mut metrics = Self::new("reap", labels, report.is_some(), took);
        if let Some(report) = report {
            metrics.gauge(
                "dry_run",
                "1 if the last run changed nothing on purpose.",
                u8::from(report.dry_run),
            );
            metrics.gauge(
                "stale_seconds",
                "The silence after which an owner counts as gone.",
                report.stale_seconds,
            );
            metrics.gauge(
                "reaped_intents",
                "Intents that the last run ended.",
                report.reaped.len(),
            );
            let held = ["owner_active", "live_claim", "open_changeset"].map(|gate| {
                (
                    gate,
                    report.retained.iter().filter(|kept| kept.reason.to_string() == gate).count(),
                )
            });
            metrics.gauges("retained_intents", "Open intents that a gate held.", "reason", &held);
        }
        metrics
    }

    /// A scrape sees the old file or the new, never a part.
    pub fn write(&self, path: &Path) -> Result<()> {
        durable::write(path, self.text.as_bytes(), MODE)
    }
}
