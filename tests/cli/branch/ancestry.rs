//! Any branch into any other, more than once; reset, undo and gc.

use crate::support::Project;

const CELLS: &str =
    "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('x', 0), ('y', 0)";

impl Project {
    fn set(&self, branch: &str, key: &str, value: u32) {
        self.sql(branch, &format!("UPDATE t SET v = {value} WHERE k = '{key}'"));
        self.write(&format!("{branch}/{key}"), value.to_string());
    }

    /// The values of x and y, which the rows and the files must agree on.
    #[track_caller]
    fn values(&self, branch: &str) -> String {
        let rows = self.select(branch, "SELECT v FROM t ORDER BY k").concat();
        let file = |key| {
            std::fs::read_to_string(self.path(&format!("{branch}/{key}"))).unwrap_or("0".into())
        };
        assert_eq!(rows, file("x") + &file("y"));
        rows
    }

    fn collect_everything(&self) {
        self.configure("retention = '0s'");
        self.ok("gc");
    }
}

#[test]
fn a_second_target_gets_what_the_first_merge_carried() {
    let project = Project::branched(CELLS);
    project.ok("branch create other");
    project.set("work", "x", 1);
    project.merge();
    project.set("work", "y", 2);
    project.collect_everything();
    project.ok("merge work --into other");
    project.set("other", "x", 3);
    project.ok("merge other --into main");
    assert_eq!(project.values("main"), "32");
    assert_eq!(project.merge()["status"], "up_to_date");
}

#[test]
fn a_change_that_the_target_reverted_does_not_come_back() {
    let project = Project::branched(CELLS);
    project.set("work", "x", 1);
    project.merge();
    project.set("main", "x", 0);
    project.set("work", "y", 2);
    project.merge();
    assert_eq!(project.values("main"), "02");
}

/// `a` and `b` have each merged both `work` and `other`.
fn criss_cross(work: (&str, u32), other: (&str, u32), flags: &str) -> Project {
    let project = Project::branched(CELLS);
    project.ok("branch create other");
    project.set("work", work.0, work.1);
    project.set("other", other.0, other.1);
    for (branch, from, merged) in [("a", "work", "other"), ("b", "other", "work")] {
        project.ok(&format!("branch create {branch} --from {from}"));
        project.ok(&format!("merge {merged} --into {branch} {flags}"));
    }
    project.ok("branch delete work");
    project.ok("branch delete other");
    project.collect_everything();
    project
}

#[test]
fn with_several_bases_what_one_of_them_changed_is_the_base() {
    let project = criss_cross(("x", 1), ("y", 1), "");
    project.set("a", "x", 0);
    project.set("b", "y", 2);
    project.ok("merge a --into b");
    assert_eq!(project.values("b"), "02");
}

