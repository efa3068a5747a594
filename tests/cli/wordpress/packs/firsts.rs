//! The stock, the sales and the coupon use with which something starts on main.

use serde_json::json;

use super::{SHOP, diverged, id, order, post, product, put};
use crate::support::Project;

fn counts(slug: &str, manages: &str, stock: &str) -> String {
    put(slug, "_manage_stock", manages) + &put(slug, "_stock", stock)
}

fn figures(project: &Project, slug: &str) -> [f64; 2] {
    ["_stock", "total_sales"]
        .map(|key| project.meta_of("main", slug, key).concat().parse().unwrap())
}

#[test]
fn what_main_sold_before_an_undo_counts_when_it_is_merged_again() {
    for is_refreshed in [false, true] {
        let base = SHOP.to_owned() + &product("pen", "1", "1") + &counts("pen", "no", "");
        let work = product("hat", "8", "10")
            + &counts("pen", "yes", "10")
            + &post("shop_coupon", "once", &[("discount_type", "percent"), ("usage_count", "0")])
            + &order(true, "x", "hat", 2)
            + &order(true, "y", "pen", 2);
        let project = diverged(&base, &work, "");
        project.merge();
        let coupon = format!(
            "INSERT INTO wp_woocommerce_order_items (order_id) SELECT max(id) FROM wp_wc_orders;
             INSERT INTO wp_woocommerce_order_itemmeta (order_item_id, meta_key, meta_value)
                 VALUES (last_insert_rowid(), 'coupon_info', '[' || {} || ',\"once\",null,5]');",
            id("once")
        );
        let sales = order(true, "a", "hat", 7) + &order(true, "b", "pen", 7);
        project.sql("main", &(sales + &coupon + &put("once", "usage_count", "1")));
        project.ok("undo");
        if is_refreshed {
            project.ok("merge main --into work");
        }
        project.merge();
        assert_eq!(
            ["hat", "pen"].map(|it| figures(&project, it)),
            [[3.0, 7.0]; 2],
            "{is_refreshed}"
        );
        assert_eq!(project.meta_of("main", "once", "usage_count"), ["1"]);
        let buyer = project.select("main", "SELECT ID FROM wp_users WHERE user_login = 'b'");
        assert_eq!(project.meta_of("main", "once", "_used_by"), buyer);
    }
}

#[test]
fn a_trashed_test_order_takes_nothing_and_the_first_stock_is_in_the_audit() {
    let trash = "UPDATE wp_posts SET post_status = 'trash' WHERE post_type = 'shop_order';";
    let work = product("hat", "8", "10") + &order(false, "x", "hat", 10) + trash;
    let project = diverged(SHOP, &work, "");
    assert_eq!(project.merge()["warnings"], json!([]));
    assert_eq!(figures(&project, "hat"), [10.0, 0.0]);
    assert_eq!(project.meta_of("main", "hat", "_stock_status"), ["instock"]);
    let decisions = project.ok("branch merge-audit --records decisions")["decisions"].take();
    let firsts = decisions.as_array().unwrap().iter().filter(|it| it["rule"] == "first-stock");
    assert_eq!(
        Vec::from_iter(firsts.map(|it| &it["explanation"])),
        ["it starts with a stock of 10"]
    );
}

#[test]
fn a_product_that_counts_its_stock_again_starts_anew() {
    let base = SHOP.to_owned() + &product("mug", "8", "20") + &order(true, "a", "mug", 1);
    let project = diverged(&base, &(order(true, "x", "mug", 2) + &counts("mug", "no", "")), "");
    project.merge();
    project.sql("work", &(counts("mug", "yes", "100") + &order(true, "y", "mug", 3)));
    project.merge();
    assert_eq!(figures(&project, "mug"), [100.0, 1.0]);
}

#[test]
fn an_undo_brings_back_the_stock_that_was_no_longer_counted() {
    let project =
        diverged(&(SHOP.to_owned() + &product("hat", "8", "50")), &counts("hat", "no", ""), "");
    project.merge();
    // Saving a product erases a stock that is not counted.
    project.sql("main", &(order(true, "a", "hat", 2) + &counts("hat", "no", "")));
    project.ok("undo");
    assert_eq!(figures(&project, "hat"), [48.0, 2.0]);
    assert_eq!(project.meta_of("main", "hat", "_stock_status"), ["instock"]);
}
