<?php
// Lets WooCommerce take a test order on the SQLite driver, which cannot run two of its queries.

declare(strict_types=1);

namespace Forkpress;

// MySQL's way to write "no limit", and the highest number that SQLite takes there.
const NO_LIMIT = '18446744073709551615';
const HIGHEST_LIMIT = '9223372036854775807';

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
