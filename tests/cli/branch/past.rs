//! `branch create --at`: past states, and deleted branches.

use serde_json::json;

use crate::support::{Answer, DATABASE, Project, WORDPRESS};

const LOGO: &str = "wp-content/uploads/logo.png";
const TITLES: &str = "SELECT post_title FROM wp_posts WHERE ID > 2 ORDER BY 1";

fn post(project: &Project, branch: &str, title: &str) {
    project.sql(branch, &format!("INSERT INTO wp_posts (post_title) VALUES ('{title}')"));
}

fn gc_in_days(project: &Project, days: i64) {
    let then = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days);
    Answer::of(project.command("gc").env("FORKPRESS_TEST_NOW", then.to_string())).data(0);
}

#[test]
fn each_state_that_a_run_left_comes_back_whole() {
    let project = Project::site(WORDPRESS);
    project.write(&format!("main/{LOGO}"), "first");
    let mut states = vec![(project.ok("init")["run"].take(), project.state("main"))];
    project.ok("branch create work");
    for version in ["second", "third"] {
        post(&project, "work", version);
        project.write(&format!("work/{LOGO}"), version);
        project.write("work/index.php", version);
        project.write(&format!("work/{version}/file"), version);
        states.push((project.merge()["run"].take(), project.state("main")));
    }
    states.push((project.ok("undo")["run"].take(), project.state("main")));
    project.ok("branch delete work --force");
    project.remove("main/wp-content/uploads");
    post(&project, "main", "Order");
    gc_in_days(&project, 29);

    let now = project.state("main");
    for (run, state) in states {
        assert_eq!(project.ok(&format!("branch create past --at {run}"))["parent"], "main");
        assert_eq!(project.state("past"), state, "run {run}");
        assert_eq!(project.ok("merge past --into main")["status"], "up_to_date");
        project.ok("branch delete past");
    }
    assert_eq!(project.state("main"), now);
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}

#[test]
fn work_on_a_past_state_merges_without_taking_back_what_came_since() {
    let project = Project::branched(WORDPRESS);
    post(&project, "work", "Later");
    project.merge();
    post(&project, "main", "Order");
    project.ok("branch create past --at 1");
    post(&project, "past", "Fix");
    project.ok("merge past --into main");
    assert_eq!(project.select("main", TITLES), ["Fix", "Later", "Order"]);
}

#[test]
fn a_deleted_branch_comes_back_with_its_unmerged_work_and_its_parent() {
    let project = Project::branched(WORDPRESS);
    project.ok("branch create draft --from work");
    post(&project, "draft", "Unmerged");
    project.write(&format!("draft/{LOGO}"), "only here");
    let state = project.state("draft");
    let run = project.ok("branch delete draft --force")["run"].take();
    project.ok("branch create next");
    post(&project, "next", "Next");
    project.ok("merge next --into main");
    gc_in_days(&project, 29);

    assert_eq!(project.ok(&format!("branch create draft --at {run}"))["parent"], "work");
    assert_eq!(project.state("draft"), state);
    project.ok("merge draft --into main");
    assert_eq!(project.select("main", TITLES), ["Next", "Unmerged"]);
    assert_eq!(project.read(&format!("main/{LOGO}")), "only here");
}

#[test]
fn gc_frees_it_after_the_retention() {
    let project = Project::branched(WORDPRESS);
    project.write(&format!("work/{LOGO}"), vec![7; 2_000_000]);
    let run = project.ok("branch delete work --force")["run"].take();
    assert!(project.stored_bytes() > 2_000_000);
    gc_in_days(&project, 31);
    assert!(project.stored_bytes() < 1_000_000);
    project.run(&format!("branch create back --at {run}")).error(1, "STATE_GONE");
}

#[test]
fn a_lost_upload_is_named_and_needs_force() {
    let project = Project::site(WORDPRESS);
    project.write(&format!("main/{LOGO}"), "first");
    project.ok("init");
    project.write(&format!("main/{LOGO}"), "overwritten");
    assert!(project.run("branch create past --at 1").error(1, "STATE_GONE").contains(LOGO));
    assert!(!project.has("past"));
    let warnings = project.ok("branch create past --at 1 --force")["warnings"].take();
    assert!(warnings[0].as_str().unwrap().contains(LOGO));
    assert!(!project.has(&format!("past/{LOGO}")));
}

#[test]
fn a_run_without_a_state_is_refused() {
    let project = Project::branched(WORDPRESS);
    project.run("branch create past --at 9").error(1, "NOT_FOUND");
    project.run("branch create past --at 1 --from work").error(2, "USAGE");
    project.remove(&format!("work/{DATABASE}"));
    let deleted = project.ok("branch delete work --force");
    assert!(deleted["warnings"][0].as_str().unwrap().contains("cannot be brought back"));
    project.run(&format!("branch create past --at {}", deleted["run"])).error(1, "STATE_GONE");
}

#[test]
fn kills_on_the_way_out_and_back_lose_nothing() {
    for (delete, create) in [
        ("after-branch-delete", "before-branch-birth"),
        ("before-metadata-commit", "before-branch-publish"),
    ] {
        let project = Project::branched(WORDPRESS);
        project.write(&format!("work/{LOGO}"), "only here");
        let state = project.state("work");
        project.kill_at("branch delete work --force", delete);
        project.ok("gc");
        let run = project.ok("branch delete work --force")["run"].as_i64();
        assert_eq!(run, Some(3));
        project.kill_at("branch create back --at 3", create);
        project.ok("branch create back --at 3");
        assert_eq!(project.state("back"), state);
    }
}

#[test]
fn a_link_to_the_live_site_does_not_come_back() {
    let project = Project::branched(WORDPRESS);
    std::os::unix::fs::symlink(project.path("main"), project.path("work/live")).unwrap();
    project.ok("branch delete work --force");
    let warnings = project.ok("branch create back --at 3")["warnings"].take();
    assert!(warnings[0].as_str().unwrap().contains("the link live"));
    assert!(!project.has("back/live"));
}

#[test]
fn an_upload_that_was_deleted_on_the_live_site_comes_back_until_the_retention_ends() {
    let project = Project::site(WORDPRESS);
    project.write(&format!("main/{LOGO}"), "from the start");
    let mut states = vec![(project.ok("init")["run"].take(), project.state("main"))];
    project.ok("branch create work");
    project.write("main/wp-content/uploads/later.png", vec![7; 2_000_000]);
    post(&project, "work", "Page");
    states.push((project.merge()["run"].take(), project.state("main")));
    for branch in ["main", "work"] {
        project.remove(&format!("{branch}/wp-content/uploads"));
    }
    gc_in_days(&project, 29);
    for (run, state) in states {
        project.ok(&format!("branch create past --at {run}"));
        assert_eq!(project.state("past"), state);
        project.ok("branch delete past");
    }
    gc_in_days(&project, 31);
    assert!(project.stored_bytes() < 1_000_000);
}
