//! A database that was swapped for a backup or for another's, and a project that went back.

use std::process::Command;

use serde_json::json;

use crate::support::{DATABASE, Project, WORDPRESS};

const TITLES: &str = "SELECT post_title FROM wp_posts WHERE ID > 2 ORDER BY 1";

fn post(project: &Project, branch: &str, title: &str) {
    let columns = "post_title, post_name, post_content, post_date, post_date_gmt";
    let values = vec![format!("'{title}'"); 5].join(", ");
    project.sql(branch, &format!("INSERT INTO wp_posts ({columns}) VALUES ({values})"));
}

fn copy(project: &Project, from: &str, to: &str) {
    let mut copy = Command::new("cp");
    assert!(copy.args(["-a", from, to]).current_dir(&project.root).status().unwrap().success());
}

fn put_back(project: &Project, backup: &str, path: &str) {
    project.remove(path);
    std::fs::rename(project.path(backup), project.path(path)).unwrap();
}

#[track_caller]
fn assert_refused(project: &Project, code: &str) -> String {
    let before = project.state("main");
    project.run("merge work --into main --dry-run").error(1, code);
    let message = project.run("merge work --into main").error(1, code);
    assert_eq!(project.state("main"), before);
    let findings = project.ok("integrity check")["findings"].take();
    assert!(findings.as_array().unwrap().iter().any(|it| it["kind"] == "database_behind"));
    message
}

#[test]
fn a_forced_backup_counts_as_current_though_the_merge_has_nothing_to_write() {
    let project = Project::branched(WORDPRESS);
    post(&project, "work", "Lost");
    copy(&project, "main", "backup");
    project.merge();
    put_back(&project, "backup", "main");
    assert_refused(&project, "DATABASE_BEHIND");
    project.ok("merge work --into main --force --dry-run");
    assert_refused(&project, "DATABASE_BEHIND");

    assert_eq!(project.ok("merge work --into main --force")["status"], "up_to_date");
    project.ok("branch create next");
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
    // The backup's counter would have led main into IDs that are spent.
    post(&project, "main", "New");
    let [new, lost] = ["main", "work"].map(|it| project.select(it, "SELECT max(ID) FROM wp_posts"));
    assert!(new[0].parse::<i64>().unwrap() > lost[0].parse().unwrap());
}

#[test]
fn a_forced_backup_counts_as_current_though_the_merge_meets_a_conflict() {
    let project = Project::branched(WORDPRESS);
    copy(&project, "main", "backup");
    project.write("work/new", "");
    project.merge();
    put_back(&project, "backup", "main");
    for branch in ["main", "work"] {
        project.sql(branch, &format!("UPDATE wp_posts SET post_title = '{branch}' WHERE ID = 1"));
    }
    project.run("merge work --into main --force").error(3, "MERGE_CONFLICTS");
    project.ok("branch merge-resolve conflict 1 --choice source --apply");
    assert_eq!(project.select("main", "SELECT post_title FROM wp_posts WHERE ID = 1"), ["work"]);
}

#[test]
fn a_counter_that_went_back_is_noticed_without_any_merge_since_the_backup() {
    let project = Project::site(WORDPRESS);
    project.ok("init");
    let backup = std::fs::read(project.path("main").join(DATABASE)).unwrap();
    post(&project, "main", "Morning");
    project.ok("branch create work");
    project.write(&format!("main/{DATABASE}"), backup);
    assert!(assert_refused(&project, "DATABASE_BEHIND").contains("wp_posts"));
    project.run("branch create next").error(1, "DATABASE_BEHIND");
    project.ok("branch create next --force");
    post(&project, "main", "Afternoon");
    project.sql("work", "UPDATE wp_posts SET post_status = 'private' WHERE ID = 3");
    assert_eq!(project.conflicts(), ["row-target-deleted"]);
}

#[test]
fn so_is_a_backup_that_has_given_a_lost_id_to_another_row() {
    let project = Project::site(WORDPRESS);
    project.ok("init");
    copy(&project, "main", "backup");
    post(&project, "main", "Morning");
    project.ok("branch create work");
    put_back(&project, "backup", "main");
    post(&project, "main", "Afternoon");
    project.sql("work", "UPDATE wp_posts SET post_status = 'private' WHERE ID = 3");
    assert!(assert_refused(&project, "DATABASE_BEHIND").contains("another row"));

    let conflicts = project.run("merge work --force").data(3)["conflicts"].take();
    assert_eq!(conflicts[0]["type"], "row-target-deleted");
    project.ok("branch merge-resolve conflict 1 --choice source --apply");
    let posts = "SELECT post_title, post_status, ID = 3 FROM wp_posts WHERE ID > 2 ORDER BY ID";
    assert_eq!(project.select("main", posts), ["Afternoon|publish|1", "Morning|private|0"]);
}

