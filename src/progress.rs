//! Progress of long work, for whichever interface wants to show it.

use std::sync::OnceLock;

/// Receives the progress of one task at a time.
pub trait Observer: Send + Sync {
    /// A `total` of zero means that it is not known.
    fn begin(&self, label: &str, total: u64);
    fn advance(&self, amount: u64);
    fn end(&self);
}

static OBSERVER: OnceLock<Box<dyn Observer>> = OnceLock::new();

/// Sets the process's observer. The first call wins.
pub fn observe(observer: Box<dyn Observer>) {
    OBSERVER.get_or_init(|| observer);
}

/// A running task. Dropping it ends the task.
pub struct Task(());

impl Task {
    pub fn begin(label: &str, total: u64) -> Self {
        if let Some(observer) = OBSERVER.get() {
            observer.begin(label, total);
        }
        Self(())
    }

    pub fn advance(&self, amount: u64) {
        if let Some(observer) = OBSERVER.get() {
            observer.advance(amount);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(observer) = OBSERVER.get() {
            observer.end();
        }
    }
}
