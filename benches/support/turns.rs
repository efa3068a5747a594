//! Times two sides of a comparison in turns, so that a busy machine slows both alike.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

pub const FORKPRESS: &str = env!("CARGO_BIN_EXE_forkpress");
const WARM_UP: usize = 5;

/// The arguments are split at spaces.
pub fn run(folder: &Path, program: &str, arguments: &str) {
    let mut command = Command::new(program);
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args(arguments.split(' '));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn make_site(folder: &Path) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wordpress/make-site.sh");
    let made = Command::new("bash").arg(script).arg(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Each side's median, in milliseconds. `measure` gets the side and the round.
pub fn medians(rounds: usize, measure: impl Fn(usize, usize) -> Duration) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..WARM_UP + rounds {
        for side in [round % 2, 1 - round % 2] {
            times[side].push(measure(side, round).as_secs_f64() * 1000.0);
        }
    }
    times.map(|mut times| {
        times[WARM_UP..].sort_by(f64::total_cmp);
        times[WARM_UP + rounds / 2]
    })
}
