//! Without `AUTOINCREMENT`, a deleted row's ID can go to another. The two must stay apart.

use crate::support::Project;

const ORDERS: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, name, state DEFAULT 'new');
    CREATE TABLE notes (k TEXT PRIMARY KEY, about REFERENCES orders);
    INSERT INTO orders (name) VALUES ('a'), ('b')";
/// Something to know an order by when its name changes.
const CODES: &str = "ALTER TABLE orders ADD code; UPDATE orders SET code = id";
const PAY: &str = "UPDATE orders SET state = 'paid' WHERE name = 'b'";
const NOTE: &str = "INSERT INTO notes VALUES ('on b', 2)";

impl Project {
    fn orders(&self, branch: &str) -> String {
        self.select(branch, "SELECT id, name, state FROM orders ORDER BY id").join(" ")
    }

    fn record(&self, branch: &str) {
        self.ok(&format!("branch create passing --from {branch}"));
        self.ok("branch delete passing --force");
    }

    /// A new order takes the ID of order b.
    fn reuse(&self, branch: &str, name: &str) {
        self.sql(branch, "DELETE FROM orders WHERE name = 'b'");
        self.record(branch);
        self.sql(branch, &format!("INSERT INTO orders (name) VALUES ('{name}')"));
        self.configure("retention = '0s'");
        self.ok("gc");
    }
}

#[test]
fn a_row_that_nobody_touched_is_just_replaced() {
    for (branch, other) in [("work", "main"), ("main", "work")] {
        let project = Project::branched(ORDERS);
        project.reuse(branch, "c");
        let merged = project.ok(&format!("merge {branch} --into {other}"));
        assert_eq!(merged["warnings"], serde_json::json!([]));
        assert_eq!(project.orders(other), "1|a|new 2|c|new");
    }
}

#[test]
fn an_edit_of_the_old_row_never_lands_on_the_new_one() {
    // Whichever row main has keeps its ID.
    for (reuser, editor, kind, kept) in [
        ("work", "main", "row-source-deleted", "1|a|new 2|b|paid 10101|c|new"),
        ("main", "work", "row-target-deleted", "1|a|new 2|c|new 10101|b|paid"),
    ] {
        let project = Project::branched(ORDERS);
        project.reuse(reuser, "c");
        project.sql(editor, PAY);
        assert_eq!(project.conflicts(), [kind]);
        let side = if editor == "main" { "target" } else { "source" };
        let merged = project.ok(&format!("merge work --into main --on-conflict {side}"));
        assert_eq!(project.orders("main"), kept);
        assert!(merged["warnings"][0].as_str().unwrap().contains("it is now 10101"));

        project.sql("work", "UPDATE orders SET name = upper(name) WHERE id = 2");
        project.ok("merge main --into work");
        project.merge();
        assert_eq!(project.orders("main"), project.orders("work"));
        assert_eq!(project.orders("main").to_lowercase(), kept);
    }
}

#[test]
fn a_new_reference_to_the_old_row_is_a_conflict() {
    for (reuser, other) in [("work", "main"), ("main", "work")] {
        let project = Project::branched(ORDERS);
        project.reuse(reuser, "c");
        project.sql(other, NOTE);
        assert_eq!(project.conflicts(), ["foreign-key-violation"]);
    }
}

#[test]
fn deleting_the_old_row_spares_the_new_one() {
    let project = Project::branched(ORDERS);
    project.reuse("work", "c");
    project.sql("main", "DELETE FROM orders WHERE name = 'b'");
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|c|new");
}

#[test]
fn two_new_rows_with_the_old_id_collide() {
    let project = Project::branched(ORDERS);
    project.reuse("work", "c");
    project.reuse("main", "d");
    assert_eq!(project.conflicts(), ["id-collision"]);
}

