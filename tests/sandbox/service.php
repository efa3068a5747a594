<?php
// A mock of a web service, for `php -S`. It notes each call in the file that CALLS names.

declare(strict_types=1);

file_put_contents(getenv('CALLS'), "$_SERVER[SERVER_NAME]" . parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH) . "\n", FILE_APPEND);
if (isset($_GET['to'])) {
    header("Location: $_GET[to]");
}
echo 'answered';
