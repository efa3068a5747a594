//! Rows in any kind of table.

use crate::support::Project;

/// A project in which `work` and `main` have each run some SQL.
pub fn diverged(schema: &str, work: &str, main: &str) -> Project {
    let project = Project::branched(schema);
    project.sql("work", work);
    project.sql("main", main);
    project
}

impl Project {
    #[track_caller]
    pub fn merges_to(&self, flags: &str, query: &str, expected: &[&str]) {
        self.ok(&format!("merge work --into main {flags}"));
        assert_eq!(self.select("main", query), expected);
    }
}

/// Asserts a conflict, and what each choice leads to.
#[track_caller]
pub fn conflict(
    [schema, work, main]: [&str; 3],
    kinds: &[&str],
    query: &str,
    source: &[&str],
    target: &[&str],
) {
    for (side, expected) in [("source", source), ("target", target)] {
        let project = diverged(schema, work, main);
        assert_eq!(project.conflicts(), kinds);
        project.merge_choosing(side);
        assert_eq!(project.select("main", query), expected);
        assert_eq!(project.select("main", "PRAGMA foreign_key_check"), [""; 0]);
        assert_eq!(project.merge()["status"], "up_to_date");
    }
}

const ITEMS: &str =
    "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT COLLATE NOCASE, b);
                     INSERT INTO t VALUES (1, 'one', 1), (2, 'two', 2);";
const ALL: &str = "SELECT * FROM t ORDER BY 1";

#[test]
fn different_cells_of_one_row_merge_and_case_and_type_count() {
    diverged(ITEMS, "UPDATE t SET a = 'ONE' WHERE id = 1", "UPDATE t SET b = 1.0 WHERE id = 1")
        .merges_to("", ALL, &["1|ONE|1.0", "2|two|2"]);
}

#[test]
fn one_cell_changed_twice_is_a_conflict_and_only_that_cell_is_chosen() {
    let edits =
        [ITEMS, "UPDATE t SET a = 'w', b = 9 WHERE id = 1", "UPDATE t SET a = 'm' WHERE id = 1"];
    conflict(edits, &["cell-conflict"], ALL, &["1|w|9", "2|two|2"], &["1|m|9", "2|two|2"]);
}

#[test]
fn a_delete_against_an_edit_is_a_conflict() {
    let (delete, edit) = ("DELETE FROM t WHERE id = 1", "UPDATE t SET a = 'x' WHERE id = 1");
    conflict(
        [ITEMS, delete, edit],
        &["row-source-deleted"],
        ALL,
        &["2|two|2"],
        &["1|x|1", "2|two|2"],
    );
    conflict(
        [ITEMS, edit, delete],
        &["row-target-deleted"],
        ALL,
        &["1|x|1", "2|two|2"],
        &["2|two|2"],
    );
}

#[test]
fn bytes_survive_in_their_storage_class() {
    let work = "UPDATE t SET a = CAST(x'ff00fe' AS TEXT), b = x'00ff' WHERE id = 1; UPDATE t SET a = '', b = x'' WHERE id = 2";
    let query = "SELECT typeof(a), hex(a), typeof(b), hex(b) FROM t";
    diverged(ITEMS, work, "").merges_to("", query, &["text|FF00FE|blob|00FF", "text||blob|"]);
}

#[test]
fn composite_keys_merge_with_and_without_rowids() {
    for options in ["", "WITHOUT ROWID", "STRICT", "STRICT, WITHOUT ROWID"] {
        let schema = format!(
            "CREATE TABLE t (k TEXT, n INT, v TEXT, w TEXT, PRIMARY KEY (k, n)) {options}; CREATE INDEX by_v ON t (v);
             INSERT INTO t VALUES ('a', 1, 'v', 'w'), ('a', 2, 'v', 'w');"
        );
        let work = "UPDATE t SET v = 'V' WHERE n = 1; DELETE FROM t WHERE n = 2; INSERT INTO t VALUES ('b', 1, '', '')";
        let main =
            "UPDATE t SET w = 'W' WHERE n = 1; INSERT INTO t VALUES ('c', 1, '', ''); VACUUM";
        diverged(&schema, work, main).merges_to("", ALL, &["a|1|V|W", "b|1||", "c|1||"]);
    }
}

