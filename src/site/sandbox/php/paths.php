<?php
// Keeps the database, the code and the uploads in the branch, whatever the site's settings say.

declare(strict_types=1);

namespace Forkpress;

function pin_paths(Branch $branch): void
{
    $database = $branch->path('database');
    $vital = [
        'DB_PATH' => $database,
        'FQDB' => $database,
        'WP_CONTENT_DIR' => $branch->path('content'),
    ];
    foreach ($vital as $name => $path) {
        if (defined($name) && realpath(constant($name)) !== realpath($path)) {
            refuse("$name was defined before wp-config.php, and leads out of this branch. Define it in wp-config.php.");
        }
    }
    pin($vital + [
        'ABSPATH' => $branch->path('wordpress') . '/',
        'FQDBDIR' => dirname($database) . '/',
        'DB_DIR' => dirname($database) . '/',
        'DB_FILE' => basename($database),
        'WP_PLUGIN_DIR' => $branch->path('plugins'),
        'WPMU_PLUGIN_DIR' => $branch->path('must_use'),
    ] + array_map([$branch, 'below'], $branch->settings['constants']));
}

/** Puts the branch's folders in the place of the live site's. */
final class Relocation
{
    /** @var array<string, string> */
    private array $folders = [];
    private string $pattern;

    public function __construct(Branch $branch)
    {
        // The branch may lie inside an original, and then must not move again.
        foreach ([$branch->root => ''] + $branch->settings['originals'] as $original => $relative) {
            [$from, $to] = [rtrim($original, '/'), $branch->below($relative)];
            $this->folders[$from] = $to;
            $this->folders[str_replace('/', '\/', $from)] = str_replace('/', '\/', $to);
        }
        unset($this->folders['']);
        uksort($this->folders, fn (string $a, string $b): int => strlen($b) <=> strlen($a));
        $names = array_map(fn (string $name): string => preg_quote($name, '~'), array_keys($this->folders));
        // Neither the path of a URL, nor the start of a longer name.
        $this->pattern = '~(?<![\w.-])(?<!:/)(?:' . implode('|', $names) . ')(?![\w-]|\.\w)~';
    }

    public function text(string $text): string
    {
        return preg_replace_callback($this->pattern, fn (array $match): string => $this->folders[$match[0]], $text) ?? $text;
    }

    /**
     * @param mixed $value
     * @return mixed
     */
    public function value($value)
    {
        if (!is_string($value) && !is_array($value) && !is_object($value)) {
            return $value;
        }
        $old = serialize($value);
        $new = preg_match($this->pattern, $old) ? $this->serialized($old) : $old;
        return $new === $old ? $value : unserialize($new);
    }

    /** Puts right the byte counts of serialized data, however deep it nests. */
    private function serialized(string $text): string
    {
        [$done, $at] = ['', 0];
        $counted = '/\b(s:|C:\d+:"[^"]+":)(\d{1,10})(:["{])/';
        while (preg_match($counted, $text, $match, PREG_OFFSET_CAPTURE, $at)) {
            [[$head, $start], [$kind], [$length], [$opening]] = $match;
            $inside = $start + strlen($head);
            $done .= $this->text(substr($text, $at, $start - $at));
            if (in_array(substr($text, $inside + (int) $length, 1), ['"', '}'], true)) {
                $string = $this->serialized(substr($text, $inside, (int) $length));
                [$done, $at] = [$done . $kind . strlen($string) . $opening . $string, $inside + (int) $length];
            } else {
                [$done, $at] = [$done . $head, $inside];
            }
        }
        return $done . $this->text(substr($text, $at));
    }
}

/** The rows stay as they are, so that this shows in no diff. */
function relocate_options(Branch $branch): void
{
    $relocate = [new Relocation($branch), 'value'];
    $watched = [];
    // WordPress has no filter for every option's value, but it announces each before it reads it.
    $watch = function (string $filter) use ($relocate, &$watched): void {
        if (!isset($watched[$filter])) {
            $watched[$filter] = true;
            hook($filter, $relocate, FIRST);
        }
    };
    foreach (['option', 'site_option'] as $kind) {
        hook("pre_$kind", function ($value, $name) use ($kind, $watch) {
            $watch("{$kind}_$name");
            return $value;
        }, FIRST, 2);
    }
    hook('ms_loaded', function () use ($watch): void {
        // `pre_site_option` is new in 6.9.
        if (version_compare($GLOBALS['wp_version'], '6.9', '<')) {
            hook('all', fn (string $name) => strpos($name, 'pre_site_option_') === 0 ? $watch(substr($name, 4)) : null);
        }
    });
}

function relocate_uploads(Branch $branch): void
{
    $relocation = new Relocation($branch);
    $confine = function (array $uploads) use ($branch, $relocation): array {
        [$old, $path] = [(string) $uploads['basedir'], (string) $uploads['path']];
        $new = $relocation->text(without_dots($old));
        if (strpos("$new/", "$branch->root/") !== 0) {
            $site = is_multisite() && preg_match('~(/sites)?/' . get_current_blog_id() . '$~', $old, $match) ? $match[0] : '';
            $new = $branch->path('uploads') . $site;
        }
        $below = $old !== '' && strpos($path, $old) === 0 ? substr($path, strlen($old)) : $uploads['subdir'];
        return ['basedir' => $new, 'path' => $new . $below] + $uploads;
    };
    // Plugins build on what they are given, and may also put a folder of their own in its place.
    hook('upload_dir', $confine, FIRST);
    hook('upload_dir', $confine, LAST);
    // Old attachments have absolute paths.
    hook('get_attached_file', [$relocation, 'value']);
    hook('wp_delete_file', [$relocation, 'value']);
}

function without_dots(string $path): string
{
    do {
        $path = preg_replace('~/\.(?=/|$)|/(?!\.\.?/)[^/]+/\.\.(?=/|$)~', '', $path, 1, $count);
    } while ($count > 0);
    return $path;
}
