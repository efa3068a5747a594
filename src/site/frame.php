<?php
// Comes before each script that forkpress runs in a site. However PHP ends, the last thing that
// it prints is the script's answer, or the fatal error that stopped it.

namespace Forkpress\Frame {
    const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR | E_RECOVERABLE_ERROR;

    function input(): array
    {
        return json_decode(hex2bin('INPUT_IN_HEX'), true);
    }

    // The last answer or failure that was given counts.
    function answer(array $answer): void
    {
        $GLOBALS['forkpress_frame']['answer'] = (object) $answer;
    }

    function fail(string $why): void
    {
        $GLOBALS['forkpress_frame']['fatal'] = $why;
        exit;
    }

    // WordPress adopts the hooks that it finds in this array when it starts.
    function hook(string $name, callable $callback): void
    {
        $GLOBALS['wp_filter'][$name][PHP_INT_MAX][] = ['function' => $callback, 'accepted_args' => 1];
    }

    // Lets the site's code believe that a browser asked for `$url`.
    function request(string $method, string $url): void
    {
        $parts = parse_url($url) + ['scheme' => 'http', 'host' => 'localhost', 'path' => '/'];
        $is_secure = $parts['scheme'] === 'https';
        $_SERVER = [
            'REQUEST_METHOD' => $method,
            'REQUEST_URI' => $parts['path'],
            'HTTP_HOST' => $parts['host'] . (isset($parts['port']) ? ":{$parts['port']}" : ''),
            'SERVER_NAME' => $parts['host'],
            'SERVER_PORT' => (string) ($parts['port'] ?? ($is_secure ? 443 : 80)),
            'SERVER_PROTOCOL' => 'HTTP/1.1',
            'REMOTE_ADDR' => '127.0.0.1',
        ] + ($is_secure ? ['HTTPS' => 'on'] : []) + $_SERVER;
    }

    // Turns WordPress's own error pages into failures. Other stops, such as a "coming soon" page, are none.
    function fail_on_error_pages(): void
    {
        hook('wp_fatal_error_handler_enabled', fn () => false);
        hook('enable_maintenance_mode', fn () => false);
        hook('wp_die_handler', fn () => function ($message, $title = '', $arguments = []): void {
            $text = is_object($message) ? $message->get_error_message() : (string) $message;
            if ((((array) $arguments)['response'] ?? 500) === 500) {
                fail(trim(strip_tags(str_replace('><', '> <', $text))));
            }
            exit;
        });
    }

    function report(): void
    {
        if (isset($GLOBALS['forkpress_frame']['is_reported'])) {
            return;
        }
        $GLOBALS['forkpress_frame']['is_reported'] = true;
        $error = error_get_last();
        if ($error && $error['type'] & FATAL) {
            $message = explode("\nStack trace:", $error['message'])[0];
            $place = strpos($message, $error['file']) === false ? " in {$error['file']}:{$error['line']}" : '';
            $GLOBALS['forkpress_frame']['fatal'] = $message . $place;
        }
        while (ob_get_level() > 0 && ob_end_flush()) {
            continue;
        }
        echo "\n--forkpress-answer--\n", json_encode($GLOBALS['forkpress_frame'], JSON_INVALID_UTF8_SUBSTITUTE), "\n";
    }

    // After a fatal error the report comes at once. Otherwise it waits for the site's own last words.
    register_shutdown_function(function (): void {
        $is_over = isset($GLOBALS['forkpress_frame']['fatal']) || (error_get_last()['type'] ?? 0) & FATAL;
        $is_over ? report() : register_shutdown_function(__NAMESPACE__ . '\report');
    });
}
