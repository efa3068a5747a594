//! A branch without personal data has none, and takes none from main.

use serde_json::json;

use super::super::publish;
use super::{SHOP, order, php, product, set};
use crate::support::{Project, WORDPRESS};

/// Every private value has this in it.
const MARK: &str = "private";
const EXPORTS: [&str; 5] = [
    "wc-logs",
    "woocommerce_uploads/reports",
    "wp-personal-data-exports",
    "sites/2/woocommerce_uploads/reports",
    "sites/2/wp-personal-data-exports",
];
const PEOPLE: &str = "SELECT user_login || user_pass || user_email FROM wp_users
    UNION ALL SELECT user_id || meta_key || meta_value FROM wp_usermeta
    UNION ALL SELECT id || billing_email FROM wp_wc_orders
    UNION ALL SELECT ID FROM wp_posts WHERE post_type LIKE 'shop%'
    UNION ALL SELECT meta_value FROM wp_postmeta WHERE meta_key = '_billing_email'
    UNION ALL SELECT order_id FROM wp_woocommerce_order_items
    UNION ALL SELECT comment_post_ID FROM wp_comments
    UNION ALL SELECT user_email FROM wp_signups
    UNION ALL SELECT token FROM wp_acme_accounts
    UNION ALL SELECT option_value FROM wp_options WHERE option_name IN ('admin_email', 'acme_token')
        OR option_name GLOB 'woocommerce_[beo]*' ORDER BY 1";

fn mailer(key: &str, label: &str) -> String {
    php(&json!({"api_key": key, "label": label}))
}

fn buy(buyer: &str) -> String {
    order(true, &format!("{MARK}-{buyer}"), "mug", 1)
}

fn shop() -> Project {
    let project = Project::site(
        &[
            WORDPRESS,
            SHOP,
            &product("mug", "10", "50"),
            &buy("a"),
            &order(false, "private-b", "mug", 1),
            &set("mailer", &mailer("private-1", "Mail")),
            &set("acme_token", "private-2"),
            &set("admin_email", "private@site.example"),
            &set("woocommerce_new_order_settings", &php(&json!({"recipient": "private@d.example"}))),
            &set("woocommerce_email_reply_to_address", "private@e.example"),
            &set("woocommerce_onboarding_profile", &php(&json!({"store_email": "private@f.example"}))),
            &set("woocommerce_bacs_accounts", &php(&json!([{"iban": "private"}]))),
            &set("woocommerce_bacs_settings", &php(&json!({"iban": "private", "title": "Bank"}))),
            &set("mailserver_pass", ""),
            &set("_transient_list", "private"),
            "UPDATE wp_users SET user_pass = 'private', user_email = 'private@a.example' WHERE ID = 1;
             CREATE TABLE wp_signups (signup_id INTEGER PRIMARY KEY AUTOINCREMENT, user_email TEXT);
             CREATE TABLE wp_acme_accounts (id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT UNIQUE);
             INSERT INTO wp_acme_accounts (token) VALUES ('private-3'), ('private-4');
             INSERT INTO wp_signups (user_email) VALUES ('private@b.example'), (printf('%.9000c', 'x') || 'private');
             DELETE FROM wp_signups WHERE signup_id = 2;",
        ]
        .concat(),
    );
    project
        .write("main/wp-config.php", "<?php\ndefine('AUTH_KEY', 'private');\ndefine('A', 'b');\n");
    project.write("main/.env", "STRIPE_SECRET=private\nA=b\n");
    for folder in EXPORTS {
        project.write(&format!("main/wp-content/uploads/{folder}/today"), MARK);
    }
    project.ok("init");
    project.ok("branch create work --without-personal-data");
    project
}

/// In any byte of any file, so also in the database's free pages and its log.
#[track_caller]
fn has_nothing_private(project: &Project, branch: &str) {
    let mut grep = std::process::Command::new("grep");
    let found = grep.args(["-rla", MARK]).arg(project.path(branch)).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}

