<?php
// Runs the copy of a MySQL site on SQLite, unless it has a database of its own. The copy's db.php loads this.

declare(strict_types=1);

namespace Forkpress;

if (isset(Branch::$current->settings['login'])) {
    return;
}
foreach (['DB_ENGINE', 'DATABASE_TYPE'] as $name) {
    defined($name) || define($name, 'sqlite');
}
require_once __DIR__ . '/driver/wp-includes/sqlite/db.php';
require_once __DIR__ . '/watched-database.php';

// The driver has made a connection of its own, which ends here. `unset` would cut the
// reference that WP-CLI's `global $wpdb` holds.
$GLOBALS['wpdb'] = null;
unset($GLOBALS['@pdo']);
$GLOBALS['wpdb'] = new WatchedDatabase(DB_NAME);
