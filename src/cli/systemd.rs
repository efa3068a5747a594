//! Tells systemd how the work is going. Without `NOTIFY_SOCKET` none of this does anything.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use forkpress::progress::{self, Observer};
use sd_notify::NotifyState;

use super::text::printable;

/// Each report of progress moves the unit's timeout to at least ten minutes from now.
const EXTENSION_MICROSECONDS: u32 = 600_000_000;
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
const STATUS_CHARACTERS: usize = 300;

/// A manager that does not listen is no reason to fail the work.
fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "systemd was not notified");
    }
}

/// Sets the line that `systemctl status` shows.
pub fn status(line: &str) {
    // A line break would begin another assignment in the message.
    let line: String = printable(line).chars().take(STATUS_CHARACTERS).collect();
    notify(&[NotifyState::Status(&line)]);
}

/// Reports a server as ready, and then feeds the unit's watchdog for as long as it `answers`.
pub fn ready(line: &str, answers: impl Fn() -> bool + Send + 'static) {
    status(line);
    notify(&[NotifyState::Ready]);
    if let Some(limit) = sd_notify::watchdog_enabled() {
        std::thread::spawn(move || {
            loop {
                if answers() {
                    notify(&[NotifyState::Watchdog]);
                }
                std::thread::sleep(limit / 4);
            }
        });
    }
}

pub fn report_progress() {
    if std::env::var_os("NOTIFY_SOCKET").is_some() {
        progress::observe(Box::<Reporter>::default());
    }
}

#[derive(Default)]
struct Reporter(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    label: String,
    done: u64,
    total: u64,
    reported: Option<Instant>,
}

impl Reporter {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress {
    fn report_if_due(&mut self) {
        if self.reported.is_some_and(|reported| reported.elapsed() < BETWEEN_REPORTS) {
            return;
        }
        self.reported = Some(Instant::now());
        let Self { label, done, total, .. } = self;
        let line = match total {
            0 => format!("{label}: {done}"),
            _ => format!("{label}: {done} of {total}"),
        };
        notify(&[
            NotifyState::Status(&printable(line)),
            NotifyState::ExtendTimeoutUsec(EXTENSION_MICROSECONDS),
        ]);
    }
}

impl Observer for Reporter {
    fn begin(&self, label: &str, total: u64) {
        let mut progress = self.progress();
        *progress = Progress { label: label.into(), done: 0, total, reported: progress.reported };
        progress.report_if_due();
    }

    fn advance(&self, amount: u64) {
        let mut progress = self.progress();
        progress.done += amount;
        progress.report_if_due();
    }

    fn end(&self) {}
}
