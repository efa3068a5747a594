use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{ITEMS, kinds, overwrite};
use crate::support::{Answer, Project, forkpress};

#[test]
fn ordinary_work_leaves_nothing_to_find() {
    let project = Project::branched(ITEMS);
    project.sql("work", "UPDATE items SET name = 'NAME 5' WHERE id = 5; CREATE TABLE extra (a PRIMARY KEY) WITHOUT ROWID");
    project.write("work/new.php", "new");
    project.merge();
    project.ok("branch undo");
    project.ok("branch create other");
    project.sql("other", "ALTER TABLE items ADD COLUMN c DEFAULT 3; DROP INDEX by_name");
    project.ok("merge other --into work");
    project.ok("branch reset work --from main --force");
    project.ok("branch delete other --force");
    project.ok("agent register --name someone");
    project.sql(
        "main",
        "DELETE FROM items WHERE id > 500; INSERT INTO items (body) VALUES ('new'); VACUUM",
    );
    project.write("work/index.php", "edited");

    let checked = project.expect_clean()["checked"].take();
    assert_eq!((&checked["rows"], &checked["events"]), (&json!(501 + 600), &json!(1)));
    assert!(checked["pages"].as_u64() > Some(20) && checked["objects"].as_u64() > Some(10));
    assert_eq!(project.ok("integrity check work")["checked"]["rows"], 600);
    project.run("integrity check nowhere").error(1, "NOT_FOUND");
}

#[test]
fn only_a_full_check_of_the_branch_clears_its_mark() {
    let project = Project::branched(ITEMS);
    project.bypass_index("main", "UPDATE items SET name = upper(name) WHERE id = 300");
    project.ok("integrity check");
    assert_eq!(project.finds("--full"), ["database_damaged"]);
    for command in ["merge work --into main", "merge main --into work", "branch create x"] {
        project.run(command).error(5, "BRANCH_DIRTY");
    }

    project.sql("main", "REINDEX");
    project.ok("integrity check work --full");
    assert_eq!(project.finds(""), ["branch_dirty"]);
    project.run("branch create x").error(5, "BRANCH_DIRTY");
    assert_eq!(project.ok("integrity check main --full")["cleared"], json!(["main"]));
    project.ok("branch create x");
}

#[test]
fn a_merge_refuses_and_marks_damage_that_was_there_before_it() {
    let damages: [fn(&Project, &str); 2] = [
        |project, branch| {
            project.bypass_index(branch, "UPDATE items SET name = 'x' WHERE id = 300")
        },
        |project, branch| project.wipe_page_with(branch, "body of 300 "),
    ];
    for (damage, branch) in damages.into_iter().flat_map(|it| [(it, "main"), (it, "work")]) {
        let project = Project::branched(ITEMS);
        project.sql("work", "UPDATE items SET body = 'edited' WHERE id = 1");
        damage(&project, branch);
        assert_ne!(project.run("merge work --into main --dry-run").code, 0);
        assert!(project.ok(&format!("branch show {branch}"))["dirty"].is_null());
        project.run("merge work --into main").envelope(5);
        assert!(project.ok(&format!("branch show {branch}"))["dirty"].is_string());
        assert_eq!(project.select("main", "SELECT body = 'edited' FROM items WHERE id = 1"), ["0"]);
    }
}

#[test]
fn recovery_does_not_complete_a_run_over_damage() {
    let project = Project::branched(ITEMS);
    project.sql("work", "UPDATE items SET body = 'edited' WHERE id = 1");
    project.kill_at("merge work --into main", "after-target-db-commit");
    assert_eq!(project.finds(""), ["operation_pending"]);
    project.run("integrity repair").error(4, "RECOVERY_PENDING");
    project.bypass_index("main", "UPDATE items SET name = 'x' WHERE id = 300");
    project.run("recover-crash --finish").error(4, "VERIFICATION_FAILED");
    project.ok("recover-crash --auto");
    assert_eq!(project.ok("branch history")["runs"][0]["status"], "rolled_back");
}

#[test]
fn a_wrecked_project_gets_a_complete_list() {
    let project = Project::branched(ITEMS);
    project.ok("agent register --name someone");
    project.wipe_page_with("work", "body of 300 ");
    fs::remove_file(project.path(".forkpress/git/refs/heads/work")).unwrap();
    project.write(".forkpress/branches.txt", "main\nghost\n");
    project.write(".forkpress/operations/9/stage/x", "");
    project.write(".forkpress/ledger.sqlite", "not a database, and long enough to be read as one");
    fs::write(&project.stored("snapshots")[0], "").unwrap();
    let found = [
        "branch_list_stale",
        "database_damaged",
        "ledger_unreadable",
        "leftover",
        "ref_stale",
        "snapshot_damaged",
    ];
    assert_eq!(project.finds(""), found);
    assert_eq!(project.finds("--full"), found);

    for file in ["config.toml", "metadata.sqlite", "snapshots/key"] {
        project.write(&format!(".forkpress/{file}"), "\u{0}garbage".repeat(100));
    }
    fs::remove_dir_all(project.path(".forkpress/git")).unwrap();
    let found = project.finds("--full");
    for kind in ["config_invalid", "metadata_damaged", "store_damaged", "database_damaged"] {
        assert!(found.iter().any(|it| it == kind), "{kind}: {found:?}");
    }
}

