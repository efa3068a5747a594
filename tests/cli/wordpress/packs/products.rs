//! What WooCommerce derives from a product is right after a merge.

use serde_json::json;

use super::{NEWEST_POST, SHOP, diverged, id, meta, php, post, product, put, sell, set};

const LOOKUP: &str = "SELECT sku, CAST(min_price AS INT), CAST(max_price AS INT), onsale, stock_status FROM wp_wc_product_meta_lookup ORDER BY sku";

fn variation(size: &str, price: &str) -> String {
    let slug = format!("tee-{size}");
    product(&slug, price, "5")
        + &put(&slug, "attribute_pa_size", size)
        + &format!(
            "UPDATE wp_posts SET post_type = 'product_variation', post_parent = {} WHERE ID = {NEWEST_POST};",
            id("tee")
        )
}

fn tee() -> String {
    let attributes = php(&json!({"pa_size": {"is_variation": 1}}));
    let values = [
        ("_sku", "tee"),
        ("_price", "18"),
        ("_stock_status", "instock"),
        ("_product_attributes", &attributes),
    ];
    format!(
        "{SHOP}{} INSERT INTO wp_term_relationships SELECT {NEWEST_POST}, term_taxonomy_id, 0 FROM wp_term_taxonomy WHERE term_id > 2;
         INSERT INTO wp_wc_product_meta_lookup VALUES ({NEWEST_POST}, 'tee', 18, 18, 0, NULL, 'instock', 0); {}",
        post("product", "tee", &values),
        variation("s", "18")
    )
}

#[test]
fn the_price_follows_from_both_sides_edits() {
    let work = put("hat", "_regular_price", "35") + &put("hat", "_price", "35");
    for (sale, ends, price, is_on_sale) in
        [("25", "", "25", 1), ("25", "1", "35", 0), ("40", "", "35", 0)]
    {
        let main = put("hat", "_sale_price", sale)
            + &put("hat", "_sale_price_dates_to", ends)
            + &put("hat", "_price", sale);
        let project = diverged(&(SHOP.to_owned() + &product("hat", "50", "5")), &work, &main);
        project.merge();
        assert_eq!(project.meta_of("main", "hat", "_price"), [price]);
        assert_eq!(
            project.select("main", LOOKUP),
            [format!("hat|{price}|{price}|{is_on_sale}|instock")]
        );
    }
}

#[test]
fn a_variable_product_follows_its_variations() {
    let main = put("tee-s", "_regular_price", "9")
        + &put("tee-s", "_price", "9")
        + &put("tee", "_price", "9")
        + &set("_transient_wc_var_prices_3", "old")
        + &set("_transient_other", "kept");
    let work = variation("l", "24") + &sell("tee-s", 5);
    let project = diverged(&tee(), &work, &main);
    project.merge();
    assert_eq!(project.meta_of("main", "tee", "_price"), ["9", "24"]);
    assert_eq!(
        project.select("main", LOOKUP),
        ["tee|9|24|0|instock", "tee-l|24|24|0|instock", "tee-s|9|9|0|instock"]
    );
    let attributes = "SELECT post_name, term_id, is_variation_attribute, in_stock FROM wp_wc_product_attributes_lookup JOIN wp_posts ON ID = product_id ORDER BY 1";
    assert_eq!(project.select("main", attributes), ["tee-l|5|1|1", "tee-s|4|1|1"]);
    assert_eq!(
        project.select(
            "main",
            "SELECT option_value FROM wp_options WHERE option_name LIKE '_transient%'"
        ),
        ["kept"]
    );

    project.sql("main", &sell("tee-s", 5));
    project.ok("undo");
    assert_eq!(project.meta_of("main", "tee", "_price"), ["9"]);
    assert_eq!(project.select("main", LOOKUP), ["tee|9|9|0|outofstock", "tee-s|9|9|0|outofstock"]);
    assert_eq!(project.select("main", attributes), ["tee-s|4|1|0"]);
    assert_eq!(
        project.select("main", "SELECT count FROM wp_term_taxonomy WHERE term_id = 2"),
        ["2"]
    );
}

#[test]
fn a_product_that_begins_or_ceases_to_count_its_stock_is_as_the_branch_made_it() {
    let counts = |slug, manages, stock| {
        put(slug, "_manage_stock", manages)
            + &put(slug, "_stock", stock)
            + &put(slug, "_stock_status", "instock")
    };
    let base = format!(
        "{SHOP}{}{}{}",
        product("a", "1", "1"),
        product("b", "1", "1"),
        counts("a", "no", "")
    );
    let project =
        diverged(&(base + &sell("b", 1)), &(counts("a", "yes", "7") + &counts("b", "no", "")), "");
    project.merge();
    assert_eq!(project.meta_of("main", "a", "_stock"), ["7"]);
    assert_eq!(project.meta_of("main", "b", "_stock_status"), ["instock"]);
}

