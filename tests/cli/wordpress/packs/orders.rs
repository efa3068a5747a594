//! Live-only data flows from main to its branches, and never back.

use serde_json::json;

use super::{SHOP, diverged, id, order, php, product, put, sell, set};
use crate::support::Project;

const BUYERS: &str = "SELECT billing_email FROM wp_wc_orders UNION ALL
    SELECT meta_value FROM wp_postmeta WHERE meta_key = '_billing_email' ORDER BY 1";
const PARTS: &str = "SELECT (SELECT count(*) FROM wp_users) - 1, (SELECT count(*) FROM wp_usermeta) / 2,
    (SELECT count(*) FROM wp_posts WHERE post_type LIKE 'shop%'), (SELECT count(*) FROM wp_comments),
    (SELECT count(*) FROM wp_woocommerce_order_items), (SELECT count(*) FROM wp_actionscheduler_actions)";

fn shop() -> String {
    SHOP.to_owned() + &product("mug", "10", "50")
}

fn reprice(price: &str) -> String {
    put("mug", "_regular_price", price)
        + &put("mug", "_price", price)
        + &format!("UPDATE wp_wc_product_meta_lookup SET min_price = {price}, max_price = {price};")
}

/// Main has these orders with all their parts and no other, and each took one mug.
#[track_caller]
fn has_sold(project: &Project, buyers: &[&str], price: u32) {
    let count = buyers.len();
    assert_eq!(project.select("main", BUYERS), buyers);
    assert_eq!(project.select("main", PARTS), [vec![count.to_string(); 6].join("|")]);
    assert_eq!(project.meta_of("main", "mug", "_stock"), [format!("{}.0", 50 - count)]);
    assert_eq!(project.meta_of("main", "mug", "_price"), [price.to_string()]);
    let lookup = "SELECT min_price = max_price, CAST(min_price AS INT), CAST(stock_quantity AS INT), total_sales
        FROM wp_wc_product_meta_lookup WHERE sku = 'mug'";
    assert_eq!(project.select("main", lookup), [format!("1|{price}|{}|{count}", 50 - count)]);
}

#[test]
fn test_orders_stay_behind_through_a_refresh_a_second_merge_and_an_undo() {
    for has_tables in [true, false] {
        let buy = |buyer, count| order(has_tables, buyer, "mug", count);
        let project =
            diverged(&(shop() + &buy("a", 1)), &(reprice("12") + &buy("x", 5)), &buy("b", 1));
        project.ok("merge main --into work");
        assert_eq!(project.select("work", BUYERS), ["a", "b", "x"]);
        assert_eq!(project.meta_of("work", "mug", "_stock"), ["48.0"]);

        project.sql("work", &buy("y", 7));
        project.sql("main", &buy("c", 1));
        let line = "2 customers, 2 orders, 2 queued jobs and 1 change of stock stay in work.";
        assert_eq!(project.last_line("diff work"), line);
        assert_eq!(project.last_line("merge work"), line);
        has_sold(&project, &["a", "b", "c"], 12);

        project.sql("work", &(reprice("13") + &buy("z", 2)));
        project.sql("main", &buy("d", 1));
        let left = project.merge()["left_behind"].take();
        assert_eq!(left[2], json!({"noun": "order", "count": 1, "deleted": false}));
        has_sold(&project, &["a", "b", "c", "d"], 13);

        project.sql("main", &buy("e", 1));
        project.ok("undo");
        has_sold(&project, &["a", "b", "c", "d", "e"], 12);
        project.merge();
        has_sold(&project, &["a", "b", "c", "d", "e"], 13);
    }
}

#[test]
fn orders_alone_are_work_only_on_main() {
    let project = diverged(&shop(), &order(true, "x", "mug", 50), &order(true, "a", "mug", 1));
    assert_eq!(project.ok("diff work")["rows"], json!([]));
    assert_eq!(project.merge()["status"], "up_to_date");
    assert!(project.text("diff main").stdout.contains("added   order "));
    assert_eq!(project.ok("merge main --into work")["status"], "completed");
    assert_eq!(project.meta_of("work", "mug", "_stock_status"), ["instock"]);
    project.ok("branch delete work");
}

#[test]
fn main_s_orders_reach_a_branch_by_way_of_another() {
    let project = diverged(&shop(), "", "");
    project.ok("branch create other");
    project.sql("main", &order(true, "a", "mug", 1));
    project.ok("merge main --into other");
    project.sql("other", &(reprice("12") + &order(true, "x", "mug", 3)));
    project.ok("merge other --into work");
    project.ok("merge main --into work");
    assert_eq!(project.select("work", BUYERS), ["a", "x"]);
    project.merge();
    has_sold(&project, &["a"], 12);
}

