<?php
/**
 * Visits a site over HTTP, logs in, and opens its screens and editors without saving anything.
 *
 *   php browse.php URL [PLUGINS-SCREEN...]
 *
 * With plugins' screens, any may redirect, as plugins make them do after they were activated.
 */

$address = $argv[1];
$cookies = array( 'wordpress_test_cookie' => 'WP%20Cookie%20check' );

function visit( string $path, array $form = array(), string $nonce = '' ): string {
	global $address, $cookies, $argv;
	$headers = array( 'Cookie: ' . urldecode( http_build_query( $cookies, '', '; ' ) ), 'Content-Type: application/x-www-form-urlencoded' );
	$options = array(
		'method'          => $form ? 'POST' : 'GET',
		'content'         => http_build_query( $form ),
		'header'          => array_merge( $headers, $nonce ? array( "X-WP-Nonce: $nonce" ) : array() ),
		'follow_location' => 0,
		'ignore_errors'   => true,
	);
	$body    = file_get_contents( $address . $path, false, stream_context_create( array( 'http' => $options ) ) );
	if ( ! preg_match( $form || isset( $argv[2] ) ? '/ (200|30[12]) /' : '/ 200 /', $http_response_header[0] ) ) {
		throw new Exception( "$path: " . implode( "\n", $http_response_header ) );
	}
	foreach ( $http_response_header as $header ) {
		if ( preg_match( '/^Set-Cookie: ([^=]+)=([^;]*)/i', $header, $cookie ) ) {
			$cookies[ $cookie[1] ] = $cookie[2];
		}
	}
	return $body;
}

array_map( 'visit', array( '/', '/hello-world/', '/feed/', '/?s=hello', '/wp-login.php' ) );
visit( '/wp-login.php', array( 'log' => 'admin', 'pwd' => 'password' ) );
$screens = array(
	'index.php',
	'edit.php',
	'post.php?post=1&action=edit',
	'post-new.php',
	'post-new.php?post_type=page',
	'site-editor.php',
	'customize.php',
	'upload.php',
	'edit-comments.php',
	'themes.php',
	'plugins.php',
	'users.php',
	'profile.php',
	'options-general.php',
	'options-permalink.php',
	'options-privacy.php',
	'site-health.php',
);
foreach ( $screens as $screen ) {
	visit( "/wp-admin/$screen" );
}
array_map( 'visit', array_slice( $argv, 2 ) );
// What the editors' scripts ask for.
$nonce = visit( '/wp-admin/admin-ajax.php?action=rest-nonce' );
foreach ( array( 'wp-block-editor/v1/navigation-fallback', 'wp/v2/themes&status=active', 'wp/v2/templates' ) as $route ) {
	visit( "/?rest_route=/$route", array(), $nonce );
}
visit( '/wp-cron.php' );
