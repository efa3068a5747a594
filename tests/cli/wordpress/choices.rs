//! A choice does what its conflict lists, and no more.

use serde_json::{Value, json};

use super::{NEWEST_POST, diverged, meta, php, set};
use crate::support::{Project, WORDPRESS};

const MERGE: &str = "merge work --into main";
const DELETE_PAGE: &str = "DELETE FROM wp_posts WHERE ID = 2;";
const EDIT_PAGE: &str = "UPDATE wp_posts SET post_content = 'edited' WHERE ID = 2;";

fn comment(post: &str, author: &str) -> String {
    format!(
        "INSERT INTO wp_comments (comment_post_ID, comment_author) VALUES ({post}, '{author}');"
    )
}

fn user(login: &str) -> String {
    format!("INSERT INTO wp_users (user_login) VALUES ('{login}');")
}

impl Project {
    #[track_caller]
    fn only_conflict(&self, flags: &str) -> Value {
        let mut conflicts = self.run(&format!("{MERGE} {flags}")).data(3)["conflicts"].take();
        assert_eq!(conflicts.as_array().unwrap().len(), 1, "{conflicts:#}");
        conflicts[0].take()
    }

    #[track_caller]
    fn choose(&self, conflict: &Value, choice: &str) {
        self.ok(&format!("branch merge-resolve conflict {} --choice {choice}", conflict["id"]));
    }

    fn titles(&self) -> Vec<String> {
        self.select("main", "SELECT post_title FROM wp_posts ORDER BY ID")
    }
}

/// The subjects of the changes that take work from the target, without their IDs.
fn losses(conflict: &Value) -> Vec<String> {
    let changes = conflict["changes"]["source"].as_array().unwrap().iter();
    let line = |change: &Value| {
        let [action, subject, work] =
            ["action", "subject", "loses"].map(|key| change[key].as_str());
        let subject = subject?.replace(|c: char| c.is_ascii_digit(), "").replace(" ()", "");
        Some(format!("{} {} {}", action?, work?, subject.replace("  ", " ")))
    };
    changes.filter_map(line).collect()
}

#[test]
fn bringing_back_a_page_asks_anew_about_the_one_that_took_its_slug() {
    let new =
        "INSERT INTO wp_posts (post_title, post_name, post_type) VALUES ('New', 'about', 'page');";
    for (second, titles) in [
        ("both", &["Hello", "About", "New"][..]),
        ("source", &["Hello", "About"]),
        ("target", &["Hello", "New"]),
    ] {
        let project =
            diverged("", EDIT_PAGE, &format!("{DELETE_PAGE}{new}{}", comment(NEWEST_POST, "Ann")));
        let first = project.only_conflict("");
        assert_eq!(losses(&first), ["add deleted page \"About\""]);
        project.choose(&first, "source");
        let next = project.only_conflict("");
        assert_eq!(next["type"], "duplicate-slug");
        assert!(
            losses(&next).ends_with(&[
                "remove made comment by Ann".into(),
                "remove made page \"New\"".into()
            ]),
            "{next:#}"
        );
        project.choose(&next, second);
        project.merge();
        assert_eq!(project.titles(), titles);
    }
}

#[test]
fn a_page_that_comes_back_unedited_can_take_another_slug() {
    let new = "INSERT INTO wp_posts (post_name, post_type) VALUES ('about', 'page');";
    let project = diverged("", &comment("2", "Ann"), &format!("{DELETE_PAGE}{new}"));
    project.ok(&format!("{MERGE} --on-conflict source"));
    let slugs = project.select("main", "SELECT post_name FROM wp_posts ORDER BY ID");
    assert_eq!(slugs, ["hello", "about-2", "about"]);
}

#[test]
fn bringing_back_a_user_or_a_term_asks_anew_too() {
    let term = "INSERT INTO wp_terms (name, slug) VALUES ('Fresh', 'news');
        INSERT INTO wp_term_taxonomy (term_id, taxonomy) SELECT max(term_id), 'category' FROM wp_terms;";
    for (work, main, kind, loss) in [
        (
            "UPDATE wp_users SET user_pass = 'x' WHERE ID = 2",
            format!("DELETE FROM wp_users WHERE ID = 2; {}", user("bob")),
            "duplicate-login",
            "remove made user bob",
        ),
        (
            "UPDATE wp_terms SET name = 'Latest'",
            format!(
                "DELETE FROM wp_terms; DELETE FROM wp_term_taxonomy; DELETE FROM wp_term_relationships; {term}"
            ),
            "duplicate-slug",
            "remove made category \"Fresh\"",
        ),
    ] {
        let project = diverged(&user("bob"), work, &main);
        project.choose(&project.only_conflict(""), "source");
        let next = project.only_conflict("");
        assert_eq!(next["type"], kind);
        assert!(losses(&next).contains(&loss.into()), "{next:#}");
    }
}