#[test]
fn a_row_that_a_merge_puts_in_a_gap_is_not_the_one_that_was_there() {
    let project = Project::branched(ORDERS);
    project.ok("branch create early");
    project.sql("early", "INSERT INTO orders (name) VALUES ('c')");
    project.sql("main", "INSERT INTO orders (name) VALUES ('d'), ('e')");
    project.ok("merge main --into work");
    project.sql("main", "DELETE FROM orders WHERE name = 'd'");
    project.ok("merge early --into main");
    project.sql("work", "UPDATE orders SET state = 'paid' WHERE name = 'd'");
    assert_eq!(project.conflicts(), ["row-target-deleted"]);
    project.ok("merge work --into main --on-conflict target");
    assert_eq!(project.orders("main"), "1|a|new 2|b|new 3|c|new 4|e|new");
}

#[test]
fn a_row_that_comes_back_is_the_same_row() {
    let project = Project::branched(ORDERS);
    project.reuse("main", "b");
    project.sql("work", PAY);
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|b|paid");

    let project = Project::branched(&format!("{ORDERS}; {CODES}"));
    project.ok("branch create other");
    project.sql("other", "DELETE FROM orders WHERE name = 'b'");
    project.ok("merge other --into main");
    project.ok("branch undo");
    project.sql("main", "UPDATE orders SET name = 'B' WHERE name = 'b'");
    project.sql("work", PAY);
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|B|paid");
}

#[test]
fn undoing_the_merge_that_brought_the_old_row_spares_the_new_one() {
    let project = Project::branched(ORDERS);
    project.sql("work", "INSERT INTO orders (name) VALUES ('c')");
    project.merge();
    project.sql("main", "DELETE FROM orders WHERE name = 'c'");
    project.record("main");
    project.sql("main", "INSERT INTO orders (name) VALUES ('d')");
    project.ok("branch undo");
    assert_eq!(project.orders("main"), "1|a|new 2|b|new 3|d|new");
}

#[test]
fn a_renumbered_row_that_was_deleted_stays_so_in_an_undo() {
    let project = Project::branched(ORDERS);
    project.sql("main", "INSERT INTO orders (name) VALUES ('c')");
    project.sql("work", "INSERT INTO orders (name) VALUES ('d'), ('e')");
    project.ok("merge main --into work --on-conflict target");
    project.sql("work", "DELETE FROM orders WHERE name = 'd'");
    project.ok("branch undo work");
    assert_eq!(project.orders("work"), "1|a|new 2|b|new 4|e|new");
}

#[test]
fn a_dispute_about_the_old_row_is_not_about_the_new_one() {
    let project = Project::branched(ORDERS);
    project.ok("branch create other");
    project.sql("work", PAY);
    project.sql("main", "DELETE FROM orders WHERE name = 'b'");
    project.ok("merge main --into other");
    project.ok("merge work --into other --on-conflict source");
    project.sql("main", "INSERT INTO orders (name) VALUES ('c')");
    project.ok("merge work --into main --on-conflict target");
    project.ok("merge other --into main --on-conflict source");
    assert_eq!(project.select("main", "SELECT name FROM orders ORDER BY id"), ["a", "c", "b"]);
}

#[test]
fn a_row_that_a_choice_kept_is_the_same_row() {
    let project = Project::branched(ORDERS);
    project.ok("branch create other");
    project.sql("other", "DELETE FROM orders WHERE name = 'b'");
    project.sql("work", PAY);
    project.ok("merge other --into work --on-conflict target");
    project.sql("main", NOTE);
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|b|paid");
}

#[test]
fn an_undo_brings_back_a_row_that_was_renumbered_and_deleted() {
    let project = Project::branched(ORDERS);
    project.sql("main", "INSERT INTO orders (name) VALUES ('c')");
    project.sql("work", "INSERT INTO orders (name) VALUES ('d')");
    project.ok("merge work --into main --on-conflict target");
    project.sql("main", "DELETE FROM orders WHERE name = 'd'");
    project.ok("merge main --into work");
    project.ok("branch undo work");
    assert_eq!(project.orders("work"), "1|a|new 2|b|new 3|d|new");
    project.ok("merge main --into work");
    assert_eq!(project.orders("work"), "1|a|new 2|b|new 3|c|new");
}

