use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::fleet::{Fleet, LONG, eventually};
use crate::support::Answer;

#[test]
fn every_call_that_names_an_agent_is_a_sign_of_life() {
    let fleet = Fleet::repository();
    let agent = fleet.agent("a");
    fleet.intent(&agent, "file:x");
    for line in [
        "agent heartbeat",
        "work query",
        "conflicts check --scope file:y",
        "work start int_unknown",
        "intent publish --task t --summary s --scope nonsense:x",
        "changeset publish --intent int_unknown --summary s",
    ] {
        fleet.wait(LONG);
        assert_eq!(fleet.doomed().len(), 1);
        fleet.run(&format!("{line} --agent {agent}"));
        assert!(fleet.doomed().is_empty(), "{line}");
    }
}

#[test]
fn edits_count_in_a_linked_worktree_that_is_the_agents_alone() {
    let fleet = Fleet::repository();
    fleet.git("", "worktree add ../side");
    let in_main = fleet.intent(&fleet.agent("a"), "file:x");
    let in_side = fleet.intent(&fleet.agent("b --worktree ../side"), "file:y");
    fleet.wait(2 * LONG);
    assert_eq!(fleet.doomed().len(), 2);
    fleet.write("src/lib.rs", "edited");
    fleet.write("../side/src/lib.rs", "edited");
    assert_eq!(fleet.doomed(), [in_main.as_str()]);
    fleet.agent("successor --worktree ../side");
    assert_eq!(fleet.doomed(), [in_main, in_side]);
}

#[test]
fn edits_count_in_a_branch_but_visits_do_not() {
    let fleet = Fleet::site();
    let intent = fleet.intent(&fleet.agent("a"), "post:1 --branch draft");
    fleet.wait(4 * LONG);
    fleet.write("draft/wp-content/from-the-future.txt", "");
    fleet.wait(-2 * LONG);
    fleet.write("draft/wp-content/database/.ht.sqlite-wal", "a visit");
    fleet.write("draft/wp-content/debug.log", "a notice");
    assert_eq!(fleet.doomed(), [intent.as_str()]);
    fleet.write("draft/wp-content/themes/style.css", "an edit");
    assert!(fleet.doomed().is_empty());
    fleet.intent(&fleet.agent("b"), "post:2 --branch draft");
    assert_eq!(fleet.doomed(), [intent]);
}

#[test]
fn a_saved_post_counts_in_a_branch_but_an_auto_draft_does_not() {
    let fleet = Fleet::site();
    let intent = fleet.intent(&fleet.agent("a"), "post:1 --branch draft");
    fleet.wait(2 * LONG);
    let path = fleet.root.join("draft/wp-content/database/.ht.sqlite");
    let site = rusqlite::Connection::open(&path).unwrap();
    site.execute_batch(crate::support::WORDPRESS).unwrap();
    let save = |status: &str| {
        let insert =
            "INSERT INTO wp_posts (post_status, post_modified_gmt) VALUES (?, datetime(?))";
        site.execute(insert, [status, &fleet.now().to_string()]).unwrap();
        std::fs::File::open(&path).unwrap().set_modified(fleet.now().try_into().unwrap()).unwrap();
    };
    save("auto-draft");
    assert_eq!(fleet.doomed(), [intent.as_str()]);
    save("draft");
    assert!(fleet.doomed().is_empty());
    fleet.wait(LONG);
    assert_eq!(fleet.doomed(), [intent]);
}

/// An agent on the real clock that claims a scope for a second, and then waits for its stdin.
fn start_worker(fleet: &Fleet) -> (Child, String) {
    let script = r#"intent=$("$0" intent publish --task t --summary s --scope file:x | cut -d' ' -f1)
        "$0" -q work claim "$intent" --lease-seconds 1 && echo "$intent" && exec cat"#;
    let mut command = fleet.command("agent run --name worker -- sh -c");
    command.args([script, env!("CARGO_BIN_EXE_forkpress")]).env_remove("FORKPRESS_TEST_NOW");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut intent = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut intent).unwrap();
    (child, intent.trim().into())
}

#[test]
fn a_running_command_outlives_any_threshold_until_it_is_killed() {
    let fleet = Fleet::repository();
    let (mut worker, intent) = start_worker(&fleet);
    let lease = || fleet.ledger().intent(&intent).unwrap().claims[0].lease_expires_at;
    let first = lease();
    eventually(|| lease() > first);
    fleet.wait(100 * LONG);
    assert_eq!(fleet.ok("work reap --stale-seconds 0")["retained"][0]["reason"], "owner_active");
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert_eq!(fleet.doomed(), [intent]);
    fleet.audit();
}

#[test]
fn agent_run_passes_signals_and_the_exit_code_on() {
    let fleet = Fleet::repository();
    let (mut worker, _) = start_worker(&fleet);
    let _open = worker.stdin.take();
    kill_process(Pid::from_child(&worker), Signal::TERM).unwrap();
    assert_eq!(worker.wait().unwrap().code(), Some(143));
    assert_eq!(fleet.root.join(".git/forkpress/presence").read_dir().unwrap().count(), 0);

    let answer = Answer::of(fleet.command("--json agent run -- sh -c").arg("echo noise; exit 7"));
    answer.error(7, "COMMAND_FAILED");
    assert_eq!(answer.stderr, "noise\n");
    fleet.refused("agent run -- ./missing", "IO");
}
