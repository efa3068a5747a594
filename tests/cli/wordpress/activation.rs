//! At no point is a plugin or a theme active without its files.

use serde_json::json;

use super::{php, set};
use crate::support::{Project, WORDPRESS};

const MERGE: &str = "merge work --into main";
const BACK: &str = "recover-crash --restore-target-db --restore-files";

/// `work` swaps the plugin and the theme for new ones, and adds a must-use plugin.
fn swapped() -> Project {
    let activate = |name: &str| {
        set("active_plugins", &php(&json!([format!("{name}/index.php")])))
            + &set("stylesheet", name)
    };
    let site = Project::site(&format!("{WORDPRESS}{}", activate("old")));
    for home in ["plugins", "themes"] {
        site.write(&format!("main/wp-content/{home}/old/index.php"), "old");
    }
    let project = site.init_and_branch();
    project.sql("work", &activate("new"));
    for home in ["plugins", "themes"] {
        project.remove(&format!("work/wp-content/{home}/old"));
        project.write(&format!("work/wp-content/{home}/new/index.php"), "new");
    }
    project.write("work/wp-content/mu-plugins/always.php", "needs the new rows");
    project
}

#[track_caller]
fn assert_runs(project: &Project, name: &str) {
    assert_eq!(project.option("main", "stylesheet"), name);
    for home in ["plugins", "themes"] {
        assert_eq!(project.read(&format!("main/wp-content/{home}/{name}/index.php")), name);
    }
}

#[test]
fn the_files_are_there_before_the_commit_that_activates_them() {
    let project = swapped();
    project.kill_at(MERGE, "after-target-db-commit");
    assert_runs(&project, "new");
    let report = project.run("recover-crash").data(4);
    assert_eq!(report["pending"][0]["checkpoint"], "after-target-db-commit");
    project.ok("recover-crash --auto");

    project.kill_at("branch undo", "after-target-db-commit");
    assert_runs(&project, "old");
}

#[test]
fn recovery_keeps_that_order_both_ways() {
    for (crash, recovery, name) in [
        ("before-target-db-commit", "recover-crash --finish", "new"),
        ("before-metadata-commit", BACK, "old"),
    ] {
        let project = swapped();
        project.kill_at(MERGE, crash);
        project.kill_at(recovery, "after-target-db-commit");
        assert_runs(&project, name);
    }
}

#[test]
fn without_the_commit_they_are_taken_out_again() {
    let project = swapped();
    let old = project.state("main");
    project.with_failpoint(MERGE, "after-early-file-op@2", "error").error(1, "FAILPOINT");
    assert_eq!(project.state("main"), old);

    project.kill_at(MERGE, "after-early-file-op@2");
    assert_runs(&project, "old");
    assert!(!project.has("main/wp-content/mu-plugins"));
    project.run("recover-crash --restore-target-db").error(4, "RECOVERY_PENDING");
    project.ok("recover-crash --auto");
    assert_eq!(project.state("main"), old);

    // The run never got to this file, so an edit to it is not in the way.
    project.kill_at(MERGE, "after-early-file-op");
    project.write("main/wp-content/plugins/old/index.php", "edited since");
    project.ok("recover-crash --auto");
    assert!(!project.has("main/wp-content/plugins/new"));
}

#[test]
fn a_merge_of_nothing_but_a_plugin_passes_the_file_failpoints() {
    let project = Project::branched(WORDPRESS);
    project.sql("work", &set("active_plugins", &php(&json!(["one.php"]))));
    project.write("work/wp-content/plugins/one.php", "one");
    project.kill_at(MERGE, "before-file-op");
    assert!(project.has("main/wp-content/plugins/one.php"));
    assert_eq!(project.ok("recover-crash --auto")["settled"][0]["status"], "completed");
}
