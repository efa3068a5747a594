<?php
// Prints seeded cases whose every byte comes from PHP's own encoders. One case a line: its kind,
// then its values in hex, the expected result last.

const PREVIEW = 'http://127.0.0.1:8081';
const LIVE = 'https://www.example.org/site';

enum Suit { case Hearts; }

class Settings {
    public function __construct(public $open, protected $shared, private $hidden) {}
}

function choose(array $options) {
    return $options[mt_rand(0, count($options) - 1)];
}

/** A value that depends only on the state of the generator, and holds `$url` here and there. */
function value(int $depth, bool $json, string $url) {
    $kind = $depth > 0 ? mt_rand(0, 6) : 0;
    $child = fn() => value($depth - 1, $json, $url);
    $plain = [null, true, 0, -5, PHP_INT_MAX, 0.1, 1e25, -0.0, '', "\";}\\", "é😀\n\0", "<a href='$url/é?a&b'>"];
    return match ($kind) {
        1 => [$child(), $child(), $child()],
        2 => ['name' => $child(), 7 => $child(), 3 => $child(), "$url/" => $child()],
        3 => new Settings($child(), $child(), $child()),
        4 => serialize($child()),
        5 => json_encode([value($depth - 1, true, $url)], JSON_THROW_ON_ERROR),
        default => choose($json ? $plain : [...$plain, INF, -INF, NAN, "\xff\xfe$url"]),
    };
}

function emit(string $kind, string ...$values): void {
    echo $kind, ' ', implode(' ', array_map('bin2hex', $values)), "\n";
}

$flags = [
    0,
    JSON_PRETTY_PRINT,
    JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_UNICODE,
    JSON_HEX_TAG | JSON_HEX_AMP | JSON_HEX_APOS | JSON_HEX_QUOT | JSON_PRESERVE_ZERO_FRACTION,
];

for ($seed = 0; $seed < 400; $seed++) {
    ini_set('serialize_precision', $seed % 3 ? '-1' : '17');
    $json = $seed % 2 === 1;
    $style = $flags[intdiv($seed, 2) % count($flags)];
    $encode = $json ? fn($value) => json_encode($value, $style | JSON_THROW_ON_ERROR) : 'serialize';
    $make = function (int $variant, string $url = PREVIEW) use ($seed, $json) {
        mt_srand($seed * 10 + $variant);
        return value(3, $json, $url);
    };

    emit($json ? 'json' : 'php', $encode($make(0)));
    emit('url', $encode([$make(0)]), $encode([$make(0, LIVE)]));

    $map = fn($a, $b, $more) => $encode(['in' => ['a' => $make($a), 'b' => $make($b)] + $more, 'z' => $make(5)]);
    emit('merge', $map(1, 2, ['old' => 1]), $map(3, 2, []), $map(1, 4, ['old' => 1, 'new' => 2]), $map(3, 4, ['new' => 2]));

    $list = fn(...$items) => $encode(['list' => $items]);
    $kept = ['kept' => $make(1)];
    emit('merge', $list('a', $kept, 'b'), $list($kept, 'b'), $list('a', $kept, 'B', 'c'), $list($kept, 'B', 'c'));

    $text = fn($first, $last) => $encode(['text' => "$first\n<é/😀 & \"'>\n$last"]);
    emit('merge', $text('a', 'b'), $text('A/é', 'b'), $text('a', '<B>'), $text('A/é', '<B>'));
}

// A second use of one enum case is written as a reference, so the random values have none.
$card = fn(int $a, int $b) => serialize(['suit' => Suit::Hearts, 'a' => $a, 'b' => $b]);
emit('merge', $card(0, 0), $card(1, 0), $card(0, 1), $card(1, 1));

$linked = function (string $url, int $a = 0, int $b = 0) {
    $object = new Settings($url, $a, $b);
    $value = ['url' => $url, 'first' => $object, 'again' => $object];
    $value['alias'] = &$value['url'];
    return serialize($value);
};
emit('url', $linked(PREVIEW), $linked(LIVE));
emit('conflict', $linked(LIVE), $linked(LIVE, a: 1), $linked(LIVE, b: 1));

$plugins = function (string ...$names) {
    sort($names);
    return serialize($names);
};
emit('plugins', $plugins('m/m.php', 'x.php'), $plugins('m/m.php', 'x.php', 'Z/z.php', 'a/a.php'), $plugins('m/m.php', 'a-b/a.php'), $plugins('m/m.php', 'Z/z.php', 'a/a.php', 'a-b/a.php'));

echo "end\n";
