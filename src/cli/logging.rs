//! Sends `tracing` events to journald, with their fields, when stderr is the journal; else to stderr.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use forkpress::project::Layout;
use tracing::level_filters::LevelFilter;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

static USES_JOURNAL: AtomicBool = AtomicBool::new(false);

pub fn init(verbosity: u8, directory: &Path) {
    let level = match verbosity {
        0 => LevelFilter::WARN,
        1 => LevelFilter::INFO,
        2 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    if let Some(journal) = journal(directory) {
        USES_JOURNAL.store(true, Ordering::Relaxed);
        let own = level.max(LevelFilter::INFO);
        let filter = Targets::new().with_default(level).with_target("forkpress", own);
        return tracing_subscriber::registry().with(journal).with(filter).init();
    }
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_span_events(FmtSpan::CLOSE)
        .with_target(false)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_writer(std::io::stderr)
        // Otherwise a line that cannot be written, as on a full disk, is a panic.
        .log_internal_errors(false)
        .init();
}

/// Others can read a log.
pub fn for_log(message: &str) -> String {
    super::text::printable(forkpress::content::redact_message(message))
}

pub fn uses_journal() -> bool {
    USES_JOURNAL.load(Ordering::Relaxed)
}

fn journal(directory: &Path) -> Option<tracing_journald::Layer> {
    // Children inherit the variable even when their stderr goes elsewhere.
    let stream = std::env::var("JOURNAL_STREAM").ok()?;
    let stderr = rustix::fs::fstat(std::io::stderr()).ok()?;
    if stream != format!("{}:{}", stderr.st_dev, stderr.st_ino) {
        return None;
    }
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.into());
    let project = Layout::find(&directory).map_or(directory, |layout| layout.root().into());
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..PriorityMappings::new()
    };
    let layer = tracing_journald::layer().ok()?.with_priority_mappings(priorities);
    Some(
        layer
            .with_syslog_identifier("forkpress".into())
            .with_field_prefix(Some("FORKPRESS".into()))
            .with_custom_fields([("FORKPRESS_PROJECT", project.as_os_str().as_encoded_bytes())]),
    )
}
