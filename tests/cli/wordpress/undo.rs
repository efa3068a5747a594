//! Taking a merge back out of a site that has lived on.

use serde_json::json;

use super::{diverged, php, publish, set, tag};

#[test]
fn what_was_written_since_stays() {
    let plugins = |list| set("active_plugins", &php(&list));
    let project = diverged("", &(publish("promo") + &tag("sale") + &plugins(json!(["a"]))), "");
    project.write("main/wp-content/uploads/logo", "old");
    project.ok("merge main --into work");
    project.write("work/wp-content/uploads/logo", "new");
    project.merge();
    project.sql("main", &(publish("since") + &plugins(json!(["a", "b"]))));
    project.ok("branch undo");
    assert_eq!(
        project.select("main", "SELECT post_name FROM wp_posts UNION SELECT slug FROM wp_terms"),
        ["about", "hello", "news", "since"]
    );
    assert_eq!(project.option("main", "active_plugins"), php(&json!(["b"])));
    assert_eq!(project.read("main/wp-content/uploads/logo"), "old");
    project.run("branch undo --run 4").error(1, "CANNOT_UNDO");

    project.ok("merge main --into work");
    project.merge();
    assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), ["4"]);
    project.converges();
}

#[test]
fn overlap_is_a_conflict_that_a_choice_settles() {
    for (choice, left) in [("source", "2|0"), ("target", "3|1")] {
        let project = diverged("", &publish("promo"), "");
        project.merge();
        project
            .sql("main", "INSERT INTO wp_comments (comment_post_ID) SELECT max(ID) FROM wp_posts");
        let before = project.state("main");
        assert_eq!(project.run("branch undo").data(3)["conflicts"][0]["type"], "deleted-reference");
        assert_eq!(project.state("main"), before);
        project.ok(&format!("branch merge-resolve conflict 1 --choice {choice} --apply"));
        assert_eq!(
            project.select(
                "main",
                "SELECT count(*), (SELECT count(*) FROM wp_comments) FROM wp_posts"
            ),
            [left]
        );
    }
}

#[test]
fn a_merge_that_unified_a_tag_can_be_undone_and_made_again() {
    let project = diverged("", &(publish("a") + &tag("rust")), &(publish("b") + &tag("rust")));
    let before = project.state("main");
    project.merge();
    let merged = project.state("main");
    project.ok("branch undo");
    assert_eq!(project.state("main"), before);
    project.merge();
    assert_eq!(project.state("main"), merged);
    project.converges();
}

#[test]
fn a_counter_that_both_sides_raised_alike_adds_up_again_after_an_undo() {
    let visits = |count| super::set("visits", count);
    let project = super::diverged(&visits("100"), &visits("101"), &visits("101"));
    project.configure("[rules]\ncounter_options = ['visits']");
    project.merge();
    project.ok("branch undo");
    assert_eq!(project.option("main", "visits"), "101");
    project.merge();
    assert_eq!(project.option("main", "visits"), "102");
}
