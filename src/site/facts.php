<?php
// Evaluates a site's config, and stops before WordPress starts. Only paths and what is asked
// for by name are reported, so no other password or key leaves this process.

namespace Forkpress\Facts {
    use Forkpress\Frame;

    const VARIABLE = '/(?:\b(?:get)?env\w*\s*\(|\$_(?:ENV|SERVER)\s*\[)\s*[\'"](\w+)[\'"]/';
    const DATA_FILE = '/[\'"]([^\'"\s]*\.(?:env|ini|json|ya?ml|conf|txt))[\'"]/';

    // The variables that the config's own files name, and the data files that they may read.
    function named_in(array $files): array
    {
        [$variables, $data] = [[], []];
        foreach (preg_grep('~/vendor/~', $files, PREG_GREP_INVERT) as $file) {
            $code = php_strip_whitespace($file);
            preg_match_all(VARIABLE, $code, $found);
            array_push($variables, ...$found[1]);
            preg_match_all(DATA_FILE, $code, $found);
            foreach ($found[1] as $name) {
                $places = [$name, dirname($file) . "/$name", dirname($file, 2) . "/$name"];
                array_push($data, ...array_filter(array_map('realpath', $places), 'is_file'));
            }
        }
        return [array_unique($variables), array_unique($data)];
    }

    function collect(array $input): array
    {
        $files = array_filter(get_included_files(), fn ($file) => basename($file) !== 'wp-settings.php');
        [$variables, $data] = named_in($files);
        $is_unset = fn ($name) => getenv($name) === false && !isset($_ENV[$name]) && !isset($_SERVER[$name]);
        $constants = [];
        foreach (get_defined_constants(true)['user'] as $name => $value) {
            $is_path = is_string($value) && preg_match('~^/[^/]+/~', $value) && is_dir(dirname($value));
            if ($is_path || in_array($name, $input['constants'], true) && is_scalar($value)) {
                $constants[$name] = (string) $value;
            }
        }
        foreach (array_filter($input['constants'], 'ini_get') as $name) {
            $constants[$name] = ini_get($name);
        }
        return [
            'constants' => (object) $constants,
            'prefix' => (string) ($GLOBALS['table_prefix'] ?? 'wp_'),
            'files' => array_values($files),
            'data' => array_values($data),
            'unset' => array_values(array_filter($variables, $is_unset)),
        ];
    }

    function prepare(array $input): void
    {
        Frame\request('GET', "http://{$input['host']}/");
        $_SERVER['DOCUMENT_ROOT'] = $input['docroot'];
        foreach ($input['pretend'] as $name => $value) {
            putenv("$name=$value");
            $_ENV[$name] = $_SERVER[$name] = $value;
        }
        chdir($input['wordpress']);
        define('ABSPATH', $input['wordpress'] . '/');
        // The first thing that wp-settings.php does is to define this, and then to load a file from it.
        define('WPINC', '.forkpress-stops-here');
        $stop = function () use ($input): void {
            if (preg_grep('~/wp-settings\.php$~', get_included_files())) {
                error_clear_last();
                Frame\answer(collect($input));
                Frame\report();
                exit;
            }
        };
        set_error_handler($stop, E_WARNING | E_NOTICE);
        // A config may put its own handlers in the place of these.
        set_exception_handler(function (\Throwable $error) use ($stop): void {
            $stop();
            Frame\fail("{$error->getMessage()} in {$error->getFile()}:{$error->getLine()}");
        });
        error_reporting(E_ERROR | E_PARSE);
    }
}

namespace {
    Forkpress\Facts\prepare(Forkpress\Frame\input());
    require Forkpress\Frame\input()['config'];
    Forkpress\Frame\fail('it never loads wp-settings.php');
}
