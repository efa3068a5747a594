<?php
// What forkpress has noted about a branch, and the files that its sandbox keeps.

declare(strict_types=1);

namespace Forkpress;

final class Branch
{
    /** For code that PHP calls with no way to pass it. */
    public static ?self $current = null;

    /** The sandbox's own folder. */
    public string $folder;
    public string $root;
    /** @var array<string, mixed> The content of settings.json. */
    public array $settings;
    /** @var array<string, string> In a preview: from each origin of the live site to the preview's. */
    public array $previews = [];

    public function __construct(string $folder)
    {
        $file = "$folder/settings.json";
        $settings = json_decode((string) quietly(fn () => file_get_contents($file)), true);
        if (!isset($settings['branch'], $settings['database'])) {
            refuse("cannot read $file, so this branch cannot be kept from the live site. Run `forkpress doctor`.");
        }
        $this->folder = $folder;
        $this->root = dirname($folder);
        $this->settings = $settings + ['constants' => [], 'originals' => [], 'allow_hosts' => []];
    }

    public function below(string $relative): string
    {
        return $relative === '' ? $this->root : "$this->root/$relative";
    }

    /** The absolute path that a setting names. */
    public function path(string $setting): string
    {
        return $this->below($this->settings[$setting]);
    }

    /** Adds to a file in the sandbox's folder. */
    public function append(string $name, string $text): bool
    {
        return quietly(function () use ($name, $text): bool {
            $file = "$this->folder/$name";
            $made = is_dir(dirname($file)) || !mkdir(dirname($file)) ? [] : [dirname($file)];
            $made = is_file($file) ? $made : [...$made, $file];
            $is_written = file_put_contents($file, $text, FILE_APPEND | LOCK_EX) !== false;
            // What WP-CLI makes as root must stay writable for the web server.
            foreach ($made as $path) {
                lchown($path, (int) fileowner($this->folder));
                lchgrp($path, (int) filegroup($this->folder));
            }
            return $is_written;
        });
    }
}
