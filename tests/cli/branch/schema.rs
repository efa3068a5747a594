//! Tables, columns, indexes, views and triggers, changed on either side.

use super::rows::{conflict, diverged};
use crate::support::Project;

const T: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT, b TEXT); INSERT INTO t VALUES (1, '5', 'b');";
const ALL: &str = "SELECT * FROM t ORDER BY 1";
const NAMES: &str = "SELECT name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%' AND name NOT LIKE '_forkpress%' ORDER BY 1";

/// What the SQLite driver does for `ALTER TABLE`.
fn rebuild(columns: &str) -> String {
    format!(
        "CREATE TABLE new ({columns}); INSERT INTO new (id, a, b) SELECT id, a, b FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t;"
    )
}

#[test]
fn columns_added_on_both_sides_are_all_there_in_both_directions() {
    let work = "ALTER TABLE t ADD COLUMN w INT NOT NULL DEFAULT 7; CREATE INDEX by_w ON t (w); INSERT INTO t (a, w) VALUES ('w', 8)";
    let main = "ALTER TABLE t ADD COLUMN m; UPDATE t SET m = 'm'; INSERT INTO t (a) VALUES ('m')";
    let project = diverged(T, work, main);
    project.merges_to("", "SELECT a, w, m FROM t", &["5|7|m", "m|7|NULL", "w|8|NULL"]);
    project.ok("merge main --into work");
    assert_eq!(project.state("work"), project.state("main"));
    assert_eq!(project.merge()["status"], "up_to_date");
}

#[test]
fn a_rebuild_that_changes_only_the_spelling_is_no_change() {
    let work = rebuild("`id` integer primary key autoincrement, /* x */ [A] text, \"b\" TEXT");
    assert_eq!(diverged(T, &work, "").merge()["status"], "up_to_date");
}

#[test]
fn a_changed_column_converts_the_other_sides_rows_and_keeps_its_indexes() {
    let work = rebuild(
        "id INTEGER PRIMARY KEY AUTOINCREMENT, a INTEGER NOT NULL, b TEXT, made DEFAULT CURRENT_TIMESTAMP",
    );
    let main =
        "CREATE INDEX by_b ON t (b); CREATE TRIGGER noop AFTER INSERT ON t BEGIN SELECT 1; END;
                UPDATE t SET a = '6'; INSERT INTO t (a) VALUES ('7')";
    let project = diverged(T, &work, main);
    project.merges_to(
        "",
        "SELECT a, typeof(a), made > '2' FROM t",
        &["6|integer|1", "7|integer|1"],
    );
    assert_eq!(project.select("main", NAMES), ["by_b", "noop", "t"]);
}

#[test]
fn one_column_defined_in_two_ways_is_a_conflict() {
    let edits =
        [T, "ALTER TABLE t ADD COLUMN c DEFAULT 'w'", "ALTER TABLE t ADD COLUMN c DEFAULT 'm'"];
    let query = "SELECT dflt_value FROM pragma_table_info('t') WHERE name = 'c'";
    conflict(edits, &["schema-column-conflict"], query, &["\\'w\\'"], &["\\'m\\'"]);
}

#[test]
fn a_dropped_column_goes_unless_the_other_side_wrote_to_it() {
    let drop = "ALTER TABLE t DROP COLUMN b";
    diverged(T, drop, "UPDATE t SET a = 'm'; INSERT INTO t (a) VALUES ('n')").merges_to(
        "",
        ALL,
        &["1|m", "2|n"],
    );
    let write = "INSERT INTO t VALUES (2, 'n', 'precious')";
    conflict(
        [T, drop, write],
        &["schema-column-conflict"],
        ALL,
        &["1|5", "2|n"],
        &["1|5|b", "2|n|precious"],
    );
    conflict(
        [T, write, drop],
        &["schema-column-conflict"],
        ALL,
        &["1|5|b", "2|n|precious"],
        &["1|5", "2|n"],
    );
}

#[test]
fn the_other_sides_rows_follow_a_renamed_column_and_table() {
    let write = "CREATE VIEW v AS SELECT b AS x FROM t; UPDATE t SET a = 'edit'; INSERT INTO t (a, b) VALUES ('new', 'order')";
    for (renames, table) in [
        ("ALTER TABLE t RENAME COLUMN b TO c", "t"),
        ("ALTER TABLE t RENAME TO u; ALTER TABLE u ADD COLUMN c", "u"),
    ] {
        for (work, main) in [(renames, write), (write, renames)] {
            let project = diverged(T, work, main);
            let before = project.state("main");
            project.merges_to("", "SELECT x FROM v", &["b", "order"]);
            assert_eq!(project.select("main", &format!("SELECT a FROM {table}")), ["edit", "new"]);
            assert_eq!(project.select("main", NAMES), [table, "v"]);
            project.ok("branch undo");
            assert_eq!(project.state("main"), before);
        }
    }
}