#[test]
fn where_the_bases_disagree_and_the_sides_differ_nothing_is_guessed() {
    for (source, target) in [("a", "b"), ("b", "a")] {
        let project = criss_cross(("x", 1), ("x", 2), "--on-conflict target");
        assert_eq!(
            project.run(&format!("merge {source} --into {target}")).data(3)["conflicts"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        project.ok(&format!("merge {source} --into {target} --on-conflict source"));
        assert_eq!(project.values(target), project.values(source));
    }
}

#[test]
fn reset_makes_from_the_only_parent() {
    let project = Project::branched(CELLS);
    project.ok("branch create other");
    project.set("other", "x", 1);
    project.ok("merge other --into work");
    project.set("work", "y", 2);
    project.run("branch reset work --from main").error(1, "UNMERGED_WORK");
    project.run("branch reset main --from work").error(1, "PROTECTED_BRANCH");
    project.ok("branch reset work --from main --force");
    assert_eq!(project.values("work"), "00");
    project.ok("merge other --into work");
    assert_eq!(project.values("work"), "10");
}

#[test]
fn delete_refuses_main_and_work_that_is_nowhere_else() {
    let project = Project::branched(CELLS);
    project.run("branch delete main --force").error(1, "PROTECTED_BRANCH");
    project.set("main", "y", 1);
    project.ok("merge main --into work");
    project.set("work", "x", 1);
    project.run("branch delete work").error(1, "UNMERGED_WORK");
    project.merge();
    project.ok("branch delete work");
    assert!(!project.has("work"));
    project.ok("branch create work");
    project.remove("work");
    project.run("branch delete work").error(1, "DATABASE_MISSING");
    project.ok("branch delete work --force");
}

#[test]
fn an_undone_merge_can_be_made_again_and_merging_back_keeps_the_work() {
    for synced_first in [false, true] {
        let project = Project::branched(CELLS);
        project.set("work", "x", 1);
        let run = project.merge()["run"].take();
        project.set("main", "y", 2);
        if synced_first {
            project.ok("merge main --into work");
        }
        project.ok("branch create bystander");
        project.ok(&format!("branch undo --run {run}"));
        assert_eq!(project.values("main"), "02");
        project.collect_everything();
        project.ok("merge main --into bystander");
        assert_eq!(project.values("bystander"), "02");
        project.ok("merge main --into work");
        assert_eq!(project.values("work"), "12");
        project.merge();
        assert_eq!(project.values("main"), "12");
    }
}

#[test]
fn gc_gives_the_space_back_and_keeps_what_is_pending() {
    let project = Project::branched("CREATE TABLE t (k INTEGER PRIMARY KEY, v)");
    for round in 0..6 {
        project.sql("work", "REPLACE INTO t VALUES (1, randomblob(300000))");
        project.write(
            "work/file",
            hex::encode(project.select("work", "SELECT hex(substr(v, 1, 50000)) FROM t").concat()),
        );
        if round < 5 {
            project.merge();
        }
    }
    let (old, full) = (project.state("main"), project.stored_bytes());
    assert_eq!(project.ok("gc")["snapshots_dropped"], 0);
    project.kill_at("merge work --into main", "before-metadata-commit");
    project.configure("retention = '0s'");
    let promised = project.ok("gc --dry-run")["bytes_freed"].as_u64().unwrap();
    project.kill_at("gc", "after-prune@3");
    project.ok("gc");
    project.ok("recover-crash --restore-target-db --restore-files");
    assert_eq!(project.state("main"), old);
    project.merge();
    project.ok("branch delete work");
    project.ok("gc");
    assert!(
        promised > full / 2 && project.stored_bytes() < full / 4,
        "{promised} {full} {}",
        project.stored_bytes()
    );
    project.ok("branch create again");
    assert_eq!(project.state("again"), project.state("main"));
    project.run("branch undo").error(1, "CANNOT_UNDO");
}

#[test]
fn undone_work_stays_its_branchs_own_whatever_happened_in_between() {
    for between in ["merge work --into main", "branch reset work --from main"] {
        let project = Project::branched(CELLS);
        project.set("work", "x", 1);
        let run = project.merge()["run"].take();
        let y = u32::from(between.starts_with("merge"));
        (y == 1).then(|| project.set("work", "y", y));
        project.ok(between);
        project.ok(&format!("branch undo --run {run}"));
        assert_eq!(project.values("main"), format!("0{y}"));
        project.collect_everything();
        project.run("branch delete work").error(1, "UNMERGED_WORK");
        project.merge();
        assert_eq!(project.values("main"), format!("1{y}"));
        project.set("work", "x", 2);
        project.merge();
        project.ok("merge main --into work");
        assert_eq!(
            [project.values("main"), project.values("work")],
            [format!("2{y}"), format!("2{y}")]
        );
    }
}

#[test]
fn an_undo_elsewhere_does_not_bring_back_what_its_author_has_since_deleted() {
    for synced_first in [false, true] {
        let project = Project::branched(CELLS);
        project.ok("branch create author");
        project.sql("author", "INSERT INTO t VALUES ('z', 1)");
        project.ok("merge author --into work");
        let run = project.merge()["run"].take();
        if synced_first {
            project.set("main", "y", 2);
            project.ok("merge main --into work");
            project.ok("merge main --into author");
        }
        project.ok(&format!("branch undo --run {run}"));
        project.set("main", "x", 3);
        project.ok("merge main --into work");
        assert_eq!(project.select("work", "SELECT v FROM t WHERE k = 'z'"), ["1"]);
        project.sql("author", "DELETE FROM t WHERE k = 'z'");
        project.ok("merge work --into author");
        assert_eq!(project.select("author", "SELECT k FROM t ORDER BY k"), ["x", "y"]);
    }
}

#[test]
fn redoing_part_of_an_undone_merge_does_not_delete_the_rest_from_its_branch() {
    let project = Project::branched(CELLS);
    project.ok("branch create part");
    project.set("part", "x", 1);
    project.ok("merge part --into work");
    project.set("work", "y", 2);
    let run = project.merge()["run"].take();
    project.write("work/later", "1");
    project.merge();
    project.ok(&format!("branch undo --run {run}"));
    project.ok("merge part --into main");
    assert_eq!(project.values("main"), "10");
    project.ok("merge main --into work");
    assert_eq!(project.values("work"), "12");
}

#[test]
fn a_branch_with_commits_of_its_own_is_not_deleted_unasked() {
    let project = Project::branched(CELLS);
    project.write("work/theme/.git/logs/HEAD", "commit: mine\n");
    project.merge();
    project.run("branch delete work").error(1, "UNMERGED_WORK");
    project.write("main/theme/.git/logs/HEAD", "commit: mine\ncommit: later\n");
    project.ok("branch delete work");
}

#[test]
fn a_merge_that_changes_nothing_still_hands_on_a_deletion() {
    let project = Project::branched(CELLS);
    project.ok("branch create other");
    project.sql("work", "INSERT INTO t VALUES ('z', 1)");
    project.ok("merge work --into other");
    project.sql("work", "DELETE FROM t WHERE k = 'z'");
    project.collect_everything();
    assert_eq!(project.merge()["changes"]["rows"], 0);
    assert_eq!(project.merge()["status"], "up_to_date");
    project.ok("merge other --into main");
    project.ok("merge main --into other");
    assert_eq!([project.values("main"), project.values("other")], ["00", "00"]);
}

#[test]
fn what_was_redone_of_an_undone_merge_can_be_deleted_by_its_author() {
    let project = Project::branched(CELLS);
    project.ok("branch create part");
    project.sql("part", "INSERT INTO t VALUES ('z', 1)");
    project.ok("merge part --into work");
    project.set("work", "y", 2);
    let run = project.merge()["run"].take();
    project.write("work/later", "1");
    project.merge();
    project.ok(&format!("branch undo --run {run}"));
    project.ok("merge part --into main");
    project.sql("part", "DELETE FROM t WHERE k = 'z'");
    project.collect_everything();
    project.ok("merge main --into part");
    project.ok("merge part --into main");
    assert_eq!([project.values("main"), project.values("part")], ["00", "00"]);
}

#[test]
fn work_that_was_undone_twice_is_still_its_authors() {
    let project = Project::branched(CELLS);
    project.set("work", "x", 1);
    let run = project.merge()["run"].take();
    project.set("work", "y", 2);
    project.merge();
    project.ok(&format!("branch undo --run {run}"));
    let redone = project.merge()["run"].take();
    project.ok(&format!("branch undo --run {redone}"));
    assert_eq!(project.values("main"), "02");
    project.ok("merge main --into work");
    assert_eq!(project.values("work"), "12");
}

#[test]
fn a_merge_stands_for_a_branch_that_has_not_heard_of_its_undo() {
    let project = Project::branched(CELLS);
    project.set("work", "x", 1);
    project.merge();
    project.ok("branch create bystander");
    project.ok("branch undo");
    project.set("work", "x", 2);
    project.collect_everything();
    project.ok("merge work --into bystander");
    assert_eq!(project.values("bystander"), "20");
}

#[test]
fn work_stays_its_authors_when_each_merge_that_carried_it_is_undone() {
    let project = Project::branched(CELLS);
    project.ok("branch create carrier");
    project.set("work", "x", 1);
    let first = project.ok("merge work --into carrier")["run"].take();
    let second = project.ok("merge carrier --into main")["run"].take();
    project.ok(&format!("branch undo --run {first}"));
    project.set("work", "y", 2);
    project.merge();
    project.ok(&format!("branch undo --run {second}"));
    project.ok("branch delete carrier --force");
    project.collect_everything();
    project.ok("merge main --into work");
    project.merge();
    assert_eq!([project.values("main"), project.values("work")], ["12", "12"]);
}

/// No head has the undone work without the undo. One of two bases has.
#[test]
fn work_comes_again_to_a_branch_that_lost_it_to_an_undo_elsewhere() {
    let project = Project::branched(CELLS);
    project.ok("branch create other");
    project.set("work", "x", 1);
    project.ok("merge work --into other");
    project.set("main", "y", 2);
    let run = project.merge()["run"].take();
    project.ok("merge main --into other");
    project.ok(&format!("branch undo --run {run}"));
    project.ok("merge main --into other");
    assert_eq!(project.values("other"), "02");
    project.collect_everything();
    project.ok("merge other --into work");
    assert_eq!(project.values("work"), "12");
    project.ok("merge work --into other");
    assert_eq!(project.values("other"), "12");
}

#[test]
fn a_reset_does_not_count_as_redoing_undone_work() {
    let project = Project::branched(CELLS);
    project.set("work", "x", 1);
    project.ok("branch create other --from work");
    project.set("main", "y", 2);
    let run = project.merge()["run"].take();
    project.ok("merge main --into work");
    project.ok(&format!("branch undo --run {run}"));
    project.ok("branch reset other --from main --force");
    project.ok("merge other --into work");
    assert_eq!(project.values("work"), "12");
}

#[test]
fn gc_keeps_an_undone_merge_that_only_a_base_needs() {
    let project = Project::branched(CELLS);
    project.set("work", "x", 1);
    let run = project.merge()["run"].take();
    project.write("work/later", "1");
    project.merge();
    project.ok(&format!("branch undo --run {run}"));
    project.set("work", "y", 2);
    project.ok("branch create copy --from work");
    project.write("main/live", "1");
    project.ok("merge main --into work");
    project.ok("merge copy --into main");
    project.ok("branch delete copy");
    project.collect_everything();
    project.set("work", "y", 3);
    project.merge();
    assert_eq!(project.values("main"), "13");
}

/// `work` and `other` have each merged a row of `main` and one of `work`, which had the same ID.
fn renumbered_twice() -> Project {
    let project = Project::branched("CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    project.ok("branch create other");
    project.sql("main", "INSERT INTO t (v) VALUES ('live')");
    project.sql("work", "INSERT INTO t (v) VALUES ('draft')");
    project.ok("merge main --into other");
    project.ok("merge work --into other --on-conflict target");
    project.ok("merge main --into work --on-conflict target");
    project
}

#[test]
fn a_row_that_two_merges_renumbered_differently_stays_one_row() {
    let project = renumbered_twice();
    project.sql("work", "UPDATE t SET v = 'final' WHERE v = 'draft'");
    project.ok("merge work --into other");
    assert_eq!(project.select("other", "SELECT v FROM t ORDER BY v"), ["final", "live"]);
}

#[test]
fn the_row_that_kept_its_id_twice_can_be_edited() {
    let project = renumbered_twice();
    project.sql("work", "UPDATE t SET v = 'edited' WHERE id = 1");
    project.ok("merge work --into other");
    assert_eq!(project.select("other", "SELECT v FROM t ORDER BY v"), ["draft", "edited"]);
}

#[test]
fn an_undo_finds_a_row_that_has_been_renumbered_since() {
    let project = Project::branched("CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    project.ok("branch create other");
    project.sql("main", "INSERT INTO t (v) VALUES ('live')");
    project.sql("other", "INSERT INTO t (v) VALUES ('draft')");
    let run = project.ok("merge other --into work")["run"].take();
    project.ok("merge main --into work --on-conflict target");
    project.ok(&format!("branch undo --run {run}"));
    assert_eq!(project.select("work", "SELECT * FROM t"), ["1|live"]);
}
