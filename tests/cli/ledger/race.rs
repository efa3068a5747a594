//! Writers and a reaper race on one ledger, and are killed at random.

use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use forkpress::ledger::{IntentStatus, PublishIntent, RegisterAgent};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::fleet::{Fleet, LONG, id};
use crate::support::forkpress;

const WRITERS: u64 = 8;
const ROUNDS: usize = 8;
const GHOSTS: usize = 400;

struct Caller<'a> {
    root: &'a Path,
    now: Timestamp,
    random: fastrand::Rng,
    kills: usize,
}

impl Caller<'_> {
    /// Calls again after each kill, as an agent would. Returns the envelope.
    fn call(&mut self, line: &str) -> Value {
        loop {
            let mut command = forkpress(self.root);
            command
                .env("FORKPRESS_TEST_NOW", self.now.to_string())
                .arg("--json")
                .args(line.split(' '));
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            if self.random.bool() {
                let (start, patience) = (Instant::now(), self.random.u128(..60_000));
                while start.elapsed().as_micros() < patience && child.try_wait().unwrap().is_none()
                {
                    thread::sleep(std::time::Duration::from_micros(200));
                }
                child.kill().unwrap();
            }
            let output = child.wait_with_output().unwrap();
            match output.status.code() {
                Some(_) => return serde_json::from_slice(&output.stdout).unwrap(),
                None => self.kills += 1,
            }
        }
    }

    fn ok(&mut self, line: &str) -> Value {
        let mut envelope = self.call(line);
        assert_eq!(envelope["ok"], true, "{line}: {envelope}");
        envelope["data"].take()
    }

    /// Returns the intents that must survive.
    fn write(&mut self, sleeper: &(String, String)) -> Vec<String> {
        let agent = id(&self.ok("agent register --name writer"));
        let mut alive = Vec::new();
        // It returns just as the reaper comes. Either may win, but an acknowledged claim must hold.
        let returned =
            self.call(&format!("work claim {} --agent {} --scope file:z", sleeper.1, sleeper.0));
        match returned["ok"] == true {
            true => alive.push(sleeper.1.clone()),
            false => assert_eq!(returned["error"]["code"], "INTENT_REAPED"),
        }
        for round in 0..ROUNDS {
            let publish = format!(
                "intent publish --agent {agent} --task t --summary {round} --scope file:{round}"
            );
            let intent = id(&self.ok(&publish)["intent"]);
            self.ok(&format!("work claim {intent} --agent {agent} --lease-seconds 1"));
            alive.push(intent);
        }
        alive
    }
}

#[test]
fn no_live_intent_is_reaped_and_no_acknowledged_write_is_lost() {
    let fleet = Fleet::site();
    fleet.write(".forkpress/config.toml", "lock_timeout = \"2m\"\n");
    let mut ledger = fleet.ledger();
    let mut register = |_| {
        ledger
            .register(&RegisterAgent { name: "old".into(), ..Default::default() })
            .unwrap()
            .agent
            .id
    };
    let old: Vec<_> = (0..=WRITERS).map(&mut register).collect();
    let publish = |agent: &String, n: usize| {
        let request = PublishIntent {
            agent_id: agent.clone(),
            task: "t".into(),
            summary: n.to_string(),
            ..Default::default()
        };
        ledger.publish(&request).map(|published| (agent.clone(), published.intent.id))
    };
    ledger.batch(|| (0..GHOSTS).try_for_each(|n| publish(&old[0], n).map(drop))).unwrap();
    let sleepers: Vec<_> = old[1..].iter().map(|agent| publish(agent, 0).unwrap()).collect();
    drop(ledger);

    let (root, now) = (&fleet.root, Timestamp::now() + SignedDuration::from_secs(LONG));
    let caller = |seed| Caller { root, now, random: fastrand::Rng::with_seed(seed), kills: 0 };
    let done = AtomicBool::new(false);
    let results: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            let mut reaper = caller(WRITERS);
            while !done.load(Ordering::Relaxed) {
                reaper.ok("-q work reap");
            }
        });
        let write = |(seed, sleeper)| {
            let mut writer = caller(seed);
            scope.spawn(move || (writer.write(sleeper), writer.kills))
        };
        let writers: Vec<_> = (0..WRITERS).zip(&sleepers).map(write).collect();
        let results = writers.into_iter().map(|writer| writer.join()).collect();
        done.store(true, Ordering::Relaxed);
        results
    });
    let (alive, kills): (Vec<_>, Vec<_>) = results.into_iter().map(Result::unwrap).unzip();
    assert!(kills.iter().sum::<usize>() > 0);
    caller(0).ok("work reap");

    let (ledger, alive) = (fleet.ledger(), alive.concat());
    for intent in &alive {
        assert_eq!(ledger.intent(intent).unwrap().intent.status, IntentStatus::Claimed);
    }
    let counts: Vec<_> =
        ledger.status(1).unwrap().intents.iter().map(|group| group.count).collect();
    let all = GHOSTS + WRITERS as usize * (ROUNDS + 1);
    assert_eq!(counts, [alive.len(), all - alive.len()]);
    fleet.audit();
}

#[test]
fn racing_first_calls_make_one_ledger() {
    let fleet = Fleet::repository();
    let start = |_| fleet.command("-q agent register --name a").spawn().unwrap();
    for mut child in (0..WRITERS).map(start).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(fleet.audit()["events_verified"], WRITERS);
}
