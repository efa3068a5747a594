//! Runs and times whole commands, and prints the table.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const MERGE: &str = "branch merge work --into main";
pub const ROUNDS: usize = 5;
pub const DATABASE: &str = "wp-content/database/.ht.sqlite";

/// `$FORKPRESS_UNDER_TEST` names another build.
pub fn binary() -> String {
    std::env::var("FORKPRESS_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_forkpress").into())
}

/// Under `$BENCH_DIR`, or `target`: the system's temporary folder may be in memory.
pub fn folder() -> TempDir {
    let parent =
        std::env::var_os("BENCH_DIR").map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from);
    let keep = std::env::var_os("BENCH_KEEP").is_some();
    tempfile::Builder::new().disable_cleanup(keep).tempdir_in(parent).unwrap()
}

/// Its output, which is given only on success.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "bench")
            .env(format!("GIT_{role}_EMAIL"), "bench@example.invalid");
    }
    output(command.env("REPOSITORY", env!("CARGO_MANIFEST_DIR")))
}

/// Runs `peer.py` with `$PYTHON`, and returns what it prints.
pub fn python(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/peer.py"))
        .args(arguments.split(' '));
    output(command.current_dir(folder)).trim().into()
}

pub fn forkpress(folder: &Path, arguments: &str) -> Value {
    Samples::default().forkpress(folder, arguments)
}

#[derive(Default)]
pub struct Samples {
    pub times: Vec<Duration>,
    peak_kilobytes: u64,
}

impl Samples {
    /// What was written beforehand is synced first, so that no one pays for it.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        rustix::fs::sync();
        let start = Instant::now();
        let result = work();
        self.times.push(start.elapsed());
        result
    }

    pub fn shell(&mut self, folder: &Path, script: &str) -> String {
        self.time(|| shell(folder, script))
    }

    /// The `data` of its answer.
    pub fn forkpress(&mut self, folder: &Path, arguments: &str) -> Value {
        let mut command = Command::new("time");
        command
            .args(["-f", "%M", "-o", "/dev/stdout", &binary(), "--json"])
            .args(arguments.split(' '));
        let printed = self.time(|| output(command.current_dir(folder)));
        let (answer, kilobytes) = printed.trim().rsplit_once('\n').unwrap();
        self.peak_kilobytes = self.peak_kilobytes.max(kilobytes.parse().unwrap());
        serde_json::from_str::<Value>(answer).unwrap()["data"].take()
    }

    /// For work that takes two commands.
    pub fn join_last_two(&mut self) {
        let last = self.times.pop().unwrap();
        *self.times.last_mut().unwrap() += last;
    }

    pub fn worst(self) -> Self {
        Self { times: Vec::from_iter(self.times.into_iter().max()), ..self }
    }

    pub fn median_ms(&self) -> f64 {
        let mut times = self.times.clone();
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1000.0
    }

    /// The ratio is to the fastest peer.
    pub fn report(&self, work: &str, peers: &[(&str, &Self)]) {
        let listed: Vec<_> =
            peers.iter().map(|(name, peer)| format!("{name} {:.0} ms", peer.median_ms())).collect();
        let fastest = peers.iter().map(|(_, peer)| peer.median_ms()).reduce(f64::min);
        let ratio =
            fastest.map_or(String::new(), |fastest| format!("{:.1}x", fastest / self.median_ms()));
        let memory = if self.peak_kilobytes > 0 {
            format!("{} MB", self.peak_kilobytes / 1000)
        } else {
            String::new()
        };
        println!(
            "| {work} | {:.0} ms | {memory} | {} | {ratio} |",
            self.median_ms(),
            listed.join(", ")
        );
    }
}
