//! What is asked even where no pack says so: about migrations, credentials and test modes.

use serde_json::json;

use super::{SHOP, diverged, order, php, product, set};
use crate::support::Project;

const UNMATCHED: &str = "SELECT url FROM wp_redirection_items WHERE match_url IS NULL";

fn redirection(version: &str, token: &str) -> String {
    set("redirection_options", &php(&json!({"database": version, "monitor": token})))
}

fn redirect(url: &str) -> String {
    format!("INSERT INTO wp_redirection_items (url) VALUES ('{url}');")
}

fn redirects() -> String {
    "CREATE TABLE wp_redirection_items (id INTEGER PRIMARY KEY AUTOINCREMENT, url TEXT);".to_owned()
        + &redirect("/a")
        + &redirect("/b")
        + &redirection("2.4", "old")
}

/// As the plugin's own upgrade does, which runs only under the old version.
fn upgrade(project: &Project, branch: &str) {
    assert!(project.option(branch, "redirection_options").contains("2.4"));
    project.sql(branch, "UPDATE wp_redirection_items SET match_url = url;");
    project.sql(branch, &redirection("4.2", "new"));
}

fn upgraded_in_work(main: &str) -> Project {
    let project =
        diverged(&redirects(), "ALTER TABLE wp_redirection_items ADD match_url TEXT;", main);
    upgrade(&project, "work");
    project
}

#[test]
fn a_migration_that_missed_rows_runs_again_in_the_refreshed_branch() {
    let project = upgraded_in_work(&redirect("/meanwhile"));
    assert_eq!(project.conflicts(), ["migration"]);
    for side in ["source", "target"] {
        assert_eq!(project.run(&format!("merge work --on-conflict {side}")).code, 3);
    }
    let conflict = project.run("merge main --into work").data(3)["conflicts"][0].take();
    let reason = "work was migrated, and main wrote 1 row of wp_redirection_items in the old shape";
    assert_eq!(conflict["reason"], reason);
    project
        .ok(&format!("branch merge-resolve conflict {} --choice source --apply", conflict["id"]));
    let settings = php(&json!({"database": "2.4", "monitor": "new"}));
    assert_eq!(project.option("work", "redirection_options"), settings);
    upgrade(&project, "work");
    project.merge();
    assert_eq!(project.select("main", UNMATCHED), [""; 0]);
    assert_eq!(project.state("main"), project.state("work"));
}

#[test]
fn a_busy_main_keeps_its_old_version_and_upgrades_itself() {
    let project = upgraded_in_work(&redirect("/meanwhile"));
    assert_eq!(project.conflicts(), ["migration"]);
    project.sql("main", &redirect("/later"));
    let warning = "option redirection_options: it has the old version; \
                   run `wp redirection database upgrade` in main";
    assert_eq!(project.merge_choosing("target")["warnings"], json!([warning]));
    upgrade(&project, "main");
    assert_eq!(project.select("main", UNMATCHED), [""; 0]);
    project.converges();
}

#[test]
fn a_migration_is_no_question_if_the_other_side_wrote_none_of_its_rows() {
    let project = upgraded_in_work(&set("blogname", "Other"));
    project.merge();
    assert!(project.option("main", "redirection_options").contains("4.2"));
}

#[test]
fn markers_of_core_and_of_plugins_without_a_pack_count_on_either_side() {
    let table = "CREATE TABLE wp_acme_events (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT);";
    let event = "INSERT INTO wp_acme_events (day) VALUES ('1/2/27');";
    for (marker, write) in [
        ("acme_db_version", event),
        ("acme-version", &set("acme_settings", "old shape")),
        ("db_version", &super::super::publish("news")),
    ] {
        let (base, migrate) = (table.to_owned() + &set(marker, "9"), set(marker, "10"));
        for (work, main, old) in [(&*migrate, write, "target"), (write, &*migrate, "source")] {
            let project = diverged(&base, work, main);
            project.settle("migration", old);
            assert_eq!(project.option("main", marker), "9");
        }
    }
    diverged(&(table.to_owned() + &set("other_version", "1")), &set("other_version", "2"), event)
        .merge();
}

