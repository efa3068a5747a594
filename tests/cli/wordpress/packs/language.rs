//! Writing a pack, and being told what is wrong with one.

use super::{SHOP, diverged, meta, order, product, set};
use crate::support::Project;

const BOOKINGS: &str = "
name = 'bookings'
when = ['table:bookings']

[[rule]]
name = 'bookings'
kind = 'live-only'
noun = 'booking'
data = ['table:bookings']

[[rule]]
kind = 'stamp'
data = ['option:bookings_seen']

[[rule]]
kind = 'derived'
data = ['option:bookings_calendar', 'file:wp-content/uploads/calendars']
from = ['option:bookings_hours']
";

fn with_bookings(base: &str, work: &str, main: &str) -> Project {
    let project = diverged(base, work, main);
    project.write(".forkpress/bookings.toml", BOOKINGS);
    project.configure("[packs]\nadd = ['bookings.toml']");
    project
}

#[test]
fn a_project_s_own_pack_is_on_where_its_data_is() {
    let seen = |time| set("bookings_seen", time);
    assert_eq!(with_bookings(&seen("1"), &seen("10"), &seen("9")).conflicts(), ["cell-conflict"]);

    let base = seen("1") + "CREATE TABLE wp_bookings (id INTEGER PRIMARY KEY AUTOINCREMENT);";
    let work =
        seen("10") + &set("bookings_hours", "9-5") + "INSERT INTO wp_bookings DEFAULT VALUES";
    let project = with_bookings(&base, &work, &(seen("9") + &set("bookings_calendar", "old")));
    project.write("main/wp-content/uploads/calendars/may.ics", "old");
    assert_eq!(project.last_line("merge work"), "1 booking stays in work.");
    assert_eq!(
        [project.option("main", "bookings_seen"), project.option("main", "bookings_calendar")],
        ["10", ""]
    );
    assert!(!project.has("main/wp-content/uploads/calendars/may.ics"));
}

#[test]
fn a_killed_run_still_rebuilds_what_its_rules_said() {
    let project =
        with_bookings("CREATE TABLE wp_bookings (id);", &set("bookings_hours", "9-5"), "");
    project.write("main/wp-content/uploads/calendars/may.ics", "old");
    project.kill_at("merge work", "before-cache-flush");
    project.configure("");
    assert!(project.has("main/wp-content/uploads/calendars/may.ics"));
    project.ok("recover-crash");
    assert!(!project.has("main/wp-content/uploads/calendars/may.ics"));
}

#[test]
fn recovery_goes_by_the_rules_that_the_run_was_planned_with() {
    let project = diverged(&set("visits", "10"), &set("visits", "13"), "");
    project.configure("[rules]\ncounter_options = ['visits']");
    project.kill_at("merge work", "after-target-db-commit");
    project.sql("main", &set("visits", "14"));
    project.configure("");
    project.ok("recover-crash --restore-target-db --restore-files");
    assert_eq!(project.option("main", "visits"), "11");
}

#[test]
fn a_project_can_switch_a_rule_off_or_overrule_it() {
    let (base, sale) =
        (SHOP.to_owned() + &product("mug", "10", "50"), |it| order(true, it, "mug", 2));
    let project = diverged(&base, &sale("x"), &sale("a"));
    project.configure("[packs]\noff = ['woocommerce.orders']\n[rules]\ncounter_meta = ['_stock']");
    project.merge();
    assert_eq!(
        project.select("main", "SELECT billing_email FROM wp_wc_orders ORDER BY 1"),
        ["a", "x"]
    );
    assert_eq!(project.meta_of("main", "mug", "_stock"), ["46.0"]);
    assert_eq!(project.select("main", "SELECT user_login FROM wp_users"), ["admin", "a"]);
}

#[test]
fn counters_take_decimals_and_any_updated_at_takes_the_later_time() {
    let base = meta(1, "credit", "1.10")
        + "CREATE TABLE till (id INTEGER PRIMARY KEY, real REAL, number NUMERIC, updated_at TEXT); INSERT INTO till VALUES (1, 0, 1, '1');";
    let add = |credit, amount, time| {
        format!(
            "UPDATE wp_postmeta SET meta_value = '{credit}'; UPDATE till SET real = {amount}, number = 1.5, updated_at = '{time}'"
        )
    };
    let project = diverged(&base, &add("1.30", "0.1", "3"), &add("1.2", "0.2", "2"));
    project.configure("[[rule]]\nkind = 'counter'\ndata = ['postmeta:credit', 'column:till.real', 'column:till.number']");
    project.merge();
    assert_eq!(project.meta_of("main", "hello", "credit"), ["1.40"]);
    assert_eq!(
        project.select("main", "SELECT real = 0.3, number, updated_at FROM till"),
        ["1|2|3"]
    );
}

