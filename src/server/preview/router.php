<?php
// Written by `forkpress serve` at each start. Runs one of a site's scripts as a preview. The
// settings exist only in this request, so none of them can end up in the site's files.

declare(strict_types=1);

namespace Forkpress;

require __DIR__ . '/sandbox.php';

/** @param array<string, mixed> $preview What the server says about this request. */
function prepare(array $preview): void
{
    if (!extension_loaded('pdo_sqlite')) {
        refuse("previews need PHP's SQLite extension (Debian: `apt install php-sqlite3`).");
    }
    if ($preview['has_owner'] && function_exists('posix_geteuid') && posix_geteuid() === 0) {
        refuse("this pool runs as root, and would make files that the site cannot write. Run it as the site's user.");
    }
    // They could be passwords, and would be logged.
    ini_set('zend.exception_ignore_args', '1');
    revalidate_code();
    // The redirect to https would be translated back to this same address.
    pin(['FORCE_SSL_ADMIN' => false]);
    hook('got_url_rewrite', fn (): bool => true);
    hook('flush_rewrite_rules_hard', fn (): bool => false);
    if ($preview['sandbox'] === null) {
        stop_background_work();
        keep_mail($preview['must_use']);
        report_unseen_changes($preview['has_private_cache']);
    } else {
        $branch = new Branch($preview['sandbox']);
        $branch->previews = $preview['origins'] ?? [];
        isolate($branch);
    }
    if ($preview['origins'] === null) {
        hook('enable_maintenance_mode', fn (): bool => false);
        hook('enable_loading_advanced_cache_dropin', fn (): bool => false);
        // The first moment with a database.
        hook('enable_loading_object_cache_dropin', function (): void {
            exit("\n" . json_encode(addresses($GLOBALS['wpdb'])) . "\n");
        }, FIRST);
    }
    $_SERVER['SCRIPT_FILENAME'] = $preview['script'];
    $_SERVER['PATH_INFO'] = $preview['path_info'];
    $_SERVER['PHP_SELF'] = $_SERVER['SCRIPT_NAME'] . $_SERVER['PATH_INFO'];
    chdir(dirname($preview['script']));
}

/** APCu and OPcache belong to the web server's PHP, so the server must flush them for this one. */
function report_unseen_changes(bool $has_private_cache): void
{
    $report = fn (string $script): bool => error_log('forkpress-changed:' . bin2hex($script) . ';', 4);
    hook('wp_opcache_invalidate_file', function ($answer, $script) use ($report) {
        $report((string) $script);
        return $answer;
    }, LAST, 2);
    if ($has_private_cache) {
        hook('enable_loading_object_cache_dropin', fn (): bool => false);
        hook('query', function ($sql) use ($report) {
            $is_bookkeeping = preg_match("/'(_site)?_transient_|'_edit_lock'/", substr((string) $sql, 0, 300));
            if (!$is_bookkeeping && preg_match('/^\s*(INSERT|UPDATE|REPLACE|DELETE)\b/i', (string) $sql)) {
                $report('');
            }
            return $sql;
        });
    }
}

/** @return array<string, mixed> */
function addresses(\wpdb $database): array
{
    $database->suppress_errors();
    $names = "'home', 'siteurl', 'upload_path', 'upload_url_path'";
    $rows = $database->get_results("SELECT option_name, option_value FROM {$database->base_prefix}options WHERE option_name IN ($names)");
    $stored = array_filter(array_column((array) $rows, 'option_value', 'option_name'));
    $stored += ['home' => $stored['siteurl'] ?? '', 'siteurl' => '', 'upload_path' => '/'];
    $stored_origin = preg_replace('~^(\w+://[^/]+).*~s', '$1', $stored['home']);
    // A config may build its URLs from the request, whose host is only a guess.
    $guessed = '~^(\w+:)?//' . preg_quote($_SERVER['HTTP_HOST'], '~') . '(?=/|$)|^(?=/(?!/))~';
    $is_guess = $_SERVER['HTTP_HOST'] === 'unknown.invalid';
    $url = function (string $constant, string $default) use ($guessed, $is_guess, $stored_origin): string {
        $url = defined($constant) && constant($constant) ? (string) constant($constant) : $default;
        return rtrim($is_guess || strpos($url, '/') === 0 ? preg_replace($guessed, $stored_origin, $url) : $url, '/');
    };
    $folders = ['wordpress' => $url('WP_SITEURL', $stored['siteurl'])];
    $folders['content'] = $url('WP_CONTENT_URL', "$folders[wordpress]/wp-content");
    $folders['plugins'] = $url('WP_PLUGIN_URL', "$folders[content]/plugins");
    $folders['must_use'] = $url('WPMU_PLUGIN_URL', "$folders[content]/mu-plugins");
    $relative = defined('UPLOADS') ? UPLOADS : $stored['upload_path'];
    $is_usual = $relative[0] === '/' && !defined('UPLOADS') || $relative === 'wp-content/uploads';
    $uploads = $is_usual ? "$folders[content]/uploads" : "$folders[wordpress]/" . trim($relative, '/');
    $folders['uploads'] = without_dots($url('', defined('UPLOADS') ? $uploads : $stored['upload_url_path'] ?? $uploads));
    return [
        'home' => $url('WP_HOME', $stored['home']),
        'folders' => $folders,
        'aliases' => [$stored['home']],
        'domains' => is_multisite() ? $database->get_col("SELECT DISTINCT domain FROM {$database->base_prefix}blogs") : [],
    ];
}

prepare(json_decode($_SERVER['FORKPRESS_PREVIEW'], true));
require $_SERVER['SCRIPT_FILENAME'];