#[test]
fn a_patch_release_that_converts_nothing_is_no_migration() {
    let event = "INSERT INTO wp_acme_events (day) VALUES ('1/2/27');";
    let base = "CREATE TABLE wp_acme_events (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT);";
    let base = [base, event, &set("acme_settings", "a")].concat();
    for (marker, [old, new], work, is_migration) in [
        ("acme_version", ["2.4.1", "2.4.3"], "", false),
        ("acme_version", ["2.4", "2.4.1"], event, false),
        ("acme_version", ["2.4.1", "2.5.0"], "", true),
        ("acme_version", ["2027.01.02", "2027.01.04"], "", true),
        ("acme_db_version", ["2.4.1", "2.4.3"], "", true),
        ("acme_version", ["2.4.1", "2.4.3"], "UPDATE wp_acme_events SET day = '2027-02-01';", true),
        ("acme_version", ["2.4.1", "2.4.3"], "ALTER TABLE wp_acme_events ADD at TEXT;", true),
        ("acme_version", ["2.4.1", "2.4.3"], "CREATE TABLE wp_acme_days (day TEXT);", true),
        ("acme_version", ["2.4.1", "2.4.3"], &set("acme_settings", "b"), true),
    ] {
        let project = diverged(&(set(marker, old) + &base), &(set(marker, new) + work), event);
        if is_migration {
            assert_eq!(project.conflicts(), ["migration"], "{marker} {new} {work}");
        } else {
            project.merge();
            assert_eq!(project.option("main", marker), new);
            project.ok("undo");
        }
    }
}

#[test]
fn undoing_a_migration_asks_about_rows_in_the_new_shape() {
    let event = |day| format!("INSERT INTO wp_acme_events (day) VALUES ('{day}');");
    let days = "SELECT day FROM wp_acme_events ORDER BY 1";
    let base = "CREATE TABLE wp_acme_events (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT);";
    let base = [base, &event("1/2/27"), &set("acme_db_version", "1")].concat();
    let work = set("acme_db_version", "2") + "UPDATE wp_acme_events SET day = '2027-02-01';";
    let project = diverged(&base, &work, "");
    project.merge();
    project.sql("main", &set("blogname", "Other"));
    project.ok("undo");
    project.merge();

    project.sql("main", &event("2027-03-01"));
    assert_eq!(project.run("undo --on-conflict source").code, 3);
    let conflict = project.run("undo").data(3)["conflicts"][0].take();
    let reason = "the undo takes a migration back, and main has since written 1 row of wp_acme_events \
                  in the new shape; leave the merge in place, or accept this and convert them back yourself";
    assert_eq!([&conflict["type"], &conflict["reason"]], ["migration", reason]);
    assert_eq!(project.option("main", "acme_db_version"), "2");
    let accept = |id, side| format!("branch merge-resolve conflict {id} --choice {side} --apply");
    let undo = project.ok(&accept(conflict["id"].clone(), "source"));
    assert_eq!(project.option("main", "acme_db_version"), "1");
    assert_eq!(project.select("main", days), ["1/2/27", "2027-03-01"]);

    // Undoing the undo migrates again, as a merge does.
    project.sql("main", &event("1/4/27"));
    let redo = format!("undo --run {}", undo["run"]);
    let conflict = project.run(&redo).data(3)["conflicts"][0].take();
    let reason = "what the undo brings back was migrated, and main wrote 1 row of wp_acme_events in the old shape";
    assert_eq!(conflict["reason"], reason);
    project.ok(&accept(conflict["id"].clone(), "target"));
    assert_eq!(project.option("main", "acme_db_version"), "1");
}

