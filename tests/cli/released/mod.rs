//! What a release stored keeps opening whole. `make.sh` made the archive with that release.

mod undone;

use std::process::Command;

use serde_json::json;

use crate::support::Project;

const TITLES: &str = "SELECT post_title FROM wp_posts WHERE ID > 2";

/// It has a completed merge (run 5), a recorded choice, and a merge of an accepted ChangeSet that
/// was killed between its rows and its files.
fn released() -> Project {
    unpacked("0.1.0")
}

fn unpacked(name: &str) -> Project {
    let project = Project::empty_in(&std::env::temp_dir());
    let archive = &format!("{}/tests/cli/released/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xpzf", archive]).current_dir(&project.root);
    assert!(tar.status().unwrap().success());
    project
}

#[test]
fn it_is_audited_recovered_merged_and_undone() {
    let project = released();
    let findings = project.run("integrity check --full").data(5)["findings"].take();
    let errors = findings.as_array().unwrap().iter().filter(|it| it["severity"] == "error");
    assert_eq!(Vec::from_iter(errors.map(|it| &it["kind"])), ["operation_pending"]);

    assert_eq!(project.ok("recover-crash --auto")["settled"][0]["status"], "completed");
    assert_eq!(project.read("main/index.php"), "new\n");
    assert_eq!(project.select("main", TITLES), ["Merged", "Pending"]);
    assert_eq!(project.ok("status")["intents"][0]["status"], "COMMITTED");
    assert_eq!(project.merge()["status"], "up_to_date");

    assert_eq!(project.ok("merge disputed --into main")["resolved"], 1);
    let name = "SELECT option_value FROM wp_options WHERE option_name = 'blogname'";
    assert_eq!(project.select("main", name), ["Chosen"]);

    project.ok("branch undo --run 5");
    assert_eq!(project.read("main/wp-content/uploads/logo.png"), "old\n");
    assert_eq!(project.select("main", TITLES), ["Pending"]);
    project.ok("gc");
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}

#[test]
fn its_pending_merge_goes_back_too() {
    let project = released();
    project.ok("recover-crash --restore-target-db --restore-files");
    assert_eq!(project.read("main/index.php"), "old\n");
    assert_eq!(project.select("main", TITLES), ["Merged"]);
    assert_eq!(project.merge()["status"], "completed");
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}