#[test]
fn a_table_s_name_may_have_the_site_s_prefix() {
    let table = "CREATE TABLE wp_bookings (id INTEGER PRIMARY KEY AUTOINCREMENT);
        CREATE TABLE wp_till (id INTEGER PRIMARY KEY, sum INTEGER); INSERT INTO wp_till VALUES (1, 10);";
    let add = "UPDATE wp_till SET sum = sum + 1;";
    let project = diverged(table, &format!("{add} INSERT INTO wp_bookings DEFAULT VALUES"), add);
    project.write(".forkpress/bookings.toml", BOOKINGS.replace("table:", "table:wp_"));
    project
        .configure("[packs]\nadd = ['bookings.toml']\n[rules]\ncounter_columns = ['wp_till.sum']");
    assert_eq!(project.last_line("merge work"), "1 booking stays in work.");
    assert_eq!(project.select("main", "SELECT sum FROM wp_till"), ["12"]);
}

#[test]
fn a_derived_folder_must_be_one_plugin_s_own() {
    let project = diverged("", "", "");
    let check = |path| {
        project.configure(&format!(
            "[[rule]]\nkind = 'derived'\nfrom = ['option:a']\ndata = ['file:{path}']"
        ));
        project.run("config check")
    };
    for path in [
        "wp-content/uploads",
        "wp-content",
        "wp-content/uploads/*",
        "wp-content/uploads/2027",
        "wp-content/uploads/sites/2",
        "wp-content/themes",
    ] {
        let said = check(path).error(1, "INVALID_CONFIG");
        let message = format!(
            "line 4: `file:{path}` has files that nothing makes again, and a derived folder is emptied; \
             name the plugin's own folder, such as wp-content/uploads/PLUGIN/cache"
        );
        assert!(said.contains(&message), "{said}");
    }
    for path in ["wp-content/uploads/acme", "wp-content/uploads/sites/2/acme", "wp-content/acme"] {
        assert_eq!(check(path).code, 0, "{path}");
    }
}

#[test]
fn a_fault_in_a_pack_is_named_with_its_line() {
    let project = diverged("", "", "");
    project.configure("[packs]\nadd = ['p.toml']");
    for (rule, message) in [
        ("kind = 'volatile'\ndate = []", "line 4: unknown field `date`"),
        ("kind = 'fleeting'", "line 3: unknown variant `fleeting`"),
        ("kind = 'volatile'", "line 3: this rule needs `data`"),
        (
            "kind = 'volatile'\ndata = ['options:a']",
            "line 4: `options:a` must start with one of `table:`",
        ),
        (
            "kind = 'volatile'\ndata = [\n'option:a',\n'file:../b']",
            "line 6: `file:../b` is not a path inside",
        ),
        (
            "kind = 'volatile'\ndata = ['column:a']",
            "line 4: `column:a` must be `column:TABLE.COLUMN`",
        ),
        (
            "kind = 'volatile'\ndata = ['option:a']\nkeys = ['b..c']",
            "line 5: `b..c` is not a path of keys",
        ),
        (
            "kind = 'volatile'\ndata = ['option:a']\nto = 'posts'",
            "line 5: a rule of the kind `volatile` has no `to`",
        ),
        (
            "kind = 'counter'\ndata = ['table:a']",
            "line 4: `table:a` cannot be the data of this counter rule",
        ),
        ("kind = 'reference'\ndata = ['option:a']", "line 3: this rule needs `to`"),
        (
            "kind = 'counter'\ndata = ['meta:a']\n[[rule]]\nkind = 'live-only'\ndata = ['postmeta:A']",
            "line 7: `postmeta:A` cannot be live-only here and counter in another rule",
        ),
    ] {
        project.write(".forkpress/p.toml", format!("name = 'p'\n[[rule]]\n{rule}"));
        let said = project.run("config check").error(1, "INVALID_CONFIG");
        assert!(said.contains(&format!("p.toml: {message}")), "{said}");
    }
    for (config, message) in [
        ("[packs]\nadd = ['none.toml']", "config.toml: line 2: "),
        (
            "[packs]\n\noff = ['woocommerce.order']",
            "line 3: `packs.off`: there is no pack or rule `woocommerce.order`",
        ),
        (
            "[[rule]]\nkind = 'set'\ndata = ['option:home']",
            "line 3: `option:home` cannot be set here and environment",
        ),
    ] {
        project.configure(config);
        let said = project.run("config check").error(1, "INVALID_CONFIG");
        assert!(said.contains(message), "{said}");
    }
}