#[test]
fn a_conflict_lists_what_goes_with_the_thing_that_a_choice_drops() {
    let post =
        "INSERT INTO wp_posts (post_title, post_author) SELECT 'By Eve', max(ID) FROM wp_users;";
    let project = diverged(
        "",
        &user("eve"),
        &format!("{}{post}{}", user("eve"), comment(NEWEST_POST, "Ann")),
    );
    let conflict = project.only_conflict("");
    assert_eq!(
        losses(&conflict),
        ["remove made comment by Ann", "remove made post \"By Eve\"", "remove made user eve"]
    );
    assert!(project.text("branch conflicts").stdout.contains("by Ann (made in main)"));
    project.choose(&conflict, "source");
    project.merge();
    assert_eq!(project.titles(), ["Hello", "About"]);
}

#[test]
fn a_choice_lapses_when_it_would_take_more_than_was_listed() {
    for choice in ["source", "target"] {
        let project = diverged("", DELETE_PAGE, EDIT_PAGE);
        project.choose(&project.only_conflict(""), choice);
        project.sql("main", &comment("2", "Ann"));
        if choice == "source" {
            let again = project.only_conflict("");
            assert_eq!(
                losses(&again),
                ["remove changed page \"About\"", "remove made comment by Ann"]
            );
            project.choose(&again, choice);
        }
        project.merge();
        assert_eq!(project.titles().len(), if choice == "source" { 1 } else { 2 });
    }
}

#[test]
fn a_choice_outlasts_what_wordpress_writes_by_itself() {
    let theme = |name| set("stylesheet", name);
    let (work, main) = (theme("b") + DELETE_PAGE, theme("c") + EDIT_PAGE);
    let project = diverged(&theme("a"), &work, &main);
    assert_eq!(project.conflicts().len(), 2);
    project.sql("main", &(set("theme_switched", "") + &meta(2, "_edit_last", "1")));
    project.merge_choosing("source");
    assert_eq!(project.option("main", "stylesheet"), "b");
}

#[test]
fn a_choice_from_before_conflicts_had_lists_holds_unless_it_removes_a_new_thing() {
    for (main, code) in [(EDIT_PAGE.into(), 0), (comment("2", "Ann"), 3)] {
        let project = diverged("", DELETE_PAGE, &main);
        project.choose(&project.only_conflict(""), "source");
        let metadata = rusqlite::Connection::open(project.path(".forkpress/metadata.sqlite"));
        let as_released = "UPDATE conflicts SET fingerprint = substr(fingerprint, 1, 32),
            body = json_remove(body, '$.changes', '$.value_kind')";
        metadata.unwrap().execute_batch(as_released).unwrap();
        project.ok("branch conflicts");
        assert_eq!(project.run(MERGE).code, code);
    }
}

#[test]
fn a_blanket_choice_never_removes_what_only_the_target_made() {
    let table = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total);";
    for (work, main, loss) in [
        (DELETE_PAGE.into(), comment("2", "Ann"), "remove made comment by Ann"),
        (user("eve"), user("eve"), "remove made user eve"),
        (
            "DROP TABLE orders".into(),
            "INSERT INTO orders VALUES (1, 5)".into(),
            "remove made  new row of orders",
        ),
    ] {
        let project = diverged(table, &work, &main);
        let before = project.state("main");
        let conflict = project.only_conflict("--on-conflict source");
        assert_eq!(losses(&conflict).last().map(String::as_str), Some(loss));
        assert_eq!(project.state("main"), before);
        project.ok(&format!("{MERGE} --on-conflict target"));
    }

    let project = Project::site("CREATE TABLE t (a)");
    project.write("main/lib/old.php", "old");
    let project = project.init_and_branch();
    std::fs::remove_dir_all(project.path("work/lib")).unwrap();
    project.write("main/lib/new.php", "new");
    assert_eq!(
        losses(&project.only_conflict("--on-conflict source")),
        ["remove made file lib/new.php"]
    );

    // A meta row is only a part of the page.
    let project = diverged("", DELETE_PAGE, &format!("{EDIT_PAGE}{}", meta(2, "subtitle", "Us")));
    project.ok(&format!("{MERGE} --on-conflict source"));
    assert_eq!(project.titles(), ["Hello"]);
}

