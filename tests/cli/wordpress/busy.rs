//! The target is written between a plan and its lock. The result must be just as if it had been
//! written before the plan.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::{diverged, meta, publish, set, tag};
use crate::support::{Answer, Project};

const CAUGHT_UP: &str = "the plan has caught up";

fn comment(post: u32) -> String {
    format!(
        "INSERT INTO wp_comments (comment_post_ID) VALUES ({post});
         UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = {post};"
    )
}

fn edit(post: u32, column: &str, value: &str) -> String {
    format!("UPDATE wp_posts SET {column} = '{value}' WHERE ID = {post};")
}

impl Project {
    /// Commits `sql` to `main` once the command has its first plan.
    pub(super) fn run_while(&self, arguments: &str, sql: &str) -> Answer {
        let site = self.connect("main");
        site.execute_batch(&format!("BEGIN IMMEDIATE; {sql}")).unwrap();
        let mut command = self.command(&format!("-v {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !stderr.contains("taking the target's lock") {
            assert_ne!(log.read_line(&mut stderr).unwrap(), 0, "{stderr}");
        }
        site.execute_batch("COMMIT").unwrap();
        log.read_to_string(&mut stderr).unwrap();
        let output = child.wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        Answer { code: output.status.code().unwrap(), stdout, stderr }
    }
}

/// Returns whether the first plan was kept, and the exit code.
#[track_caller]
fn merges_as_if_earlier(base: &str, work: &str, late: &str) -> (bool, i32) {
    let (calm, busy) = (diverged(base, work, late), diverged(base, work, ""));
    let answer = busy.run_while("merge work", late);
    assert_eq!(answer.code, calm.run("merge work").code, "{answer:#?}");
    assert_eq!(busy.state("main"), calm.state("main"), "{work} | {late}");
    if answer.code == 0 {
        busy.ok("integrity check --full");
        [&busy, &calm].iter().for_each(|project| drop(project.run("undo")));
        assert_eq!(busy.state("main"), calm.state("main"), "undone: {work} | {late}");
    }
    (answer.stderr.contains(CAUGHT_UP), answer.code)
}

#[test]
fn writes_that_have_nothing_to_do_with_the_plan_cost_no_new_one() {
    let work = publish("sale") + &tag("new") + &edit(1, "post_title", "Hi");
    for late in [set("_transient_feed", "x"), comment(2), publish("news"), meta(2, "views", "7")] {
        assert_eq!(merges_as_if_earlier("", &work, &late), (true, 0), "{late}");
    }
}

#[test]
fn only_the_rows_that_both_wrote_are_merged_again() {
    let lines = |first, last| format!("{first}\n\nmiddle\n\n{last}");
    let base = edit(1, "post_content", &lines("a", "z")) + &tag("hot");
    for (work, late) in [
        (edit(1, "post_title", "Hi"), comment(1)),
        (comment(1), comment(1)),
        (edit(1, "post_content", &lines("b", "z")), edit(1, "post_content", &lines("a", "y"))),
        (publish("sale") + &tag("hot"), publish("news") + &tag("hot")),
        (meta(1, "color", "red"), meta(1, "views", "7")),
    ] {
        assert_eq!(merges_as_if_earlier(&base, &work, &late), (true, 0), "{work} | {late}");
    }
}

#[test]
fn what_must_still_be_absent_is_guarded() {
    let keys =
        "CREATE TABLE lists (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO lists VALUES (1);
        CREATE TABLE items (list TEXT REFERENCES lists, code TEXT UNIQUE);";
    let (delete, item) = ("DELETE FROM wp_posts WHERE ID = 2;", "INSERT INTO items VALUES");
    for (work, late) in [
        (publish("sale"), publish("sale")),
        (delete.into(), comment(2)),
        (delete.into(), set("page_on_front", "2")),
        (set("page_on_front", "2"), delete.into()),
        (edit(2, "post_status", "trash"), edit(2, "post_title", "Us")),
        (edit(1, "post_parent", "2"), edit(2, "post_parent", "1")),
        (edit(1, "post_title", "Hi"), edit(1, "post_title", "Ho")),
        ("DELETE FROM lists;".into(), format!("{item} ('1', 'a');")),
        (format!("{item} (1, 'a');"), format!("{item} (NULL, 'a');")),
        ("DROP TABLE items;".into(), format!("{item} (1, 'a');")),
        ("DROP TABLE lists;".into(), format!("{item} (1, 'a');")),
        (
            "CREATE TABLE notes (list REFERENCES lists); INSERT INTO notes VALUES (1);".into(),
            "DELETE FROM lists;".into(),
        ),
    ] {
        assert_eq!(merges_as_if_earlier(keys, &work, &late), (false, 3), "{work} | {late}");
    }
}

#[test]
fn a_cache_that_is_filled_meanwhile_is_dropped_too() {
    let work = set("blogname", "Shop") + &set("_transient_menu", "work");
    assert_eq!(merges_as_if_earlier("", &work, &set("_transient_menu", "old")), (true, 0));
    let base = set("elementor_version", "4.2") + &meta(1, "_elementor_data", "[]");
    let work = "UPDATE wp_postmeta SET meta_value = '[{}]';";
    assert_eq!(merges_as_if_earlier(&base, work, &meta(2, "_elementor_css", "old")), (true, 0));
}

#[test]
fn a_table_that_is_rebuilt_keeps_the_rows_that_came_meanwhile() {
    let base = "CREATE TABLE hits (id INTEGER PRIMARY KEY AUTOINCREMENT, page DEFAULT 'a');
        CREATE INDEX by_page ON hits (page); INSERT INTO hits DEFAULT VALUES;";
    let work = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, page DEFAULT 'b');
        INSERT INTO t SELECT * FROM hits; DROP TABLE hits; ALTER TABLE t RENAME TO hits;
        CREATE INDEX by_page ON hits (page);";
    assert_eq!(merges_as_if_earlier(base, work, "INSERT INTO hits DEFAULT VALUES;"), (true, 0));
    // SQLite cannot copy these rows with their rowids, so the plan lists them.
    let work = work.replace("INTEGER PRIMARY KEY AUTOINCREMENT", "INT PRIMARY KEY");
    assert_eq!(merges_as_if_earlier(base, &work, "INSERT INTO hits DEFAULT VALUES;"), (false, 0));
}

