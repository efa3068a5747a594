//! Kills operations at each checkpoint, and judges what is left from new processes.

use serde_json::Value;

use crate::support::{Project, SiteState, WORDPRESS};

const MERGE: &str = "merge work --into main";
const BACK: &str = "recover-crash --restore-target-db --restore-files";
const STEPS: [&str; 6] = [
    "target-db-commit",
    "file-op",
    "metadata-commit",
    "git-ref-update",
    "branch-list-update",
    "cleanup",
];
const VISIT: &str =
    "INSERT INTO wp_comments (comment_post_ID, comment_content) VALUES (2, 'after the crash')";

fn checkpoints() -> impl Iterator<Item = String> {
    STEPS.iter().flat_map(|step| ["before", "after"].map(|when| format!("{when}-{step}")))
}

/// Every kind of change on the branch, and some on main.
fn diverged(journal_mode: &str) -> Project {
    let site = Project::site(&format!(
        "PRAGMA journal_mode = {journal_mode}; {WORDPRESS} CREATE TABLE old (a); INSERT INTO old VALUES (1);"
    ));
    for path in [
        "edited.php",
        "gone/deep/file.php",
        "wp-content/uploads/old.jpg",
        "wp-content/uploads/swapped.jpg",
        "becomes-folder",
    ] {
        site.write(&format!("main/{path}"), path);
    }
    let project = site.init_and_branch();
    project.sql(
        "work",
        "INSERT INTO wp_posts (post_title) VALUES ('From work'); UPDATE wp_posts SET post_title = 'HELLO' WHERE ID = 1;
         DELETE FROM wp_term_relationships; DROP TABLE old; ALTER TABLE wp_terms ADD COLUMN colour TEXT DEFAULT 'red';
         CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, item); INSERT INTO orders (item) VALUES ('cake');",
    );
    project.sql("main", "INSERT INTO wp_posts (post_title) VALUES ('From main')");
    std::fs::remove_dir_all(project.path("work/gone")).unwrap();
    for path in ["becomes-folder", "wp-content/uploads/old.jpg"] {
        std::fs::remove_file(project.path(&format!("work/{path}"))).unwrap();
    }
    for path in [
        "edited.php",
        "plugin/a.php",
        "plugin/lib/b.php",
        "wp-content/uploads/new.jpg",
        "wp-content/uploads/swapped.jpg",
        "becomes-folder/x",
    ] {
        project.write(&format!("work/{path}"), format!("new {path}"));
    }
    project
}

/// Main before the merge and after it, each with and without the visitor's comment.
fn expectations() -> [[SiteState; 2]; 2] {
    [false, true].map(|merge| {
        let project = diverged("wal");
        if merge {
            project.merge();
        }
        let quiet = project.state("main");
        project.sql("main", VISIT);
        [quiet, project.state("main")]
    })
}

fn last_status(project: &Project) -> Value {
    project.ok("branch merge-audit --records runs")["runs"][0]["status"].take()
}

fn assert_tidy(project: &Project) {
    assert_eq!(project.ok("recover-crash")["pending"], serde_json::json!([]));
    assert_eq!(project.path(".forkpress/operations").read_dir().unwrap().count(), 0);
    assert!(!project.has(".forkpress/saved"));
}

