<?php
// Does one step of a flush in the live site: in the web server's PHP, or on the command line.

namespace Forkpress\Flush {
    use Forkpress\Frame;

    // What the common page caches offer for emptying themselves.
    const PURGE_FUNCTIONS = [
        'wp_cache_clear_cache',
        'w3tc_flush_all',
        'rocket_clean_domain',
        'wpfc_clear_all_cache',
        'sg_cachepress_purge_cache',
        'wpo_cache_flush',
    ];
    const PURGE_ACTIONS = [
        'cache_enabler_clear_complete_cache',
        'cachify_flush_cache',
        'litespeed_purge_all',
        'rt_nginx_helper_purge_all',
        'breeze_clear_all_cache',
        'wphb_clear_page_cache',
        'forkpress_flush',
    ];

    function forget_scripts(array $files): void
    {
        if (ini_get('opcache.enable')) {
            // It answers false for a file that is gone, so this script stands in for the others.
            if (!function_exists('opcache_invalidate') || !opcache_invalidate(__FILE__, true)) {
                Frame\fail('PHP does not let scripts use opcache_invalidate; see opcache.restrict_api');
            }
            foreach ($files as $file) {
                opcache_invalidate($file, true);
            }
        }
    }

    function prepare_wordpress(array $input): void
    {
        // A page cache answers no POST, and so lets WordPress start.
        Frame\request('POST', $input['home']);
        Frame\fail_on_error_pages();
        Frame\hook('pre_get_ready_cron_jobs', fn () => []);
        Frame\hook('action_scheduler_allow_async_request_runner', fn () => false);
        if (!in_array($input['step'], ['pages', 'rebuild'], true)) {
            define('SHORTINIT', true);
            Frame\hook('enable_loading_advanced_cache_dropin', fn () => false);
        }
        $_SERVER['DOCUMENT_ROOT'] = $_SERVER['DOCUMENT_ROOT'] ?: $input['docroot'];
        chdir($input['wordpress']);
        define('ABSPATH', $input['wordpress'] . '/');
    }

    function has_marker(): bool
    {
        return wp_cache_get('marker', 'forkpress', true) === 'set';
    }

    // A drop-in that has lost its server may go on in memory, without a word.
    function reach_objects(): void
    {
        $cache = $GLOBALS['wp_object_cache'] ?? null;
        if (is_object($cache) && method_exists($cache, 'redis_status') && !$cache->redis_status()) {
            Frame\fail('its server does not answer');
        }
        wp_cache_set('marker', 'set', 'forkpress', 60);
    }

    function flush_objects(): void
    {
        reach_objects();
        if (wp_cache_flush() === false || has_marker()) {
            Frame\fail('wp_cache_flush() did not empty it');
        }
    }

    // These plugins copy their settings from the database to a file, which their drop-in reads.
    function rewrite_settings(): void
    {
        if (is_callable(['Cache_Enabler_Disk', 'create_settings_file'])) {
            $file = \Cache_Enabler_Disk::create_settings_file(\Cache_Enabler::get_settings());
            $GLOBALS['forkpress_written'] = array_filter([$file]);
        }
        if (function_exists('rocket_generate_config_file')) {
            rocket_generate_config_file();
        }
    }

    function flush_pages(): bool
    {
        rewrite_settings();
        $functions = array_filter(PURGE_FUNCTIONS, 'function_exists');
        $actions = array_filter(PURGE_ACTIONS, 'has_action');
        foreach ($functions as $function) {
            $function();
        }
        foreach ($actions as $action) {
            do_action($action);
        }
        return $functions || $actions;
    }
}

namespace Forkpress\Shop {
    // WooCommerce queues a job for each end of a sale when a product is saved, which a merge does
    // not do. Its own function would also drop a job that is due and has yet to run.
    function schedule_sales(): void
    {
        global $wpdb;
        // Before these jobs, a daily one started and ended all sales.
        if (!function_exists('wc_schedule_product_sale_events')) {
            return;
        }
        foreach (['start' => '_sale_price_dates_from', 'end' => '_sale_price_dates_to'] as $edge => $key) {
            $hook = "wc_product_{$edge}_scheduled_sale";
            $times = array_column($wpdb->get_results(
                "SELECT ID, meta_value FROM $wpdb->postmeta JOIN $wpdb->posts ON ID = post_id
                 WHERE meta_key = '$key' AND post_type = 'product'"
            ), 'meta_value', 'ID');
            foreach (as_get_scheduled_actions(['hook' => $hook, 'status' => 'pending', 'per_page' => -1]) as $id => $job) {
                $product = $job->get_args()['product_id'] ?? 0;
                $date = $job->get_schedule()->get_date();
                if ($date && $date->getTimestamp() === (int) ($times[$product] ?? 0)) {
                    unset($times[$product]);
                } elseif (get_post_type($product) !== 'product_variation') {
                    \ActionScheduler::store()->cancel_action($id);
                }
            }
            foreach (array_filter($times, fn ($time) => (int) $time > time()) as $product => $time) {
                as_schedule_single_action((int) $time, $hook, ['product_id' => $product], 'woocommerce-sales');
            }
        }
    }
}

namespace {
    use Forkpress\Flush;
    use Forkpress\Frame;

    if (Frame\input()['step'] === 'scripts') {
        Flush\forget_scripts(Frame\input()['files']);
    } else {
        Flush\prepare_wordpress(Frame\input());
        require ABSPATH . 'wp-load.php';
    }
    $forkpress_step = Frame\input()['step'];
    if ($forkpress_step === 'reach') {
        Flush\reach_objects();
    } elseif ($forkpress_step === 'objects') {
        Flush\flush_objects();
    } elseif ($forkpress_step === 'rebuild' && is_callable(Frame\input()['function'])) {
        // It is not if its plugin is not active, and then there is nothing to rebuild.
        Frame\input()['function']();
    }
    Frame\answer(['purged' => $forkpress_step === 'pages' && Flush\flush_pages(), 'written' => $GLOBALS['forkpress_written'] ?? []]);
}
