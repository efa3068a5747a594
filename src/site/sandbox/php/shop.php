<?php
// Lets WooCommerce take test orders, and keeps what they take from the stock from being lost.

declare(strict_types=1);

namespace Forkpress;

// MySQL's way to write "no limit", and the highest number that SQLite takes there.
const NO_LIMIT = '18446744073709551615';
const HIGHEST_LIMIT = '9223372036854775807';
// The meta key on an order's line that took its stock on a branch.
const TEST_LINE = '_forkpress_test_stock';

/** The SQLite driver cannot run two of the checkout's queries. */
function allow_checkout(): void
{
    $is_on_sqlite = fn (): bool => is_a($GLOBALS['wpdb'] ?? null, 'WP_SQLite_DB');
    // Holding stock during payment takes `SELECT … FOR UPDATE` inside an `INSERT`.
    hook('woocommerce_hold_stock_for_checkout', fn ($holds) => $holds && !$is_on_sqlite());
    hook('woocommerce_orders_table_query_clauses', function ($clauses) use ($is_on_sqlite) {
        if (isset($clauses['limits']) && $is_on_sqlite()) {
            $clauses['limits'] = str_replace(NO_LIMIT, HIGHEST_LIMIT, $clauses['limits']);
        }
        return $clauses;
    });
}

/**
 * A merge works out a new product's first stock from the lines of the test orders. WooCommerce gives
 * nothing back when it deletes those. An order in the trash still has them.
 */
function restock_deleted_tests(): void
{
    // Main's own orders did not draw on a first stock, so they must give nothing back to one.
    hook('added_order_item_meta', function ($meta, $line, $key): void {
        if ($key === '_reduced_stock') {
            add_metadata('order_item', $line, TEST_LINE, 'yes', true);
        }
    }, LAST, 3);
    hook('woocommerce_hidden_order_itemmeta', fn ($keys): array => array_merge((array) $keys, [TEST_LINE]));
    // Both order storages, and WordPress's own deletion of a post, call this while the lines exist.
    hook('woocommerce_delete_order_items', function ($id): void {
        $order = wc_get_order($id);
        foreach ($order ? $order->get_items() : [] as $line => $item) {
            $taken = wc_stock_amount(wc_get_order_item_meta($line, '_reduced_stock'));
            $product = $taken && wc_get_order_item_meta($line, TEST_LINE) ? $item->get_product() : null;
            if ($product && $product->managing_stock()) {
                wc_update_product_stock($product, $taken, 'increase');
                wc_delete_order_item_meta($line, '_reduced_stock');
            }
        }
    });
}