#[test]
fn the_new_row_keeps_its_id_if_the_old_one_goes() {
    for (reuser, editor, side, hint) in [
        ("work", "main", "source", "the row that has taken its ID gets another"),
        ("main", "work", "target", "it was row 2"),
    ] {
        let project = Project::branched(ORDERS);
        project.reuse(reuser, "c");
        project.sql(editor, PAY);
        let conflicts = project.run("merge work --into main").data(3)["conflicts"].take();
        assert!(conflicts[0]["reason"].as_str().unwrap().contains(hint), "{conflicts}");
        let merged = project.ok(&format!("merge work --into main --on-conflict {side}"));
        assert_eq!(merged["warnings"], serde_json::json!([]));
        assert_eq!(project.orders("main"), "1|a|new 2|c|new");
    }
}

#[test]
fn the_new_row_keeps_a_child_that_the_old_one_had_too() {
    for (reuser, editor, side) in [("work", "main", "target"), ("main", "work", "source")] {
        let tags = "CREATE TABLE tags (o REFERENCES orders, tag, PRIMARY KEY (o, tag));
            INSERT INTO tags VALUES (2, 'rush')";
        let project = Project::branched(&format!("{ORDERS}; {tags}"));
        project.sql(reuser, "DELETE FROM tags");
        project.reuse(reuser, "c");
        project.sql(reuser, "INSERT INTO tags VALUES (2, 'rush')");
        project.sql(editor, PAY);
        project.ok(&format!("merge work --into main --on-conflict {side}"));
        let tagged = "SELECT name FROM orders JOIN tags ON o = id ORDER BY name";
        assert_eq!(project.select("main", tagged), ["b", "c"], "{reuser}");
    }
}

#[test]
fn the_same_new_row_on_both_sides_is_one_row() {
    let project = Project::branched(ORDERS);
    project.reuse("work", "c");
    project.sql("main", "UPDATE orders SET name = 'c' WHERE id = 2");
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|c|new");
}

#[test]
fn an_undo_does_not_pass_the_new_rows_edit_to_the_old_one() {
    let project = Project::branched(ORDERS);
    project.reuse("work", "c");
    project.configure("retention = '1d'");
    project.merge();
    project.sql("main", "UPDATE orders SET state = 'paid' WHERE name = 'c'");
    project.run("branch undo").data(3);
    project.ok("branch undo --on-conflict source");
    assert_eq!(project.orders("main"), "1|a|new 2|b|new");
}

#[test]
fn a_row_that_an_undo_puts_into_vacated_ids_is_the_same_row() {
    let project = Project::branched(&format!("{ORDERS}, ('c'); {CODES}"));
    project.ok("branch create other");
    project.sql("other", "DELETE FROM orders WHERE name = 'b'");
    project.ok("merge other --into main");
    project.sql("main", "DELETE FROM orders WHERE name = 'c'");
    project.ok("branch undo");
    project.sql("main", "UPDATE orders SET name = 'B' WHERE name = 'b'");
    project.sql("work", PAY);
    project.merge();
    assert_eq!(project.orders("main"), "1|a|new 2|B|paid");
}

#[test]
fn a_key_that_says_what_a_row_is_about_stays() {
    let site = "CREATE TABLE wp_options (option_id INTEGER PRIMARY KEY AUTOINCREMENT, option_name, option_value)";
    for (table, key) in
        [("wp_stock", "INTEGER PRIMARY KEY"), ("one", "INTEGER PRIMARY KEY CHECK (id = 7)")]
    {
        let project = Project::branched(&format!(
            "{site}; CREATE TABLE {table} (id {key}, price, count); INSERT INTO {table} VALUES (7, 5, 9)"
        ));
        project.sql("work", &format!("DELETE FROM {table}"));
        project.record("work");
        project.sql("work", &format!("INSERT INTO {table} VALUES (7, 6, 9)"));
        project.sql("main", &format!("UPDATE {table} SET count = 8"));
        project.merge();
        assert_eq!(project.select("main", &format!("SELECT * FROM {table}")), ["7|6|8"]);
    }
}

