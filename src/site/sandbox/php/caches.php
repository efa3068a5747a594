<?php
// A branch shares no cache with the live site, and none of its own hides an edit.

declare(strict_types=1);

namespace Forkpress;

function leave_shared_caches(): void
{
    hook('enable_loading_object_cache_dropin', fn (): bool => false);
    hook('enable_loading_advanced_cache_dropin', fn (): bool => false);
    pin([
        'WP_CACHE' => false,
        'DONOTCACHEPAGE' => true,
        'WP_REDIS_DISABLED' => true,
        // The Redis plugin also connects without its drop-in, to flush. No shards overrule a cluster.
        'WP_REDIS_SCHEME' => 'unix',
        'WP_REDIS_PATH' => '/dev/null/a-forkpress-branch-has-no-redis',
        'WP_REDIS_SHARDS' => [],
    ]);
    if (PHP_SAPI !== 'cli' && !headers_sent()) {
        // For nginx's own page cache.
        header('X-Accel-Expires: 0');
    }
}

/** Holds for this request only, and for the files that it has yet to load. */
function revalidate_code(): void
{
    // OPcache compares whole seconds, so it must not keep a file that may change again within one.
    $settings = ['validate_timestamps' => '1', 'revalidate_freq' => '0', 'file_update_protection' => '2'];
    foreach (ini_get('opcache.enable') ? $settings : [] as $name => $value) {
        if (ini_get("opcache.$name") !== $value && ini_set("opcache.$name", $value) === false) {
            // The pool has locked the setting.
            quietly(fn () => ini_set('opcache.enable', '0'));
        }
    }
}

/** OPcache may never check the files that ran before the sandbox did. A mark stands for each version seen. */
function revalidate_loaded_code(string $folder): void
{
    if (PHP_SAPI === 'cli' || !function_exists('opcache_invalidate')) {
        return;
    }
    quietly(function () use ($folder): void {
        foreach (get_included_files() as $file) {
            $mark = "$folder/opcache/" . md5($file);
            $version = implode(' ', [fileinode($file), filectime($file), filesize($file)]);
            if (file_get_contents($mark) !== $version && (is_dir(dirname($mark)) || mkdir(dirname($mark)))) {
                // Only once: each time wastes memory of a cache that the live site may share.
                if (file_put_contents($mark, $version) !== false) {
                    opcache_invalidate($file, true);
                }
            }
        }
    });
}

/** WordPress keeps the list of a theme's patterns until the theme's version changes. */
function revalidate_patterns(): void
{
    hook('setup_theme', function (): void {
        foreach (array_unique([get_stylesheet(), get_template()]) as $slug) {
            $theme = wp_get_theme($slug);
            $transient = 'wp_theme_files_patterns-' . md5($theme->get_theme_root() . '/' . $theme->get_stylesheet());
            $version = fn (): string => folder_version($theme->get_stylesheet_directory() . '/patterns');
            hook("pre_set_site_transient_$transient", fn ($list) => is_array($list) ? ['files' => $version()] + $list : $list);
            hook("site_transient_$transient", fn ($list) => ($list['files'] ?? null) === $version() ? $list : false);
        }
    });
}

/** Changes when a file in the folder does. */
function folder_version(string $folder): string
{
    $facts = '';
    if (is_dir($folder) && is_readable($folder)) {
        $entries = new \RecursiveDirectoryIterator($folder, \FilesystemIterator::SKIP_DOTS);
        foreach (new \RecursiveIteratorIterator($entries, 0, \RecursiveIteratorIterator::CATCH_GET_CHILD) as $path => $file) {
            $facts .= $file->isFile() ? "$path {$file->getInode()} {$file->getCTime()} {$file->getSize()}\n" : '';
        }
    }
    return md5($facts);
}
