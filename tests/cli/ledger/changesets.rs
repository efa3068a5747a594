use serde_json::json;

use super::fleet::{Fleet, LONG, column, id};
use crate::support::Answer;

/// An agent in the linked worktree `../side`, with a claimed intent to replace `src`.
fn worker() -> (Fleet, String, String) {
    let fleet = Fleet::repository();
    fleet.git("", "worktree add ../side");
    let agent = fleet.agent("a --worktree ../side");
    let intent = fleet.claimed(&agent, "file:src=replace");
    (fleet, agent, intent)
}

fn validated(fleet: &Fleet, agent: &str, intent: &str) -> String {
    let changeset = id(&fleet.changeset(agent, intent));
    fleet.ok(&format!("changeset validate {changeset} -- true"));
    changeset
}

#[test]
fn work_climbs_the_ladder_and_lands_by_a_squash_without_its_worktree() {
    let (fleet, agent, intent) = worker();
    fleet.ok(&format!("work start {intent} --agent {agent}"));
    fleet.commit("../side", "src/lib.rs", "two\n");
    fleet.commit("", "unrelated", "x");
    fleet.write("../side/notes.txt", "not declared");
    let published = fleet.changeset(&agent, &intent);
    assert_eq!(published["files"], json!(["notes.txt", "src/lib.rs"]));
    assert_eq!(published["undeclared"], json!(["file:notes.txt"]));
    let changeset = id(&published);
    assert_eq!(id(&fleet.changeset(&agent, &intent)), changeset);

    let accept = format!("changeset accept {changeset}");
    fleet.refused(&accept, "CHECK_FAILED");
    assert_eq!(
        fleet.ok(&format!("changeset validate {changeset} -- cat src/lib.rs"))["stdout"],
        "two\n"
    );
    fleet.refused(&accept, "STALE_CHANGESET");
    fleet.commit("../side", "notes.txt", "not declared");
    assert_eq!(fleet.ok(&accept)["acceptance_verification"], "VERIFIED");
    fleet.git("", &format!("rev-parse --verify refs/forkpress/accepted/{changeset}"));

    let commit = |git_ref| format!("changeset commit {changeset} --git-ref {git_ref}");
    fleet.refused(&commit("main"), "TARGET_DIVERGED");
    fleet.refused(&commit("side"), "TARGET_DIVERGED");
    fleet.git("", "merge --squash side");
    fleet.git("", "commit -m squashed");
    fleet.git("", "worktree remove ../side");
    assert_eq!(fleet.ok(&commit("main")), fleet.ok(&commit("main")));
    assert_eq!(fleet.state(&intent), "COMMITTED");
    assert_eq!(fleet.ok("status")["claims"], json!([]));
    fleet.audit();
}

#[test]
fn a_check_counts_only_for_the_content_that_it_saw() {
    let (fleet, agent, intent) = worker();
    fleet.commit("../side", "src/lib.rs", "two\n");
    let first = validated(&fleet, &agent, &intent);
    fleet.refused(&format!("changeset validate {first} -- false"), "CHECK_FAILED");
    assert_eq!(fleet.state(&intent), "PROVISIONAL");
    let slow = fleet.run(&format!("changeset validate {first} --timeout-seconds 1 -- sleep 600"));
    assert_eq!(slow.data(1)["timed_out"], true);
    let mut loud = fleet.command(&format!("--json changeset validate {first} -- sh -c"));
    let loud = Answer::of(loud.arg("sleep 600 & seq 100000")).data(0);
    assert_eq!(loud["stdout"].as_str().unwrap().len(), 16 << 10);
    fleet.refused(
        &format!("changeset validate {first} -- touch made-by-the-check"),
        "STALE_CHANGESET",
    );
    fleet.commit("../side", "src/lib.rs", "six\n");
    fleet.refused(&format!("changeset accept {first}"), "STALE_CHANGESET");

    assert_eq!(fleet.changeset(&agent, &intent)["supersedes_changeset_id"], first);
    fleet.refused(&format!("changeset accept {first}"), "INVALID_TRANSITION");
    fleet.ok(&format!("work discard {intent} --agent {agent} --reason no"));
    assert_eq!(column(&fleet.ok("status")["changesets"], "status"), ["SUPERSEDED", "DISCARDED"]);
    fleet.audit();
}