#[track_caller]
fn keeps_people(project: &Project, command: &str) -> serde_json::Value {
    let before = project.select("main", PEOPLE);
    let report = project.ok(command);
    assert_eq!(project.select("main", PEOPLE), before, "{command}");
    report
}

#[test]
fn nothing_private_is_in_it_or_comes_in_later() {
    let project = shop();
    has_nothing_private(&project, "work");
    assert_eq!(project.meta_of("work", "mug", "_stock"), ["48.0"]);
    assert_eq!(project.option("work", "mailer"), mailer("[redacted]", "Mail"));
    assert!(project.read("work/wp-config.php").contains("define('A', 'b')"));
    assert_eq!(project.ok("diff work")["rows"], json!([]));
    assert_eq!(keeps_people(&project, "merge work")["changes"]["rows"], 0);

    project.sql("main", &(buy("c") + &set("mailer", &mailer("private-5", "Post"))));
    project.ok("merge main --into work");
    assert_eq!(project.option("work", "mailer"), mailer("[redacted]", "Post"));
    project.sql("main", &buy("d"));
    project.ok("branch reset work --from main");
    project.ok("branch create child --from work");
    let run = project.ok("branch delete child")["run"].take();
    assert_eq!(
        project.ok(&format!("branch create again --at {run}"))["without_personal_data"],
        true
    );
    for branch in ["work", "again"] {
        has_nothing_private(&project, branch);
        project.sql(branch, &publish(branch));
        keeps_people(&project, &format!("merge {branch} --into main"));
    }
    project.run("branch reset main --from work --force").error(2, "USAGE");
    project.ok("integrity check");
}

#[test]
fn logs_and_exports_do_not_merge() {
    let project = shop();
    let file = |branch, folder, name| format!("{branch}/wp-content/uploads/{folder}/{name}");
    for folder in EXPORTS {
        project.write(&file("work", folder, "test"), "test");
        project.write(&file("main", folder, "later"), MARK);
    }
    project.sql("work", &publish("news"));
    project.merge();
    project.ok("merge main --into work");
    has_nothing_private(&project, "work");
    for folder in EXPORTS {
        assert!(!project.path(&file("main", folder, "test")).exists());
        assert_eq!(project.read(&file("main", folder, "today")), MARK);
    }
}

#[test]
fn its_work_merges_again_and_again_and_main_keeps_its_people() {
    let project = shop();
    let login = "UPDATE wp_users SET user_pass = 'contractor' WHERE ID = 1;";
    project.sql(
        "work",
        &(set("mailer", &mailer("test", "One")) + login + &order(true, "x", "mug", 1)),
    );
    project.sql("main", &buy("c"));
    let warning =
        "work has no personal data, so its passwords, addresses and keys in 2 rows stay there";
    assert_eq!(keeps_people(&project, "merge work")["warnings"], json!([warning]));
    assert_eq!(project.option("main", "mailer"), mailer("private-1", "One"));

    let moved = "UPDATE wp_users SET user_email = 'private@c.example' WHERE ID = 1; DELETE FROM wp_signups;";
    project.sql("main", &(buy("d") + moved + &set("mailer", &mailer("private-5", "One"))));
    project.sql("work", &(set("mailer", &mailer("test", "Two")) + &set("motto", "Hi")));
    keeps_people(&project, "merge work --only option:mailer");
    assert_eq!(project.option("main", "mailer"), mailer("private-5", "Two"));
    project.sql("main", &set("blogname", "Shop"));
    project.ok("merge main --into work");
    project.sql("main", &buy("e"));
    for (command, motto) in [("merge work", "Hi"), ("branch undo", ""), ("merge work", "Hi")] {
        keeps_people(&project, command);
        assert_eq!(project.option("main", "motto"), motto);
        assert_eq!(project.option("main", "mailer"), mailer("private-5", "Two"));
    }
    has_nothing_private(&project, "work");
    project.ok("branch delete work");
}