#[test]
fn what_a_branch_deletes_or_edits_of_main_s_orders_stays_as_it_is() {
    let work = "DELETE FROM wp_wc_orders; DELETE FROM wp_posts WHERE post_type LIKE 'shop%'; DELETE FROM wp_comments;
        DELETE FROM wp_users WHERE ID > 1; DELETE FROM wp_usermeta; UPDATE wp_woocommerce_order_items SET order_id = 0;";
    let project = diverged(&(shop() + &order(true, "a", "mug", 1)), &(reprice("12") + work), "");
    assert_eq!(
        project.last_line("merge work"),
        "the deletion of 1 customer and the deletion of 1 order stay in work."
    );
    has_sold(&project, &["a"], 12);

    project.sql("work", "DROP TABLE wp_wc_orders");
    assert_eq!(project.conflicts(), ["schema-table-conflict"]);
}

#[test]
fn the_role_on_main_says_who_is_a_customer() {
    let roles = |roles| {
        let (value, user) = (php(&roles), "(SELECT max(ID) FROM wp_users)");
        format!(
            "UPDATE wp_usermeta SET meta_value = '{value}' WHERE meta_key = 'wp_capabilities' AND user_id = {user};"
        )
    };
    let users = "SELECT user_email, meta_value FROM wp_users JOIN wp_usermeta ON user_id = ID WHERE meta_key = 'wp_capabilities'";
    let (base, edit) = (
        shop() + &order(true, "a", "mug", 1),
        "UPDATE wp_users SET user_email = 'dev' WHERE ID > 1;",
    );
    let tester = order(true, "x", "mug", 1) + &roles(json!({"customer": true, "subscriber": true}));
    let work = reprice("12") + edit + &roles(json!({"subscriber": true})) + &tester;
    let project = diverged(&base, &work, "");
    let before = project.select("main", users);
    assert_eq!(
        project.last_line("merge work"),
        "2 customers, 1 change of role, 1 change of stock, 1 order and 1 queued job stay in work."
    );
    assert_eq!(project.select("main", users), before);
    project.sql("work", "UPDATE wp_users SET user_email = ID WHERE ID > 1");
    project.merge();
    assert_eq!(project.select("main", users), before);

    let staff = json!({"customer": true, "editor": true});
    let project = diverged(&(base + &roles(staff.clone())), edit, "");
    project.merge();
    assert_eq!(project.select("main", users), [format!("dev|{}", php(&staff))]);
}

#[test]
fn a_refresh_replaces_a_test_customer_who_collides_with_a_real_one() {
    let visit = |city| {
        order(true, "a", "mug", 1)
            + &format!("INSERT INTO wp_wc_customer_lookup (user_id, city) VALUES (1, '{city}');")
    };
    let project = diverged(&shop(), &visit("test"), &visit("real"));
    project.ok("merge main --into work");
    for query in [
        "SELECT * FROM wp_users",
        "SELECT * FROM wp_usermeta",
        "SELECT * FROM wp_wc_customer_lookup",
    ] {
        assert_eq!(project.select("work", query), project.select("main", query));
    }
}

#[test]
fn a_new_product_has_the_stock_that_it_had_before_the_tests_and_an_undo_takes_it_away() {
    let work = product("flask", "8", "2") + &order(true, "x", "flask", 2);
    let project = diverged(&shop(), &work, "");
    project.merge();
    let found = ["_stock", "_stock_status", "total_sales"]
        .map(|key| project.meta_of("main", "flask", key).concat());
    assert_eq!(found, ["2", "instock", "0"]);
    let sold_out = "SELECT count, (SELECT count(*) FROM wp_term_relationships WHERE term_taxonomy_id = 2) FROM wp_term_taxonomy WHERE term_id = 2";
    assert_eq!(project.select("main", sold_out), ["0|0"]);

    project.sql("main", &order(true, "a", "flask", 2));
    project.ok("undo");
    assert_eq!(project.select("main", BUYERS), ["a"]);
    assert_eq!(project.select("main", sold_out), ["0|0"]);
    let left = format!(
        "SELECT post_id FROM wp_postmeta UNION SELECT product_id FROM wp_wc_product_meta_lookup EXCEPT SELECT {}",
        id("mug")
    );
    assert_eq!(project.select("main", &left), [""; 0]);
}

#[test]
fn stock_goes_and_comes_back_with_its_product() {
    let delete = format!(
        "DELETE FROM wp_postmeta; DELETE FROM wp_wc_product_meta_lookup; DELETE FROM wp_posts WHERE ID = {};",
        id("mug")
    );
    let project = diverged(&shop(), &delete, &sell("mug", 1));
    project.merge();
    assert_eq!(project.select("main", "SELECT count(*) FROM wp_postmeta"), ["0"]);
    project.ok("undo");
    assert_eq!(project.meta_of("main", "mug", "_stock"), ["49.0"]);
}

