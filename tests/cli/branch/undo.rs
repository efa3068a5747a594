//! Which run an undo takes back, redo, and merging again afterwards.

use crate::support::Project;

const NOTES: &str =
    "CREATE TABLE notes (k TEXT PRIMARY KEY, v); INSERT INTO notes VALUES ('old', 0)";

impl Project {
    fn notes(&self, branch: &str) -> String {
        self.select(branch, "SELECT * FROM notes ORDER BY k").join(" ")
    }
}

#[test]
fn a_bare_undo_is_of_main_and_never_of_a_refresh() {
    let project = Project::branched(NOTES);
    project.ok("branch create agent");
    project.sql("work", "INSERT INTO notes VALUES ('bad', 1)");
    let merge = project.merge()["run"].take();
    let refresh = project.ok("merge main --into agent")["run"].take();
    project.run(&format!("branch undo agent --run {merge}")).error(1, "CANNOT_UNDO");
    assert_eq!(project.ok("branch undo")["undoes"], merge);
    project.run("branch undo").error(1, "NOT_FOUND");
    assert_eq!(project.ok("branch undo agent")["undoes"], refresh);
}

#[test]
fn an_undo_can_be_undone_after_its_branch_is_gone() {
    let project = Project::branched(NOTES);
    project.sql("work", "INSERT INTO notes VALUES ('new', 1)");
    project.write("work/wp-content/uploads/photo.jpg", "photo");
    let merge = project.merge()["run"].take();
    project.ok("branch delete work");
    for _ in 0..2 {
        let undo = project.ok("branch undo");
        assert_eq!((&undo["undoes"], project.notes("main")), (&merge, "old|0".into()));
        project.ok("gc");
        project.ok(&format!("branch undo --run {}", undo["run"]));
        assert_eq!(project.notes("main"), "new|1 old|0");
        assert_eq!(project.read("main/wp-content/uploads/photo.jpg"), "photo");
    }
    assert_eq!(project.ok("integrity check --full")["findings"], serde_json::json!([]));
}

#[test]
fn two_undos_do_not_bring_back_what_its_author_deleted() {
    let project = Project::branched(NOTES);
    let runs =
        ["INSERT INTO notes VALUES ('new', 1)", "DELETE FROM notes WHERE k = 'new'"].map(|sql| {
            project.sql("work", sql);
            project.merge()["run"].take()
        });
    runs.iter().for_each(|run| _ = project.ok(&format!("branch undo --run {run}")));
    project.ok("merge main --into work");
    assert_eq!(project.notes("work"), "old|0");
}

#[test]
fn merging_again_shows_the_old_conflict_with_its_choice() {
    for (first, second, value) in
        [("source", "target", "old|2"), ("target", "source", "old|1"), ("source", "", "old|1")]
    {
        let project = Project::branched(NOTES);
        project.sql("work", "UPDATE notes SET v = 1");
        project.sql("main", "UPDATE notes SET v = 2");
        project.conflicts();
        project.ok(&format!("branch merge-resolve conflict 1 --choice {first} --apply"));
        project.ok("branch undo");
        let shown = project.run("merge work --into main").data(3)["conflicts"][0].take();
        assert_eq!((&shown["id"], &shown["choice"]), (&1.into(), &first.into()));
        if !second.is_empty() {
            project.ok(&format!("branch merge-resolve conflict 1 --choice {second}"));
        }
        project.merge();
        assert_eq!(project.notes("main"), value);
    }
}

#[test]
fn what_an_undo_kept_is_the_same_row_when_the_branch_is_merged_again() {
    let project = Project::branched("CREATE TABLE notes (k INTEGER PRIMARY KEY AUTOINCREMENT, v)");
    project.sql("work", "INSERT INTO notes (v) VALUES ('kept'), ('undone')");
    project.merge();
    project.sql("main", "UPDATE notes SET v = 'edited' WHERE v = 'kept'");
    project.ok("branch undo --on-conflict target");
    project.merge();
    assert_eq!(project.select("main", "SELECT v FROM notes"), ["edited", "undone"]);
}

#[test]
fn two_undone_changes_to_one_file_come_again_one_by_one_around_a_later_edit() {
    let site = Project::site(NOTES);
    site.write("main/style.css", "1\n\n2\n\n3\n");
    let project = site.init_and_branch();
    project.ok("branch create other");
    for (branch, text) in [("work", "work\n\n2\n\n3\n"), ("other", "1\n\nother\n\n3\n")] {
        project.write(&format!("{branch}/style.css"), text);
        project.ok(&format!("merge {branch} --into main"));
    }
    project.ok("branch undo");
    project.ok("branch undo");
    project.write("main/style.css", "1\n\n2\n\nlive\n");
    project.ok("merge other --into main");
    assert_eq!(project.read("main/style.css"), "1\n\nother\n\nlive\n");
    project.merge();
    assert_eq!(project.read("main/style.css"), "work\n\nother\n\nlive\n");
}

