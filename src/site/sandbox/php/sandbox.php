<?php
// The parts of a sandbox.

declare(strict_types=1);

namespace Forkpress;

require __DIR__ . '/early.php';
require __DIR__ . '/branch.php';
require __DIR__ . '/paths.php';
require __DIR__ . '/bands.php';
require __DIR__ . '/caches.php';
require __DIR__ . '/mail.php';
require __DIR__ . '/http.php';
require __DIR__ . '/streams.php';
require __DIR__ . '/shop.php';

function isolate(Branch $branch): void
{
    Branch::$current = $branch;
    pin_paths($branch);
    leave_server($branch);
    relocate_options($branch);
    relocate_uploads($branch);
    leave_shared_caches();
    revalidate_patterns();
    stop_background_work();
    use_spare_bands();
    allow_checkout();
    restock_deleted_tests();
    keep_mail($branch->path('must_use'));
    guard_http($branch);
    GuardedStream::install();
}

/** On the copy of a MySQL site, whatever connects by these constants finds the copy's own database, or none. */
function leave_server(Branch $branch): void
{
    $login = $branch->settings['login'] ?? null;
    if ($login !== null) {
        pin(['MYSQL_CLIENT_FLAGS' => (int) $login['MYSQL_CLIENT_FLAGS']] + $login);
    } elseif (isset($branch->settings['collation'])) {
        pin([
            'DB_HOST' => 'localhost:/dev/null/a-branch-runs-on-sqlite',
            'DB_USER' => 'branch',
            'DB_PASSWORD' => '',
            'DB_COLLATE' => strpos($branch->settings['collation'], 'utf8mb4') === 0 ? $branch->settings['collation'] : '',
            'DB_ENGINE' => 'sqlite',
            'DATABASE_TYPE' => 'sqlite',
        ]);
    }
}

function stop_background_work(): void
{
    pin(['DISABLE_WP_CRON' => true, 'ALTERNATE_WP_CRON' => false, 'AUTOMATIC_UPDATER_DISABLED' => true]);
    // A system's cron job may call wp-cron.php, whatever the constants say.
    hook('pre_get_ready_cron_jobs', fn (): array => []);
    hook('action_scheduler_allow_async_request_runner', fn (): bool => false);
    hook('automatic_updater_disabled', fn (): bool => true);
}
