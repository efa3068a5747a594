CREATE TABLE wp_wc_orders (id INTEGER PRIMARY KEY, billing_email TEXT, customer_id INTEGER) STRICT;
CREATE TABLE wp_woocommerce_order_items (order_item_id INTEGER PRIMARY KEY AUTOINCREMENT, order_id INTEGER) STRICT;
CREATE TABLE wp_woocommerce_order_itemmeta (
    meta_id INTEGER PRIMARY KEY AUTOINCREMENT, order_item_id INTEGER, meta_key TEXT, meta_value TEXT) STRICT;
CREATE TABLE wp_wc_customer_lookup (customer_id INTEGER PRIMARY KEY AUTOINCREMENT, user_id INTEGER UNIQUE, city TEXT) STRICT;
CREATE TABLE wp_wc_product_meta_lookup (
    product_id INTEGER PRIMARY KEY, sku TEXT, min_price REAL, max_price REAL, onsale INTEGER,
    stock_quantity REAL, stock_status TEXT, total_sales INTEGER) STRICT;
CREATE TABLE wp_wc_product_attributes_lookup (
    product_id INTEGER, product_or_parent_id INTEGER, taxonomy TEXT, term_id INTEGER, is_variation_attribute INTEGER,
    in_stock INTEGER, PRIMARY KEY (product_or_parent_id, term_id, product_id, taxonomy)) STRICT;
CREATE TABLE wp_woocommerce_attribute_taxonomies (
    attribute_id INTEGER PRIMARY KEY AUTOINCREMENT, attribute_name TEXT, attribute_label TEXT) STRICT;
CREATE TABLE wp_commentmeta (
    meta_id INTEGER PRIMARY KEY AUTOINCREMENT, comment_id INTEGER, meta_key TEXT, meta_value TEXT) STRICT;
CREATE TABLE wp_actionscheduler_actions (
    action_id INTEGER PRIMARY KEY AUTOINCREMENT, hook TEXT, status TEXT DEFAULT 'pending') STRICT;

INSERT INTO wp_terms (name, slug) VALUES ('outofstock', 'outofstock'), ('variable', 'variable'), ('S', 's'), ('L', 'l');
INSERT INTO wp_term_taxonomy (term_id, taxonomy) VALUES
    (2, 'product_visibility'), (3, 'product_type'), (4, 'pa_size'), (5, 'pa_size');