#[test]
fn a_key_that_a_plugin_chose_is_never_renumbered() {
    let project = Project::branched(
        "CREATE TABLE wp_stock (product integer NOT NULL, count, PRIMARY KEY (product));
        CREATE TABLE _mysql_data_types_cache (`table`, column_or_index, mysql_type);
        INSERT INTO _mysql_data_types_cache VALUES ('wp_stock', 'product', 'bigint(20)')",
    );
    project.sql("work", "INSERT INTO wp_stock VALUES (7, 1)");
    project.sql("main", "INSERT INTO wp_stock VALUES (7, 2)");
    assert_eq!(project.conflicts(), ["row-insert-collision"]);
    project.ok("merge work --into main --on-conflict source");
    assert_eq!(project.select("main", "SELECT * FROM wp_stock"), ["7|1"]);
}

#[test]
fn a_check_decides_whether_two_new_rows_can_both_stay() {
    for (check, rows) in [("id > 0", ["1|main", "10001|work"].as_slice()), ("id = 1", &["1|work"])]
    {
        let project = Project::branched(&format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY CHECK ({check}), v)"
        ));
        project.sql("work", "INSERT INTO t VALUES (1, 'work')");
        project.sql("main", "INSERT INTO t VALUES (1, 'main')");
        project.ok("merge work --into main --on-conflict source");
        assert_eq!(project.select("main", "SELECT * FROM t"), rows);
    }
}

#[test]
fn a_row_that_an_undo_puts_into_a_gap_is_the_same_row() {
    let project = Project::branched(ORDERS);
    project.sql("main", "DELETE FROM orders WHERE name = 'a'");
    project.ok("merge main --into work");
    project.ok("branch undo work");
    project.sql("work", "UPDATE orders SET state = 'paid' WHERE name = 'a'");
    assert_eq!(project.conflicts(), ["row-target-deleted"]);
}

#[test]
fn an_undo_leaves_a_renumbered_row_its_new_id() {
    let project = Project::branched(ORDERS);
    project.sql("main", "INSERT INTO orders (name) VALUES ('c')");
    project.sql("work", "INSERT INTO orders (name) VALUES ('d')");
    project.ok("merge main --into work --on-conflict target");
    let id = project.select("work", "SELECT id FROM orders WHERE name = 'd'").concat();
    project.ok("branch create other --from work");
    project.ok("branch undo work");
    project.sql("other", "UPDATE orders SET state = 'paid' WHERE name = 'd'");
    project.ok("merge other --into work");
    assert_eq!(project.orders("work"), format!("1|a|new 2|b|new {id}|d|paid"));
}

#[test]
fn a_plugins_row_is_not_taken_for_the_one_that_was_renumbered_to_make_way_for_it() {
    let project = Project::branched(&format!(
        "{}; CREATE TABLE wp_orders (id INTEGER PRIMARY KEY, name)",
        crate::support::WORDPRESS
    ));
    for branch in ["other", "trial"] {
        project.ok(&format!("branch create {branch}"));
    }
    project.sql("work", "INSERT INTO wp_orders VALUES (1, 'first')");
    let run = project.ok("merge work --into trial")["run"].take();
    project.ok(&format!("branch undo --run {run}"));
    project.ok("merge work");
    project.sql("other", "INSERT INTO wp_orders VALUES (1, 'second')");
    assert_eq!(project.run_choosing("merge other", "source").code, 0);
    project.ok("merge trial");
    assert_eq!(project.select("main", "SELECT name FROM wp_orders"), ["second"]);
}