fn survives_every_checkpoint(journal_mode: &str, recovery: &str) {
    let [old, new] = expectations();
    for checkpoint in checkpoints().chain(["after-file-op@4".into(), "after-journal-write".into()])
    {
        let project = diverged(journal_mode);
        project.kill_at(MERGE, &checkpoint);
        let report = project.run("recover-crash");
        if report.code == 0 {
            assert_eq!(
                (project.state("main"), last_status(&project)),
                (new[0].clone(), "completed".into()),
                "{checkpoint}"
            );
            assert_tidy(&project);
            continue;
        }
        let pending = report.data(4)["pending"][0].take();
        assert_eq!((&pending["operation"], &pending["target"]), (&"merge".into(), &"main".into()));
        assert_eq!(last_status(&project), "pending");
        assert_eq!(
            project.ok("branch merge-audit --records crash-recovery")["crash_recovery"][0],
            pending
        );
        let stuck = project.state("main");
        project.run(MERGE).error(4, "RECOVERY_PENDING");
        project.run("merge main --into work --dry-run").error(4, "RECOVERY_PENDING");
        assert_eq!(project.state("main"), stuck);

        project.sql("main", VISIT);
        project.ok(recovery);
        let is_committed = pending["checkpoint"] != "before-target-db-commit";
        let is_forward =
            recovery.ends_with("--finish") || recovery.ends_with("--auto") && is_committed;
        let (expected, status) =
            if is_forward { (&new[1], "completed") } else { (&old[1], "rolled_back") };
        assert_eq!(
            (&project.state("main"), last_status(&project)),
            (expected, status.into()),
            "{checkpoint}"
        );
        assert_tidy(&project);
        assert_eq!(project.merge()["status"], if is_forward { "up_to_date" } else { "completed" });
        assert_eq!(project.state("main"), new[1], "{checkpoint}");
    }
}

#[test]
fn going_back_works_at_every_checkpoint() {
    survives_every_checkpoint("wal", BACK);
}

#[test]
fn finishing_works_at_every_checkpoint() {
    survives_every_checkpoint("wal", "recover-crash --finish");
}

#[test]
fn auto_works_at_every_checkpoint_with_a_rollback_journal() {
    survives_every_checkpoint("delete", "recover-crash --auto");
}

#[test]
fn an_error_before_the_metadata_rolls_back_and_after_it_is_a_warning() {
    let [old, new] = expectations();
    for (number, checkpoint) in checkpoints().enumerate() {
        let project = diverged("wal");
        let reference = project.read(".forkpress/git/refs/heads/main");
        let answer = project.with_failpoint(MERGE, &checkpoint, "error");
        if number <= 4 {
            answer.error(1, "FAILPOINT");
            assert_eq!(
                (project.state("main"), last_status(&project)),
                (old[0].clone(), "failed".into()),
                "{checkpoint}"
            );
            assert_eq!(project.read(".forkpress/git/refs/heads/main"), reference);
            project.merge();
        } else {
            assert_eq!(answer.data(0)["warnings"].as_array().unwrap().len(), 1, "{checkpoint}");
        }
        assert_tidy(&project);
        assert_eq!(project.state("main"), new[0], "{checkpoint}");
        assert_ne!(project.read(".forkpress/git/refs/heads/main"), reference);
    }
}

#[test]
fn recovery_can_be_killed_and_run_again() {
    let [old, _] = expectations();
    for checkpoint in [
        "before-target-db-commit",
        "after-target-db-commit",
        "after-file-op@2",
        "after-crash-recovery-restore",
        "before-cleanup",
    ] {
        let project = diverged("wal");
        project.kill_at(MERGE, "before-metadata-commit");
        project.kill_at(BACK, checkpoint);
        // The direction is in the journal, so this goes on going back.
        project.ok("recover-crash --auto");
        assert_eq!(project.state("main"), old[0], "{checkpoint}");
        assert_tidy(&project);
    }
}

#[test]
fn going_back_keeps_the_band_that_the_target_has_moved_to() {
    let project = diverged("wal");
    project.merge();
    project.sql("main", "INSERT INTO wp_posts (post_title) VALUES ('Above the band of work')");
    project.kill_at("merge main --into work", "before-metadata-commit");
    project.ok(BACK);
    let findings = project.ok("integrity check --full")["findings"].to_string();
    assert!(!findings.contains("band"), "{findings}");
}

#[test]
fn restoring_one_surface_leaves_the_run_pending() {
    let [old, new] = expectations();
    for (first, second, expected) in [
        ("--restore-files", "--restore-target-db", &old[0]),
        ("--restore-target-db", "--restore-files", &old[0]),
        ("--restore-target-db", "--finish", &new[0]),
    ] {
        let project = diverged("wal");
        project.kill_at(MERGE, "before-metadata-commit");
        project.run(&format!("recover-crash {first}")).error(4, "RECOVERY_PENDING");
        project.ok(&format!("recover-crash {second}"));
        assert_eq!(&project.state("main"), expected);
    }
    let project = diverged("wal");
    project.kill_at(MERGE, "after-target-db-commit");
    project.run("recover-crash --run 99 --restore-target-db").error(4, "RECOVERY_PENDING");
    project.ok("recover-crash --run 3 --restore-target-db");
    assert_eq!(project.state("main"), old[0]);
}

