<?php
// Written by `forkpress serve` at each start. Runs one of a site's scripts as a preview. The
// settings exist only in this request, so none of them can end up in the site's files.

namespace Forkpress {
    const FIRST = PHP_INT_MIN;
    const LAST = PHP_INT_MAX;

    // WordPress adopts the hooks that it finds in this array when it starts.
    function hook(string $name, callable $callback, int $priority = LAST): void
    {
        $GLOBALS['wp_filter'][$name][$priority][] = ['function' => $callback, 'accepted_args' => 1];
    }

    // The first definition of a constant holds, so these overrule wp-config.php.
    function pin(array $constants): void
    {
        foreach ($constants as $name => $value) {
            define($name, $value);
        }
        set_error_handler(
            fn ($level, $text) => preg_match('/^Constant (\w+) already defined/', $text, $match)
                && array_key_exists($match[1], $constants)
        );
    }

    // The addresses that the database has for the site, by option, once WordPress has read them.
    function stored_urls(): \ArrayObject
    {
        $urls = new \ArrayObject();
        foreach (['home', 'siteurl'] as $name) {
            hook("option_$name", function ($url) use ($urls, $name) {
                if (is_string($url) && $url !== '') {
                    $urls[$name] = rtrim($url, '/');
                }
                return $url;
            }, FIRST);
        }
        return $urls;
    }

    function keep_redirects_here(string $origin, \ArrayObject $urls): void
    {
        header_register_callback(function () use ($urls, $origin) {
            $bare = fn ($url) => preg_quote(preg_replace('~^https?://(www\.)?~i', '', $url), '~');
            $homes = implode('|', array_map($bare, (array) $urls));
            foreach ($homes ? preg_grep('/^location:/i', headers_list()) : [] as $line) {
                $pattern = "~^location:\\s*(https?:)?//(www\\.)?($homes)(?=[/?#]|$)~i";
                header(preg_replace($pattern, "Location: $origin", $line), true, http_response_code());
            }
        });
    }

    // Like strtr, but puts right the byte counts of serialized data, however deep it nests.
    function replace_in(string $text, array $pairs): string
    {
        [$done, $at] = ['', 0];
        $counted = '/\b(s:|C:\d+:"[^"]+":)(\d{1,10})(:["{])/';
        while (preg_match($counted, $text, $match, PREG_OFFSET_CAPTURE, $at)) {
            [[$head, $start], [$kind], [$length], [$opening]] = $match;
            $inside = $start + strlen($head);
            $done .= strtr(substr($text, $at, $start - $at), $pairs);
            if (in_array(substr($text, $inside + $length, 1), ['"', '}'], true)) {
                $string = replace_in(substr($text, $inside, $length), $pairs);
                [$done, $at] = [$done . $kind . strlen($string) . $opening . $string, $inside + $length];
            } else {
                [$done, $at] = [$done . $head, $inside];
            }
        }
        // Counts inside JSON are of bytes that are escaped here.
        $rest = substr($text, $at);
        return $done . (preg_match('/\bs:\d+:\\\\+"/', $rest) ? $rest : strtr($rest, $pairs));
    }

    // A merge maps a branch's address to main's. What is written to main itself meets no merge.
    function store_mains_address(string $origin, \ArrayObject $urls): void
    {
        hook('query', function ($sql) use ($origin, $urls) {
            $host = parse_url($origin, PHP_URL_HOST);
            if (strpos($sql, $host) === false || !preg_match('/^\s*(INSERT|UPDATE|REPLACE)\b/i', $sql)) {
                return $sql;
            }
            $pairs = [];
            $in_json = fn ($url) => str_replace('/', '\/', $url);
            foreach (['strval', 'urlencode', $in_json] as $spell) {
                $pairs[$spell($origin)] = $spell($urls['home'] ?? $origin);
            }
            $rewrite = function ($match) use ($pairs) {
                $escapes = ["''" => "'", "\\'" => "'", '\"' => '"', '\\\\' => '\\', '\0' => "\0", '\n' => "\n", '\r' => "\r", '\Z' => "\x1a"];
                $value = strtr($match[1] ?? '', $escapes);
                $new = replace_in($value, $pairs);
                return $new === $value ? $match[0] : "'" . addslashes($new) . "'";
            };
            $literal = '/\'((?:[^\'\\\\]++|\\\\.|\'\')*+)\'|"(?:[^"\\\\]++|\\\\.)*+"/s';
            return preg_replace_callback($literal, $rewrite, $sql) ?? $sql;
        });
    }

    function prepare(string $origin, string $root, string $database): void
    {
        $content = is_dir("$root/wp-content")
            ? ['WP_CONTENT_DIR' => "$root/wp-content", 'WP_CONTENT_URL' => "$origin/wp-content"]
            : [];
        pin($content + [
            'WP_HOME' => $origin,
            'WP_SITEURL' => $origin,
            'COOKIE_DOMAIN' => '',
            'FORCE_SSL_ADMIN' => isset($_SERVER['HTTPS']),
            // A wp-config.php that names main's database must not lead a branch there.
            'FQDBDIR' => dirname($database) . '/',
            'FQDB' => $database,
            'DISABLE_WP_CRON' => true,
            'ALTERNATE_WP_CRON' => false,
            'AUTOMATIC_UPDATER_DISABLED' => true,
            'WP_CACHE' => false,
        ]);
        $urls = stored_urls();
        keep_redirects_here($origin, $urls);
        if ($_SERVER['FORKPRESS_BRANCH'] === 'main') {
            store_mains_address($origin, $urls);
        }
        hook('enable_loading_object_cache_dropin', fn () => false);
        hook('pre_get_ready_cron_jobs', fn () => []);
        hook('action_scheduler_allow_async_request_runner', fn () => false);
        hook('got_url_rewrite', fn () => true);
        hook('flush_rewrite_rules_hard', fn () => false);
        // A network finds its sites by host name, and would send the visitor to the live one.
        foreach (['ms_network_not_found', 'ms_site_not_found'] as $name) {
            hook($name, function () {
                http_response_code(501);
                exit("forkpress cannot preview a multisite network.\n");
            }, FIRST);
        }
    }
}

namespace {
    // WordPress and its mail plugins define this only if no one has.
    function wp_mail()
    {
        return true;
    }

    if (!extension_loaded('pdo_sqlite')) {
        http_response_code(503);
        exit("Previews need PHP's SQLite extension (Debian: `apt install php-sqlite3`).\n");
    }
    Forkpress\prepare($_SERVER['FORKPRESS_ORIGIN'], $_SERVER['DOCUMENT_ROOT'], $_SERVER['FORKPRESS_DATABASE']);
    $_SERVER['SCRIPT_FILENAME'] = $_SERVER['FORKPRESS_SCRIPT'];
    $_SERVER['PATH_INFO'] = $_SERVER['FORKPRESS_PATH_INFO'];
    $_SERVER['PHP_SELF'] = $_SERVER['SCRIPT_NAME'] . $_SERVER['PATH_INFO'];
    chdir(dirname($_SERVER['SCRIPT_FILENAME']));
    require $_SERVER['SCRIPT_FILENAME'];
}
