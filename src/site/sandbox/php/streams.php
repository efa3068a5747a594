<?php
// Stands in for PHP's own http:// and ftp:// streams, which file_get_contents and the like use.

declare(strict_types=1);

namespace Forkpress;

final class GuardedStream
{
    private const SCHEMES = ['http', 'https', 'ftp', 'ftps'];

    /** @var resource|null Set by PHP. */
    public $context;
    /** @var resource */
    private $stream;

    public static function install(): void
    {
        foreach (array_intersect(self::SCHEMES, stream_get_wrappers()) as $scheme) {
            stream_wrapper_unregister($scheme);
            stream_wrapper_register($scheme, self::class, STREAM_IS_URL);
        }
    }

    /** Follows redirects itself, so that each is checked. */
    public function stream_open(string $url, string $mode): bool
    {
        $options = stream_context_get_options($this->context ?? stream_context_get_default());
        $follows = (bool) ($options['http']['follow_location'] ?? true);
        $options['http']['follow_location'] = 0;
        for ($left = max(1, (int) ($options['http']['max_redirects'] ?? 20)); $left > 0; $left--) {
            $url = to_preview(Branch::$current, $url);
            if (!is_allowed(Branch::$current, $url)) {
                block(Branch::$current, $url);
                return false;
            }
            $stream = self::open_natively($url, $mode, $options);
            if ($stream === false) {
                return false;
            }
            $head = implode("\n", stream_get_meta_data($stream)['wrapper_data']);
            if (!$follows || !preg_match('~^HTTP/\S+ (30[12378]).*\nlocation: *(\S+)~is', $head, $redirect)) {
                $this->stream = $stream;
                return true;
            }
            $next = self::resolve($redirect[2], $url);
            if ($redirect[1] < 307) {
                unset($options['http']['method'], $options['http']['content']);
            }
            if (destination($next) !== destination($url)) {
                unset($options['http']['header']);
            }
            $url = $next;
        }
        return false;
    }

    /**
     * @param array<string, array<string, mixed>> $options
     * @return resource|false
     */
    private static function open_natively(string $url, string $mode, array $options)
    {
        stream_wrapper_restore(strtolower(strstr($url, ':', true)));
        try {
            return quietly(fn () => fopen($url, $mode, false, stream_context_create($options)));
        } finally {
            self::install();
        }
    }

    private static function resolve(string $location, string $base): string
    {
        preg_match('~^((\w+:)//[^/?#]+)([^?#]*/)?~', $base, $parts);
        if (preg_match('~^(\w+:)?//~', $location, $start)) {
            return isset($start[1]) ? $location : $parts[2] . $location;
        }
        return $parts[1] . ($location[0] === '/' ? '' : $parts[3] ?? '/') . $location;
    }

    /** @return string|false */
    public function stream_read(int $length)
    {
        return fread($this->stream, $length);
    }

    public function stream_eof(): bool
    {
        return feof($this->stream);
    }

    public function stream_stat(): bool
    {
        return false;
    }

    public function stream_set_option(): bool
    {
        return false;
    }

    public function url_stat(): bool
    {
        return false;
    }
}
