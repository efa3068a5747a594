<?php
/**
 * Work that needs a person. `as-source` and `as-target` judge the site after each choice.
 */

/** A scenario whose outcome `$look` tells. */
$judged = fn( $look, $as_source, $as_target ) => array(
	'as-source' => fn() => same( $look(), $as_source ),
	'as-target' => fn() => same( $look(), $as_target ),
);

$release = function ( $version ) {
	put( 'plugins/cart/cart.php', "<?php\n/*\nPlugin Name: Cart\nVersion: $version\n*/\n" );
	put( 'plugins/cart/readme.txt', "Stable tag: $version\n" );
	put( "plugins/cart/since-$version.php", '<?php' );
};

return array(
	'the same words' => array(
		'base'      => fn() => publish( 'Hours', array( 'post_content' => paragraphs( 'We open at eight.' ) ) ),
		'source'    => fn() => edit( 'Hours', array( 'post_content' => paragraphs( 'We open at seven.' ), 'post_excerpt' => 'Kept' ) ),
		'target'    => fn() => rewrite( 'Hours', 'eight', 'nine' ),
		'conflicts' => array( 'cell-conflict post "Hours"' ),
	) + $judged( fn() => post( 'Hours' )->post_excerpt . post( 'Hours' )->post_content, 'Kept' . paragraphs( 'We open at seven.' ), 'Kept' . paragraphs( 'We open at nine.' ) ),
	'trash against an edit' => array(
		'base'      => fn() => publish( 'About', array( 'post_type' => 'page' ) ) && comment( 'About', 'Nice' ),
		'source'    => fn() => rewrite( 'About', 'Text', 'Better' ),
		'target'    => fn() => wp_trash_post( id( 'About' ) ),
		'conflicts' => array( 'trash-conflict page "About"' ),
	) + $judged(
		fn() => array( post( 'About' )->post_name, post( 'About' )->post_content, meta( 'About', '_wp_trash_meta_status' ), column( 'SELECT comment_approved FROM @comments WHERE comment_post_ID = ' . id( 'About' ) ) ),
		array( 'about', 'Better', array(), array( '1' ) ),
		array( 'about__trashed', 'Better', array( 'publish' ), array( 'post-trashed' ) )
	),
	'a deleted post with a new comment and new meta' => array(
		'base'      => fn() => publish( 'Doomed', array( 'tags_input' => array( 'doom' ), 'meta_input' => array( 'old' => 'yes' ) ) ) && comment( 'Doomed', 'First' ),
		'source'    => fn() => wp_delete_post( id( 'Doomed' ), true ),
		'target'    => fn() => comment( 'Doomed', 'Second' ) && add_post_meta( id( 'Doomed' ), 'new', 'yes' ),
		'conflicts' => array( 'deleted-reference post "Doomed"' ),
		'as-source' => fn() => same( titled( 'Doomed' ), array() ),
		'as-target' => fn() => same( array( get_comments_number( id( 'Doomed' ) ), meta( 'Doomed', 'old' ), archive( array( 'tag' => 'doom' ) ) ), array( '2', array( 'yes' ), array( 'Doomed' ) ) ),
	),
	'a deleted category with a new post' => array(
		'base'      => fn() => add_term_meta( new_term( 'Retired' ), 'colour', 'grey' ),
		'source'    => fn() => publish( 'Filed', array( 'post_category' => array( term( 'Retired' )->term_id ) ) ),
		'target'    => fn() => wp_delete_term( term( 'Retired' )->term_id, 'category' ),
		'conflicts' => array( 'deleted-reference category "Retired"' ),
	) + $judged( fn() => array( count( titled( 'Filed' ) ), term( 'Retired' )?->count ), array( 1, 1 ), array( 1, null ) ),
	'a deleted author with a new post' => array(
		'base'      => fn() => user( 'leaver', array( 'role' => 'author' ) ),
		'source'    => fn() => publish( 'Farewell', array( 'post_author' => username_exists( 'leaver' ) ) ),
		'target'    => fn() => remove_user( 'leaver' ),
		'conflicts' => array( 'deleted-reference user leaver' ),
	) + $judged( fn() => array( count( titled( 'Farewell' ) ), username_exists( 'leaver' ) && user_can( username_exists( 'leaver' ), 'publish_posts' ) ), array( 1, true ), array( 0, false ) ),
	'a deleted pattern that a page now uses' => array(
		'base'      => fn() => publish( 'Pattern', array( 'post_type' => 'wp_block', 'post_content' => 'Reused' ) ) && publish( 'User', array( 'post_type' => 'page' ) ),
		'source'    => fn() => wp_delete_post( id( 'Pattern' ), true ),
		'target'    => fn() => rewrite( 'User', 'Text', 'New<!-- wp:block {"ref":' . id( 'Pattern' ) . '} /-->' ),
		'conflicts' => array( 'deleted-reference pattern "Pattern"' ),
	) + $judged( fn() => do_blocks( post( 'User' )->post_content ), 'New', 'NewReused' ),
	'a deleted page that is now the front page' => array(
		'base'      => fn() => publish( 'Welcome', array( 'post_type' => 'page' ) ),
		'source'    => fn() => update_option( 'page_on_front', id( 'Welcome' ) ),
		'target'    => fn() => wp_delete_post( id( 'Welcome' ), true ),
		'conflicts' => array( 'deleted-reference page "Welcome"' ),
	) + $judged( fn() => array_map( 'get_the_title', array_filter( array( (int) get_option( 'page_on_front' ) ) ) ), array( 'Welcome' ), array() ),
	'a deleted picture that is now featured' => array(
		'base'      => fn() => upload( 'Cover', 'cover.png', 0xff00 ) && publish( 'Covered' ),
		'source'    => fn() => set_post_thumbnail( id( 'Covered' ), id( 'Cover' ) ),
		'target'    => fn() => wp_delete_attachment( id( 'Cover' ), true ),
		'conflicts' => array( 'deleted-reference attachment "Cover"' ),
	) + $judged( fn() => array_map( fn( $id ) => colour_at( wp_get_attachment_image_url( $id ) ), meta( 'Covered', '_thumbnail_id' ) ), array( 0xff00 ), array() ),
	'an edited picture that was deleted' => array(
		'base'      => fn() => upload( 'Logo', 'logo.png', 0xff ),
		'source'    => fn() => edit( 'Logo', array( 'post_excerpt' => 'Ours' ) ),
		'target'    => fn() => wp_delete_attachment( id( 'Logo' ), true ),
		'conflicts' => array( 'row-target-deleted attachment "Logo"' ),
	) + $judged( fn() => array_map( fn( $post ) => colour_at( wp_get_attachment_url( $post->ID ) ), titled( 'Logo' ) ), array( 0xff ), array() ),
	'an edited menu that was deleted' => array(
		'base'      => fn() => wp_create_nav_menu( 'Footer' ) && add_menu_item( 'Footer', 'post_type', 'page', publish( 'Terms', array( 'post_type' => 'page' ) ) ),
		'source'    => fn() => add_menu_item( 'Footer', 'post_type', 'page', publish( 'Jobs', array( 'post_type' => 'page' ) ) ),
		'target'    => fn() => wp_delete_nav_menu( 'Footer' ),
		'conflicts' => array( 'deleted-reference menu "Footer"' ),
	) + $judged( fn() => array( menu( 'Footer' ), count( column( "SELECT ID FROM @posts WHERE post_type = 'nav_menu_item'" ) ), count( titled( 'Jobs' ) ) ), array( array( 'Terms', 'Jobs' ), 2, 1 ), array( array(), 0, 1 ) ),
	'a trashed page that now lists the posts' => array(
		'base'      => fn() => publish( 'Blog', array( 'post_type' => 'page' ) ),
		'source'    => fn() => update_option( 'page_for_posts', id( 'Blog' ) ),
		'target'    => fn() => wp_trash_post( id( 'Blog' ) ),
		'conflicts' => array( 'trash-conflict page "Blog"' ),
	) + $judged( fn() => array( post( 'Blog' )->post_status, meta( 'Blog', '_wp_trash_meta_status' ), (bool) get_option( 'page_for_posts' ) ), array( 'publish', array(), true ), array( 'trash', array( 'publish' ), false ) ),
	'two categories, each moved below the other' => array(
		'base'      => fn() => new_term( 'Hen' ) && new_term( 'Egg' ),
		'source'    => fn() => wp_update_term( term( 'Hen' )->term_id, 'category', array( 'parent' => term( 'Egg' )->term_id ) ),
		'target'    => fn() => wp_update_term( term( 'Egg' )->term_id, 'category', array( 'parent' => term( 'Hen' )->term_id ) ),
		'conflicts' => array( 'parent-loop category "Hen"' ),
	) + $judged( fn() => array_map( fn( $name ) => count( get_term_children( term( $name )->term_id, 'category' ) ), array( 'Hen', 'Egg' ) ), array( 0, 1 ), array( 1, 0 ) ),
	'one user, given two different roles' => array(
		'base'      => fn() => user( 'chief', array( 'role' => 'administrator' ) ),
		'source'    => fn() => get_user_by( 'login', 'chief' )->set_role( 'editor' ),
		'target'    => fn() => get_user_by( 'login', 'chief' )->set_role( 'subscriber' ),
		'conflicts' => array( 'cell-conflict user chief' ),
	) + $judged( fn() => array( get_user_by( 'login', 'chief' )->roles, (int) get_user_by( 'login', 'chief' )->user_level ), array( array( 'editor' ), 7 ), array( array( 'subscriber' ), 0 ) ),
	'one new slug' => array(
		'source'    => fn() => publish( 'Launch day', array( 'post_name' => 'launch' ) ),
		'target'    => fn() => publish( 'Launch night', array( 'post_name' => 'launch' ) ),
		'conflicts' => array( 'duplicate-slug post "Launch day"' ),
	) + $judged( fn() => archive( array( 'name' => 'launch' ) ), array( 'Launch day' ), array( 'Launch night' ) ),
	'one new login' => array(
		'source'    => fn() => user( 'Sam', array( 'role' => 'editor', 'user_email' => 'sam1@example.test' ) ),
		'target'    => fn() => user( 'sam', array( 'role' => 'subscriber' ) ),
		'conflicts' => array( 'duplicate-login user' ),
	) + $judged( fn() => array_column( get_users( array( 'search' => 'sam' ) ), 'roles' ), array( array( 'editor' ) ), array( array( 'subscriber' ) ) ),
	'one new author address' => array(
		'source'    => fn() => user( 'jolee', array( 'user_nicename' => 'jo' ) ),
		'target'    => fn() => user( 'joking', array( 'user_nicename' => 'jo' ) ),
		'conflicts' => array( 'duplicate-slug user jolee' ),
	) + $judged( fn() => array_column( get_users( array( 'nicename' => 'jo' ) ), 'user_login' ), array( 'jolee' ), array( 'joking' ) ),
	'one new e-mail address' => array(
		'base'      => fn() => user( 'first' ) && user( 'second' ),
		'source'    => fn() => wp_update_user( array( 'ID' => username_exists( 'first' ), 'user_email' => 'desk@example.test' ) ),
		'target'    => fn() => wp_update_user( array( 'ID' => username_exists( 'second' ), 'user_email' => 'desk@example.test' ) ),
		'conflicts' => array( 'duplicate-email user first' ),
	) + $judged( fn() => array_column( get_users( array( 'search' => 'desk@example.test' ) ), 'user_login' ), array( 'first' ), array( 'second' ) ),
	'one new meta key' => array(
		'base'      => fn() => publish( 'Subtitled' ),
		'source'    => fn() => add_post_meta( id( 'Subtitled' ), 'subtitle', 'Ours' ),
		'target'    => fn() => add_post_meta( id( 'Subtitled' ), 'subtitle', 'Theirs' ),
		'conflicts' => array( 'row-insert-collision post "Subtitled"' ),
	) + $judged( fn() => meta( 'Subtitled', 'subtitle' ), array( 'Ours' ), array( 'Theirs' ) ),
	'one key of the theme mods' => array(
		'base'      => fn() => set_theme_mod( 'colour', 'grey' ),
		'source'    => fn() => set_theme_mod( 'colour', 'red' ),
		'target'    => fn() => set_theme_mod( 'colour', 'blue' ),
		'conflicts' => array( 'cell-conflict option theme_mods_' ),
	) + $judged( fn() => get_theme_mod( 'colour' ), 'red', 'blue' ),
	'an option that only looks like a cache' => array(
		'base'      => fn() => add_option( 'plugin_children', 'none' ),
		'source'    => fn() => update_option( 'plugin_children', 'few' ),
		'target'    => fn() => update_option( 'plugin_children', 'many' ),
		'conflicts' => array( 'cell-conflict option plugin_children' ),
	) + $judged( fn() => get_option( 'plugin_children' ), 'few', 'many' ),
	'one template part, written twice' => array(
		'source'    => fn() => save_part( 'header', 'Ours' ),
		'target'    => fn() => save_part( 'header', 'Theirs' ),
		'conflicts' => array( 'cell-conflict template part "Header"' ),
	) + $judged( fn() => array( part( 'header' ), count( titled( 'Header' ) ) ), array( paragraphs( 'Ours' ), 1 ), array( paragraphs( 'Theirs' ), 1 ) ),
	'a plugin updated to two releases' => array(
		'base'      => fn() => $release( '1.0' ),
		'source'    => fn() => $release( '1.1' ),
		'target'    => fn() => $release( '2.0' ),
		'conflicts' => array( 'release-conflict plugin cart' ),
	) + $judged( fn() => array( get_plugins()['cart/cart.php']['Version'], array_map( 'basename', glob( WP_PLUGIN_DIR . '/cart/since-*' ) ) ), array( '1.1', array( 'since-1.0.php', 'since-1.1.php' ) ), array( '2.0', array( 'since-1.0.php', 'since-2.0.php' ) ) ),
	'a plugin that one side deleted and the other switched on' => array(
		'base'      => fn() => put( 'plugins/spare/spare.php', "<?php\n/* Plugin Name: Spare */\n" ),
		'source'    => fn() => done( activate_plugin( 'spare/spare.php' ) ),
		'target'    => fn() => unlink( WP_PLUGIN_DIR . '/spare/spare.php' ) && rmdir( WP_PLUGIN_DIR . '/spare' ),
		'conflicts' => array( 'deleted-reference plugin spare' ),
	) + $judged( fn() => array( is_plugin_active( 'spare/spare.php' ), is_file( WP_PLUGIN_DIR . '/spare/spare.php' ) ), array( true, true ), array( false, false ) ),
);
