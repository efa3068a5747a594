//! A branch's diff is its intent's ChangeSet.

use serde_json::{Value, json};

use crate::support::{Project, WORDPRESS};

fn id(value: &Value) -> &str {
    value["id"].as_str().unwrap()
}

/// A project whose branch has a published ChangeSet.
fn published() -> (Project, Value) {
    let project = Project::branched(WORDPRESS);
    let agent = project.ok("agent register --name a");
    let scopes = format!("--agent {} --scope post:2 --scope file:theme/", id(&agent));
    let intent = project.ok(&format!("intent publish {scopes} --task t --summary s --branch work"))
        ["intent"]
        .take();
    project.ok(&format!("work claim {scopes} --intent {}", id(&intent)));
    project.sql(
        "work",
        "UPDATE wp_posts SET post_title = 'New' WHERE ID = 2; INSERT INTO wp_postmeta VALUES (NULL, 2, 'k', 'v');
         UPDATE wp_options SET option_value = 'New' WHERE option_name = 'blogname'",
    );
    project.write("work/theme/style.css", "new");
    let changeset = project.ok(&format!(
        "changeset publish --agent {} --intent {} --summary s",
        id(&agent),
        id(&intent)
    ));
    (project, changeset)
}

fn status(project: &Project, changeset: &Value) -> Value {
    project.ok(&format!("changeset show {}", id(changeset)))["status"].take()
}

#[test]
fn it_reports_what_was_not_declared_and_a_merge_commits_it() {
    let (project, changeset) = published();
    assert_eq!(
        (&changeset["files"], &changeset["undeclared"]),
        (&json!(["theme/style.css"]), &json!(["option:blogname"]))
    );
    project.merge();
    assert_eq!(status(&project, &changeset), "COMMITTED");
    assert_eq!(project.ok("events audit")["valid"], true);
}

#[test]
fn acceptance_pins_the_work_but_not_what_a_visit_writes() {
    let (project, changeset) = published();
    project.ok(&format!("changeset validate {} -- true", id(&changeset)));
    project.ok(&format!("changeset accept {}", id(&changeset)));
    project.write("work/theme/style.css", "newer");
    project.run("merge work --into main").error(1, "STALE_CHANGESET");
    project.write("work/theme/style.css", "new");
    project.sql("work", "INSERT INTO wp_options VALUES (NULL, '_transient_x', '', ''); INSERT INTO wp_posts (post_status) VALUES ('auto-draft')");
    project.merge();
    assert_eq!(status(&project, &changeset), "COMMITTED");
}

#[test]
fn it_is_committed_exactly_when_a_killed_merge_ends_up_completed() {
    for (failpoint, expected) in [
        ("before-target-db-commit", "PROVISIONAL"),
        ("after-target-db-commit", "COMMITTED"),
        ("before-changeset-commit", "COMMITTED"),
        ("after-changeset-commit", "COMMITTED"),
    ] {
        let (project, changeset) = published();
        project.kill_at("merge work --into main", failpoint);
        project.ok("recover-crash --auto");
        assert_eq!(status(&project, &changeset), expected, "{failpoint}");
    }
}

#[test]
fn a_merge_without_an_intent_makes_no_ledger() {
    let project = Project::branched(WORDPRESS);
    project.write("work/new", "");
    project.merge();
    project.ok("status");
    assert!(!project.has(".forkpress/ledger.sqlite"));
}

#[test]
fn only_landing_commits_it_and_deleting_its_branch_releases_it() {
    let (project, changeset) = published();
    project.ok("branch create scratch");
    project.ok("merge work --into scratch");
    assert_eq!(status(&project, &changeset), "PROVISIONAL");
    project.write("work/later", "");
    assert!(project.merge()["warnings"][0].as_str().unwrap().contains("stays open"));
    project.ok("branch delete work");
    assert_ne!(status(&project, &changeset), "PROVISIONAL");
}

#[test]
fn an_undo_marks_it_and_holds_back_what_depends_on_it() {
    let (project, changeset) = published();
    let agent = format!("--agent {}", changeset["agent_id"].as_str().unwrap());
    let needs = format!("--depends-on {}", changeset["intent_id"].as_str().unwrap());
    let next =
        project.ok(&format!("intent publish {agent} {needs} --scope post:1 --task t --summary n"));
    let next = format!("{agent} --intent {}", id(&next["intent"]));
    project.ok(&format!("work claim {next}"));
    let next = project.ok(&format!("changeset publish {next} --summary n"));
    let accept = format!("changeset accept {} --allow-unverified --override-reason r", id(&next));
    let shown = || project.ok(&format!("changeset show {}", id(&changeset)));

    project.merge();
    let undo = project.ok("branch undo");
    assert!(undo["warnings"][0].as_str().unwrap().contains(id(&changeset)));
    assert_eq!(
        (&shown()["status"], &shown()["undone_by_run"]),
        (&json!("COMMITTED"), &undo["run"])
    );
    project.run(&accept).error(1, "UNSATISFIED_DEPENDENCY");

    let again = project.merge();
    assert_eq!((&shown()["merge_run"], &shown()["undone_by_run"]), (&again["run"], &Value::Null));
    project.ok(&accept);
    project.ok("events audit");
}

#[test]
fn resetting_its_branch_releases_it() {
    let (project, changeset) = published();
    project.ok("branch reset work --from main --force");
    assert_eq!(status(&project, &changeset), "RELEASED");
}

#[test]
fn an_intent_names_a_real_branch_and_work_on_main_needs_no_merge() {
    let project = Project::branched(WORDPRESS);
    project.write("checks/prices.php", "");
    let agent = format!("--agent {}", id(&project.ok("agent register --name a")));
    let publish = format!("intent publish {agent} --scope post:1 --task t --summary s --branch");
    project.run(&format!("{publish} checks")).error(1, "NOT_FOUND");
    assert_eq!(project.ok(&format!("{publish} WORK"))["intent"]["branch"], "work");

    let own = format!("{agent} --intent {}", id(&project.ok(&format!("{publish} main"))["intent"]));
    project.ok(&format!("work claim {own}"));
    let changeset = project.ok(&format!("changeset publish {own} --summary s"));
    project.ok(&format!("changeset validate {} -- true", id(&changeset)));
    project.ok(&format!("changeset accept {}", id(&changeset)));
    project.ok(&format!("changeset commit {} --git-ref main", id(&changeset)));
    assert_eq!(status(&project, &changeset), "COMMITTED");
}