#[test]
fn deleting_a_plugin_that_the_target_edited_lists_its_activation_too() {
    let project = Project::site(WORDPRESS);
    project.write("main/wp-content/plugins/cart/cart.php", "old");
    let project = project.init_and_branch();
    std::fs::remove_dir_all(project.path("work/wp-content/plugins/cart")).unwrap();
    project.write("main/wp-content/plugins/cart/cart.php", "new");
    project.sql("main", &set("active_plugins", &php(&json!(["cart/cart.php"]))));
    let listed = ["file wp-content/plugins/cart/cart.php", "the activation of cart/cart.php"];
    assert_eq!(losses(&project.only_conflict("")), listed.map(|it| format!("remove changed {it}")));
    project.merge_choosing("source");
    assert_eq!(project.option("main", "active_plugins"), "a:0:{}");
}

#[test]
fn whoever_bins_a_post_and_uses_it_is_asked() {
    let child = "INSERT INTO wp_posts (post_title, post_parent) VALUES ('Child', 2);";
    let project = diverged(
        "",
        DELETE_PAGE,
        &format!("UPDATE wp_posts SET post_status = 'trash' WHERE ID = 2; {child}"),
    );
    assert!(losses(&project.only_conflict("")).contains(&"remove made post \"Child\"".into()));
}

#[test]
fn an_own_value_must_be_of_the_kind_that_it_replaces() {
    let colour = |name: &str| php(&json!({"colour": name}));
    let block = |text: &str| format!("<!-- wp:quote -->{text}<!-- /wp:quote -->");
    let json = |number: i32| format!("{{\"a\":{number}}}");
    let day = |day: i32| format!("2026-02-{day} 09:00:00");
    for ([base, work, main, good], bad) in [
        (["red", "blue", "green", "purple"].map(colour), r#"a:1:{s:6:"colour";s:4:"purple";}"#),
        (["red", "blue", "green", "purple"].map(colour), r#"s:6:"purple";"#),
        ([1, 2, 3, 4].map(json), r#"{"a":4,}"#),
        (["1", "2", "3", "4.5"].map(String::from), "four"),
        ([10, 11, 12, 28].map(day), "2026-02-30 09:00:00"),
        (["a", "b", "c", "d"].map(block), "<!-- wp:quote -->d"),
    ] {
        let project = diverged(&set("shop", &base), &set("shop", &work), &set("shop", &main));
        let resolve = format!(
            "branch merge-resolve conflict {} --value-file value --apply",
            project.only_conflict("")["id"]
        );
        project.write("value", bad);
        assert!(project.run(&resolve).error(1, "INVALID_INPUT").contains("must be"), "{bad}");
        assert_eq!(project.only_conflict("")["choice"], Value::Null);
        project.write("value", &good);
        project.ok(&resolve);
        assert_eq!(project.option("main", "shop"), good);
    }
}

#[test]
fn a_dry_run_shows_what_comes_of_the_recorded_choices() {
    let project = diverged(
        "",
        &format!("{DELETE_PAGE}{}", set("blogname", "Ours")),
        &format!("{EDIT_PAGE}{}", set("blogname", "Theirs")),
    );
    let conflicts = project.run(MERGE).data(3)["conflicts"].take();
    project.write("value", "Third");
    project.ok(&format!("branch merge-resolve conflict {} --value-file value", conflicts[0]["id"]));
    let dry_run = format!("{MERGE} --dry-run");
    let option = json!([{"subject": "option blogname", "what": "value", "value": "Third"}]);
    assert_eq!(project.run(&dry_run).data(3)["settled"][0]["results"], option);

    project.choose(&conflicts[1], "source");
    let before = project.state("main");
    let settled = &project.ok(&dry_run)["settled"];
    assert_eq!(
        settled[1]["results"],
        json!([{"subject": "page \"About\" (2)", "what": "fields", "value": null}])
    );
    assert_eq!(settled[1]["changes"], conflicts[1]["changes"]["source"]);
    assert!(
        project
            .text(&dry_run)
            .stdout
            .contains("  option blogname will have, as value\n    Third\n")
    );
    assert_eq!(project.state("main"), before);
}