#[test]
fn later_writes_in_the_way_stop_recovery_until_they_are_kept() {
    let project = diverged("wal");
    project.kill_at(MERGE, "before-metadata-commit");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Live title' WHERE ID = 1");
    project.write("main/edited.php", "live edit");
    let stuck = project.state("main");
    let message = project.run(BACK).error(4, "LATER_WRITES");
    assert!(message.contains("Live title") && message.contains("edited.php"), "{message}");
    assert_eq!(project.state("main"), stuck);

    project.ok(&format!("{BACK} --keep-live"));
    assert_eq!(
        project.select("main", "SELECT post_title FROM wp_posts"),
        ["Live title", "About", "From main"]
    );
    assert_eq!(project.read("main/edited.php"), "live edit");
    assert!(!project.has("main/plugin"));
    let saved =
        crate::support::files(&project.path(".forkpress/saved")).into_values().collect::<String>();
    assert!(saved.contains("Hello") && saved.contains("600 edited.php"), "{saved}");
}

#[test]
fn what_finishing_skipped_is_a_conflict_in_the_next_merge() {
    let project = diverged("wal");
    let planned = project.ok(&format!("{MERGE} --dry-run"))["changes"].take();
    project.kill_at(MERGE, "before-target-db-commit");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Live title' WHERE ID = 1");
    project.write("main/edited.php", "live edit");
    project.kill_at("recover-crash --finish --keep-live", "after-target-db-commit");
    project.ok("recover-crash --finish --keep-live");
    let made = project.ok("branch merge-audit --records runs --run 3")["runs"][0]["changes"].take();
    for part in ["rows", "files"] {
        assert_eq!(made[part], planned[part].as_u64().unwrap() - 1);
    }

    project.run("branch delete work").error(1, "UNMERGED_WORK");
    project.run("merge main --into work").error(3, "MERGE_CONFLICTS");
    assert_eq!(project.conflicts(), ["ambiguous-base", "file-conflict"]);
    project.ok(&format!("{MERGE} --on-conflict source"));
    assert_eq!(project.read("main/edited.php"), project.read("work/edited.php"));
    let title = |branch| project.select(branch, "SELECT post_title FROM wp_posts WHERE ID = 1");
    assert_eq!(title("main"), title("work"));
    assert_eq!(project.merge()["status"], "up_to_date");
    project.ok("integrity check --full");
}

#[test]
fn a_comment_on_a_merged_post_is_not_orphaned_by_going_back() {
    let project = diverged("wal");
    project.kill_at(MERGE, "before-metadata-commit");
    project.sql("main", "INSERT INTO wp_comments (comment_post_ID) SELECT ID FROM wp_posts WHERE post_title = 'From work'");
    project.run(BACK).error(4, "LATER_WRITES");
    project.ok(&format!("{BACK} --keep-live"));
    assert_eq!(
        project.select(
            "main",
            "SELECT post_title FROM wp_posts JOIN wp_comments ON ID = comment_post_ID"
        ),
        ["From work"]
    );
}

#[test]
fn recovery_needs_no_metadata() {
    let [old, new] = expectations();
    for (recovery, expected) in [(BACK, &old[0]), ("recover-crash --auto", &new[0])] {
        let project = diverged("wal");
        project.kill_at(MERGE, "after-file-op");
        project.write(".forkpress/metadata.sqlite", "wrecked".repeat(1000));
        project.run("recover-crash").error(4, "RECOVERY_PENDING");
        project.ok(recovery);
        assert_eq!(&project.state("main"), expected);
    }
}

