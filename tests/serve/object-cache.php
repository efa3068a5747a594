<?php
// A drop-in that keeps posts in a file between requests, as a Redis one would. WordPress still
// loads its own cache, since this defines none of its functions.

declare(strict_types=1);

const OBJECT_STORE = __DIR__ . '/cache/objects/posts';

add_action('muplugins_loaded', function (): void {
    wp_cache_set_multiple(is_file(OBJECT_STORE) ? unserialize(file_get_contents(OBJECT_STORE)) : [], 'posts');
});
add_action('shutdown', function (): void {
    wp_mkdir_p(dirname(OBJECT_STORE));
    file_put_contents(OBJECT_STORE, serialize($GLOBALS['wp_object_cache']->cache['posts'] ?? []));
});
