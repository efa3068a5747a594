//! What a live site writes by itself never stops a merge.

use super::rows::diverged;
use crate::support::WORDPRESS;

fn visit(side: &str) -> String {
    format!(
        "INSERT INTO wp_options (option_name, option_value) VALUES
            ('_transient_x', '{side}'), ('_transient_timeout_x', '{side}'), ('_site_transient_y', '{side}'), ('rewrite_rules', '{side}');
         INSERT INTO wp_usermeta (user_id, meta_key, meta_value) VALUES (1, 'session_tokens', '{side}');
         INSERT INTO wp_postmeta (post_id, meta_key, meta_value) VALUES (1, '_edit_lock', '{side}');
         UPDATE wp_options SET option_value = 'https://{side}.example' WHERE option_name IN ('home', 'siteurl');
         UPDATE wp_options SET option_value = '{side}' WHERE option_name = 'blog_public';"
    )
}

#[test]
fn a_branch_that_was_only_visited_has_no_changes() {
    let project = diverged(WORDPRESS, &visit("work"), &visit("main"));
    assert_eq!(project.ok("branch diff work")["rows"], serde_json::json!([]));
    assert_eq!(project.merge()["status"], "up_to_date");
    project.ok("branch delete work");
}

#[test]
fn the_target_keeps_its_logins_locks_and_address_and_drops_stale_caches() {
    let project = diverged(
        WORDPRESS,
        &(visit("work") + "UPDATE wp_posts SET post_title = 'New' WHERE ID = 1"),
        &visit("main"),
    );
    let values = "SELECT option_name, option_value FROM wp_options WHERE option_name NOT IN ('blogname', 'active_plugins')
                  UNION ALL SELECT meta_key, meta_value FROM wp_usermeta UNION ALL SELECT meta_key, meta_value FROM wp_postmeta";
    let kept = [
        "siteurl|https://main.example",
        "home|https://main.example",
        "blog_public|main",
        "session_tokens|main",
        "_edit_lock|main",
    ];
    project.merges_to("", values, &kept);
    project.ok("branch reset work --from main");
    assert_eq!(
        project.select("work", "SELECT option_value FROM wp_options WHERE option_name = 'home'"),
        ["https://work.example"]
    );
}

#[test]
fn options_are_identified_by_name() {
    let add = |name: &str| {
        format!(
            "DELETE FROM sqlite_sequence; INSERT INTO wp_options (option_name, option_value) VALUES ('{name}', '1'), ('both', '1');"
        )
    };
    let work =
        add("_w") + "UPDATE wp_options SET option_value = 'Renamed' WHERE option_name = 'blogname'";
    let main = add("m")
        + "REPLACE INTO wp_options (option_name, option_value) VALUES ('blogname', 'Site')";
    let query = "SELECT option_name, option_value FROM wp_options WHERE option_id > 5 OR option_name = 'blogname' ORDER BY 1";
    diverged(WORDPRESS, &work, &main).merges_to(
        "",
        query,
        &["_w|1", "blogname|Renamed", "both|1", "m|1"],
    );
}

#[test]
fn counts_are_recomputed() {
    let work = "INSERT INTO wp_comments (comment_post_ID, comment_approved) VALUES (1, '1'), (1, 'spam');
        UPDATE wp_posts SET comment_count = 1 WHERE ID = 1;
        INSERT INTO wp_posts (post_status) VALUES ('publish'), ('draft');
        INSERT INTO wp_term_relationships SELECT ID, 1, 0 FROM wp_posts WHERE ID > 2; UPDATE wp_term_taxonomy SET count = 2";
    let counts = "SELECT comment_count, count FROM wp_posts, wp_term_taxonomy WHERE ID = 1";
    diverged(WORDPRESS, work, work).merges_to("", counts, &["2|3"]);
}
