use forkpress::ledger::{ClaimWork, PublishIntent, ReapOptions, RegisterAgent};
use serde_json::json;

use super::fleet::{Fleet, LONG, column};
use crate::support::Answer;

/// 148 dead intents, 73 of them on one file, and 23 live ones. Returns a live agent.
fn fill_with_ghosts(fleet: &Fleet) -> String {
    let mut ledger = fleet.ledger();
    let mut agents = Vec::new();
    for n in 0..171 {
        let agent = ledger.register(&RegisterAgent { name: format!("a{n}"), ..Default::default() });
        let agent_id = agent.unwrap().agent.id;
        let scope = match n {
            0..53 => "file:hosts/vpn/default.nix=replace".into(),
            53..73 => "file:hosts/vpn/default.nix=modify".into(),
            _ => format!("file:hosts/{n}.nix=modify"),
        };
        let (task, summary, scopes) = ("t".into(), "s".into(), vec![scope.as_str().into()]);
        let request = PublishIntent {
            agent_id: agent_id.clone(),
            task,
            summary,
            scopes,
            ..Default::default()
        };
        let intent_id = ledger.publish(&request).unwrap().intent.id;
        if n < 98 {
            ledger
                .claim(&ClaimWork { agent_id: agent_id.clone(), intent_id, ..Default::default() })
                .unwrap();
        }
        agents.push(agent_id);
    }
    fleet.wait(2 * LONG);
    for agent in &agents[148..] {
        fleet.ok(&format!("agent heartbeat --agent {agent}"));
    }
    agents.pop().unwrap()
}

fn clears_the_ghosts(fleet: Fleet) {
    let live = fill_with_ghosts(&fleet);
    let check = || {
        fleet.ok(&format!(
            "conflicts check --agent {live} --scope file:hosts/vpn/default.nix=modify"
        ))
    };
    let haunted = check();
    assert_eq!(haunted["conflict_count"], 73);
    assert_eq!(
        column(&haunted["conflicts"], "severity").iter().filter(|s| *s == "HIGH").count(),
        53
    );
    assert_eq!(haunted["blocking"], false);

    let before = fleet.audit();
    let dry = fleet.ok("work reap --dry-run");
    assert_eq!(dry["reaped"].as_array().unwrap().len(), 148);
    assert_eq!(column(&dry["retained"], "reason"), ["owner_active"; 23]);
    assert_eq!(fleet.audit(), before);

    let real = fleet.ok("work reap");
    assert_eq!((&real["reaped"], &real["retained"]), (&dry["reaped"], &dry["retained"]));
    assert_eq!(check()["conflicts"], json!([]));
    assert_eq!(fleet.ok("status")["conflicts"], json!([]));
    assert_eq!(fleet.audit()["last_seq"], before["last_seq"].as_i64().unwrap() + 148);
    assert_eq!(fleet.ok("work reap")["reaped"], json!([]));
}

#[test]
fn clears_148_ghosts_from_a_repository() {
    clears_the_ghosts(Fleet::repository());
}

#[test]
fn clears_148_ghosts_from_a_site() {
    clears_the_ghosts(Fleet::site());
}

#[test]
fn says_which_gate_holds_and_until_when() {
    let fleet = Fleet::repository();
    let agent = fleet.agent("a");
    let (leased, finished) = (fleet.intent(&agent, "file:a"), fleet.claimed(&agent, "file:b"));
    fleet.ok(&format!("work claim {leased} --agent {agent} --lease-seconds 10000"));
    let changeset = super::fleet::id(&fleet.changeset(&agent, &finished));
    fleet.wait(7200);
    assert_eq!(column(&fleet.ok("work reap")["retained"], "reason"), ["owner_active"; 2]);
    fleet.wait(1);
    let retained = fleet.ok("work reap")["retained"].take();
    assert_eq!(column(&retained, "reason"), ["live_claim", "open_changeset"]);
    assert_eq!(retained[1]["reapable_at"], json!(null));
    fleet.wait(10_000 - 7201);
    assert_eq!(retained[0]["reapable_at"], fleet.now().to_string());
    assert_eq!(fleet.doomed(), [leased.as_str()]);
    fleet.ok(&format!("changeset release {changeset}"));
    assert_eq!(fleet.doomed(), [leased, finished]);
}

