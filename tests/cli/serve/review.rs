use super::client::Server;
use crate::support::{Project, WORDPRESS};

const WORK: &str = "/_forkpress/branch/work";
const MERGE: &str = "source=work&target=main";

fn value_of<'a>(page: &'a str, field: &str) -> &'a str {
    page.split_once(&format!("name=\"{field}\" value=\"")).unwrap().1.split_once('"').unwrap().0
}

#[test]
fn a_conflict_is_resolved_merged_and_undone() {
    let project = Project::branched(WORDPRESS);
    for branch in ["main", "work"] {
        project
            .sql(branch, &format!("UPDATE wp_posts SET post_title = 'By {branch}' WHERE ID = 1"));
    }
    let server = Server::start(&project);
    let title = || project.select("main", "SELECT post_title FROM wp_posts WHERE ID = 1");
    let page = server.press("merge", MERGE);
    assert!(page.contains("1 conflict to settle") && page.contains("Take work"), "{page}");
    server.press(
        "resolve",
        &format!("conflict={}&choice=value&value=a%0D%0Ab", value_of(&page, "conflict")),
    );
    assert_eq!(title(), ["By main"]);
    let page = server.press("merge", MERGE);
    assert_eq!(title(), ["a\\nb"]);
    assert!(server.press("undo", &format!("run={}", value_of(&page, "run"))).contains("undone"));
    assert_eq!(title(), ["By main"]);
}

#[test]
fn what_changed_since_it_was_reviewed_is_not_merged() {
    let project = Project::branched(WORDPRESS);
    project.write("work/index.php", "<?php\nharmless();\n");
    let server = Server::start(&project);
    let page = server.page(WORK);
    assert!(page.contains("<ins>+ harmless();</ins>"), "{page}");
    project.write("work/index.php", "<?php\nharmfull();\n");
    let page = server.press("merge", &format!("{MERGE}&reviewed={}", value_of(&page, "reviewed")));
    assert_eq!(project.read("main/index.php"), "<?php\n");
    server.press("merge", &format!("{MERGE}&reviewed={}", value_of(&page, "reviewed")));
    assert_eq!(project.read("main/index.php"), "<?php\nharmfull();\n");
}

#[test]
fn a_crash_is_restored_or_finished() {
    for (way, is_merged) in [("restore", false), ("finish", true)] {
        let project = Project::branched(WORDPRESS);
        project.write("work/a", "a");
        project.sql("work", "DELETE FROM wp_posts WHERE ID = 2");
        project.kill_at("merge work --into main", "after-target-db-commit");
        let server = Server::start(&project);
        let page = server.page("/_forkpress/");
        let page = server.press("recover", &format!("run={}&way={way}", value_of(&page, "run")));
        assert!(!page.contains("was interrupted"));
        assert_eq!(project.has("main/a"), is_merged);
        assert_eq!(
            project.select("main", "SELECT ID FROM wp_posts WHERE ID = 2").is_empty(),
            is_merged
        );
    }
}

#[test]
fn site_text_stays_text_and_secrets_stay_out() {
    let secret = "INSERT INTO wp_postmeta VALUES (1, 2, '_api_token', 'LEAK');";
    let project = Project::branched(&format!("{WORDPRESS}{secret}"));
    for branch in ["main", "work"] {
        project.sql(
            branch,
            &format!(
                "UPDATE wp_posts SET post_title = '</textarea><blink>{branch}' WHERE ID = 1;
                 UPDATE wp_postmeta SET meta_value = 'LEAK-{branch}';
                 INSERT INTO wp_usermeta (user_id, meta_key, meta_value) VALUES (1, 'app_secret', 'LEAK-{branch}');
                 INSERT INTO wp_posts (post_title, post_content) VALUES ('New', '[map key=LEAK]');
                 UPDATE wp_users SET user_pass = 'LEAK-{branch}';
                 INSERT INTO wp_options (option_name, option_value) VALUES ('shop_api_key', 'LEAK-{branch}')"
            ),
        );
    }
    project.write("work/<blink>.txt", "<blink>");
    project.write("work/.env", "LEAK");
    let agent = project.ok("agent register --name bot")["id"].take();
    let agent = agent.as_str().unwrap();
    project
        .ok(&format!("intent publish --agent {agent} --task t --summary <blink> --scope file:a"));
    project.ok("integrity check");
    let server = Server::start(&project);
    for page in [server.press("merge", MERGE), server.page("/_forkpress/")] {
        assert!(page.contains("&lt;blink&gt;"), "{page}");
        assert!(!page.contains("<blink") && !page.contains("LEAK"), "{page}");
    }
    let page = server.page("/_forkpress/");
    assert!(page.contains(">active<") && page.contains("Quick check"), "{page}");
}

#[test]
fn the_page_and_the_dump_have_personal_data_only_if_the_config_says_so() {
    let orders =
        "CREATE TABLE wp_woocommerce_order_items (order_item_id INTEGER PRIMARY KEY, name TEXT);";
    let project = Project::branched(&format!("{WORDPRESS}{orders}"));
    for branch in ["main", "work"] {
        project.sql(branch, &format!("UPDATE wp_users SET user_email = '{branch}@home.example'"));
    }
    project.sql("main", "INSERT INTO wp_woocommerce_order_items VALUES (1, 'For Ann'); UPDATE wp_posts SET post_title = 'Round'");
    project.conflicts();
    for is_shown in [false, true] {
        project.configure(&format!("[serve]\nshow_personal_data = {is_shown}"));
        let server = Server::start(&project);
        for text in [server.page("/_forkpress/branch/main"), server.checkout().read("database.sql")]
        {
            let found = ["Round", "@home.example", "For Ann"].map(|it| text.contains(it));
            assert_eq!(found, [true, is_shown, is_shown], "{text}");
        }
        assert_eq!(server.page(WORK).contains("@home.example"), is_shown);
    }
}