#[test]
fn two_products_cannot_share_a_sku() {
    let named = |slug| product(slug, "8", "1") + &put(slug, "_sku", "SKU1");
    let project = diverged(SHOP, &named("flask"), &named("bottle"));
    project.settle("duplicate-key", "target");
    assert_eq!(project.select("main", "SELECT post_name FROM wp_posts JOIN wp_postmeta ON post_id = ID WHERE meta_value = 'SKU1'"), ["bottle"]);
}

#[test]
fn an_attribute_that_both_sides_made_is_one() {
    let colour = |label| {
        format!(
            "INSERT INTO wp_woocommerce_attribute_taxonomies (attribute_name, attribute_label) VALUES ('colour', '{label}')"
        )
    };
    let project = diverged(SHOP, &colour("Color"), &colour("Colour"));
    assert!(project.text("diff work").stdout.contains("added   product attribute \"Color\" ("));
    project.merge();
    assert_eq!(
        project.select("main", "SELECT attribute_label FROM wp_woocommerce_attribute_taxonomies"),
        ["Colour"]
    );
}

#[test]
fn a_gallery_is_a_set_of_references() {
    let pictures = ["a", "b", "c"].map(|slug| post("attachment", slug, &[])).concat();
    let gallery = |ids| put("mug", "_product_image_gallery", ids);
    let base = format!("{SHOP}{pictures}{}{}", product("mug", "1", "1"), gallery("3"));
    let project = diverged(&base, &gallery("3,4"), &gallery("3,5"));
    project.merge();
    assert_eq!(project.meta_of("main", "mug", "_product_image_gallery"), ["3,5,4"]);
    let project = diverged(&base, &gallery("3,4"), "DELETE FROM wp_posts WHERE ID = 4");
    assert_eq!(project.conflicts(), ["deleted-reference"]);
}

#[test]
fn a_list_of_meta_rows_that_the_target_only_wrote_anew_may_be_replaced() {
    let list = |values: [&str; 2]| {
        "DELETE FROM wp_postmeta;".to_owned() + &values.map(|it| meta(1, "prices", it)).concat()
    };
    let project = diverged(&list(["18", "21"]), &list(["9", "21"]), &list(["18", "21"]));
    project.merge();
    assert_eq!(project.meta_of("main", "hello", "prices"), ["9", "21"]);
}

#[test]
fn a_rating_counts_both_sides_reviews() {
    let terms = "INSERT INTO wp_terms VALUES (12, '', 'rated-2'), (14, '', 'rated-4'), (15, '', 'rated-5');
        INSERT INTO wp_term_taxonomy (term_taxonomy_id, term_id, taxonomy) SELECT term_id, term_id, 'product_visibility' FROM wp_terms WHERE term_id > 10;";
    let review = |stars: u32| {
        format!(
            "INSERT INTO wp_comments (comment_post_ID, comment_type) VALUES (3, 'review');
             INSERT INTO wp_commentmeta (comment_id, meta_key, meta_value) VALUES (last_insert_rowid(), 'rating', {stars});
             INSERT INTO wp_term_relationships VALUES (3, 1{stars}, 0); UPDATE wp_term_taxonomy SET count = 1 WHERE term_id = 1{stars};"
        ) + &put("mug", "_wc_review_count", "1")
            + &put("mug", "_wc_rating_count", &format!("a:1:{{i:{stars};i:1;}}"))
            + &put("mug", "_wc_average_rating", &format!("{stars}.00"))
    };
    let project =
        diverged(&format!("{SHOP}{terms}{}", product("mug", "1", "1")), &review(5), &review(2));
    project.merge();
    let keys = ["_wc_review_count", "_wc_rating_count", "_wc_average_rating"];
    assert_eq!(
        keys.map(|key| project.meta_of("main", "mug", key).concat()),
        ["2", "a:2:{i:2;i:1;i:5;i:1;}", "3.50"]
    );
    let filed = "SELECT term_id, count, object_id FROM wp_term_taxonomy LEFT JOIN wp_term_relationships USING (term_taxonomy_id) WHERE term_id > 10";
    assert_eq!(
        project
            .select("main", &format!("SELECT term_id, count, ifnull(object_id, 0) FROM ({filed})")),
        ["12|0|0", "14|1|3", "15|0|0"]
    );
}

#[test]
fn a_sale_is_no_edit_of_what_the_branch_trashed_or_deleted() {
    let base = tee() + &product("cap", "5", "5");
    let work = format!(
        "UPDATE wp_posts SET post_status = 'trash' WHERE post_name = 'cap';
         DELETE FROM wp_postmeta WHERE post_id = {0}; DELETE FROM wp_wc_product_meta_lookup WHERE product_id = {0};
         DELETE FROM wp_posts WHERE post_name = 'tee-s';",
        id("tee-s")
    );
    let sales = sell("cap", 1) + &sell("tee-s", 1) + &put("tee-s", "_thumbnail_id", "0");
    let project = diverged(&base, &work, &sales);
    project.merge();
    let left =
        "SELECT post_name, post_status FROM wp_posts WHERE post_type LIKE 'product%' ORDER BY 1";
    assert_eq!(project.select("main", left), ["cap|trash", "tee|publish"]);
    assert_eq!(project.meta_of("main", "cap", "_stock"), ["4.0"]);
    let orphans = "SELECT meta_key FROM wp_postmeta WHERE post_id NOT IN (SELECT ID FROM wp_posts)";
    assert_eq!(project.select("main", orphans), [""; 0]);

    let edits = put("cap", "_regular_price", "6") + &put("tee-s", "_thumbnail_id", "1");
    let mut conflicts = diverged(&base, &work, &(sales + &edits)).conflicts();
    conflicts.sort();
    assert_eq!(conflicts, ["deleted-reference", "trash-conflict"]);
}