#[test]
fn one_natural_key_inserted_twice_is_a_conflict_unless_the_rows_are_equal() {
    let schema = "CREATE TABLE t (k TEXT PRIMARY KEY, v)";
    let edits = [
        schema,
        "INSERT INTO t VALUES ('k', 'w'), ('same', 1)",
        "INSERT INTO t VALUES ('k', 'm'), ('same', 1)",
    ];
    conflict(edits, &["row-insert-collision"], ALL, &["k|w", "same|1"], &["k|m", "same|1"]);
}

#[test]
fn rows_without_a_key_merge_as_a_multiset() {
    let schema = "CREATE TABLE t (a); INSERT INTO t VALUES ('gap'), ('x'), ('x'), ('x'), ('edited'), ('both')";
    let work = "DELETE FROM t WHERE rowid IN (1, 2); UPDATE t SET a = 'E' WHERE a = 'edited'; UPDATE t SET a = 'B' WHERE a = 'both';
                INSERT INTO t VALUES ('w'), ('w'); VACUUM";
    let main = "DELETE FROM t WHERE a = 'gap'; UPDATE t SET a = 'B' WHERE a = 'both'; INSERT INTO t VALUES ('m'); VACUUM";
    diverged(schema, work, main).merges_to("", ALL, &["B", "E", "m", "w", "w", "x", "x"]);
}

#[test]
fn a_null_in_a_key_identifies_nothing() {
    let schema =
        "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES (NULL, 1), (NULL, 2)";
    diverged(
        schema,
        "DELETE FROM t WHERE v = 1; INSERT INTO t VALUES (NULL, 3)",
        "INSERT INTO t VALUES (NULL, 4)",
    )
    .merges_to("", "SELECT v FROM t ORDER BY v", &["2", "3", "4"]);
}

#[test]
fn generated_columns_follow_the_merged_cells() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, a INT, sum AS (a + b) STORED, b INT, half REAL AS (sum / 2.0));
                  CREATE INDEX by_half ON t (half); INSERT INTO t (a, b) VALUES (1, 1)";
    diverged(schema, "UPDATE t SET a = 10", "UPDATE t SET b = 20").merges_to(
        "",
        ALL,
        &["1|10|30|20|15.0"],
    );
}

#[test]
fn every_kind_of_unique_index_gives_a_conflict() {
    for index in ["(a)", "(lower(a) DESC)", "(a COLLATE NOCASE, b)", "(a) WHERE b > 5"] {
        let schema = format!("{ITEMS} CREATE UNIQUE INDEX u ON t {index}");
        let edits = [
            &schema,
            "INSERT INTO t (a, b) VALUES ('Slug', 9)",
            "INSERT INTO t (a, b) VALUES ('slug', 9)",
        ];
        conflict(
            edits,
            &["unique-collision"],
            "SELECT a FROM t WHERE id > 2",
            &["Slug"],
            &["slug"],
        );
    }
}

#[test]
fn a_tables_own_on_conflict_clause_never_drops_a_row() {
    let schema =
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE ON CONFLICT REPLACE)";
    assert_eq!(
        diverged(schema, "INSERT INTO t (a) VALUES (1)", "INSERT INTO t (a) VALUES (1)")
            .conflicts(),
        ["unique-collision"]
    );
}

#[test]
fn a_row_outside_a_partial_index_does_not_collide() {
    let schema = format!("{ITEMS} CREATE UNIQUE INDEX u ON t (a) WHERE b > 5");
    diverged(
        &schema,
        "INSERT INTO t (a, b) VALUES ('s', 0)",
        "INSERT INTO t (a, b) VALUES ('s', 9)",
    )
    .merges_to("", "SELECT b FROM t WHERE a = 's'", &["9", "0"]);
}

#[test]
fn unique_values_can_swap_and_move() {
    let schema =
        format!("{ITEMS} CREATE UNIQUE INDEX u ON t (a); INSERT INTO t VALUES (3, 'three', 3)");
    let work = "UPDATE t SET a = 'spare' WHERE id = 1; UPDATE t SET a = 'one' WHERE id = 2; UPDATE t SET a = 'two' WHERE id = 1;
                DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (0, 'three', 0)";
    diverged(&schema, work, "UPDATE t SET b = 7 WHERE id = 1").merges_to(
        "",
        ALL,
        &["0|three|0", "1|two|7", "2|one|2"],
    );
}

