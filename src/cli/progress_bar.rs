//! Draws the library's progress on stderr, when that is a terminal and the work is long.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use forkpress::progress::{self, Observer};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(200);

struct Bar(Mutex<ProgressBar>);

pub fn install() {
    if std::io::stderr().is_terminal() {
        progress::observe(Box::new(Bar(Mutex::new(ProgressBar::hidden()))));
    }
}

impl Bar {
    fn current(&self) -> std::sync::MutexGuard<'_, ProgressBar> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Bar {
    fn begin(&self, label: &str, total: u64) {
        let template =
            if total == 0 { "{msg} {human_pos}" } else { "{msg} {wide_bar} {percent:>3}%" };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        *self.current() = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style)
            .with_message(label.to_owned());
    }

    fn advance(&self, amount: u64) {
        let bar = self.current();
        if bar.is_hidden() && bar.elapsed() > PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(amount);
    }

    fn end(&self) {
        self.current().finish_and_clear();
    }
}