#[test]
fn a_new_column_in_the_place_of_a_dropped_one_is_no_rename() {
    let replace = "ALTER TABLE t DROP COLUMN b; ALTER TABLE t ADD COLUMN c TEXT";
    assert_eq!(
        diverged(T, replace, "INSERT INTO t (b) VALUES ('new')").conflicts(),
        ["schema-column-conflict"]
    );
}

#[test]
fn tables_views_and_triggers_arrive_and_leave_in_a_working_order() {
    let make = "CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE c (p REFERENCES p); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1);
        CREATE VIEW z AS SELECT * FROM c; CREATE VIEW a AS SELECT * FROM z;
        CREATE TRIGGER into_a INSTEAD OF INSERT ON a BEGIN INSERT INTO c VALUES (new.p); END;";
    let project = diverged(T, make, "UPDATE t SET a = 'm'");
    project.merges_to("", "SELECT * FROM a", &["1"]);
    project.sql(
        "work",
        "DROP VIEW a; CREATE VIEW a AS SELECT p + 1 AS p FROM z;
        CREATE TRIGGER into_a INSTEAD OF INSERT ON a BEGIN INSERT INTO c VALUES (new.p); END;",
    );
    project.merges_to("", NAMES, &["a", "c", "into_a", "p", "t", "z"]);
    project.sql("work", "DROP VIEW a; DROP VIEW z; DROP TABLE c; DROP TABLE p");
    project.merges_to("", NAMES, &["t"]);
}

#[test]
fn a_table_dropped_on_both_sides_or_against_no_change_is_clean() {
    for (work, main) in [
        ("DROP TABLE t", "DROP TABLE t"),
        ("DROP TABLE t", "CREATE INDEX i ON t (a)"),
        ("", "DROP TABLE t"),
    ] {
        diverged(T, work, main).merges_to("", NAMES, &[]);
    }
}

#[test]
fn a_dropped_table_against_new_rows_is_a_conflict_that_restores_it_whole() {
    let schema = format!(
        "{T} CREATE INDEX i ON t (a); CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; END"
    );
    let (drop, add) = ("DROP TABLE t", "INSERT INTO t (a) VALUES ('new')");
    conflict([&schema, add, drop], &["schema-table-conflict"], NAMES, &["g", "i", "t"], &[]);
    conflict([&schema, drop, add], &["schema-table-conflict"], NAMES, &[], &["g", "i", "t"]);
    diverged(&schema, add, drop).merges_to(
        "--on-conflict source",
        "SELECT a FROM t",
        &["5", "new"],
    );
}

#[test]
fn one_table_made_on_both_sides_merges_by_row() {
    let make = |row: &str| {
        format!(
            "CREATE TABLE n (k TEXT PRIMARY KEY, v); INSERT INTO n VALUES ('both', 1), ('{row}', 1)"
        )
    };
    diverged(T, &make("w"), &make("m")).merges_to(
        "",
        "SELECT k FROM n ORDER BY k",
        &["both", "m", "w"],
    );
}

#[test]
fn a_changed_primary_key_merges_only_against_no_change() {
    let work = rebuild("id INT, a TEXT, b TEXT, PRIMARY KEY (id, a)");
    let key = "SELECT name FROM pragma_table_info('t') WHERE pk";
    diverged(T, &work, "").merges_to("", key, &["id", "a"]);
    conflict(
        [T, &work, "UPDATE t SET b = 'm'"],
        &["schema-table-conflict"],
        key,
        &["id", "a"],
        &["id"],
    );
}

#[test]
fn a_new_check_against_rows_that_break_it_is_a_conflict() {
    let check = rebuild("id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT, b TEXT, CHECK (a != 'bad')");
    let (bad, query) = ("INSERT INTO t (a) VALUES ('bad'), ('good')", "SELECT a FROM t");
    let project = diverged(T, bad, &check);
    assert_eq!(project.conflicts(), ["constraint-violation"]);
    let stuck = project.run("merge work --into main --on-conflict source").data(3);
    assert!(
        stuck["conflicts"][0]["reason"].as_str().unwrap().contains("would not make that valid")
    );
    project.merges_to("--on-conflict target", query, &["5", "good"]);
    conflict(
        [T, &check, bad],
        &["constraint-violation"],
        query,
        &["5", "good"],
        &["5", "bad", "good"],
    );
}