#[test]
fn undoing_a_listed_migration_asks_too() {
    let base = "CREATE TABLE wp_steps (name TEXT PRIMARY KEY); CREATE TABLE wp_days (day TEXT PRIMARY KEY);";
    let project = diverged(base, "INSERT INTO wp_steps VALUES ('iso');", "");
    project.configure(
        "[[rule]]\nkind = 'migration'\ndata = ['table:steps']\ngoverns = ['table:days']",
    );
    project.merge();
    project.sql("main", "INSERT INTO wp_days VALUES ('2027-03-01');");
    assert_eq!(project.run("undo").data(3)["conflicts"][0]["type"], "migration");
}

#[test]
fn a_backfill_without_a_marker_is_finished_in_the_branch() {
    let insert = |day: &str| format!("INSERT INTO wp_acme (day) VALUES ('{day}');");
    let table = "CREATE TABLE wp_acme (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT);";
    let (base, fill) =
        (table.to_owned() + &insert("a") + &insert("b"), "UPDATE wp_acme SET at = day;");
    let add = "ALTER TABLE wp_acme ADD at TEXT;";
    diverged(&base, add, &insert("c")).merge();

    let project = diverged(&base, &format!("{add}{fill}"), &insert("c"));
    assert_eq!(project.conflicts(), ["migration"]);
    let id = project.run("merge main --into work").data(3)["conflicts"][0]["id"].take();
    project.ok(&format!("branch merge-resolve conflict {id} --choice source --apply"));
    project.sql("work", fill);
    project.merge();
    assert_eq!(project.select("main", "SELECT at FROM wp_acme ORDER BY 1"), ["a", "b", "c"]);
}

#[test]
fn orders_that_a_branch_converted_still_need_the_upgrade_on_main() {
    let marker = |version| set("woocommerce_db_version", version);
    let base = SHOP.to_owned() + &product("mug", "10", "50") + &order(true, "a", "mug", 1);
    let base = base + &marker("10.3");
    diverged(&base, &(marker("10.7") + &order(true, "x", "mug", 1)), "").merge();

    let convert = "UPDATE wp_wc_orders SET billing_email = upper(billing_email);";
    let project = diverged(&base, &(marker("10.7") + convert), "");
    project.settle("migration", "target");
    assert_eq!(project.option("main", "woocommerce_db_version"), "10.3");
}

#[test]
fn a_branch_that_switched_the_order_storage_is_asked_about_mains_new_orders() {
    let storage = "woocommerce_custom_orders_table_enabled";
    let base = SHOP.to_owned() + &product("mug", "10", "50") + &set(storage, "no");
    let main = order(false, "a", "mug", 1) + &set("blogname", "Shop");
    let project = diverged(&base, &(set(storage, "yes") + &set("motto", "new")), &main);
    let conflicts = project.run("merge main --into work").data(3)["conflicts"].take();
    assert_eq!(conflicts[0]["type"], "migration");
    project.merge();
    assert_eq!(project.option("main", storage), "no");
}

fn gateway(key: &str, sandbox: &str, label: &str) -> String {
    php(&json!({"account": {"api_key": key}, "label": label, "sandbox": sandbox}))
}

#[test]
fn each_credential_and_test_mode_is_asked_about_by_itself() {
    let project = diverged(
        &set("acme_pay", &gateway("LIVE-1", "no", "Pay")),
        &set("acme_pay", &gateway("TEST-2", "yes", "Pay now")),
        "",
    );
    assert_eq!(project.conflicts(), ["credential", "credential"]);
    assert_eq!(project.run("merge work --on-conflict source").code, 3);
    let shown = project.text("branch conflicts").stdout + &project.run("branch conflicts").stdout;
    assert!(shown.contains("key account.api_key"), "{shown}");
    assert!(!shown.contains("LIVE-1") && !shown.contains("TEST-2"), "{shown}");

    project.ok("branch merge-resolve conflict 1 --choice source");
    project.ok("branch merge-resolve conflict 2 --choice target");
    project.sql("work", &set("acme_pay", &gateway("LIVE-3", "yes", "Pay now")));
    let id = project.run("merge work").data(3)["conflicts"][0]["id"].take();
    project.ok(&format!("branch merge-resolve conflict {id} --choice source --apply"));
    assert_eq!(project.option("main", "acme_pay"), gateway("LIVE-3", "no", "Pay now"));
    project.ok("branch undo");
    assert_eq!(project.option("main", "acme_pay"), gateway("LIVE-1", "no", "Pay"));
}

