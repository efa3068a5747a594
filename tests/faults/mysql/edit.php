<?php
// Usage: edit.php DRIVER DATABASE STATEMENT...
// Runs MySQL's statements in a branch. Only the driver records a table as a merge needs it.
require "$argv[1]/wp-includes/database/load.php";
$database = new WP_MySQL_On_SQLite("mysql-on-sqlite:path=$argv[2];dbname=wordpress");
foreach (array_slice($argv, 3) as $statement) {
    $database->query($statement);
}