#[test]
fn only_the_living_block_acceptance() {
    let (fleet, agent, intent) = worker();
    let rival = fleet.agent("rival");
    fleet.intent(&rival, "file:src/lib.rs=modify");
    fleet.commit("../side", "src/lib.rs", "two\n");
    let first = validated(&fleet, &agent, &intent);
    fleet.refused(&format!("changeset accept {first}"), "BLOCKING_CONFLICT");
    fleet.wait(LONG);
    fleet.ok(&format!("changeset accept {first}"));

    fleet.refused(
        &format!("work discard {intent} --agent {agent} --reason no"),
        "INVALID_TRANSITION",
    );
    fleet.refused(&format!("changeset release {first} --agent {rival}"), "FORBIDDEN");
    fleet.ok(&format!("changeset release {first} --agent {agent}"));
    let accept =
        format!("changeset accept {} --allow-high-conflicts", validated(&fleet, &agent, &intent));
    fleet.refused(&accept, "INVALID_INPUT");
    fleet.ok(&format!("{accept} --override-reason urgent"));
    assert_eq!(column(&fleet.ok("conflicts list"), "status"), ["OVERRIDDEN"]);
    fleet.audit();
}

#[test]
fn a_dead_owners_validated_work_can_be_adopted_and_finished() {
    let (fleet, agent, intent) = worker();
    fleet.commit("../side", "src/lib.rs", "two\n");
    let changeset = validated(&fleet, &agent, &intent);
    fleet.wait(2 * LONG);
    let heir = fleet.agent("heir");
    assert_eq!(
        fleet.ok(&format!("work adopt {intent} --agent {heir} --reason gone"))["status"],
        "VALIDATED"
    );
    fleet.ok(&format!("work claim {intent} --agent {heir}"));
    fleet.ok(&format!("changeset accept {changeset} --agent {heir}"));
    fleet.git("", "merge side");
    assert_eq!(
        fleet.ok(&format!("changeset commit {changeset} --git-ref HEAD"))["status"],
        "COMMITTED"
    );
    fleet.audit();
}

#[test]
fn a_dependency_must_be_accepted_and_merged_in() {
    let (fleet, agent, needed) = worker();
    fleet.git("", "worktree add ../next");
    let other = fleet.agent("b --worktree ../next");
    let intent = fleet.claimed(&other, &format!("file:docs --depends-on {needed}"));
    assert_eq!(fleet.ok(&format!("work query --agent {agent}"))[0]["dependents"], json!([intent]));
    fleet.commit("../next", "docs/a", "a");
    let accept = format!("changeset accept {}", validated(&fleet, &other, &intent));
    fleet.refused(&accept, "UNSATISFIED_DEPENDENCY");
    fleet.commit("../side", "src/lib.rs", "two\n");
    fleet.ok(&format!("changeset accept {}", validated(&fleet, &agent, &needed)));
    fleet.refused(&accept, "UNSATISFIED_DEPENDENCY");
    fleet.git("../next", "merge side -m merged");
    fleet.ok(&format!("changeset accept {}", validated(&fleet, &other, &intent)));
}

#[test]
fn the_first_commit_of_a_repository_can_be_a_changeset() {
    let fleet = Fleet::empty();
    fleet.git("", "init -b main");
    let agent = fleet.agent("a");
    let intent = fleet.claimed(&agent, "file:.");
    fleet.write("a", "a");
    std::os::unix::fs::symlink("nowhere", fleet.root.join("link")).unwrap();
    let changeset = validated(&fleet, &agent, &intent);
    fleet.commit("", "a", "a");
    assert_eq!(fleet.ok(&format!("changeset accept {changeset}"))["files"], json!(["a", "link"]));
    fleet.ok(&format!("changeset commit {changeset} --git-ref main"));
}