#[test]
fn choosing_main_keeps_its_credential_however_it_would_go() {
    let delete = "DELETE FROM wp_options WHERE option_name = 'acme';".to_owned();
    for (old, work) in [
        ("sk_live_0123456789abcdefgh", set("acme", "sk_test_0123456789abcdefgh")),
        (r#"{"smtpPass":"hunter2"}"#, set("acme", r#"{"smtpPass":""}"#)),
        (r#"{"smtpPass":"hunter2"}"#, set("acme", "{}")),
        (r#"{"smtpPass":"hunter2"}"#, delete),
        (r#"[{"token":"one"},{"token":"two"}]"#, set("acme", r#"[{"token":"two"}]"#)),
        (r#"{"shared_secret_de":"one"}"#, set("acme", r#"{"shared_secret_de":"two"}"#)),
        (r#"{"pass_phrase":"one"}"#, set("acme", r#"{"pass_phrase":"two"}"#)),
        (r#"{"api_key":""}"#, set("acme", r#"{"api_key":"sk_test_a1"}"#)),
        (r#"{"mode":"live"}"#, set("acme", r#"{"mode":"sandbox"}"#)),
        (r#"{"key_id":"rzp_live_a1"}"#, set("acme", r#"{"key_id":"rzp_test_a1"}"#)),
        (r#"[{"id":"pk_live_a1"}]"#, set("acme", r#"[{"id":"pk_test_b2"}]"#)),
        ("https://api.pay.example", set("acme", "https://api.sandbox.pay.example")),
        (r#"{"live_mode":true}"#, set("acme", r#"{"live_mode":false}"#)),
        (r#"{"a":1}"#, set("acme", r#"{"a":1,"testmode":1}"#)),
    ] {
        let project = diverged(&set("acme", old), &work, "");
        assert_eq!(project.conflicts(), ["credential"], "{work}");
        project.ok("merge work --on-conflict target");
        assert_eq!(project.option("main", "acme"), old);
    }
}

#[test]
fn a_first_credential_and_ordinary_settings_are_no_question() {
    let settings = |key, it| json!({"api_key": key, "api_version": it, "sort_key": it}).to_string();
    let work =
        set("acme", &settings("first", "b")) + &set("new_token", "abc") + &set("new_sandbox", "1");
    let project = diverged(&set("acme", &settings("", "a")), &work, "");
    project.merge();
    project.sql("main", &set("new_token", "rotated"));
    project.converges();
}

#[test]
fn labels_and_design_tokens_are_no_credentials() {
    let theme = |label, tokens, motto| {
        set(
            "acme",
            &php(&json!({"forgot_password": label, "design_tokens": tokens, "motto": motto})),
        )
    };
    let work = theme("Lost it?", "red-22", "We test it") + &set("acme_skin", "sandbox");
    let base = theme("Forgot it?", "blue-1", "We live it") + &set("acme_skin", "meadow");
    assert_eq!(diverged(&base, &work, "").merge()["conflicts"], json!([]));
}

#[test]
fn doctor_names_the_packs_in_use_and_the_plugins_without_one() {
    let active = php(&json!(["acme-pay/pay.php", "woocommerce/woocommerce.php"]));
    let project = diverged(SHOP, "", &set("active_plugins", &active));
    let found = project.ok("doctor");
    assert_eq!(found["packs"], json!(["action-scheduler", "woocommerce", "wordpress"]));
    assert_eq!(found["plugins_without_pack"], json!(["acme-pay"]));
    assert!(project.text("doctor").stdout.contains("No pack has rules for acme-pay"));
}

#[test]
fn routes_and_scheduled_events_are_no_credentials() {
    let value = |it| {
        let event = json!({"clean_expired_keys": {"40cd": {"schedule": it}}});
        let route = format!("index.php?wc-auth-version={it}");
        set("acme", &php(&json!({"^wc-auth/v([1]{1})/(.*)?": route, "1700": event})))
    };
    diverged(&value("daily"), &value("weekly"), "").merge();
}

#[test]
fn an_accounts_identifiers_go_with_its_credential() {
    let account = |who: &str, title| {
        let [id, key] = ["id", "key"].map(|it| format!("{who}-{it}"));
        set("acme_pay", &php(&json!({"merchant_id": id, "merchant_key": key, "title": title})))
            + &set("mail", &php(&json!({"smtp": {"host": who, "pass": key, "user": id}})))
            + &set("woocommerce_net_api_login_id", &id)
            + &set("woocommerce_net_transaction_key", &key)
    };
    let project = diverged(&account("real", "Old"), &account("dev", "New"), "");
    project.sql("work", &set("woocommerce_other_account_id", "new"));
    let conflicts = project.run("merge work").data(3)["conflicts"].take();
    let reasons = conflicts.as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap());
    let expected = ["merchant_id", "smtp.host, smtp.user", "woocommerce_net_api_login_id"]
        .map(|it| format!("work would replace one of main's credentials, and change {it} with it"));
    assert_eq!(Vec::from_iter(reasons), expected);
    project.ok("merge work --on-conflict target");
    let wanted = account("real", "New") + &set("woocommerce_other_account_id", "new");
    let options = "SELECT option_name, option_value FROM wp_options ORDER BY 1";
    assert_eq!(project.select("main", options), diverged(&wanted, "", "").select("main", options));
}

#[test]
fn a_gateway_does_not_come_into_use_in_test_mode_unasked() {
    let gateway = |on, mode, key| php(&json!({"enabled": on, "secret_key": key, "testmode": mode}));
    let off = gateway("no", "yes", "");
    for new in [gateway("yes", "yes", ""), gateway("yes", "no", "sk_test_abc")] {
        let project = diverged("", &set("newpay", &new), "");
        project.settle("credential", "target");
        assert_eq!(project.option("main", "newpay"), "");
    }
    let project = diverged("", &set("newpay", &off), "");
    project.merge();
    project.sql("work", &set("newpay", &gateway("yes", "yes", "")));
    project.settle("credential", "target");
    assert_eq!(project.option("main", "newpay"), off);
}

#[test]
fn a_patch_release_of_elementor_is_a_migration_only_if_it_converted_a_layout() {
    let version = |it| set("elementor_version", it);
    let layout = |slug, it| super::put(slug, "_elementor_data", it);
    let base = version("4.2.2") + &layout("hello", "[]") + &layout("about", "[]");
    let save = "UPDATE wp_posts SET post_modified_gmt = '2027-01-01 00:00:00' WHERE ID = 1;";
    for (main, code) in [
        (version("4.2.3"), 0),
        (version("4.2.3") + &layout("hello", "[1]") + save, 0),
        (version("4.2.3") + &layout("hello", "[1]"), 3),
        (version("4.3.0"), 3),
    ] {
        let project = diverged(&base, &layout("about", "[2]"), &main);
        assert_eq!(project.run("merge work").code, code, "{main}");
    }
}

#[test]
fn a_new_recipient_of_the_shops_mail_is_a_warning() {
    let mail = |name, to| set(name, &php(&json!({"cc": "", "recipient": to})));
    let work = mail("woocommerce_new_order_settings", "dev@agency.example")
        + &mail("woocommerce_failed_order_settings", "");
    let warning = "option woocommerce_new_order_settings: its mail goes to another recipient now; \
                   check that this is no test address";
    assert_eq!(diverged(SHOP, &work, "").merge()["warnings"], json!([warning]));
}