#[test]
fn a_failure_that_the_metadata_cannot_take_goes_to_a_file() {
    let project = diverged("wal");
    let metadata = rusqlite::Connection::open(project.path(".forkpress/metadata.sqlite")).unwrap();
    let refuse = "BEFORE INSERT ON rollback_failures BEGIN SELECT raise(ABORT, 'refused'); END";
    metadata.execute_batch(&format!("CREATE TRIGGER refuse {refuse}")).unwrap();
    let failpoints = "after-file-op,before-target-db-commit@2";
    project.with_failpoint(MERGE, failpoints, "error").error(4, "ROLLBACK_FAILED");
    assert!(project.read(".forkpress/rollback-failures.jsonl").contains("after-file-op"));
    let failures = project.ok("branch merge-audit --records rollback-failures");
    assert_eq!(failures["rollback_failures"][0]["run"], 3);
}

#[test]
fn a_rollback_that_fails_is_recorded_and_stays_pending() {
    let project = diverged("wal");
    // The rollback's own commit is the second to pass this point.
    let mut command = project.command(MERGE);
    command.env("FORKPRESS_TEST_FAILPOINT", "after-file-op,before-target-db-commit@2");
    crate::support::Answer::of(&mut command).error(4, "ROLLBACK_FAILED");
    let failures =
        project.ok("branch merge-audit --records rollback-failures")["rollback_failures"].take();
    assert_eq!(failures[0]["run"], 3);
    project.ok("recover-crash --auto");
    assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), ["3"]);
    assert_tidy(&project);
}

fn listed(project: &Project, name: &str) -> bool {
    let is_listed = project.ok("branch list")["branches"]
        .as_array()
        .unwrap()
        .iter()
        .any(|branch| branch["name"] == name);
    assert_eq!(project.has(name), is_listed);
    is_listed
}

#[test]
fn a_killed_create_leaves_no_branch_or_a_whole_one() {
    for step in
        ["journal-write", "branch-birth", "branch-publish", "git-ref-update", "branch-list-update"]
    {
        for (when, look_first) in
            [("before", false), ("after", false), ("before", true), ("after", true)]
        {
            let project = Project::branched(WORDPRESS);
            project.kill_at("branch create next", &format!("{when}-{step}"));
            if !(look_first && listed(&project, "next")) {
                project.ok("branch create next");
            }
            assert_eq!(project.read(".forkpress/branches.txt"), "main\nnext\nwork\n");
            for branch in ["next", "work", "main"] {
                project
                    .sql(branch, &format!("INSERT INTO wp_posts (post_title) VALUES ('{branch}')"));
            }
            project.ok("merge next --into main");
            project.merge();
            assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), ["5"]);
            assert_tidy(&project);
        }
    }
}

#[test]
fn a_failed_create_or_delete_changes_nothing() {
    for failpoint in [
        "before-branch-birth",
        "after-branch-birth",
        "before-branch-publish",
        "after-branch-publish",
    ] {
        let project = Project::branched(WORDPRESS);
        project.with_failpoint("branch create next", failpoint, "error").error(1, "FAILPOINT");
        assert!(!listed(&project, "next"));
        assert_tidy(&project);
        project.ok("integrity check --full");
    }
    for failpoint in ["before-branch-delete", "after-branch-delete", "before-metadata-commit"] {
        let project = Project::branched(WORDPRESS);
        project.with_failpoint("branch delete work", failpoint, "error").error(1, "FAILPOINT");
        assert!(listed(&project, "work"));
        assert_tidy(&project);
    }
}

#[test]
fn a_killed_delete_goes_either_way() {
    for failpoint in
        ["before-branch-delete", "after-branch-delete", "after-metadata-commit", "before-cleanup"]
    {
        let project = Project::branched(WORDPRESS);
        project.kill_at("branch delete work", failpoint);
        project.ok("branch delete work");
        assert!(!listed(&project, "work") && !project.has(".forkpress/git/refs/heads/work"));
        assert_tidy(&project);
    }
    let project = diverged("wal");
    let before = project.state("work");
    project.kill_at("branch delete work --force", "after-branch-delete");
    assert!(!listed(&project, "work"));
    project.ok(BACK);
    assert_eq!(project.state("work"), before);
}

