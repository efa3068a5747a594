//! The time of day, which tests can pin.

use std::sync::OnceLock;

use jiff::Timestamp;

static PINNED: OnceLock<Timestamp> = OnceLock::new();

pub fn now() -> Timestamp {
    PINNED.get().copied().unwrap_or_else(Timestamp::now)
}

/// Makes [`now`] return `time` for the rest of the process. The first call wins.
pub fn pin(time: Timestamp) {
    PINNED.get_or_init(|| time);
}