#[test]
fn by_way_of_another_branch_it_takes_nothing_either() {
    let project = shop();
    project.ok("branch create stage");
    project.sql("work", &set("mailer", &mailer("[redacted]", "One")));
    project.sql("main", &buy("c"));
    let before = project.select("stage", PEOPLE);
    project.ok("merge work --into stage");
    assert_eq!(project.select("stage", PEOPLE), before);
    keeps_people(&project, "merge stage");
    assert_eq!(project.option("main", "mailer"), mailer("private-1", "One"));

    project.sql("work", &publish("more"));
    project.ok("merge work --into stage");
    keeps_people(&project, "merge work");
    project.sql("stage", &publish("most"));
    for command in
        ["merge stage", "branch undo", "branch undo", "merge stage", "merge main --into stage"]
    {
        keeps_people(&project, command);
    }
    assert_eq!(project.select("stage", PEOPLE), project.select("main", PEOPLE));
}

#[test]
fn a_placeholder_gets_its_value_from_the_parent_or_is_not_merged() {
    let project = shop();
    project.ok("branch create stage");
    project.sql("stage", &set("maps_key", "private-6"));
    project.ok("merge stage --into work");
    assert!(project.run("merge work").error(1, "INVALID_INPUT").contains("option maps_key"));
    project.ok("branch create agent --from stage --without-personal-data");
    has_nothing_private(&project, "agent");
    keeps_people(&project, "merge agent --into main");
    assert_eq!(project.option("main", "maps_key"), "private-6");
}

#[test]
fn its_upgrade_has_converted_none_of_mains_orders() {
    let project = shop();
    project.sql("work", &set("woocommerce_db_version", "10.7"));
    assert_eq!(project.conflicts(), ["migration"]);
}

#[test]
fn a_first_key_merges_and_only_its_own_orders_stay_behind() {
    let project = shop();
    project.sql("work", &(set("mailserver_pass", "first") + &order(true, "x", "mug", 1)));
    project.sql("main", &order(false, "private-c", "mug", 1));
    let line = "1 customer, 1 order and 1 queued job stay in work.";
    assert_eq!(project.last_line("merge work"), line);
    assert_eq!(project.option("main", "mailserver_pass"), "first");
}

#[test]
fn addresses_in_names_and_templates_are_hidden_and_come_back() {
    let mail =
        |to: &str, body: &str| php(&json!({"body": format!("{body} {to}."), "recipient": to}));
    let address = "private@a.example";
    let project = Project::site(&format!(
        "{WORDPRESS}{}{}{}
         ALTER TABLE wp_users ADD user_nicename TEXT; ALTER TABLE wp_users ADD display_name TEXT;
         INSERT INTO wp_users VALUES (2, '{address}', '', '{address}', 'privatea-example', '{address}');
         INSERT INTO wp_usermeta VALUES (1, 2, 'nickname', '{address}');
         INSERT INTO wp_comments (comment_post_ID, comment_author) VALUES (1, '{address}');
         UPDATE wp_posts SET post_content = 'To {address}' WHERE post_name = 'form';",
        set("wpcf7", "a:0:{}"),
        set("acme", &php(&json!({"from": format!("Shop <{address}>"), "key": "private"}))),
        super::post("wpcf7_contact_form", "form", &[("_mail", &mail(address, "Ask"))]),
    ));
    project.ok("init");
    project.ok("branch create work --without-personal-data");
    has_nothing_private(&project, "work");
    assert_eq!(project.meta_of("work", "form", "_mail"), [mail("1@redacted.invalid", "Ask")]);
    for body in ["Write to", "Mail"] {
        project.sql("work", &super::put("form", "_mail", &mail("1@redacted.invalid", body)));
        assert_eq!(project.merge()["warnings"], json!([]));
        assert_eq!(
            project.select("main", "SELECT user_login FROM wp_users WHERE ID = 2"),
            [address]
        );
        assert_eq!(project.meta_of("main", "form", "_mail"), [mail(address, body)]);
    }
}