#[test]
fn cells_that_break_a_check_together_are_a_conflict() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, low, high, CHECK (low < high)); INSERT INTO t VALUES (1, 1, 9)";
    conflict(
        [schema, "UPDATE t SET low = 8", "UPDATE t SET high = 2"],
        &["constraint-violation"],
        ALL,
        &["1|8|9"],
        &["1|1|2"],
    );
}

const FAMILY: &str = "PRAGMA foreign_keys = ON;
    CREATE TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT, name);
    CREATE TABLE child (id INTEGER PRIMARY KEY AUTOINCREMENT, parent REFERENCES parent ON DELETE CASCADE, name);
    INSERT INTO parent VALUES (1, 'p'); INSERT INTO child VALUES (1, 1, 'c');";
const PAIRS: &str = "SELECT parent.name, child.name FROM parent LEFT JOIN child ON parent = parent.id ORDER BY 1, 2";

#[test]
fn a_new_child_of_a_deleted_parent_is_a_conflict() {
    let (delete, add) =
        ("DELETE FROM parent", "INSERT INTO child (parent, name) VALUES (1, 'new')");
    conflict([FAMILY, delete, add], &["foreign-key-violation"], PAIRS, &[], &["p|c", "p|new"]);
    conflict([FAMILY, add, delete], &["foreign-key-violation"], PAIRS, &["p|c", "p|new"], &[]);
}

#[test]
fn a_parent_can_be_replaced_and_an_old_orphan_is_no_conflict() {
    let work = "INSERT INTO parent VALUES (7, 'q'); UPDATE child SET parent = 7; DELETE FROM parent WHERE id = 1";
    let main = "PRAGMA foreign_keys = OFF; INSERT INTO child VALUES (5, 99, 'orphan')";
    diverged(FAMILY, work, main).merges_to("", PAIRS, &["q|c"]);
}

#[test]
fn triggers_do_not_fire_twice() {
    let schema = format!(
        "{ITEMS} CREATE TABLE log (id INTEGER PRIMARY KEY AUTOINCREMENT, what);
         CREATE TRIGGER logs AFTER INSERT ON t BEGIN INSERT INTO log (what) VALUES (new.a); UPDATE t SET b = b + 1 WHERE id = new.id; END"
    );
    let project = diverged(
        &schema,
        "INSERT INTO t (a, b) VALUES ('w', 0)",
        "INSERT INTO t (a, b) VALUES ('m', 0)",
    );
    project.merges_to("", "SELECT what, b FROM log JOIN t ON a = what", &["m|1", "w|1"]);
}

#[test]
fn new_ids_never_collide_after_merges_in_either_direction() {
    let project = Project::branched(ITEMS);
    project.ok("branch create other");
    for round in 0..3 {
        for branch in ["main", "work", "other"] {
            project.sql(branch, &format!("INSERT INTO t (a) VALUES ('{branch} {round}')"));
        }
        for merge in ["work --into main", "main --into other", "other --into work"] {
            assert_eq!(project.ok(&format!("merge {merge}"))["warnings"], serde_json::json!([]));
        }
    }
    assert_eq!(project.select("work", "SELECT count(*), max(id) < 2000000 FROM t"), ["11|1"]);
}