#[test]
fn a_killed_reset_blocks_merges_until_it_is_run_again() {
    for failpoint in
        ["before-branch-reset", "after-target-db-commit", "after-file-op", "after-branch-reset"]
    {
        let project = diverged("wal");
        project.kill_at("branch reset work --from main --force", failpoint);
        project.run(MERGE).error(4, "RECOVERY_PENDING");
        project.ok("branch reset work --from main --force");
        assert_eq!(project.state("work"), project.state("main"));
        assert_eq!(project.merge()["status"], "up_to_date");
    }
}

#[test]
fn a_killed_or_failed_init_can_be_run_again() {
    for action in ["kill", "error"] {
        for step in ["journal-write", "branch-birth", "init-publish", "branch-publish"] {
            for when in ["before", "after"] {
                let project = Project::site(WORDPRESS);
                std::fs::rename(project.path("main"), project.path("site")).unwrap();
                let answer =
                    project.with_failpoint("init --from site", &format!("{when}-{step}"), action);
                assert_eq!(answer.code, if action == "kill" { 137 } else { 1 }, "{answer:?}");
                assert!(action == "kill" || !project.has(".forkpress") && !project.has("main"));
                project.ok("init --from site");
                assert_eq!(project.state("main"), project.state("site"));
                assert_tidy(&project);
            }
        }
    }
}

#[test]
fn going_back_does_not_rely_on_a_witness_that_was_tampered_with() {
    let [old, _] = expectations();
    for restore_backup in [true, false] {
        let project = diverged("wal");
        let path = format!("main/{}", crate::support::DATABASE);
        let backup = std::fs::read(project.path(&path)).unwrap();
        project.kill_at(MERGE, "before-metadata-commit");
        project.sql("main", "DROP TABLE _forkpress_witness");
        restore_backup.then(|| project.write(&path, backup));
        project.ok("recover-crash --auto");
        assert_eq!(project.state("main"), old[0]);
    }
}

#[test]
fn a_later_row_that_equals_one_of_the_runs_is_a_row_of_its_own() {
    let delete = "DELETE FROM k WHERE rowid = 1";
    let insert = "INSERT INTO k VALUES (1)";
    for (work, failpoint, way, count) in
        [(delete, "after", BACK, "3"), (insert, "before", "recover-crash --finish", "4")]
    {
        let project = Project::branched("CREATE TABLE k (a); INSERT INTO k VALUES (1), (1)");
        project.sql("work", work);
        project.kill_at(MERGE, &format!("{failpoint}-target-db-commit"));
        project.sql("main", insert);
        project.ok(way);
        assert_eq!(project.select("main", "SELECT count(*) FROM k"), [count]);
    }
}

#[test]
fn a_run_whose_target_or_journal_is_lost_can_be_given_up() {
    let project = diverged("wal");
    project.kill_at("merge main --into work", "after-target-db-commit");
    project.remove("work");
    project.run("recover-crash --auto").error(4, "DATABASE_MISSING");
    project.ok("branch delete work --force");
    project.ok("branch create work");

    project.write("work/edited.php", "new");
    project.kill_at(MERGE, "after-file-op");
    project.write(".forkpress/operations/6/journal.json", "");
    assert!(
        project.run("recover-crash").envelope(5)["error"]["hint"]
            .to_string()
            .contains("--abandon --run 6")
    );
    project.ok("recover-crash --abandon --run 6");
    assert!(
        crate::support::files(&project.path(".forkpress/saved/6"))
            .values()
            .any(|file| file.ends_with(" edited.php"))
    );
    project.merge();
    project.run("recover-crash --run 99 --auto").error(1, "NOT_FOUND");
}

#[test]
fn a_create_from_another_branch_is_no_retry() {
    let project = diverged("wal");
    project.kill_at("branch create next --from work", "after-branch-birth");
    project.run("branch create next").error(1, "ALREADY_EXISTS");
}