#[test]
fn a_damaged_snapshot_is_not_blamed_on_the_site() {
    let project = Project::branched(ITEMS);
    overwrite(&project.stored("snapshots")[0], 5 * super::PAGE + 2000, b"rot");
    assert_eq!(project.finds("--full"), ["snapshot_damaged"]);
    assert!(!project.has(".forkpress/dirty/main"));
}

#[test]
fn it_finds_nothing_beside_a_busy_site_and_running_commands() {
    for mode in ["WAL", "DELETE"] {
        let project = Project::branched(&format!("PRAGMA journal_mode = {mode}; {ITEMS}"));
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let visitor = project.connect("main");
                while !is_done.load(Ordering::Relaxed) {
                    visitor
                        .execute_batch("UPDATE items SET name = random() WHERE id = 599")
                        .unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
            });
            let operator = scope.spawn(|| {
                for round in 0..3 {
                    project.sql("work", "INSERT INTO items (name, body) VALUES ('new', '')");
                    project.write("work/index.php", round.to_string());
                    project.merge();
                    project.ok("branch create brief");
                    project.ok("branch delete brief --force");
                }
            });
            let mut answers = vec![project.run("integrity check")];
            while !operator.is_finished() {
                answers.push(project.run("integrity check --full"));
            }
            is_done.store(true, Ordering::Relaxed);
            answers.iter().for_each(|answer| assert_eq!(answer.data(0)["findings"], json!([])));
        });
    }
}

#[test]
fn it_waits_for_neither_a_writer_nor_an_operation() {
    let project = Project::branched(ITEMS);
    let (writer, lock) =
        (project.connect("main"), fs::File::open(project.path(".forkpress/project.lock")).unwrap());
    writer.execute_batch("BEGIN IMMEDIATE; DELETE FROM items").unwrap();
    lock.lock().unwrap();
    assert_eq!(project.expect_clean()["checked"]["rows"], 1200);
}

#[test]
fn a_repository_with_only_a_ledger_is_checked_too() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| Answer::of(forkpress(folder.path()).arg("--json").args(line.split(' ')));
    run("integrity check").error(1, "NOT_INITIALIZED");
    git2::Repository::init(folder.path()).unwrap();
    assert_eq!(run("integrity check --full").data(0)["checked"]["events"], 0);
    assert!(!folder.path().join(".git/forkpress").exists());
    run("agent register --name someone").data(0);
    assert_eq!(run("integrity check").data(0)["checked"]["events"], 1);

    let ledger =
        rusqlite::Connection::open(folder.path().join(".git/forkpress/ledger.sqlite")).unwrap();
    ledger.execute_batch("DELETE FROM agents").unwrap();
    for command in ["integrity check", "integrity repair"] {
        assert_eq!(kinds(&run(command).data(5)["findings"]), ["ledger_record_missing"]);
    }
}

#[test]
fn metrics_are_written_whatever_the_outcome() {
    let project = Project::branched(ITEMS);
    let value = |name: &str, label: &str| {
        let text = project.read("out.prom");
        let line = text.lines().find(|line| line.starts_with(name) && line.contains(label));
        line.map(|line| line.rsplit(' ').next().unwrap().to_owned())
    };
    project.ok("integrity check --metrics-file out.prom");
    assert_eq!(value("forkpress_integrity_success", "quick").unwrap(), "1");
    assert_eq!(value("forkpress_integrity_checked", "rows").unwrap(), "1200");
    project.wipe_page_with("work", "body of 300 ");
    project.run("integrity check --metrics-file out.prom").data(5);
    assert_eq!(value("forkpress_integrity_findings", "error").unwrap(), "1");
    assert_eq!(value("forkpress_integrity_dirty_branches", "").unwrap(), "1");
    project.run("integrity check nowhere --metrics-file out.prom").error(1, "NOT_FOUND");
    assert_eq!(value("forkpress_integrity_success", "").unwrap(), "0");
    assert_eq!(value("forkpress_integrity_findings", ""), None);

    let warnings = project.ok("work reap --metrics-file missing/out.prom")["warnings"].to_string();
    assert!(warnings.contains("no metrics were written"), "{warnings}");
}
