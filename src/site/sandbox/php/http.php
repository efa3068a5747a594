<?php
// Outgoing HTTP reaches only the branch itself, wordpress.org and the hosts that the project allows.

declare(strict_types=1);

namespace Forkpress {
    // No such kind of proxy exists, so libcurl gives up without a connection, and quotes this.
    const DEAD_PROXY = 'blocked-by-forkpress://sandbox.invalid';
    const LARGEST_LOG = 1 << 20;

    function guard_http(Branch $branch): void
    {
        hook('pre_http_request', function ($answer, array $request, $url) use ($branch) {
            $url = to_preview($branch, (string) $url);
            return $answer !== false || is_allowed($branch, $url)
                ? $answer
                : new \WP_Error('http_request_not_executed', block($branch, $url));
        }, LAST, 3);

        $proxies = divert_curl($branch);
        $scheme = 'http';
        // This runs again for each redirect.
        hook('requests-requests.before_request', function (&$url) use ($branch, &$scheme): void {
            $url = to_preview($branch, (string) $url);
            $scheme = parse_url($url, PHP_URL_SCHEME);
            if (!is_allowed($branch, $url)) {
                throw new \WpOrg\Requests\Exception(block($branch, $url), 'forkpress.blocked');
            }
        });
        hook('requests-curl.before_request', function ($handle) use ($proxies, &$scheme): void {
            curl_setopt($handle, CURLOPT_PROXY, $proxies["{$scheme}_proxy"] ?? $proxies['all_proxy'] ?? '');
            curl_setopt($handle, CURLOPT_NOPROXY, $proxies['no_proxy'] ?? '');
        }, FIRST);
    }

    /**
     * Stops plugins that use curl themselves, and the programs that they start.
     *
     * @return array<string, string> The machine's own proxy variables.
     */
    function divert_curl(Branch $branch): array
    {
        if (!function_exists('putenv')) {
            if (function_exists('curl_init')) {
                refuse('this branch needs putenv to block outgoing calls. Take it out of disable_functions.');
            }
            return [];
        }
        // libcurl cannot make an exception for one port of a host.
        $open = preg_grep('/:\d+$/', allowed_hosts($branch), PREG_GREP_INVERT);
        $values = array_fill_keys(['http_proxy', 'https_proxy', 'ftp_proxy', 'all_proxy'], DEAD_PROXY);
        $own = [];
        foreach ($values + ['no_proxy' => implode(',', $open)] as $name => $value) {
            $own[$name] = getenv($name, true) ?: getenv(strtoupper($name), true);
            putenv("$name=$value");
            putenv(strtoupper($name) . "=$value");
        }
        // WP-CLI starts itself again for some commands.
        return in_array(DEAD_PROXY, $own, true) ? [] : array_filter($own);
    }

    /** @return string[] Each is HOST or HOST:PORT, and covers its subdomains. */
    function allowed_hosts(Branch $branch): array
    {
        $hosts = ['wordpress.org', $branch->settings['branch'] . '.wp.localhost', ...$branch->settings['allow_hosts']];
        return array_map(fn (string $host): string => ltrim(strtolower($host), '*.'), $hosts);
    }

    /** In a preview, WordPress has the live site's address, and means itself by it. */
    function to_preview(Branch $branch, string $url): string
    {
        $origin = preg_match('~^https?://[^/?#]+~i', $url, $match) ? strtolower($match[0]) : '';
        return isset($branch->previews[$origin]) ? $branch->previews[$origin] . substr($url, strlen($origin)) : $url;
    }

    /** @return array{string, int}|null The host and the port, unless two parsers could disagree on them. */
    function destination(string $url): ?array
    {
        $pattern = '~^(https?)://(?:[\w.%+:=\~-]*@)?([\w.-]+|\[[\da-f:]+\])(?::(\d+))?(?:[/?#]|$)~iD';
        return preg_match($pattern, $url, $match)
            ? [strtolower($match[2]), (int) ($match[3] ?? (strlen($match[1]) === 5 ? 443 : 80))]
            : null;
    }

    function is_allowed(Branch $branch, string $url): bool
    {
        $destination = destination($url);
        if ($destination === null) {
            return false;
        }
        [$host, $port] = $destination;
        foreach (allowed_hosts($branch) as $allowed) {
            if (preg_match('/(^|\.)' . preg_quote($allowed, '/') . '(:\d+)?$/', "$host:$port")) {
                return true;
            }
        }
        return $branch->previews === []
            ? is_this_server($branch, $host, $port)
            : in_array($destination, array_map('Forkpress\destination', $branch->previews), true);
    }

    /**
     * Whether a call would arrive where this request did. The Host header alone does not say so: a
     * browser can be pointed at a branch under the live site's name.
     */
    function is_this_server(Branch $branch, string $host, int $port): bool
    {
        return PHP_SAPI !== 'cli'
            && $host === strtolower(preg_replace('/:\d+$/', '', $_SERVER['HTTP_HOST'] ?? ''))
            && $port === (int) ($_SERVER['SERVER_PORT'] ?? 0)
            && strpos(realpath($_SERVER['DOCUMENT_ROOT'] ?? '/') . '/', "$branch->root/") === 0
            && gethostbyname($host) === ($_SERVER['SERVER_ADDR'] ?? $_SERVER['SERVER_NAME'] ?? '');
    }

    /** Logs a call, and returns what to tell its caller. A URL's path and query often hold a key. */
    function block(Branch $branch, string $url): string
    {
        $destination = implode(':', destination($url) ?? ['an unusual address']);
        $files = array_column(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS), 'file');
        $callers = array_filter($files, fn (string $file): bool => strpos($file, $branch->path('content') . '/') === 0);
        $caller = $callers === [] ? '' : ' from ' . substr(reset($callers), strlen("$branch->root/"));
        $log = "$branch->folder/blocked.log";
        quietly(fn (): bool => filesize($log) > LARGEST_LOG && rename($log, "$log.old"));
        $branch->append('blocked.log', gmdate('Y-m-d\TH:i:s\Z ') . $destination . addcslashes($caller, "\0..\37") . "\n");
        return "forkpress blocked a call to $destination from this branch. To allow it, add the host to sandbox.allow_hosts.";
    }
}

// Plugins may use WordPress's HTTP library without its hooks. Without curl, it connects by this.
namespace WpOrg\Requests\Transport {
    /**
     * @param mixed ...$options
     * @return resource|false
     */
    function stream_socket_client(string $address, ?int &$code, ?string &$reason, ...$options)
    {
        $branch = \Forkpress\Branch::$current;
        $url = preg_replace('~^\w+~', 'http', $address);
        $is_proxy = defined('WP_PROXY_HOST') && parse_url($url, PHP_URL_HOST) === WP_PROXY_HOST;
        if ($branch !== null && !$is_proxy && !\Forkpress\is_allowed($branch, $url)) {
            throw new \WpOrg\Requests\Exception(\Forkpress\block($branch, $url), 'forkpress.blocked');
        }
        return \stream_socket_client($address, $code, $reason, ...$options);
    }
}
