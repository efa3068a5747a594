<?php
// Written by forkpress, and replaced when it is upgraded. The branch's wp-config.php loads this
// first, which keeps all PHP that runs here away from the live site and the outside world.

declare(strict_types=1);

namespace Forkpress;

// A preview has started the sandbox already, from the server's copy of these files.
if (!function_exists('Forkpress\isolate')) {
    require __DIR__ . '/sandbox.php';
    revalidate_code();
    revalidate_loaded_code(__DIR__);
    isolate(new Branch(__DIR__));
}
