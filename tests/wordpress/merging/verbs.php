<?php
/**
 * What scenarios do and ask. Things are found by name, so they hold whatever IDs a merge gives out.
 */

function same( $actual, $expected ) {
	if ( $actual !== $expected ) {
		$flags = JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE;
		throw new Exception( 'got ' . json_encode( $actual, $flags ) . ', wanted ' . json_encode( $expected, $flags ) );
	}
}

function same_set( array $actual, array $expected ) {
	sort( $actual );
	sort( $expected );
	same( $actual, $expected );
}

function contains( string $text, string ...$parts ) {
	foreach ( $parts as $part ) {
		same( str_contains( $text, $part ) ? $part : $text, $part );
	}
}

/** Each expected conflict is its type and the start of its subject. */
function same_conflicts( array $found, array $expected ) {
	$name = function ( $conflict ) use ( $expected ) {
		$line = "{$conflict['type']} {$conflict['subject']}";
		return current( array_filter( $expected, fn( $start ) => str_starts_with( $line, $start ) ) ) ?: "$line: {$conflict['reason']}";
	};
	$found = array_map( $name, $found );
	same( array( array_values( array_diff( $found, $expected ) ), count( $found ) ), array( array_values( array_diff( $expected, $found ) ), count( $expected ) ) );
}

function done( $result ) {
	if ( is_wp_error( $result ) || false === $result ) {
		throw new Exception( $result ? $result->get_error_message() : 'WordPress refused: ' . $GLOBALS['wpdb']->last_error );
	}
	return $result;
}

function paragraphs( string ...$texts ): string {
	return implode( "\n\n", array_map( fn( $text ) => "<!-- wp:paragraph -->\n<p>$text</p>\n<!-- /wp:paragraph -->", $texts ) );
}

function publish( string $title, array $fields = array() ): int {
	return done( wp_insert_post( wp_slash( $fields + array( 'post_title' => $title, 'post_status' => 'publish', 'post_content' => 'Text' ) ), true ) );
}

function titled( string $title ): array {
	global $wpdb;
	$ids = $wpdb->get_col( $wpdb->prepare( "SELECT ID FROM $wpdb->posts WHERE post_title = %s AND post_type != 'revision' ORDER BY ID", $title ) );
	return array_map( 'get_post', $ids );
}

function post( string $title ): WP_Post {
	same( array( $title => count( titled( $title ) ) ), array( $title => 1 ) );
	return titled( $title )[0];
}

function id( string $title ): int {
	return post( $title )->ID;
}

function edit( string $title, array $fields ) {
	done( wp_update_post( wp_slash( $fields + array( 'ID' => id( $title ) ) ), true ) );
}

function rewrite( string $title, string $old, string $new ) {
	edit( $title, array( 'post_content' => str_replace( $old, $new, post( $title )->post_content ) ) );
}

/** Saves as if at another time. */
function edit_at( string $time, string $title, array $fields ) {
	$clock = fn( $row ) => array( 'post_modified' => $time, 'post_modified_gmt' => $time ) + ( 'draft' === $row['post_status'] ? array( 'post_date' => $time ) : array() ) + $row;
	add_filter( 'wp_insert_post_data', $clock );
	edit( $title, $fields );
	remove_filter( 'wp_insert_post_data', $clock );
}

function meta( string $title, string $key ): array {
	return get_post_meta( id( $title ), $key );
}

function term( string $name, string $taxonomy = 'category' ): ?WP_Term {
	$terms = get_terms( array( 'taxonomy' => $taxonomy, 'name' => $name, 'hide_empty' => false ) );
	same( array( $name => count( $terms ) <= 1 ), array( $name => true ) );
	return reset( $terms ) ?: null;
}

function new_term( string $name, string $taxonomy = 'category', array $fields = array() ): int {
	return done( wp_insert_term( $name, $taxonomy, $fields ) )['term_id'];
}

function archive( array $query ): array {
	return wp_list_pluck( get_posts( $query + array( 'numberposts' => -1 ) ), 'post_title' );
}

function comment( string $title, string $text, array $fields = array() ): int {
	return done( wp_insert_comment( $fields + array( 'comment_post_ID' => id( $title ), 'comment_content' => $text, 'comment_author' => 'Visitor' ) ) );
}

function user( string $login, array $fields = array() ): int {
	return done( wp_insert_user( $fields + array( 'user_login' => $login, 'user_pass' => $login, 'user_email' => "$login@example.test" ) ) );
}

