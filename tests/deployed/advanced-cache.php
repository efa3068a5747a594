<?php
// A small page cache. Like the real ones, it names the site's folder in full.

( function () {
	if ( 'GET' !== ( $_SERVER['REQUEST_METHOD'] ?? '' ) || $_COOKIE || $_GET ) {
		return;
	}
	$file = 'CONTENT_FOLDER/cache/pages/' . md5( $_SERVER['HTTP_HOST'] . $_SERVER['REQUEST_URI'] ) . '.html';
	if ( is_file( $file ) ) {
		exit( file_get_contents( $file ) . '<!-- cached -->' );
	}
	ob_start(
		function ( $page ) use ( $file ) {
			$draft = $file . getmypid();
			if ( 200 === http_response_code() && $page && file_put_contents( $draft, $page ) && is_file( $draft ) ) {
				rename( $draft, $file );
			}
			return $page;
		}
	);
} )();