#[test]
fn a_new_unique_index_against_duplicates_is_a_conflict() {
    let project = diverged(
        T,
        "CREATE UNIQUE INDEX u ON t (a); INSERT INTO t (a) VALUES ('w')",
        "INSERT INTO t (a) VALUES ('5')",
    );
    assert_eq!(project.conflicts(), ["schema-conflict"]);
    project.merges_to("--on-conflict target", "SELECT a FROM t", &["5", "5", "w"]);
}

#[test]
fn an_index_changed_in_two_ways_is_a_conflict() {
    let edits = [T, "CREATE INDEX i ON t (a)", "CREATE INDEX i ON t (b)"];
    conflict(
        edits,
        &["schema-conflict"],
        "SELECT name FROM pragma_index_info('i')",
        &["a"],
        &["b"],
    );
}

#[test]
fn what_would_stop_working_is_a_conflict() {
    let drop = "ALTER TABLE t DROP COLUMN b";
    for user in [
        "CREATE VIEW u AS SELECT b FROM t",
        "CREATE INDEX u ON t (\"b\")",
        "CREATE TRIGGER u AFTER DELETE ON t BEGIN SELECT old.b; END",
    ] {
        let query = "SELECT name FROM pragma_table_info('t') WHERE name = 'b' UNION SELECT name FROM sqlite_schema WHERE name = 'u'";
        conflict([T, drop, user], &["schema-conflict"], query, &[], &["b", "u"]);
        let project = diverged(T, user, drop);
        assert_eq!(project.conflicts(), ["schema-conflict"]);
        project.merges_to("--on-conflict target", query, &[]);
    }
    assert_eq!(
        diverged(T, "CREATE VIEW v AS SELECT * FROM v", "").conflicts(),
        ["schema-conflict"]
    );
}

#[test]
fn names_are_never_taken_for_sql() {
    let schema = r#"CREATE TABLE "a""; DROP TABLE t; --" ("rowid" TEXT, "b'c)" DEFAULT 'x,y', "check"); CREATE TABLE t (a)"#;
    let table = r#""a""; DROP TABLE t; --""#;
    let work = format!(
        "INSERT INTO {table} VALUES ('r', 1, 2); ALTER TABLE {table} ADD COLUMN \"é ?1\"; CREATE INDEX \"i\"\"\" ON {table} (\"b'c)\")"
    );
    diverged(schema, &work, &format!("INSERT INTO {table} (rowid) VALUES ('m')")).merges_to(
        "",
        &format!("SELECT * FROM {table}"),
        &["m|x,y|NULL|NULL", "r|1|2|NULL"],
    );
}

const DESCRIBED: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY);
    CREATE TABLE _wp_sqlite_mysql_information_schema_columns (
        TABLE_NAME TEXT, COLUMN_NAME TEXT, ORDINAL_POSITION INT, COLUMN_TYPE TEXT, PRIMARY KEY (TABLE_NAME, COLUMN_NAME));
    INSERT INTO _wp_sqlite_mysql_information_schema_columns VALUES ('t', 'id', 1, 'bigint');";
const DESCRIPTION: &str = "SELECT name, type, ORDINAL_POSITION, COLUMN_TYPE FROM _wp_sqlite_mysql_information_schema_columns
    FULL JOIN pragma_table_info('t') ON name = COLUMN_NAME WHERE name IS NOT 'id' ORDER BY 3";

fn add_described(column: &str, kind: &str, mysql: &str) -> String {
    format!(
        "ALTER TABLE t ADD COLUMN {column} {kind}; INSERT INTO _wp_sqlite_mysql_information_schema_columns VALUES ('t', '{column}', 2, '{mysql}')"
    )
}

#[test]
fn the_drivers_bookkeeping_moves_with_the_ddl() {
    diverged(DESCRIBED, &add_described("w", "TEXT", "text"), &add_described("m", "INT", "int"))
        .merges_to("", DESCRIPTION, &["m|INT|2|int", "w|TEXT|3|text"]);
    let edits = [DESCRIBED, &add_described("c", "TEXT", "text"), &add_described("c", "INT", "int")];
    conflict(edits, &["schema-column-conflict"], DESCRIPTION, &["c|TEXT|2|text"], &["c|INT|2|int"]);
    let edits =
        [DESCRIBED, &add_described("c", "TEXT", "char(1)"), &add_described("c", "TEXT", "char(2)")];
    conflict(
        edits,
        &["schema-conflict"],
        DESCRIPTION,
        &["c|TEXT|2|char(1)"],
        &["c|TEXT|2|char(2)"],
    );
}