#[test]
fn a_scheduled_sale_is_priced_by_the_clock_and_queued_again() {
    let work = put("hat", "_sale_price", "25") + &put("hat", "_sale_price_dates_from", "1");
    let project = diverged(&(SHOP.to_owned() + &product("hat", "50", "5")), &work, "");
    project.merge();
    assert_eq!(project.meta_of("main", "hat", "_price"), ["25"]);
    project.ok("undo");
    assert_eq!(project.meta_of("main", "hat", "_price"), ["50"]);
    let mut grep = std::process::Command::new("grep");
    let journals = grep.args(["-rl", "schedule_sales"]).arg(project.path(".forkpress/history"));
    assert_eq!(String::from_utf8_lossy(&journals.output().unwrap().stdout).lines().count(), 2);
}

#[test]
fn a_new_variation_follows_its_terms_new_slug() {
    let rename = "UPDATE wp_terms SET slug = 'large' WHERE slug = 'l';";
    let default = |slug| php(&json!({"pa_size": slug}));
    let add = variation("l", "24") + &put("tee", "_default_attributes", &default("l"));
    for (work, main) in [(rename, &*add), (&*add, rename)] {
        let project = diverged(&tee(), work, main);
        project.merge();
        assert_eq!(project.meta_of("main", "tee-l", "attribute_pa_size"), ["large"]);
        assert_eq!(project.meta_of("main", "tee", "_default_attributes"), [default("large")]);
        project.converges();
    }
    let project = diverged(&tee(), rename, "");
    project.merge();
    project.sql("main", &variation("large", "24"));
    project.ok("undo");
    assert_eq!(project.meta_of("main", "tee-large", "attribute_pa_size"), ["l"]);
}

#[test]
fn a_product_that_is_simple_again_is_not_sold_out_with_its_variations() {
    let base = SHOP.to_owned() + &post("product", "tee", &[("_stock_status", "instock")]);
    let variable = format!(
        "INSERT INTO wp_term_relationships VALUES ({}, 3, 0);
         UPDATE wp_term_taxonomy SET count = 1 WHERE term_id = 3;",
        id("tee")
    );
    let project = diverged(&base, &(variable + &variation("s", "9")), "");
    project.merge();
    project.sql("main", &(sell("tee-s", 5) + &put("tee", "_stock_status", "outofstock")));
    project.ok("undo");
    assert_eq!(project.meta_of("main", "tee", "_stock_status"), ["instock"]);
}

#[test]
fn a_test_customers_review_stays_behind() {
    let review = |buyer, stars: u8| {
        super::order(true, buyer, "mug", 1)
            + &format!(
                "INSERT INTO wp_comments (comment_post_ID, comment_type, comment_content, user_id)
                     SELECT {0}, 'review', '{buyer}', max(ID) FROM wp_users;
                 INSERT INTO wp_commentmeta (comment_id, meta_key, meta_value)
                     VALUES (last_insert_rowid(), 'rating', {stars});
                 UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = {0};",
                id("mug")
            )
    };
    let rating = |it| put("mug", "_wc_average_rating", it);
    let column = "ALTER TABLE wp_comments ADD user_id INTEGER NOT NULL DEFAULT 0;";
    let base = [SHOP, column, &product("mug", "8", "9"), &review("a", 5), &rating("5.00")].concat();
    let moderate = "UPDATE wp_comments SET comment_content = 'A' WHERE comment_content = 'a';";
    let project = diverged(&base, &(review("x", 1) + &rating("3.00") + moderate), "");
    let line = "1 change of stock, 1 comment, 1 customer, 1 order and 1 queued job stay in work.";
    assert_eq!(project.last_line("merge work"), line);
    let reviews = "SELECT comment_content, comment_count FROM wp_comments
        JOIN wp_posts ON ID = comment_post_ID WHERE comment_type = 'review'";
    assert_eq!(project.select("main", reviews), ["A|1"]);
    assert_eq!(project.meta_of("main", "mug", "_wc_average_rating"), ["5.00"]);
    project.ok("merge main --into work");
    assert_eq!(project.select("work", reviews), ["A|1"]);
    assert_eq!(project.meta_of("work", "mug", "_wc_average_rating"), ["5.00"]);
}