#[test]
fn an_undone_change_of_schema_stays_its_branchs_and_comes_again() {
    for change in [
        "CREATE TABLE more (a); CREATE INDEX by_a ON more (a); INSERT INTO more VALUES (1)",
        "ALTER TABLE notes ADD extra DEFAULT 5; UPDATE notes SET extra = 6",
        "ALTER TABLE spare DROP b",
        "ALTER TABLE spare RENAME b TO c",
        "ALTER TABLE spare RENAME TO other",
        "DROP TABLE spare",
        "CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('hello')",
        "CREATE VIEW every AS SELECT * FROM notes; PRAGMA user_version = 3",
    ] {
        let spare = "CREATE TABLE spare (a TEXT PRIMARY KEY, b); CREATE INDEX by_key ON spare (a); INSERT INTO spare VALUES ('a', 'b')";
        let project = Project::branched(&format!("{NOTES}; {spare}"));
        project.sql("work", change);
        let changed = project.state("work");
        project.merge();
        project.ok("branch undo");
        project.ok("merge main --into work");
        assert_eq!(project.state("work"), changed, "{change}");
        project.merge();
        assert_eq!(project.state("main"), changed, "{change}");
    }
}

#[test]
fn a_last_row_that_may_have_been_replaced_takes_no_edit_unasked() {
    let project = Project::branched(
        "CREATE TABLE sales (id INTEGER PRIMARY KEY, name, state DEFAULT 'new'); INSERT INTO sales (name) VALUES ('a'), ('b')",
    );
    project.sql("main", "DELETE FROM sales WHERE id = 2; INSERT INTO sales (name) VALUES ('c')");
    project.sql("work", "UPDATE sales SET state = 'refunded' WHERE name = 'b'");
    assert_eq!(project.conflicts(), ["ambiguous-base"]);
}

#[test]
fn undoing_one_of_two_equal_writes_does_not_take_the_other_unasked() {
    for (sql, both) in [("DELETE FROM notes", ""), ("UPDATE notes SET v = 5", "old|5")] {
        let project = Project::branched(NOTES);
        project.ok("branch create other");
        ["work", "other"].iter().for_each(|branch| project.sql(branch, sql));
        project.merge();
        project.ok("merge main --into other");
        project.ok("branch undo");
        project.configure("retention = '0s'");
        project.ok("gc");
        let asked = project.run("merge main --into other").data(3)["conflicts"][0].take();
        assert_eq!(asked["type"], "ambiguous-base");
        project.ok("merge main --into other --on-conflict target");
        assert_eq!([project.notes("main"), project.notes("other")], ["old|0", both]);
        project.ok("merge other --into main");
        assert_eq!(project.notes("main"), both);
    }
}

#[test]
fn undos_elsewhere_do_not_bring_back_what_main_deleted() {
    let project = Project::branched(NOTES);
    project.ok("branch create other");
    project.sql("work", "INSERT INTO notes VALUES ('new', 1)");
    project.merge();
    let first = project.ok("merge work --into other")["run"].take();
    project.sql("main", "DELETE FROM notes WHERE k = 'new'");
    project.ok("merge main --into other");
    project.ok("branch undo other");
    project.ok(&format!("branch undo --run {first}"));
    project.ok("merge other --into main");
    project.merge();
    assert_eq!(project.notes("main"), "old|0");
}

#[test]
fn a_row_that_is_renumbered_again_after_an_undo_stays_one_row() {
    let project = Project::branched("CREATE TABLE notes (k INTEGER PRIMARY KEY, v)");
    project.sql("main", "INSERT INTO notes (v) VALUES ('live')");
    project.sql("work", "INSERT INTO notes (v) VALUES ('draft')");
    project.ok("merge work --into main --on-conflict target");
    project.ok("branch create other");
    project.ok("branch undo");
    project.ok("merge work --into main --on-conflict target");
    project.sql("other", "UPDATE notes SET v = 'final' WHERE v = 'draft'");
    for merge in ["other --into main", "main --into other", "main --into work"] {
        project.ok(&format!("merge {merge}"));
    }
    assert_eq!(project.select("main", "SELECT v FROM notes ORDER BY k"), ["live", "final"]);
    assert_eq!(
        [project.notes("other"), project.notes("work")],
        [(); 2].map(|()| project.notes("main"))
    );
}
