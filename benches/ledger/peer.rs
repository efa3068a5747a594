//! forkpress beside foremerge: the same calls fill both ledgers. The timed runs alternate,
//! so each finds the caches as the other tool left them; publish is also timed in an unbroken series.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use super::mcp::Server;
use super::{FORKPRESS, repository};

const WARM_UPS: usize = 2;
const SAMPLES: usize = 21;
const HOT_FILE: &str = "hosts/vpn/default.nix";

struct Shape {
    intents: usize,
    agents: usize,
    dead_agents: usize,
    on_hot_file: usize,
}

const INCIDENT: Shape = Shape { intents: 171, agents: 171, dead_agents: 148, on_hot_file: 73 };
const LARGE: Shape = Shape { intents: 5000, agents: 50, dead_agents: 0, on_hot_file: 0 };

struct Tool {
    program: String,
    ledger: &'static str,
    /// Backdates the first `?` agents.
    silence: &'static str,
}

pub fn run() {
    let tools = [
        Tool {
            program: FORKPRESS.into(),
            ledger: ".git/forkpress/ledger.sqlite",
            silence: "UPDATE agents SET last_seen = 0 WHERE rowid <= ?",
        },
        Tool {
            program: std::env::var("FOREMERGE").unwrap_or_else(|_| "foremerge".into()),
            ledger: ".git/foremerge/state.sqlite3",
            silence: "UPDATE agents SET last_seen_at = '1970-01-01T00:00:00+00:00' WHERE rowid <= ?",
        },
    ];
    let version = Command::new(&tools[1].program).arg("--version").output().expect("foremerge");
    assert_eq!(String::from_utf8_lossy(&version.stdout).trim(), "foremerge 0.5.0");
    println!(
        "{:<8} {:<24} {:>10} {:>10} {:>7}",
        "intents", "measure", "forkpress", "foremerge", "ratio"
    );
    for shape in [INCIDENT, LARGE] {
        compare(&tools, &shape);
    }
}

fn compare(tools: &[Tool; 2], shape: &Shape) {
    let folders = [repository(), repository()];
    let row = |measure: &str, [ours, theirs]: [f64; 2]| {
        println!(
            "{:<8} {measure:<24} {ours:>10.2} {theirs:>10.2} {:>7.1}",
            shape.intents,
            theirs / ours
        );
    };
    let agents = [0, 1].map(|side| tools[side].fill(folders[side].path(), shape));
    let ledgers = [0, 1].map(|side| folders[side].path().join(tools[side].ledger));
    let filled = ledgers.each_ref().map(|ledger| std::fs::read(ledger).unwrap());
    row("ledger, MB", filled.each_ref().map(|bytes| bytes.len() as f64 / 1e6));

    let in_turn: Vec<_> = (0..WARM_UPS + SAMPLES).flat_map(|n| [(0, n), (1, n)]).collect();
    let mut in_series = in_turn.clone();
    in_series.sort();
    type Order = [(usize, usize)];
    let medians = |order: &Order, line: &dyn Fn(usize, usize) -> String, check: &dyn Fn(&Value)| {
        // Each measure starts from the same intents.
        for (ledger, bytes) in ledgers.iter().zip(&filled) {
            forkpress::durable::write(ledger, bytes, forkpress::durable::PRIVATE).unwrap();
        }
        let mut times = [Vec::new(), Vec::new()];
        for &(side, sample) in order {
            let (time, data) = tools[side].call(folders[side].path(), &line(side, sample));
            check(&data);
            times[side].extend((sample >= WARM_UPS).then_some(time));
        }
        times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[SAMPLES / 2]
        })
    };
    let counts_all = |data: &Value| {
        let counts = data["intents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|group| group["count"].as_u64().unwrap());
        assert_eq!(counts.sum::<u64>(), shape.intents as u64);
    };
    row("status, ms", medians(&in_turn, &|_, _| "status".into(), &counts_all));
    let publish = |side: usize, name: String, file: &str| {
        format!(
            "intent publish --agent {} --task {name} --summary {name} --scope file:{file}=modify",
            agents[side]
        )
    };
    let conflicts = |data: &Value| data["conflicts"].as_array().unwrap().len();
    let apart = |side, n| publish(side, format!("new{n}"), &format!("new{n}"));
    for (measure, order) in [("publish, ms", &in_turn), ("publish in series, ms", &in_series)] {
        row(measure, medians(order, &apart, &|data| assert_eq!(conflicts(data), 0)));
    }
    if shape.on_hot_file > 0 {
        let hot = |side, n| publish(side, format!("hot{n}"), HOT_FILE);
        row(
            "publish on hot file, ms",
            medians(&in_turn, &hot, &|data| assert!(conflicts(data) >= shape.on_hot_file)),
        );
    }
}

impl Tool {
    /// Milliseconds for the whole process, and its data.
    fn call(&self, folder: &Path, line: &str) -> (f64, Value) {
        let mut command = Command::new(&self.program);
        command.current_dir(folder).arg("--json").args(line.split(' '));
        let start = Instant::now();
        let output = command.output().unwrap();
        let time = start.elapsed().as_secs_f64() * 1e3;
        let mut envelope: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(envelope["ok"], true, "{envelope}");
        (time, envelope["data"].take())
    }

    /// Two intents in three are claimed. Returns a living agent.
    fn fill(&self, folder: &Path, shape: &Shape) -> String {
        self.call(folder, "status");
        // Both speak MCP, which fills a ledger without a process for each call.
        let mut server = Server::start(&self.program, folder);
        let mut register =
            |n| server.call("register_agent", json!({"name": format!("agent{n}")}))["id"].take();
        let agents: Vec<_> = (0..shape.agents).map(&mut register).collect();
        for n in 0..shape.intents {
            let (agent, name) = (&agents[n % shape.agents], format!("job{n}"));
            let key = if n < shape.on_hot_file { HOT_FILE } else { &name };
            let operation = if n < 53 { "replace" } else { "modify" };
            let scopes = json!([{"kind": "file", "key": key, "operation": operation}]);
            let request =
                json!({"agent_id": agent, "task": name, "summary": name, "scopes": scopes});
            let intent = server.call("publish_intent", request)["intent"]["id"].take();
            if n % 3 != 0 {
                let scopes = json!([{"kind": "file", "key": key}]);
                server.call(
                    "claim_work",
                    json!({"agent_id": agent, "intent_id": intent, "scopes": scopes}),
                );
            }
        }
        server.stop();
        let ledger = rusqlite::Connection::open(folder.join(self.ledger)).unwrap();
        ledger.execute(self.silence, [shape.dead_agents as i64]).unwrap();
        agents[shape.agents - 1].as_str().unwrap().into()
    }
}
