//! Chooses which runs to make, and counts them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::oracle::Verdict;
use crate::support::Answer;

pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(if text == "all" { u64::MAX } else { text.parse().expect(name) })
}

pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("FAULTS_SEED").unwrap_or(1))
}

/// `FAULTS_RUNS` of `all`, or else `usual`, in a seeded order. `FAULTS_SHARD=K/N` keeps every Nth.
pub fn share<T>(mut all: Vec<T>, usual: u64) -> Vec<T> {
    println!("{} runs are possible", all.len());
    random().shuffle(&mut all);
    all.truncate(setting("FAULTS_RUNS").unwrap_or(usual).try_into().unwrap());
    let shard = std::env::var("FAULTS_SHARD").unwrap_or_else(|_| "1/1".into());
    let (own, of) = shard.split_once('/').unwrap();
    all.into_iter().skip(own.parse::<usize>().unwrap() - 1).step_by(of.parse().unwrap()).collect()
}

/// The seeds of the random histories to play.
pub fn histories() -> Vec<u64> {
    let chosen = std::env::var("FAULTS_HISTORY").ok();
    let parse = |seeds: String| seeds.split(',').map(|seed| seed.parse().unwrap()).collect();
    share(chosen.map_or((0..1000).collect(), parse), 6)
}

pub struct Tally {
    what: &'static str,
    runs: usize,
    violations: Vec<String>,
    start: std::time::Instant,
}

impl Tally {
    pub fn of(what: &'static str) -> Self {
        Self { what, runs: 0, violations: Vec::new(), start: std::time::Instant::now() }
    }

    /// `run` says whether its fault took effect. Only then does it count.
    pub fn add(&mut self, label: &str, run: impl FnOnce() -> Verdict<bool>) {
        if setting("FAULTS_SECONDS").is_some_and(|limit| self.start.elapsed().as_secs() >= limit) {
            return;
        }
        let verdict = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("panic".into()));
        self.runs += usize::from(verdict != Ok(false));
        if let Err(violation) = verdict {
            println!("VIOLATION {label}: {violation}");
            self.violations.push(label.into());
        }
    }

    pub fn conclude(self) {
        println!("{}: {} runs, {} violations", self.what, self.runs, self.violations.len());
        assert!(self.runs > 0 && self.violations.is_empty(), "see above");
    }
}

/// Adds what the disturbed command said to a violation.
pub fn after(answer: &Answer) -> impl Fn(String) -> String {
    move |violation| {
        let said = [answer.stdout.trim(), answer.stderr.trim()].join(" ");
        format!("{violation} (after exit {}: {said:.600})", answer.code)
    }
}
