//! Renamed tables and columns are followed only where that is certain.

use super::rows::diverged;

const PEOPLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT, b TEXT);
    INSERT INTO t (a, b) VALUES ('Ann', 'Rome'), ('Bob', 'Oslo');";
const SWAP: &str =
    "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b";

#[test]
fn a_switch_that_happens_to_agree_is_no_rename() {
    let base = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, newsletter INT DEFAULT 0);
        INSERT INTO t (newsletter) VALUES (1), (0), (0);";
    let replace =
        "ALTER TABLE t DROP COLUMN newsletter; ALTER TABLE t ADD COLUMN is_admin INT DEFAULT 0;
        UPDATE t SET is_admin = 1 WHERE id = 1";
    for write in ["INSERT INTO t (newsletter) VALUES (1)", "UPDATE t SET newsletter = 0"] {
        assert_eq!(diverged(base, replace, write).conflicts(), ["schema-column-conflict"]);
    }
}

#[test]
fn rows_follow_a_column_whose_name_is_swapped_or_used_again() {
    let write = "INSERT INTO t (a) VALUES ('Cy'); UPDATE t SET a = 'Anna' WHERE id = 1";
    for (renames, select, expected) in [
        (SWAP, "b, a", ["Anna|Rome", "Bob|Oslo", "Cy|NULL"]),
        (
            "ALTER TABLE t RENAME a TO c; ALTER TABLE t ADD a TEXT",
            "c, a",
            ["Anna|NULL", "Bob|NULL", "Cy|NULL"],
        ),
    ] {
        for (work, main) in [(renames, write), (write, renames)] {
            let select = format!("SELECT {select} FROM t ORDER BY 1");
            diverged(PEOPLE, work, main).merges_to("", &select, &expected);
        }
    }
}

#[test]
fn a_swap_that_both_sides_made_is_made_once() {
    let main = format!("{SWAP}; INSERT INTO t (b) VALUES ('Cy')");
    diverged(PEOPLE, SWAP, &main).merges_to("", "SELECT b FROM t", &["Ann", "Bob", "Cy"]);
}

#[test]
fn rows_follow_a_table_whose_name_is_swapped_or_used_again() {
    let like_t = |name| {
        format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT, b TEXT);")
    };
    let base = format!("{PEOPLE} {} INSERT INTO u (a) VALUES ('Zoe');", like_t("u"));
    let swap = "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u";
    let rotate = format!("ALTER TABLE t RENAME TO old; {}", like_t("t"));
    for (renames, table) in [(swap, "u"), (&rotate, "old")] {
        let project = diverged(&base, renames, "UPDATE t SET a = 'Anna' WHERE id = 1");
        project.merges_to("", &format!("SELECT a FROM {table}"), &["Anna", "Bob"]);
    }
}

#[test]
fn a_doubtful_swap_is_a_conflict_if_the_other_side_wrote_there() {
    let base = format!("{PEOPLE} UPDATE t SET a = NULL, b = NULL;");
    assert_eq!(
        diverged(&base, SWAP, "UPDATE t SET a = 'Ann'").conflicts(),
        ["schema-table-conflict"]
    );
    diverged(&base, SWAP, "INSERT INTO t (id) VALUES (7)").merges_to(
        "",
        "SELECT id FROM t",
        &["1", "2", "7"],
    );
}

#[test]
fn a_few_values_that_agree_are_no_rename_and_many_are() {
    let table = |rows: u32| {
        format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, level, stars);
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO t (stars) SELECT i + 1 FROM n;"
        )
    };
    let write = "INSERT INTO t (stars) VALUES (99)";
    for (replace, column, kind) in [
        (
            "ALTER TABLE t DROP stars; ALTER TABLE t ADD rank; UPDATE t SET rank = id + 1",
            "rank",
            "column",
        ),
        ("ALTER TABLE t DROP level; ALTER TABLE t RENAME stars TO level", "level", "table"),
    ] {
        for (work, main) in [(replace, write), (write, replace)] {
            let conflicts = diverged(&table(3), work, main).conflicts();
            assert_eq!(conflicts, [format!("schema-{kind}-conflict")]);
            let highest = format!("SELECT max({column}) FROM t");
            diverged(&table(11), work, main).merges_to("", &highest, &["99"]);
        }
    }
}