#[test]
fn two_rows_with_one_id_are_never_blended_and_both_are_kept() {
    for side in ["source", "target"] {
        let add = |name: &str| {
            format!("DELETE FROM sqlite_sequence WHERE name = 'parent'; INSERT INTO parent (name) VALUES ('{name}');
                     INSERT INTO child (parent, name) VALUES (2, 'of {name}')")
        };
        let project = diverged(FAMILY, &add("w"), &add("m"));
        assert_eq!(project.conflicts(), ["id-collision"]);
        project.merges_to(&format!("--on-conflict {side}"), PAIRS, &["m|of m", "p|c", "w|of w"]);

        // The branch still calls its row 2, in both directions.
        project.sql("work", "UPDATE parent SET name = 'W' WHERE id = 2; INSERT INTO child (parent, name) VALUES (2, 'second')");
        project.merges_to("", PAIRS, &["W|of w", "W|second", "m|of m", "p|c"]);
        project.sql("work", "INSERT INTO child (parent, name) VALUES (2, 'third')");
        project.ok("merge main --into work");
        project.merges_to("", PAIRS, &["W|of w", "W|second", "W|third", "m|of m", "p|c"]);
        assert_eq!(project.state("work"), project.state("main"));
    }
}

#[test]
fn full_text_indexes_are_rebuilt_when_both_sides_write() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, body);
        CREATE VIRTUAL TABLE search USING fts5(body, content = t, content_rowid = id);
        CREATE TRIGGER indexes AFTER INSERT ON t BEGIN INSERT INTO search (rowid, body) VALUES (new.id, new.body); END;";
    let query = "SELECT body FROM search WHERE search MATCH 'cake' ORDER BY 1";
    let work = "INSERT INTO t (body) VALUES ('work cake')";
    diverged(schema, work, "INSERT INTO t (body) VALUES ('main cake')").merges_to(
        "",
        query,
        &["main cake", "work cake"],
    );
    diverged(schema, work, "").merges_to("", query, &["work cake"]);
    diverged("CREATE TABLE x (a)", &format!("{schema} {work}"), "").merges_to(
        "",
        query,
        &["work cake"],
    );
    diverged(schema, "DROP TRIGGER indexes; DROP TABLE search", "").merges_to(
        "",
        "SELECT name FROM sqlite_schema WHERE name LIKE 'search%'",
        &[],
    );
}

#[test]
fn an_edit_of_a_row_without_a_key_that_includes_the_other_sides_is_the_result() {
    let (schema, less, more) = (
        "CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 1), (7, 7)",
        "UPDATE t SET a = 2 WHERE a = 1",
        "UPDATE t SET a = 2, b = 3 WHERE a = 1",
    );
    diverged(schema, less, more).merges_to("", ALL, &["2|3", "7|7"]);
    diverged(schema, more, less).merges_to("", ALL, &["2|3", "7|7"]);
    let project = diverged(schema, less, "UPDATE t SET b = 3 WHERE a = 1");
    assert!(project.merge()["warnings"][0].as_str().unwrap().contains("both versions"));
    assert_eq!(project.select("main", ALL), ["1|3", "2|1", "7|7"]);
}

#[test]
fn a_choice_is_carried_down_a_long_chain() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, place INT UNIQUE);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 205) INSERT INTO t SELECT i, i FROM n";
    diverged(
        schema,
        "UPDATE t SET place = -place; UPDATE t SET place = 1 - place",
        "INSERT INTO t VALUES (206, 206)",
    )
    .merges_to("--on-conflict target", "SELECT count(*) FROM t WHERE id = place", &["206"]);
}

#[test]
fn a_choice_that_keeps_a_deleted_row_keeps_what_was_deleted_with_it() {
    for (deleter, editor, keeper) in [("work", "main", "target"), ("main", "work", "source")] {
        let project = Project::branched(
            "CREATE TABLE orders (k TEXT PRIMARY KEY, state); INSERT INTO orders VALUES ('a', 0), ('b', 0);
             CREATE TABLE items (k TEXT PRIMARY KEY, owner REFERENCES orders); INSERT INTO items VALUES ('a1', 'a'), ('b1', 'b');
             CREATE TABLE taxes (k TEXT PRIMARY KEY, item REFERENCES items); INSERT INTO taxes VALUES ('vat', 'a1')",
        );
        project.sql(deleter, "DELETE FROM taxes; DELETE FROM items; DELETE FROM orders");
        project.sql(editor, "UPDATE orders SET state = 1 WHERE k = 'a'");
        project.ok(&format!("merge work --into main --on-conflict {keeper}"));
        let all =
            "SELECT k FROM orders UNION ALL SELECT k FROM items UNION ALL SELECT k FROM taxes";
        assert_eq!(project.select("main", all), ["a", "a1", "vat"]);
    }
}
