//! What a request to stop does. A second SIGINT or SIGTERM always ends the process at once.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use forkpress::durable::{SafePoint, request_stop};
use forkpress::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// How long a command whose operation has ended gets to print its result and exit by itself.
const TIME_TO_REPORT: Duration = Duration::from_secs(5);

/// A flag that the first SIGINT or SIGTERM sets, for work that looks for its own place to stop.
pub fn stop_on_signal() -> Result<Arc<AtomicBool>> {
    flag_for(&[SIGINT, SIGTERM]).map_err(Error::internal)
}

/// Makes a signal wait for an operation that has written its journal.
pub fn stop_at_safe_point() -> Result<()> {
    static WATCHING: OnceLock<Result<()>> = OnceLock::new();
    WATCHING.get_or_init(|| watch().map_err(Error::internal)).clone()
}

fn watch() -> io::Result<()> {
    let mut caught = unless_ignored(&[SIGINT, SIGTERM]);
    flag_for(&caught)?;
    // A closing terminal may send this one twice, so it never forces an exit.
    caught.extend(unless_ignored(&[SIGHUP]));
    let mut signals = Signals::new(caught)?;
    let stop = move || {
        if let Some(signal) = signals.forever().next() {
            request_stop();
            let safe_point = SafePoint::wait();
            let elapsed = safe_point.since_last_operation().unwrap_or(TIME_TO_REPORT);
            thread::sleep(TIME_TO_REPORT.saturating_sub(elapsed));
            let _ = low_level::emulate_default_handler(signal);
        }
    };
    thread::Builder::new().spawn(stop).map(drop)
}

fn flag_for(signals: &[c_int]) -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    for &signal in signals {
        flag::register_conditional_default(signal, stop.clone())?;
        flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

/// Leaves out those that the parent set to be ignored, as `nohup` does.
fn unless_ignored(signals: &[c_int]) -> Vec<c_int> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    signals.iter().copied().filter(|signal| ignored & 1 << (signal - 1) == 0).collect()
}