#[test]
fn ordinary_ways_to_lower_a_counter_or_to_replace_the_file_are_no_restore() {
    let project = Project::branched(WORDPRESS);
    let truncate = "DELETE FROM wp_posts; DELETE FROM sqlite_sequence WHERE name = 'wp_posts'";
    project.sql("main", &format!("{truncate}; INSERT INTO wp_posts (post_title) VALUES ('First')"));
    project.ok("branch create truncated");

    post(&project, "main", "Newest");
    project.ok("branch create next");
    project.sql("main", "UPDATE wp_posts SET post_content = 'Edited' WHERE ID = 2");
    project.sql("main", &format!("VACUUM INTO '{}'", project.path("compact").display()));
    put_back(&project, "compact", &format!("main/{DATABASE}"));
    project.ok("branch create compacted");

    let moved = Project::empty_in(&std::env::temp_dir());
    copy(&project, ".", moved.root.to_str().unwrap());
    let all =
        "post_title = '', post_name = '', post_content = '', post_date = '', post_date_gmt = ''";
    moved.sql("main", &format!("UPDATE wp_posts SET {all}"));
    moved.ok("branch create copied");
}

#[test]
fn the_database_of_another_branch_is_refused_until_it_is_forced() {
    let project = Project::site(WORDPRESS);
    project.ok("init");
    project.ok("branch create staging");
    project.ok("branch create fix");
    post(&project, "main", "Order");
    project.ok("branch create work");
    post(&project, "fix", "Fix");
    project.ok("merge fix --into staging");
    copy(&project, &format!("staging/{DATABASE}"), &format!("work/{DATABASE}"));
    assert!(assert_refused(&project, "FOREIGN_DATABASE").contains("branch staging"));

    project.ok("merge work --into main --force");
    assert_eq!(project.select("main", TITLES), ["Fix"]);
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}

#[test]
fn so_is_the_database_of_another_project() {
    let [project, other] = [(); 2].map(|()| Project::branched(WORDPRESS));
    copy(
        &other,
        &format!("work/{DATABASE}"),
        project.path("work").join(DATABASE).to_str().unwrap(),
    );
    assert!(assert_refused(&project, "FOREIGN_DATABASE").contains("another forkpress project"));
}

#[test]
fn a_site_that_came_from_another_project_is_no_restore() {
    let other = Project::branched(WORDPRESS);
    let project = Project::empty_in(&std::env::temp_dir());
    project.ok(&format!("init --from {}", other.path("work").display()));
    project.ok("branch create work");
    post(&project, "work", "New");
    project.merge();
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}

#[test]
fn an_older_project_folder_is_noticed_even_once_it_has_used_the_run_id_again() {
    let project = Project::branched(WORDPRESS);
    project.ok("branch create idle");
    copy(&project, ".forkpress", "backup");
    post(&project, "work", "Merged");
    project.merge();
    put_back(&project, "backup", ".forkpress");
    assert_refused(&project, "PROJECT_BEHIND");
    project.ok("branch create other --from idle");
    assert_refused(&project, "PROJECT_BEHIND");

    project.ok("merge work --into main --force");
    assert_eq!(project.select("main", TITLES), ["Merged"]);
    project.ok("branch create next");
}

#[test]
fn a_witness_without_names_is_judged_by_its_run() {
    let project = Project::branched(WORDPRESS);
    project.ok("branch create other");
    let as_released = ["project", "branch", "bands"]
        .map(|column| format!("ALTER TABLE _forkpress_witness DROP COLUMN {column};"));
    project.sql("other", &as_released.concat());
    copy(&project, &format!("other/{DATABASE}"), &format!("work/{DATABASE}"));
    assert!(assert_refused(&project, "FOREIGN_DATABASE").contains("branch other"));
}

#[test]
fn a_branchs_own_backup_is_noticed_whatever_is_written_to_it_afterwards() {
    for reader in ["merge work --into main", "branch create child --from work"] {
        let project = Project::branched(WORDPRESS);
        let database = format!("work/{DATABASE}");
        let backup = std::fs::read(project.path(&database)).unwrap();
        post(&project, "work", "Live");
        project.ok(reader);
        project.write(&database, backup);
        post(&project, "work", "Other");
        post(&project, "work", "Another");
        assert!(assert_refused(&project, "DATABASE_BEHIND").contains("last read"));
        project.ok("merge work --into main --force");
        assert_eq!(project.select("main", TITLES), ["Another", "Other"]);
    }
}

#[test]
fn a_source_is_recognised_after_a_merge_that_died_or_could_not_mark_it() {
    let project = Project::branched(WORDPRESS);
    post(&project, "work", "First");
    for _ in 0..2 {
        project.kill_at("merge work --into main", "before-journal-write");
    }
    project.configure("lock_timeout = '50ms'");
    let writer = project.connect("work");
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(project.merge()["warnings"][0].as_str().unwrap().contains("could not be marked"));
    drop(writer);
    post(&project, "main", "Order");
    post(&project, "work", "Second");
    project.merge();
    assert_eq!(project.select("main", TITLES), ["First", "Order", "Second"]);
    assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
}
