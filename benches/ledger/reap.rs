//! How a reap scales, and what it costs a writer that runs beside it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use forkpress::ledger::{Audit, ClaimWork, Home, Ledger, PublishIntent, RegisterAgent};
use serde_json::Value;

use super::{FORKPRESS, repository};

const INTENTS_PER_AGENT: usize = 10;

pub fn run() {
    println!(
        "{:<8} {:>8} {:>10} {:>8} {:>8} {:>16}",
        "intents", "reap, s", "µs/intent", "peak MB", "writes", "worst write, ms"
    );
    for intents in [10_000, 100_000] {
        let folder = repository();
        let home = Home::find(folder.path(), |_| Ok(())).unwrap().unwrap();
        let writer = fill(&home, intents);
        let done = AtomicBool::new(false);
        let ((time, peak), waits) = std::thread::scope(|scope| {
            let waits = scope.spawn(|| write_until(&home, &writer, &done));
            let measured = scope.spawn(|| reap(folder.path(), intents)).join();
            done.store(true, Ordering::Relaxed);
            (measured.unwrap(), waits.join().unwrap())
        });
        assert!(Audit::of(&home, None).unwrap().valid);
        let worst = waits.iter().max().unwrap().as_secs_f64() * 1e3;
        let each = time * 1e6 / intents as f64;
        println!(
            "{intents:<8} {time:>8.2} {each:>10.0} {peak:>8.0} {:>8} {worst:>16.0}",
            waits.len()
        );
    }
}

/// Every intent is claimed, and shares its file with another agent's. Returns an idle agent.
fn fill(home: &Home, intents: usize) -> String {
    let mut ledger = Ledger::open(home).unwrap();
    let profile = RegisterAgent { name: "agent".into(), no_worktree: true, ..Default::default() };
    let mut register = |_| ledger.register(&profile).unwrap().agent.id;
    let mut agents: Vec<_> = (0..=intents / INTENTS_PER_AGENT).map(&mut register).collect();
    let add = |n: usize| {
        let agent_id = agents[n / INTENTS_PER_AGENT].clone();
        let scopes = vec![format!("file:src/{}.rs=replace", n % (intents / 2)).as_str().into()];
        let (task, summary) = ("task".into(), format!("job {n}"));
        let request = PublishIntent {
            agent_id: agent_id.clone(),
            task,
            summary,
            scopes,
            ..Default::default()
        };
        let intent_id = ledger.publish(&request)?.intent.id;
        ledger.claim(&ClaimWork { agent_id, intent_id, ..Default::default() }).map(drop)
    };
    ledger.batch(|| (0..intents).try_for_each(add)).unwrap();
    agents.pop().unwrap()
}

/// Seconds, and peak resident MB.
fn reap(folder: &std::path::Path, intents: usize) -> (f64, f64) {
    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    let mut command = Command::new(FORKPRESS);
    command
        .args(["--json", "work", "reap"])
        .current_dir(folder)
        .env("FORKPRESS_TEST_NOW", tomorrow.to_string());
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.fill_buf().unwrap();
    let time = start.elapsed().as_secs_f64();
    // The report is larger than a pipe, so the process is still there, with all its work done.
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    let envelope: Value = serde_json::from_reader(output).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(envelope["data"]["reaped"].as_array().unwrap().len(), intents);
    (time, kibibytes * 1024.0 / 1e6)
}

fn write_until(home: &Home, agent: &str, done: &AtomicBool) -> Vec<Duration> {
    let mut waits = Vec::new();
    while !done.load(Ordering::Relaxed) {
        let start = Instant::now();
        Ledger::open(home).unwrap().heartbeat(agent).unwrap();
        waits.push(start.elapsed());
        std::thread::sleep(Duration::from_millis(20));
    }
    waits
}