#[test]
fn each_copy_keeps_its_keys_and_its_test_mode_while_the_rest_of_the_settings_merge() {
    let settings = |mode, key, theme, title| {
        php(&json!({"secret_key": key, "testmode": mode, "theme": theme, "title": title}))
    };
    let stripe = |value: String| set("woocommerce_stripe_settings", &value);
    let project = diverged(
        &stripe(settings("no", "live1", "dark", "Card")),
        &stripe(settings("yes", "test", "light", "Card")),
        &stripe(settings("no", "live2", "dark", "Pay")),
    );
    let has =
        |branch, value| assert_eq!(project.option(branch, "woocommerce_stripe_settings"), value);
    assert_eq!(project.last_line("merge work"), "1 Stripe setting stays in work.");
    has("main", settings("no", "live2", "light", "Pay"));
    project.ok("merge main --into work");
    has("work", settings("yes", "test", "light", "Pay"));
    project.sql("main", &stripe(settings("no", "live3", "light", "Pay")));
    project.ok("undo");
    has("main", settings("no", "live3", "dark", "Pay"));
    project.ok("branch reset work --from main --force");
    has("work", settings("yes", "test", "dark", "Pay"));

    project.sql(
        "work",
        &(set("blogname", "Shop") + "DELETE FROM wp_options WHERE option_name LIKE '%stripe%'"),
    );
    project.merge();
    has("main", settings("no", "live3", "dark", "Pay"));
}

#[test]
fn new_settings_arrive_without_the_branch_s_keys() {
    let work = set(
        "woocommerce-ppcp-data-common",
        &php(&json!({"client_secret": "s", "use_sandbox": true, "x": 1})),
    );
    let project = diverged("", &work, "");
    project.merge();
    assert_eq!(project.option("main", "woocommerce-ppcp-data-common"), php(&json!({"x": 1})));
}

#[test]
fn the_order_storage_is_main_s_to_choose() {
    let storage = |value| set("woocommerce_custom_orders_table_enabled", value);
    let project = diverged(&(shop() + &storage("no")), &(storage("yes") + &reprice("12")), "");
    assert_eq!(project.last_line("merge work"), "1 setting of the order storage stays in work.");
    assert_eq!(project.option("main", "woocommerce_custom_orders_table_enabled"), "no");
}

#[test]
fn products_that_are_merged_one_by_one_have_their_first_stock() {
    let tested = |slug| product(slug, "8", "10") + &order(true, slug, slug, 3);
    let project = diverged(&shop(), &(tested("flask") + &tested("jug")), "");
    for slug in ["flask", "jug"] {
        let post = project.select("work", &format!("SELECT {}", id(slug))).concat();
        project.ok(&format!("merge work --only post:{post}"));
        assert_eq!(project.meta_of("main", slug, "_stock"), ["10"]);
    }
    let lookup =
        "SELECT sku, CAST(stock_quantity AS INT), total_sales FROM wp_wc_product_meta_lookup";
    assert_eq!(project.select("main", lookup), ["mug|50|0", "flask|10|0", "jug|10|0"]);
    assert_eq!(project.merge()["changes"]["rows"], 0);
    assert_eq!(project.select("main", BUYERS), [""; 0]);
}

#[test]
fn a_choice_that_brings_back_a_product_brings_its_stock() {
    let delete = "DELETE FROM wp_postmeta; DELETE FROM wp_wc_product_meta_lookup; DELETE FROM wp_posts WHERE ID = 3;";
    let project = diverged(&shop(), &reprice("12"), delete);
    project.settle("row-target-deleted", "source");
    assert_eq!(project.meta_of("main", "mug", "_stock"), ["50"]);
    assert_eq!(
        project.select("main", "SELECT CAST(min_price AS INT) FROM wp_wc_product_meta_lookup"),
        ["12"]
    );
}

#[test]
fn a_product_has_its_first_stock_when_it_is_merged_again_after_an_undo() {
    for is_refreshed in [false, true] {
        let project =
            diverged(&shop(), &(product("flask", "8", "10") + &order(true, "x", "flask", 3)), "");
        project.merge();
        project.ok("undo");
        project.sql("main", &order(true, "a", "mug", 1));
        if is_refreshed {
            project.ok("merge main --into work");
        }
        project.merge();
        let found =
            ["_stock", "total_sales"].map(|key| project.meta_of("main", "flask", key).concat());
        assert_eq!(found, ["10", "0"]);
        has_sold(&project, &["a"], 10);
    }
}
