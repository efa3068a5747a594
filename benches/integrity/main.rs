//! `cargo bench --bench integrity [-- --check] [--million]`. Needs `sqlite3` on `PATH`.
//!
//! `--check` fails if the processor time per row grows by more than `budget.toml` allows. No time
//! is gated. Each case runs in a process of its own, so that its peak memory is its own.

mod fixture;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use fixture::Fixture;
use forkpress::Code;
use forkpress::audit::{self, Depth};
use forkpress::project::MAIN;
use forkpress::verify::{self, Inspection};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

const WARM_UPS: usize = 2;
const SAMPLES: usize = 7;

const BY_PAGES: &str = "reconcile, by pages";
const BY_ROWS: &str = "reconcile, row by row";
const LIVE: &str = "full check, live database";
const PROJECT: &str = "full check, whole project";
const PEER: &str = "sqlite3 integrity_check";

#[derive(Deserialize)]
struct Budget {
    scaling: f64,
    fingerprints: BTreeMap<String, String>,
}

/// Medians in seconds, and the peak of resident memory in MB.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cost {
    wall: f64,
    cpu: f64,
    memory: f64,
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    if let ([_, case, root, rows], true) = (&arguments[..], has("--case")) {
        println!("{}", serde_json::json!(measure(case, root.as_ref(), rows.parse().unwrap())));
        return ExitCode::SUCCESS;
    }
    let budget: Budget = toml::from_str(include_str!("budget.toml")).unwrap();
    let (mut smallest, mut worst) = (BTreeMap::new(), 0f64);
    for rows in [1 << 14, 1 << 16].into_iter().chain(has("--million").then_some(1 << 20)) {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fixture::create(folder.path(), rows);
        describe_and_control(&Fixture::open(folder.path(), rows), rows, &budget);
        println!(
            "| Case | Wall ms | CPU ms | M rows/s | Peak MB | Scaling |\n|---|--:|--:|--:|--:|--:|"
        );
        let costs = [BY_PAGES, BY_ROWS, LIVE, PROJECT, PEER].map(|case| {
            let Cost { wall, cpu, memory } = in_own_process(case, folder.path(), rows);
            let per_row = cpu / rows as f64;
            let scaling = per_row / *smallest.entry(case).or_insert(per_row);
            let rest = if case == PEER {
                "| |".into()
            } else {
                worst = worst.max(if rows > 1 << 14 { scaling } else { 0.0 });
                format!("| {memory:.0} | {scaling:.2}")
            };
            let speed = rows as f64 / wall / 1e6;
            println!("| {case} | {:.1} | {:.1} | {speed:.2} {rest} |", wall * 1e3, cpu * 1e3);
            (wall, cpu)
        });
        let [.., live, _, peer] = costs;
        let (wall, cpu) = (peer.0 / live.0, peer.1 / live.1);
        println!(
            "\nThe live check is {wall:.2}x as fast as sqlite3 by the clock, and {cpu:.2}x by CPU time.\n"
        );
    }
    println!("Worst normalised scaling: {worst:.3} (budget {})", budget.scaling);
    if has("--check") && worst > budget.scaling { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// The rows are the committed ones, and both reconciliations reject damage to one of them.
fn describe_and_control(fixture: &Fixture, rows: i64, budget: &Budget) {
    let (count, fingerprint) = fixture.fingerprint();
    let size = fixture.project.database_path(MAIN).metadata().unwrap().len() / 1_000_000;
    println!("{count} rows, {size} MB, SHA-256 {fingerprint}\n");
    assert_eq!((count, &fingerprint), (rows, &budget.fingerprints[&rows.to_string()]));
    for damaged in fixture.damaged(rows) {
        for reconcile in [verify::reconcile, verify::reconcile_by_scan] {
            let rejected = reconcile(&fixture.before, &damaged, &fixture.plan).unwrap_err();
            assert_eq!(rejected.code, Code::VerificationFailed);
        }
    }
}

fn in_own_process(case: &str, root: &Path, rows: i64) -> Cost {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--case", case]).arg(root).arg(rows.to_string()).stderr(Stdio::inherit());
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

fn measure(case: &str, root: &Path, rows: i64) -> Cost {
    let fixture = Fixture::open(root, rows);
    let (project, plan) = (&fixture.project, &fixture.plan);
    // Each includes reading the live file, as it does in use.
    let run = || match case {
        BY_PAGES => verify::reconcile(&fixture.reopened(), &fixture.now(), plan).unwrap(),
        BY_ROWS => verify::reconcile_by_scan(&fixture.reopened(), &fixture.now(), plan).unwrap(),
        LIVE => {
            let inspection = Inspection::of(project, MAIN, Depth::Full, |_| ()).unwrap();
            assert!(matches!(inspection, Inspection::Sound(..)));
        }
        PROJECT => {
            let report = audit::check_project(project.layout.clone(), None, Depth::Full).unwrap();
            assert_eq!((report.findings, report.checked.rows), (Vec::new(), rows as u64));
        }
        _ => {
            let mut sqlite = Command::new("sqlite3");
            sqlite.arg(project.database_path(MAIN)).arg("PRAGMA integrity_check");
            assert_eq!(sqlite.output().expect("sqlite3 is not installed").stdout, b"ok\n");
        }
    };
    let sample = |_| {
        let (start, cpu) = (Instant::now(), cpu_seconds());
        run();
        [start.elapsed().as_secs_f64(), cpu_seconds() - cpu]
    };
    let samples: Vec<_> = (0..WARM_UPS + SAMPLES).map(sample).collect();
    let [wall, cpu] = [0, 1].map(|clock| {
        let mut times: Vec<_> = samples[WARM_UPS..].iter().map(|sample| sample[clock]).collect();
        times.sort_by(f64::total_cmp);
        times[SAMPLES / 2]
    });
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Cost { wall, cpu, memory: peak.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6 }
}

/// Of this process, and of its finished children to the nearest 10 ms.
fn cpu_seconds() -> f64 {
    let own = clock_gettime(ClockId::ProcessCPUTime);
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    let ticks: f64 = fields.skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    own.tv_sec as f64 + own.tv_nsec as f64 / 1e9 + ticks / 100.0
}
