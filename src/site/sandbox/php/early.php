<?php
// Ways to steer WordPress before it has started.

declare(strict_types=1);

namespace Forkpress {
    const FIRST = PHP_INT_MIN;
    const LAST = PHP_INT_MAX;

    function hook(string $name, callable $callback, int $priority = LAST, int $arguments = 1): void
    {
        if (function_exists('add_filter')) {
            add_filter($name, $callback, $priority, $arguments);
        } else {
            // WordPress adopts the hooks that it finds in this array when it starts.
            $GLOBALS['wp_filter'][$name][$priority][] = ['function' => $callback, 'accepted_args' => $arguments];
        }
    }

    final class Pinned
    {
        /** @var array<string, true> */
        public static array $names = [];
    }

    /**
     * The first definition of a constant holds, so these overrule the site's config.
     *
     * @param array<string, mixed> $constants
     */
    function pin(array $constants): void
    {
        if (Pinned::$names === []) {
            $previous = set_error_handler(function (int $level, string $text, ...$place) use (&$previous): bool {
                if (preg_match('/^Constant (\w+) already defined/', $text, $match) && isset(Pinned::$names[$match[1]])) {
                    return true;
                }
                return $previous !== null && $previous($level, $text, ...$place) !== false;
            });
        }
        foreach ($constants as $name => $value) {
            Pinned::$names[$name] = true;
            if (!defined($name)) {
                define($name, $value);
            }
        }
    }

    /**
     * Runs work whose failure shows in its result, and must not show on the page.
     *
     * @return mixed
     */
    function quietly(callable $work)
    {
        set_error_handler(fn (): bool => true);
        try {
            return $work();
        } finally {
            restore_error_handler();
        }
    }

    /** Ends the program rather than let it run without a sandbox. */
    function refuse(string $reason): void
    {
        if (PHP_SAPI === 'cli') {
            file_put_contents('php://stderr', "forkpress: $reason\n");
        } else {
            header('Content-Type: text/plain; charset=utf-8', true, 503);
            echo "forkpress: $reason\n";
        }
        exit(1);
    }
}

// Bedrock's Config class throws if a constant exists already. PHP looks for a function in the
// caller's namespace first, so these hide the pinned ones from it.
namespace Roots\WPConfig {
    function defined(string $name): bool
    {
        return !isset(\Forkpress\Pinned::$names[$name]) && \defined($name);
    }

    /** @param mixed $value */
    function define(string $name, $value): bool
    {
        return isset(\Forkpress\Pinned::$names[$name]) || \define($name, $value);
    }
}
