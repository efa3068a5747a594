//! Since when this host has been running without a break.
//!
//! The monotonic clock stops in a suspend and restarts at boot. So the time of day at which it read
//! zero moves exactly when the host was off or asleep, or when its clock was set.

use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ledger::store::encode;
use crate::{Error, Result, clock, durable};

const FORMAT: u64 = 1;
const JITTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Wake {
    format: u64,
    monotonic_zero: Timestamp,
    awake_since: Timestamp,
}

/// A break is dated to the run that notices it, which is never too early. `remember` stores that
/// beside the file `ledger`.
pub fn awake_since(ledger: &Path, remember: bool) -> Result<Timestamp> {
    let path = ledger.with_file_name("forkpress-wake.json");
    let bytes = durable::read(&path)?.unwrap_or_default();
    let stored: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if let Some(found) = stored["format"].as_u64().filter(|found| *found > FORMAT) {
        return Err(Error::newer_format(path.display(), found, FORMAT));
    }
    let known = serde_json::from_value(stored).ok();
    let wake = observe(known, clock::now(), read(ClockId::Monotonic), read(ClockId::Boottime));
    if remember && known != Some(wake) {
        durable::write(&path, encode(&wake)?.as_bytes(), durable::PRIVATE)?;
    }
    Ok(wake.awake_since)
}

fn read(clock: ClockId) -> SignedDuration {
    SignedDuration::from_secs(clock_gettime(clock).tv_sec)
}

fn observe(known: Option<Wake>, now: Timestamp, awake: SignedDuration, up: SignedDuration) -> Wake {
    let monotonic_zero = now.checked_sub(awake).unwrap_or(Timestamp::MIN);
    let small = |gap: SignedDuration| gap.unsigned_abs() < JITTER;
    let awake_since = match known {
        Some(known) if small(known.monotonic_zero.duration_until(monotonic_zero)) => return known,
        None if small(up - awake) => monotonic_zero,
        _ => now,
    };
    Wake { format: FORMAT, monotonic_zero, awake_since }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reboot_or_a_suspend_starts_the_count_again() {
        let see = |known, now, awake, up| {
            let seconds = SignedDuration::from_secs;
            observe(known, Timestamp::from_second(now).unwrap(), seconds(awake), seconds(up))
        };
        let first = see(None, 1000, 600, 600);
        assert_eq!(first.awake_since.as_second(), 400);
        assert_eq!(see(Some(first), 2000, 1601, 1601), first);
        assert_eq!(see(Some(first), 9000, 700, 8600).awake_since.as_second(), 9000);
        assert_eq!(see(Some(first), 9000, 30, 30).awake_since.as_second(), 9000);
        assert_eq!(see(None, 9000, 700, 8600).awake_since.as_second(), 9000);
    }
}
