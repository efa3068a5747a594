//! What a person reads, and what their choices do.

use serde_json::json;

use super::{diverged, meta, php, publish, set, tag};

#[test]
fn conflicts_show_the_values_and_the_command_for_each_choice() {
    let version = |name: &str, colour: &str| {
        set("blogname", name)
            + &set("theme_mods_x", &php(&json!({"a": 1, "b": 2, "colours": {"text": colour}})))
    };
    let project = diverged(
        &version("Site", "grey"),
        &(version("Ours", "red") + "DELETE FROM wp_posts WHERE ID = 2"),
        &(version("Theirs", "blue") + &meta(2, "subtitle", "Us")),
    );
    project.conflicts();
    assert_eq!(project.text("branch conflicts").stdout, include_str!("conflicts.txt"));
}

#[test]
fn a_diff_speaks_of_things() {
    let work = publish("promo")
        + &tag("sale")
        + &meta(2, "subtitle", "Us")
        + &set("blogname", "Shop")
        + &set("active_plugins", &php(&json!(["cart/cart.php"])))
        + "UPDATE wp_posts SET post_title = 'Hi', post_modified = 'now' WHERE ID = 1";
    let project = diverged("", &work, &publish("elsewhere"));
    project.write("work/wp-content/plugins/cart/cart.php", "");
    let forms = ["", "--stat"].map(|form| project.text(&format!("branch diff work {form}")).stdout);
    assert_eq!(forms.concat(), include_str!("diff.txt"));
    assert!(
        project
            .text("branch diff work --rows")
            .stdout
            .contains("post_title: - Hello\n      post_title: + Hi\n")
    );
}

#[test]
fn a_choice_is_remembered_until_a_value_moves() {
    let project = diverged("", &set("blogname", "Ours"), &set("blogname", "Theirs"));
    project.conflicts();
    project.ok("branch merge-resolve conflict 1 --choice source --note agreed");
    project.sql("main", &publish("unrelated"));
    project.ok("merge work --into main --dry-run");
    project.sql("main", &set("blogname", "Moved"));
    assert_eq!(project.conflicts(), ["cell-conflict"]);
    project.run("branch merge-resolve conflict 2 --choice both").error(1, "INVALID_CHOICE");
    project.write("value", "Neither");
    project.ok("branch merge-resolve conflict 2 --value-file value --apply");
    assert_eq!(project.option("main", "blogname"), "Neither");
    assert_eq!(
        project.ok("branch merge-audit --records resolutions")["resolutions"][0]["note"],
        "agreed"
    );
    assert_eq!(project.ok("branch conflicts")["conflicts"], json!([]));
    project.converges();
}

#[test]
fn a_choice_that_cannot_be_carried_out_is_no_longer_offered() {
    let project = diverged(
        "",
        &publish("ab"),
        "CREATE UNIQUE INDEX one ON wp_posts (substr(post_name, 1, 1))",
    );
    project.conflicts();
    project
        .run("branch merge-resolve conflict 1 --choice source --apply")
        .error(3, "MERGE_CONFLICTS");
    assert_eq!(project.ok("branch conflicts")["conflicts"][0]["choices"], json!(["target"]));
    project.ok("branch merge-resolve conflict 1 --choice target --apply");
}

#[test]
fn every_automatic_decision_is_explained() {
    let side = |slug: &str| {
        publish(slug)
            + &tag("rust")
            + &set("_transient_a", slug)
            + &set("active_plugins", &php(&json!([slug])))
    };
    let project = diverged("", &side("a"), &side("b"));
    project.merge();
    let audit = project.ok("branch merge-audit --records decisions");
    let rules = audit["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|decision| decision["rule"].as_str().unwrap());
    let rules: std::collections::BTreeSet<_> = rules.collect();
    assert_eq!(
        Vec::from_iter(rules),
        ["cache", "cache-dropped", "merged-inside", "recounted", "unified"]
    );
}

#[test]
fn a_choice_outlasts_what_visitors_do_to_the_post() {
    let project = diverged(
        "",
        "UPDATE wp_posts SET post_status = 'trash' WHERE ID = 2",
        "UPDATE wp_posts SET post_title = 'Us' WHERE ID = 2",
    );
    project.conflicts();
    project.ok("branch merge-resolve conflict 1 --choice source");
    project.sql("main", "INSERT INTO wp_comments (comment_post_ID) VALUES (2); UPDATE wp_posts SET comment_count = 1 WHERE ID = 2");
    project.merge();
    assert_eq!(
        project.select("main", "SELECT post_status, comment_count FROM wp_posts WHERE ID = 2"),
        ["trash|1"]
    );
}

#[test]
fn a_diff_names_plugins_and_events_and_not_their_numbers() {
    let options = |plugins, cron| set("active_plugins", &php(&plugins)) + &set("cron", &php(&cron));
    let event = json!({"x": {"schedule": "daily"}});
    let project = diverged(
        &options(json!(["a.php", "b.php"]), json!({"5": {"tidy": event}})),
        &options(json!({"1": "b.php"}), json!({"6": {"tidy": event}, "7": {"mail": event}})),
        "",
    );
    let diff = project.text("branch diff work").stdout;
    assert!(diff.ends_with("active_plugins: -a.php\n  changed option cron: mail\n"), "{diff}");
}