#[test]
fn a_reaped_agent_is_told_and_gets_its_work_back() {
    let fleet = Fleet::repository();
    let (agent, other) = (fleet.agent("a"), fleet.agent("b"));
    let intent = fleet.claimed(&agent, "file:x=replace");
    fleet.wait(LONG);
    fleet.intent(&other, "file:x=modify");
    fleet.ok("work reap");
    assert_eq!(column(&fleet.ok("conflicts list"), "status"), ["DISMISSED"]);

    assert!(fleet.publish(&agent, "file:y")["warnings"][0].as_str().unwrap().contains(&intent));
    let told = fleet.refused(&format!("work start {intent} --agent {agent}"), "INTENT_REAPED");
    assert!(told.contains(&fleet.now().to_string()) && told.contains("silent since"), "{told}");
    assert_eq!(
        column(&fleet.ok(&format!("agent heartbeat --agent {agent}"))["reaped"], "id"),
        [intent.as_str()]
    );

    fleet.refused(&format!("work restore {intent} --agent {other}"), "FORBIDDEN");
    fleet.wait(LONG);
    assert_eq!(fleet.ok(&format!("work restore {intent}"))["status"], "CLAIMED");
    assert_eq!(column(&fleet.ok(&format!("intent show {intent}"))["claims"], "status"), ["ACTIVE"]);
    assert_eq!(column(&fleet.ok("conflicts list"), "status"), ["OPEN"]);
    assert!(!fleet.doomed().contains(&intent));
    fleet.refused(&format!("work restore {intent}"), "INVALID_TRANSITION");
    fleet.audit();
}

#[test]
fn reap_adopt_and_status_share_the_configured_threshold() {
    let fleet = Fleet::repository();
    let (agent, heir) = (fleet.agent("a"), fleet.agent("b"));
    fleet.write(".git/forkpress/config.toml", "[ledger]\nstale_after = \"10m\"\n");
    let intent = fleet.intent(&agent, "file:x");
    let adopt = format!("work adopt {intent} --agent {heir} --reason gone");
    let stranded = || fleet.ok("status")["intents"][0]["intents"][0]["stranded"].take();
    fleet.wait(600);
    assert!(fleet.doomed().is_empty() && stranded() == false);
    fleet.refused(&adopt, "FORBIDDEN");
    fleet.wait(1);
    assert!(fleet.doomed().len() == 1 && stranded() == true);
    assert_eq!(fleet.ok("work reap --stale-after 2h")["stale_seconds"], 7200);
    assert_eq!(fleet.ok(&adopt)["agent_id"], heir);
    assert!(fleet.doomed().is_empty());
    fleet.audit();
}

#[test]
fn a_host_that_was_away_gives_one_full_threshold() {
    let fleet = Fleet::repository();
    fleet.intent(&fleet.agent("a"), "file:x");
    fleet.ok("work reap --wake-grace");
    // The time of day leaps while the monotonic clock stands, as in a suspend.
    fleet.wait(LONG);
    let report = fleet.ok("work reap --wake-grace");
    assert_eq!(report["awake_since"], fleet.now().to_string());
    assert_eq!(column(&report["retained"], "reason"), ["owner_active"]);
    assert_eq!(fleet.doomed().len(), 1);
}

#[test]
fn a_reap_that_is_asked_to_stop_says_so() {
    let fleet = Fleet::site();
    let intent = fleet.intent(&fleet.agent("a"), "file:x");
    fleet.sql().execute_batch("UPDATE agents SET last_seen = 0").unwrap();
    let stop = std::sync::Arc::new(true.into());
    assert!(fleet.ledger().reap(&ReapOptions { stop, ..Default::default() }).unwrap().interrupted);
    assert_eq!(fleet.doomed(), [intent]);
}

#[test]
fn reads_and_refusals_create_nothing() {
    let fleet = Fleet::repository();
    for line in [
        "work reap",
        "work reap --foremerge --wake-grace",
        "status",
        "agent list",
        "events audit",
        "conflicts list",
    ] {
        fleet.ok(line);
    }
    fleet.refused("agent heartbeat --agent agt_x", "NOT_FOUND");
    assert!(Answer::of(&mut fleet.command("work reap")).stdout.contains("no ledger"));
    assert!(!fleet.root.join(".git/forkpress").exists());

    let nowhere = Fleet::empty();
    assert_eq!(nowhere.ok("work reap")["ledger_exists"], false);
    nowhere.refused("agent register --name a", "NOT_INITIALIZED");
    assert_eq!(nowhere.root.read_dir().unwrap().count(), 0);
}

#[test]
fn reads_answer_while_another_process_holds_the_write_lock() {
    let fleet = Fleet::repository();
    let agent = fleet.agent("a");
    let intent = fleet.intent(&agent, "file:x");
    fleet.write(".git/forkpress/config.toml", "lock_timeout = \"50ms\"\n");
    fleet.wait(LONG);
    let holder = fleet.sql();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(fleet.doomed(), [intent]);
    for line in ["status", "events audit", "conflicts list", &format!("work query --agent {agent}")]
    {
        fleet.ok(line);
    }
    fleet.run("work reap").error(6, "LOCKED");
}

#[test]
fn worktrees_share_one_ledger_that_survives_a_move() {
    let mut fleet = Fleet::repository();
    fleet.git("", "worktree add ../side");
    let agent = fleet.agent("a -C ../side");
    let intent = fleet.intent(&agent, "file:x");
    let bytes = std::fs::read(fleet.home().database()).unwrap();
    let outside = fleet.root.parent().unwrap().to_str().unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains(outside));
    let moved = fleet.root.with_file_name("moved");
    std::fs::rename(&fleet.root, &moved).unwrap();
    fleet.root = moved;
    assert_eq!(fleet.state(&intent), "INTENT");
    fleet.audit();
}
