<?php
// A page cache that keeps pages by their URL, and purges a post's when it is saved.

declare(strict_types=1);

function cached_page(string $url): string
{
    return __DIR__ . '/cache/pages/' . md5($url);
}

add_action('save_post', fn (int $id) => wp_delete_file(cached_page(get_permalink($id))));

if (basename($_SERVER['SCRIPT_NAME'] ?? '') === 'index.php' && $_SERVER['REQUEST_METHOD'] === 'GET' && $_COOKIE === []) {
    $page = cached_page((is_ssl() ? 'https' : 'http') . "://$_SERVER[HTTP_HOST]$_SERVER[REQUEST_URI]");
    if (is_file($page)) {
        exit(file_get_contents($page));
    }
    ob_start(function (string $html) use ($page): string {
        wp_mkdir_p(dirname($page));
        file_put_contents($page, $html);
        return $html;
    });
}