#[test]
fn a_migration_or_a_new_address_calls_for_a_new_plan() {
    let base = set("acme_db_version", "1") + "CREATE TABLE wp_acme (id INTEGER PRIMARY KEY);";
    let (upgrade, row) = (set("acme_db_version", "2"), "INSERT INTO wp_acme VALUES (1);");
    assert_eq!(merges_as_if_earlier(&base, &upgrade, row), (false, 3));
    assert_eq!(merges_as_if_earlier(&base, row, &upgrade), (false, 3));
    let moved = set("home", "https://new.example");
    assert_eq!(merges_as_if_earlier("", &publish("sale"), &moved), (false, 0));
}

#[test]
fn any_mix_of_writes_merges_as_if_it_had_come_earlier() {
    let seed = std::env::var("BUSY_SEED").map_or(0, |seed| seed.parse().unwrap());
    let runs = std::env::var("BUSY_RUNS").map_or(12, |runs| runs.parse().unwrap());
    let base = publish("c") + &tag("hot") + &publish("d") + &meta(3, "size", "s");
    for seed in seed..seed + runs {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut writes = |count| {
            let write = |_| {
                let (post, word) = (random.u32(1..=4), random.choice(["x", "y", "z"]).unwrap());
                match random.u8(..10) {
                    0 => publish(word) + &tag("hot"),
                    1 => publish(&format!("tagged-{}", random.u16(..))) + &tag(word),
                    2 | 3 => comment(post),
                    4 => edit(post, "post_title", word),
                    5 => edit(post, "post_status", ["draft", "trash"][random.usize(..2)]),
                    6 => meta(post, word, &post.to_string()),
                    7 => set("page_on_front", &post.to_string()),
                    // `count` differs by side. A transient with one value on both sides is kept
                    // if main wrote it before the plan, but dropped if main wrote it after.
                    8 => set(&format!("_transient_{word}"), &format!("{post} of {count}")),
                    _ => format!(
                        "DELETE FROM wp_posts WHERE ID = {post}; DELETE FROM wp_postmeta WHERE post_id = {post};
                         DELETE FROM wp_comments WHERE comment_post_ID = {post};
                         DELETE FROM wp_term_relationships WHERE object_id = {post};"
                    ),
                }
            };
            String::from_iter((0..count).map(write))
        };
        let (work, late) = (writes(3) + &set("blogname", "Shop"), writes(2) + &set("visits", "1"));
        eprintln!("BUSY_SEED={seed}");
        merges_as_if_earlier(&base, &work, &late);
    }
}

#[test]
fn a_write_that_would_outlast_the_sites_patience_needs_force() {
    let project = diverged("", &publish("sale"), "");
    project.configure("site_timeout = '0s'");
    let before = project.state("main");
    let warnings = project.ok("merge work --dry-run")["warnings"].take();
    assert!(warnings[0].as_str().unwrap().ends_with("that needs `--force`"), "{warnings}");
    assert!(project.run("merge work").error(1, "LONG_LOCK").starts_with("main would be locked"));
    assert_eq!(project.state("main"), before);
    assert_eq!(project.ok("merge work --force")["status"], "completed");
    project.sql("main", &publish("news"));
    project.ok("merge main --into work");
}

#[test]
fn a_request_to_stop_ends_a_long_write_before_its_commit() {
    // The check costs the site as much as it costs the copy, and the branch was spared it.
    let base = "CREATE TABLE slow (id INTEGER PRIMARY KEY CHECK (length(hex(zeroblob(2000000 + id % 2))) > 0));";
    let rows = "PRAGMA ignore_check_constraints = ON;
        INSERT INTO slow WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT i FROM n";
    let project = diverged(base, rows, "");
    let before = project.state("main");
    let answer = project.with_failpoint("merge work --force", "after-journal-write", "term");
    assert_eq!(answer.error(1, "INTERRUPTED"), "stopped before the commit");
    assert_eq!(project.state("main"), before);
    assert_eq!(project.ok("recover-crash")["pending"], serde_json::json!([]));
}
