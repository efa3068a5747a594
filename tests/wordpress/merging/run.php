<?php
/**
 * Plays one phase of every scenario in a group, inside a real WordPress.
 *
 *   php run.php SITE GROUP PHASE [CONFLICTS-JSON]
 *
 * A group is a file here that returns scenarios by name. A scenario maps phases to functions:
 * `base` before branching, `source` and `target` on the two sides, and any other to judge a merge.
 * The phase `conflicts` instead compares a merge's conflicts with those that the scenarios list.
 */

[ , $site_folder, $group_name, $phase_name ] = $argv;
$_SERVER['HTTP_HOST']   = getenv( 'SITE_HOST' ) ?: '127.0.0.1:8080';
$_SERVER['SERVER_NAME'] = '127.0.0.1';
$_SERVER['REQUEST_URI'] = getenv( 'SITE_PATH' ) ?: '/';
require "$site_folder/wp-load.php";
require ABSPATH . 'wp-admin/includes/admin.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
require __DIR__ . '/verbs.php';
require __DIR__ . '/soundness.php';

wp_set_current_user( 1 );
kses_remove_filters();
register_taxonomy( 'genre', 'post', array( 'hierarchical' => true ) );
register_sidebar( array( 'id' => 'sidebar-1' ) );

$all_scenarios = require __DIR__ . "/$group_name.php";
$steps_to_play = array_filter( array_map( fn( $scenario ) => $scenario[ $phase_name ] ?? null, $all_scenarios ) );
if ( 'conflicts' === $phase_name ) {
	$steps_to_play = array( 'the conflicts' => fn() => same_conflicts( json_decode( $argv[4], true ), array_merge( ...array_values( $steps_to_play ) ) ) );
} elseif ( ! $steps_to_play ) {
	throw new Exception( "$group_name has no phase $phase_name" );
} elseif ( ! in_array( $phase_name, array( 'base', 'source', 'target' ), true ) ) {
	$steps_to_play += soundness_checks();
}

$failure_count = 0;
foreach ( $steps_to_play as $scenario_name => $step ) {
	try {
		$step();
		same( $wpdb->last_error, '' );
	} catch ( Throwable $failure ) {
		++$failure_count;
		$lines = array_filter( $failure->getTrace(), fn( $frame ) => str_ends_with( $frame['file'] ?? '', "/$group_name.php" ) );
		fprintf( STDERR, "FAIL: %s, %s: %s (line %d): %s\n", $group_name, $phase_name, $scenario_name, reset( $lines )['line'] ?? 0, $failure->getMessage() );
	}
}
printf( "%s: %s, %s (%d steps)\n", $failure_count ? 'FAIL' : 'ok', $group_name, $phase_name, count( $steps_to_play ) );
exit( $failure_count ? 1 : 0 );