function remove_user( string $login ) {
	$id = username_exists( $login );
	done( is_multisite() ? wpmu_delete_user( $id ) : wp_delete_user( $id ) );
}

function amend_option( string $name, array $keys ) {
	update_option( $name, array_replace_recursive( get_option( $name, array() ), $keys ) );
}

/** Uploads a picture of one colour, large enough to get several sizes. */
function upload( string $title, string $file, int $colour ): int {
	$image = imagecreatetruecolor( 400, 320 );
	imagefill( $image, 0, 0, $colour );
	$path = wp_tempnam();
	imagepng( $image, $path );
	return done( media_handle_sideload( array( 'name' => $file, 'tmp_name' => $path ), 0, $title ) );
}

/** Edits a picture as the media library does, which keeps the original. */
function flip( int $image ) {
	require_once ABSPATH . 'wp-admin/includes/image-edit.php';
	$_REQUEST = array( 'history' => '[{"f":1}]', 'target' => 'all' );
	same( wp_save_image( $image )->error ?? null, null );
}

function colour_at( string $url ): int {
	$uploads = wp_get_upload_dir();
	$image   = imagecreatefrompng( str_replace( $uploads['baseurl'], $uploads['basedir'], $url ) );
	$colour  = imagecolorsforindex( $image, imagecolorat( $image, 9, 9 ) );
	return $colour['red'] << 16 | $colour['green'] << 8 | $colour['blue'];
}

function image_block( int $id ): string {
	$url = wp_get_attachment_image_url( $id, 'medium' );
	return "<!-- wp:image {\"id\":$id} -->\n<figure><img src=\"$url\" class=\"wp-image-$id\"/></figure>\n<!-- /wp:image -->";
}

function rest( string $method, string $route, array $parameters = array() ): array {
	$request = new WP_REST_Request( $method, "/wp/v2/$route" );
	foreach ( $parameters as $name => $value ) {
		$request->set_param( $name, $value );
	}
	$response = rest_do_request( $request );
	return done( $response->as_error() ?? $response->get_data() );
}

function save_part( string $slug, string $text ) {
	rest( 'POST', 'template-parts/' . get_stylesheet() . "//$slug", array( 'content' => paragraphs( $text ) ) );
}

function part( string $slug ): string {
	return get_block_template( get_stylesheet() . "//$slug", 'wp_template_part' )->content;
}

function save_styles( array $styles ) {
	rest( 'POST', 'global-styles/' . WP_Theme_JSON_Resolver::get_user_global_styles_post_id(), array( 'styles' => $styles ) );
}

function add_widget( string $text ) {
	$widgets            = get_option( 'widget_block' );
	$number             = max( array_filter( array_keys( $widgets ), 'is_int' ) ?: array( 1 ) ) + 1;
	$widgets[ $number ] = array( 'content' => $text );
	update_option( 'widget_block', $widgets );
	wp_assign_widget_to_sidebar( "block-$number", 'sidebar-1' );
}

function sidebar(): array {
	$text = fn( $id ) => get_option( 'widget_block' )[ wp_parse_widget_id( $id )['number'] ]['content'];
	return array_map( $text, get_option( 'sidebars_widgets' )['sidebar-1'] );
}

function add_menu_item( string $menu, string $type, string $object, int $id ) {
	$item = array( 'menu-item-type' => $type, 'menu-item-object' => $object, 'menu-item-object-id' => $id, 'menu-item-status' => 'publish' );
	done( wp_update_nav_menu_item( wp_get_nav_menu_object( $menu )->term_id, 0, $item ) );
}

function menu( string $name ): array {
	return wp_list_pluck( wp_get_nav_menu_items( $name ) ?: array(), 'title' );
}

function put( string $path, string $text ) {
	wp_mkdir_p( dirname( WP_CONTENT_DIR . "/$path" ) );
	file_put_contents( WP_CONTENT_DIR . "/$path", $text );
}

function install_plugin( string $name ) {
	put( "plugins/$name/$name.php", "<?php\n/* Plugin Name: $name */\ndefine( 'LOADED_$name', true );\n" );
	wp_clean_plugins_cache();
	done( activate_plugin( "$name/$name.php" ) );
}

/** `@` stands for the table prefix. */
function sql( string $statement ) {
	done( $GLOBALS['wpdb']->query( str_replace( '@', $GLOBALS['wpdb']->prefix, $statement ) ) );
}

function column( string $query ): array {
	return $GLOBALS['wpdb']->get_col( str_replace( '@', $GLOBALS['wpdb']->prefix, $query ) );
}
