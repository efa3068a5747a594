//! Lets a process that is asked to stop wait until that would leave no operation pending.
//!
//! Stopping anywhere else is safe as it is: it leaves only litter, which the next command removes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

struct Journals {
    open: usize,
    last_closed: Option<Instant>,
}

static JOURNALS: Mutex<Journals> = Mutex::new(Journals { open: 0, last_closed: None });
static CLOSED: Condvar = Condvar::new();
static STOP: AtomicBool = AtomicBool::new(false);

/// Asks a long write that has not committed to give up, so that a [`SafePoint`] comes soon.
pub fn request_stop() {
    STOP.store(true, Ordering::Relaxed);
}

pub fn is_stop_requested() -> bool {
    STOP.load(Ordering::Relaxed)
}

/// Held from before a journal is written until its run is settled. These may nest.
pub struct Unbroken(());

impl Unbroken {
    pub fn begin() -> Self {
        crate::lock(&JOURNALS).open += 1;
        Self(())
    }
}

impl Drop for Unbroken {
    fn drop(&mut self) {
        let mut journals = crate::lock(&JOURNALS);
        journals.open -= 1;
        journals.last_closed = Some(Instant::now());
        CLOSED.notify_all();
    }
}

/// While this is held, no operation of this process has a journal, and none can write one.
pub struct SafePoint(MutexGuard<'static, Journals>);

impl SafePoint {
    pub fn wait() -> Self {
        let journals = CLOSED.wait_while(crate::lock(&JOURNALS), |journals| journals.open > 0);
        Self(journals.unwrap_or_else(PoisonError::into_inner))
    }

    pub fn since_last_operation(&self) -> Option<Duration> {
        self.0.last_closed.as_ref().map(Instant::elapsed)
    }
}
