//! The rule language, and the packs on tables of their plugins' shape. `tests/plugins` plays the
//! same writes through the real plugins.

mod content;
mod firsts;
mod guards;
mod language;
mod orders;
mod people;
mod products;

use super::{NEWEST_POST, diverged, meta, php, set};
use crate::support::Project;

const SHOP: &str = include_str!("shop.sql");

/// A post of a type, with meta. Its slug is its title.
fn post(kind: &str, slug: &str, values: &[(&str, &str)]) -> String {
    let insert = format!(
        "INSERT INTO wp_posts (post_type, post_title, post_name) VALUES ('{kind}', '{slug}', '{slug}');"
    );
    values.iter().fold(insert, |sql, (key, value)| sql + &meta(NEWEST_POST, key, value))
}

fn id(slug: &str) -> String {
    format!("(SELECT ID FROM wp_posts WHERE post_name = '{slug}')")
}

/// As `update_post_meta` does.
fn put(slug: &str, key: &str, value: &str) -> String {
    let row = format!("post_id = {} AND meta_key = '{key}'", id(slug));
    format!(
        "UPDATE wp_postmeta SET meta_value = '{value}' WHERE {row};
         INSERT INTO wp_postmeta (post_id, meta_key, meta_value) SELECT {}, '{key}', '{value}'
             WHERE NOT EXISTS (SELECT 1 FROM wp_postmeta WHERE {row});",
        id(slug)
    )
}

fn product(slug: &str, price: &str, stock: &str) -> String {
    let values = [
        ("_sku", slug),
        ("_regular_price", price),
        ("_price", price),
        ("_manage_stock", "yes"),
        ("_stock", stock),
        ("_stock_status", "instock"),
        ("total_sales", "0"),
    ];
    post("product", slug, &values)
        + &format!(
            "INSERT INTO wp_wc_product_meta_lookup VALUES ({NEWEST_POST}, '{slug}', {price}, {price}, 0, {stock}, 'instock', 0);"
        )
}

/// What a sale does to the product.
fn sell(slug: &str, count: u32) -> String {
    let product = id(slug);
    let stock = format!(
        "(SELECT meta_value + 0 FROM wp_postmeta WHERE post_id = {product} AND meta_key = '_stock')"
    );
    format!(
        "UPDATE wp_postmeta SET meta_value = (meta_value - {count}) * 1.0 WHERE post_id = {product} AND meta_key = '_stock';
         UPDATE wp_postmeta SET meta_value = meta_value + {count} WHERE post_id = {product} AND meta_key = 'total_sales';
         UPDATE wp_postmeta SET meta_value = 'outofstock' WHERE post_id = {product} AND meta_key = '_stock_status' AND {stock} <= 0;
         INSERT OR IGNORE INTO wp_term_relationships SELECT {product}, 2, 0 WHERE {stock} <= 0;
         UPDATE wp_term_taxonomy SET count = count + 1 WHERE term_id = 2 AND {stock} <= 0;
         UPDATE wp_wc_product_meta_lookup SET stock_quantity = {stock}, total_sales = total_sales + {count},
             stock_status = iif({stock} > 0, 'instock', 'outofstock') WHERE product_id = {product};
         UPDATE wp_posts SET post_modified = datetime(post_modified, '+{count} days') WHERE ID = {product};"
    )
}

/// A new customer's order, in WooCommerce's own tables or else as a post.
fn order(has_tables: bool, buyer: &str, slug: &str, count: u32) -> String {
    let (user, item) = (
        "(SELECT max(ID) FROM wp_users)",
        "(SELECT max(order_item_id) FROM wp_woocommerce_order_items)",
    );
    let stored = match has_tables {
        true => {
            post("shop_order_placehold", "", &[])
                + &format!("INSERT INTO wp_wc_orders VALUES ({NEWEST_POST}, '{buyer}', {user});")
        }
        false => post("shop_order", "", &[("_billing_email", buyer)]),
    };
    format!(
        "INSERT INTO wp_users (user_login, user_email) VALUES ('{buyer}', '{buyer}@example.test');
         INSERT INTO wp_usermeta (user_id, meta_key, meta_value) VALUES
             ({user}, 'wp_capabilities', 'a:1:{{s:8:\"customer\";b:1;}}'), ({user}, 'nickname', '{buyer}');
         {stored}
         INSERT INTO wp_comments (comment_post_ID, comment_type) VALUES ({NEWEST_POST}, 'order_note');
         INSERT INTO wp_woocommerce_order_items (order_id) VALUES ({NEWEST_POST});
         INSERT INTO wp_woocommerce_order_itemmeta (order_item_id, meta_key, meta_value) VALUES
             ({item}, '_product_id', {}), ({item}, '_qty', {count}), ({item}, '_reduced_stock', {count});
         INSERT INTO wp_actionscheduler_actions (hook) VALUES ('webhook for {buyer}'); {}",
        id(slug),
        sell(slug, count)
    )
}

impl Project {
    #[track_caller]
    fn meta_of(&self, branch: &str, slug: &str, key: &str) -> Vec<String> {
        let row = format!("post_id = {} AND meta_key = '{key}'", id(slug));
        self.select(
            branch,
            &format!("SELECT meta_value FROM wp_postmeta WHERE {row} ORDER BY meta_id"),
        )
    }

    #[track_caller]
    fn last_line(&self, command: &str) -> String {
        let answer = self.text(command);
        assert_eq!(answer.code, 0, "{answer:#?}");
        answer.stdout.lines().last().unwrap().into()
    }
}