#[test]
fn user_version_is_merged_undone_and_recovered() {
    const MERGE: &str = "merge work --into main";
    let version = |project: &Project| project.select("main", "PRAGMA user_version").concat();
    let project = diverged(T, "PRAGMA user_version = 2", "");
    assert_eq!(project.ok("branch diff work")["schema"][0]["subject"], "PRAGMA user_version");
    project.kill_at(MERGE, "after-target-db-commit");
    assert_eq!(version(&project), "2");
    project.ok("recover-crash --restore-target-db --restore-files");
    assert_eq!(version(&project), "0");
    project.kill_at(MERGE, "before-target-db-commit");
    project.ok("recover-crash --finish");
    assert_eq!(version(&project), "2");
    project.ok("branch undo");
    assert_eq!(version(&project), "0");

    project.sql("main", "PRAGMA user_version = 3");
    assert_eq!(project.conflicts(), ["schema-conflict"]);
    assert_eq!(project.ok(&format!("{MERGE} --on-conflict source"))["changes"]["schema"], 1);
    assert_eq!(version(&project), "2");
    assert_eq!(project.ok("integrity check --full")["findings"], serde_json::json!([]));
}

#[test]
fn a_column_that_a_trigger_stamps_is_no_conflict() {
    let base = format!(
        "{T} ALTER TABLE t ADD COLUMN at; ALTER TABLE t ADD COLUMN copy;
         CREATE TRIGGER stamp AFTER UPDATE OF a, b ON t BEGIN
             UPDATE t SET at = strftime('%s', 'now'), copy = datetime(new.a) WHERE id = new.id; END;"
    );
    let edit = |column: &str, other: &str, value: u32| {
        format!(
            "UPDATE t SET {column} = 'x'; UPDATE t SET at = NULL; UPDATE t SET {other} = {value}"
        )
    };
    let project = diverged(&base, &edit("a", "at", 2), &edit("b", "at", 1));
    project.merges_to("", "SELECT a, b, at FROM t", &["x|x|2"]);
    let project = diverged(&base, &edit("a", "copy", 2), &edit("b", "copy", 1));
    assert_eq!(project.conflicts(), ["cell-conflict"]);
}

#[test]
fn a_stamp_may_come_from_a_subselect() {
    for (value, is_stamp) in [
        ("(SELECT datetime('now'))", true),
        ("(SELECT CAST(strftime('%s') AS INTEGER) FROM t WHERE id = new.id)", true),
        ("(SELECT coalesce(own.at, 0) + 1 FROM t AS own WHERE own.id = new.id)", true),
        ("(SELECT ifnull(max(at), 0) FROM t) + 1", true),
        ("CASE WHEN new.at IS old.at THEN (SELECT unixepoch()) ELSE new.at END", true),
        ("(SELECT max(at) + 1 FROM t WHERE a = new.a)", false),
        ("(SELECT sum(a) FROM t)", false),
        ("(SELECT at || datetime('now'))", false),
    ] {
        let base = format!(
            "{T} ALTER TABLE t ADD COLUMN at; CREATE TRIGGER stamp AFTER UPDATE OF a, b ON t BEGIN
                 UPDATE t SET at = {value} WHERE id IN (SELECT new.id); END;"
        );
        let edit = |column, at| format!("UPDATE t SET {column} = 'x'; UPDATE t SET at = {at}");
        let project = diverged(&base, &edit("a", 2), &edit("b", 1));
        if is_stamp {
            project.merges_to("", "SELECT a, b, at FROM t", &["x|x|2"]);
        } else {
            assert_eq!(project.conflicts(), ["cell-conflict"], "{value}");
        }
    }
}

#[test]
fn checks_and_defaults_may_call_the_drivers_functions() {
    let project = diverged(T, "", "");
    let run = |branch: &str, sql: &str| {
        let connection = project.connect(branch);
        forkpress::sqlite::add_driver_functions(&connection).unwrap();
        connection.execute_batch(sql).unwrap();
    };
    run(
        "work",
        &rebuild(
            "id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT, b TEXT CHECK (b REGEXP '^[a-z]+$'), c DEFAULT (md5(''))",
        ),
    );
    run("main", "INSERT INTO t (b) VALUES ('no good')");
    assert_eq!(project.conflicts(), ["constraint-violation"]);
    run("main", "UPDATE t SET b = 'good' WHERE id > 1");
    project.merges_to("", "SELECT b, substr(c, 1, 4) FROM t", &["b|d41d", "good|d41d"]);
}
