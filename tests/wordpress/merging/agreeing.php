<?php
/**
 * Work on both sides that must merge without a question.
 */

const RED  = 0xff0000;
const BLUE = 0x0000ff;

class Awkward {
	private $hidden = "nul\0byte";
	public $left    = 1;
	public $right   = 1;
}

/** The branch itself keeps what it wrote under its preview address. */
function as_stored( string $text, string $side ): string {
	$is_own = 'Source' === $side && 'main' !== basename( ABSPATH ) && ! is_multisite();
	return $is_own ? str_replace( ':8080', ':8081', $text ) : $text;
}

$both = fn( $work ) => array( 'source' => fn() => $work( 'Source' ), 'target' => fn() => $work( 'Target' ) );

return array(
	'different fields of one post' => array(
		'base'   => fn() => publish( 'Fields' ),
		'source' => fn() => edit_at( '2040-01-02 00:00:00', 'Fields', array( 'post_title' => 'FIELDS' ) ),
		'target' => fn() => edit_at( '2040-01-01 00:00:00', 'Fields', array( 'post_excerpt' => 'Short' ) ),
		'merged' => function () {
			$post = post( 'Fields' );
			same( array( $post->post_title, $post->post_excerpt, $post->post_modified, $post->post_modified_gmt ), array( 'FIELDS', 'Short', '2040-01-02 00:00:00', '2040-01-02 00:00:00' ) );
			same( count( wp_get_post_revisions( $post ) ), 2 );
		},
	),
	'a draft published on both sides' => array(
		'base'   => fn() => publish( 'Scoop', array( 'post_status' => 'draft' ) ) && edit_at( '2020-01-01 00:00:00', 'Scoop', array() ),
		'source' => fn() => edit( 'Scoop', array( 'post_status' => 'publish', 'post_content' => 'More' ) ) ?? sleep( 1 ),
		'target' => function () {
			edit( 'Scoop', array( 'post_status' => 'publish' ) );
			add_option( 'scoop_date', post( 'Scoop' )->post_date_gmt );
		},
		'merged' => fn() => same( array( post( 'Scoop' )->post_content, post( 'Scoop' )->post_date, post( 'Scoop' )->post_date_gmt ), array( 'More', get_option( 'scoop_date' ), get_option( 'scoop_date' ) ) ),
	),
	'a draft saved on both sides' => array(
		'base'   => fn() => publish( 'Draft', array( 'post_status' => 'draft' ) ),
		'source' => fn() => edit_at( '2040-01-01 00:00:00', 'Draft', array( 'post_content' => 'More' ) ),
		'target' => fn() => edit_at( '2040-01-03 00:00:00', 'Draft', array( 'post_excerpt' => 'Short' ) ),
		'merged' => fn() => same( array( post( 'Draft' )->post_content, post( 'Draft' )->post_date ), array( 'More', '2040-01-03 00:00:00' ) ),
	),
	'different blocks and different words' => array(
		'base'   => fn() => publish( 'Blocks', array( 'post_content' => paragraphs( 'One', 'We open at eight on most days, and close at five.', 'Three' ) ) ),
		'source' => fn() => edit( 'Blocks', array( 'post_content' => paragraphs( 'First', 'We open at seven on most days, and close at five.', 'Three' ) ) ),
		'target' => fn() => edit( 'Blocks', array( 'post_content' => paragraphs( 'One', 'We open at eight on most days, and close at six.', 'Three', 'Four' ) ) ),
		'merged' => fn() => same( post( 'Blocks' )->post_content, paragraphs( 'First', 'We open at seven on most days, and close at six.', 'Three', 'Four' ) ),
	),
	'options by name' => array(
		'base'   => fn() => add_option( 'readded', 'old' ),
		'source' => fn() => delete_option( 'readded' ) && add_option( 'readded', 'old' ) && add_option( 'Mixed_Case', 'same' ) && add_option( '_private', 'kept' ),
		'target' => fn() => update_option( 'readded', 'new' ) && add_option( 'mixed_case', 'same' ),
		'merged' => fn() => same( array_map( 'get_option', array( 'readded', 'mixed_case', '_private' ) ), array( 'new', 'same', 'kept' ) ),
	),
	'meta by object and key' => array(
		'base'   => fn() => publish( 'Recipe', array( 'meta_input' => array( 'readded' => 'old', 'ingredient' => 'flour' ) ) ),
		'source' => function () {
			delete_post_meta( id( 'Recipe' ), 'readded' );
			array_map( fn( $key, $value ) => add_post_meta( id( 'Recipe' ), $key, $value ), array( 'readded', 'reviewed', 'ingredient', '_edit_lock' ), array( 'old', 'yes', 'salt', '1:1' ) );
		},
		'target' => function () {
			update_post_meta( id( 'Recipe' ), 'readded', 'new' );
			array_map( fn( $key, $value ) => add_post_meta( id( 'Recipe' ), $key, $value ), array( 'reviewed', 'ingredient', '_edit_lock' ), array( 'yes', 'yeast', '2:1' ) );
		},
		'merged' => function () {
			same( array( meta( 'Recipe', 'readded' ), meta( 'Recipe', 'reviewed' ), count( meta( 'Recipe', '_edit_lock' ) ) ), array( array( 'new' ), array( 'yes' ), 1 ) );
			same_set( meta( 'Recipe', 'ingredient' ), array( 'flour', 'salt', 'yeast' ) );
		},
	),
	'plugins and sticky posts' => $both( fn( $side ) => array( install_plugin( strtolower( $side ) ), stick_post( publish( "Sticky $side" ) ) ) ) + array(
		'merged' => function () {
			same( get_option( 'active_plugins' ), array( 'source/source.php', 'target/target.php' ) );
			same( array( LOADED_source, LOADED_target ), array( true, true ) );
			same_set( get_option( 'sticky_posts' ), array( id( 'Sticky Source' ), id( 'Sticky Target' ) ) );
		},
	),
	'roles, capabilities, theme mods and settings' => $both(
		function ( $side ) {
			add_role( "role$side", $side );
			get_role( 'editor' )->add_cap( "can$side" );
			get_user_by( 'login', 'staff' )->add_cap( "may$side" );
			set_theme_mod( "mod$side", $side );
			amend_option( 'settings', array( 'nested' => array( $side => 0.1 ) ) );
		}
	) + array(
		'base'   => fn() => user( 'staff' ) && add_option( 'settings', array( 'nested' => array( 'kept' => INF ) ) ),
		'merged' => function () {
			foreach ( array( 'Source', 'Target' ) as $side ) {
				same( array( wp_roles()->is_role( "role$side" ), get_role( 'editor' )->has_cap( "can$side" ), get_user_by( 'login', 'staff' )->has_cap( "may$side" ) ), array( true, true, true ) );
				same( array( get_theme_mod( "mod$side" ), get_option( 'settings' )['nested'][ $side ], get_option( 'settings' )['nested']['kept'] ), array( $side, 0.1, INF ) );
			}
		},
	),
	'an object with private properties' => $both(
		function ( $side ) {
			$value = get_option( 'awkward' );
			$value->{ 'Source' === $side ? 'left' : 'right' } = 2;
			update_option( 'awkward', $value );
		}
	) + array(
		'base'   => fn() => add_option( 'awkward', new Awkward() ),
		'merged' => fn() => same( serialize( get_option( 'awkward' ) ), str_replace( 'i:1', 'i:2', serialize( new Awkward() ) ) ),
	),
	'scheduled posts and events' => $both(
		function ( $side ) {
			publish( "Later $side", array( 'post_status' => 'future', 'post_date' => 'Source' === $side ? '2099-01-01 00:00:00' : '2099-02-01 00:00:00' ) );
			wp_schedule_event( 'Source' === $side ? 4000000000 : 4000000500, 'daily', 'tidy' );
		}
	) + array(
		'merged' => function () {
			same( wp_next_scheduled( 'publish_future_post', array( id( 'Later Source' ) ) ), strtotime( '2099-01-01 UTC' ) );
			same( wp_next_scheduled( 'publish_future_post', array( id( 'Later Target' ) ) ), strtotime( '2099-02-01 UTC' ) );
			same( count( array_column( _get_cron_array(), 'tidy' ) ), 1 );
		},
	),
	'transients' => $both( fn( $side ) => set_transient( 'feed', $side, YEAR_IN_SECONDS ) && set_site_transient( 'news', $side ) ) + array(
		'merged' => fn() => same( array( get_transient( 'feed' ), get_option( '_transient_timeout_feed' ), get_site_transient( 'news' ) ), array( false, false, false ) ),
	),
	'child categories and the rewrite rules' => array(
		'base'   => fn() => new_term( 'Parent' ),
		'source' => fn() => new_term( 'Source child', 'category', array( 'parent' => term( 'Parent' )->term_id ) ) && $GLOBALS['wp_rewrite']->set_tag_base( '/label' ),
		'target' => fn() => new_term( 'Target child', 'category', array( 'parent' => term( 'Parent' )->term_id ) ) && flush_rewrite_rules( false ),
		'merged' => function () {
			same_set( get_term_children( term( 'Parent' )->term_id, 'category' ), array( term( 'Source child' )->term_id, term( 'Target child' )->term_id ) );
			contains( implode( ' ', array_keys( $GLOBALS['wp_rewrite']->wp_rewrite_rules() ) ), 'label/' );
		},
	),
	'logins and the environment' => array(
		'source' => fn() => WP_Session_Tokens::get_instance( 1 )->create( 4000000000 ) && update_option( 'blog_public', '-1' ) && file_put_contents( ABSPATH . 'wp-config.php', "// staging\n", FILE_APPEND ),
		'target' => fn() => WP_Session_Tokens::get_instance( 1 )->create( 4000000001 ) && update_option( 'blog_public', '1' ),
		'merged' => function () {
			$is_source = str_contains( file_get_contents( ABSPATH . 'wp-config.php' ), 'staging' );
			same( $is_source, 'main' !== basename( ABSPATH ) );
			same( array_values( array_filter( array_column( WP_Session_Tokens::get_instance( 1 )->get_all(), 'expiration' ), fn( $time ) => $time >= 4000000000 ) ), array( $is_source ? 4000000000 : 4000000001 ) );
			same( '1' === (string) get_option( 'blog_public' ), ! $is_source );
		},
	),
	'counts' => $both(
		function ( $side ) {
			comment( 'Counted', $side );
			comment( 'Counted', 'Held', array( 'comment_approved' => 0 ) );
			wp_set_object_terms( publish( "Counted $side" ), 'Jazz', 'genre' );
			wp_set_object_terms( publish( "Uncounted $side", array( 'post_status' => 'draft' ) ), 'Jazz', 'genre' );
			user( strtolower( "joined$side" ) );
		}
	) + array(
		'base'   => fn() => wp_set_object_terms( publish( 'Counted' ), 'Jazz', 'genre' ),
		'merged' => function () {
			same( array( get_comments_number( id( 'Counted' ) ), term( 'Jazz', 'genre' )->count ), array( '2', 3 ) );
			same( get_user_count(), count( column( "SELECT ID FROM {$GLOBALS['wpdb']->users}" ) ) );
			same( array( wp_authenticate( 'joinedsource', 'joinedsource' )->user_login, wp_authenticate( 'joinedtarget', 'joinedtarget' )->user_login ), array( 'joinedsource', 'joinedtarget' ) );
		},
	),
	'new widgets' => $both( 'add_widget' ) + array(
		'base'   => fn() => add_widget( 'Base' ),
		'merged' => fn() => same_set( array_slice( sidebar(), -3 ), array( 'Base', 'Source', 'Target' ) ),
	),
	'plugin tables' => $both(
		function ( $side ) {
			sql( "INSERT INTO @log VALUES ('$side'), ('twice')" );
			sql( "ALTER TABLE @orders ADD COLUMN from$side varchar(20) NOT NULL DEFAULT '$side'" );
			sql( 'ALTER TABLE @orders ADD COLUMN status int NOT NULL DEFAULT 3' );
			sql( "ALTER TABLE @links ADD COLUMN from$side varchar(20) NOT NULL DEFAULT '$side'" );
			sql( "ALTER TABLE @orders ADD KEY by$side (from$side)" );
			sql( "CREATE TABLE @own$side (id bigint NOT NULL AUTO_INCREMENT, name varchar(20), PRIMARY KEY (id), UNIQUE KEY name (name))" );
			sql( 'CREATE TABLE @shared (name varchar(20) NOT NULL, PRIMARY KEY (name))' );
			sql( "INSERT INTO @shared VALUES ('$side')" );
			sql( "UPDATE @stock SET in$side = 5" );
		}
	) + array(
		'base'   => function () {
			sql( 'CREATE TABLE @log (line text)' );
			sql( 'CREATE TABLE @orders (id bigint NOT NULL AUTO_INCREMENT, total decimal(8,2), PRIMARY KEY (id))' );
			sql( 'CREATE TABLE @stock (id int NOT NULL, inSource int, inTarget int, seen timestamp NULL ON UPDATE CURRENT_TIMESTAMP, PRIMARY KEY (id))' );
			sql( 'INSERT INTO @orders (total) VALUES (1.5)' );
			sql( 'INSERT INTO @stock (id) VALUES (1)' );
			sql( "INSERT INTO @links (link_notes) VALUES ('')" );
		},
		'merged' => function () {
			same_set( column( 'SELECT line FROM @log' ), array( 'Source', 'Target', 'twice' ) );
			same_set( column( 'SELECT name FROM @shared' ), array( 'Source', 'Target' ) );
			same( column( 'SELECT inSource + inTarget FROM @stock' ), array( '10' ) );
			// The driver rebuilds the table from its own description, and drops what that lacks.
			foreach ( array( '@orders', '@links' ) as $table ) {
				sql( "ALTER TABLE $table ADD COLUMN afterwards int" );
				sql( "ALTER TABLE $table DROP COLUMN afterwards" );
				same( array( column( "SELECT fromSource FROM $table" ), column( "SELECT fromTarget FROM $table" ) ), array( array( 'Source' ), array( 'Target' ) ) );
			}
			foreach ( array( 'Source', 'Target' ) as $side ) {
				sql( "INSERT INTO @own$side (name) VALUES ('row')" );
				sql( "DELETE FROM @own$side" );
			}
		},
	),
	'the same new tag and categories' => $both(
		function ( $side ) {
			$child = new_term( 'Compilers', 'category', array( 'parent' => new_term( 'Code' ) ) );
			add_term_meta( $child, "note$side", $side );
			publish( "Rust $side", array( 'tags_input' => array( 'rust' ), 'post_category' => array( $child ), 'post_content' => "<!-- wp:latest-posts {\"categories\":[{\"id\":$child}]} /-->" ) );
			wp_add_post_tags( id( 'Tagged' ), 'rust' );
			if ( 'Source' === $side ) {
				add_menu_item( 'Topics', 'taxonomy', 'category', $child );
			}
		}
	) + array(
		'base'   => fn() => publish( 'Tagged' ) && wp_create_nav_menu( 'Topics' ),
		'merged' => function () {
			$child = term( 'Compilers' );
			same_set( archive( array( 'tag' => 'rust' ) ), array( 'Rust Source', 'Rust Target', 'Tagged' ) );
			same_set( archive( array( 'category_name' => 'code' ) ), array( 'Rust Source', 'Rust Target' ) );
			same( array( $child->parent, menu( 'Topics' ), get_term_meta( $child->term_id, 'noteSource', true ) ), array( term( 'Code' )->term_id, array( 'Compilers' ), 'Source' ) );
			contains( do_blocks( post( 'Rust Source' )->post_content ), 'Rust Source', 'Rust Target' );
			done( wp_update_term( term( 'rust', 'post_tag' )->term_id, 'post_tag' ) );
		},
	),
	'the first changes in the site editor' => array(
		'source' => fn() => array( save_part( 'footer', 'New footer' ), save_part( 'sidebar', 'Same' ), save_styles( array( 'color' => array( 'text' => '#111111' ) ) ), wp_update_custom_css_post( 'a { color: red }' ) ),
		'target' => fn() => array( save_part( 'header', 'New header' ), save_part( 'sidebar', 'Same' ), save_styles( array( 'color' => array( 'background' => '#eeeeee' ) ) ), wp_update_custom_css_post( 'a { color: red }' ) ),
		'merged' => function () {
			same( array_map( 'part', array( 'header', 'footer', 'sidebar' ) ), array_map( 'paragraphs', array( 'New header', 'New footer', 'Same' ) ) );
			same_set( wp_get_global_styles( array( 'color' ) ), array( '#111111', '#eeeeee' ) );
			same( wp_get_custom_css(), 'a { color: red }' );
			same_set( column( "SELECT post_type FROM @posts WHERE post_type IN ('wp_global_styles', 'custom_css') OR post_name = 'sidebar'" ), array( 'wp_global_styles', 'custom_css', 'wp_template_part' ) );
		},
	),
	'menu items' => $both( fn( $side ) => add_menu_item( 'Pages', 'post_type', 'page', publish( "Page $side", array( 'post_type' => 'page' ) ) ) ) + array(
		'base'   => fn() => wp_create_nav_menu( 'Pages' ),
		'merged' => fn() => same_set( menu( 'Pages' ), array( 'Page Source', 'Page Target' ) ),
	),
	'autosaves' => $both( fn( $side ) => rest( 'POST', 'posts/' . id( 'Autosaved' ) . '/autosaves', array( 'content' => $side ) ) ) + array(
		'base'   => fn() => publish( 'Autosaved' ),
		'merged' => fn() => same( count( column( "SELECT ID FROM @posts WHERE post_name = '" . id( 'Autosaved' ) . "-autosave-v1'" ) ), 1 ),
	),
	'a counter that the config names' => $both( fn() => update_option( 'downloads', get_option( 'downloads' ) + 1 ) ) + array(
		'base'   => fn() => add_option( 'downloads', 100 ),
		'merged' => fn() => same( (int) get_option( 'downloads' ), 102 ),
	),
	'two uploads with one name' => $both(
		function ( $side ) {
			$image = upload( "Photo $side", 'photo.png', 'Source' === $side ? RED : BLUE );
			flip( upload( "Flipped $side", 'flipped.png', 'Source' === $side ? RED : BLUE ) );
			set_post_thumbnail( publish( "Album $side", array( 'post_content' => image_block( $image ) . "[gallery ids=\"$image\"]" ) ), $image );
			edit( "Album $side", array( 'post_excerpt' => 'Revised' ) );
		}
	) + array(
		'merged' => function () {
			foreach ( array( 'Source' => RED, 'Target' => BLUE ) as $side => $colour ) {
				$original = get_post_meta( id( "Flipped $side" ), '_wp_attachment_backup_sizes', true )['full-orig']['file'];
				same( colour_at( dirname( get_attached_file( id( "Flipped $side" ) ) ) . "/$original" ), $colour );
				$image = id( "Photo $side" );
				same( post( "Album $side" )->post_content, as_stored( image_block( $image ), $side ) . "[gallery ids=\"$image\"]" );
				same( get_post_thumbnail_id( id( "Album $side" ) ), $image );
				foreach ( array( 'thumbnail', 'medium', 'full' ) as $size ) {
					same( colour_at( wp_get_attachment_image_url( $image, $size ) ), $colour );
				}
			}
		},
	),
	'preview addresses' => array(
		'source' => function () {
			$url = home_url( '/sale/' );
			put( 'uploads/builder/linked.css', "url($url)" );
			publish( 'Linked', array( 'post_content' => "<a href=\"$url\">Sale</a> http://127.0.0.1:80810/", 'meta_input' => array( 'json' => wp_json_encode( array( $url ) ), 'list' => array( $url ) ) ) );
		},
		'merged' => function () {
			$url = as_stored( home_url( '/sale/' ), 'Source' );
			same( file_get_contents( WP_CONTENT_DIR . '/uploads/builder/linked.css' ), 'url(' . home_url( '/sale/' ) . ')' );
			same( post( 'Linked' )->post_content, "<a href=\"$url\">Sale</a> http://127.0.0.1:80810/" );
			same( array( meta( 'Linked', 'json' ), meta( 'Linked', 'list' ) ), array( array( wp_json_encode( array( $url ) ) ), array( array( $url ) ) ) );
			contains( post( 'Linked' )->guid, as_stored( home_url(), 'Source' ) );
		},
	),
	'deletions that nothing stands against' => array(
		'base'   => fn() => array( publish( 'Old page', array( 'post_type' => 'page' ) ), comment( 'Old page', 'Bye' ), upload( 'Old photo', 'old.png', RED ), publish( 'Binned twice' ), new_term( 'Unused' ) ),
		'source' => fn() => array( wp_delete_post( id( 'Old page' ), true ), wp_delete_attachment( id( 'Old photo' ), true ), wp_trash_post( id( 'Binned twice' ) ) ),
		'target' => fn() => array( wp_set_post_lock( id( 'Old page' ) ), wp_delete_term( term( 'Unused' )->term_id, 'category' ), wp_trash_post( id( 'Binned twice' ) ) ),
		'merged' => fn() => same( array( titled( 'Old page' ), titled( 'Old photo' ), term( 'Unused' ), post( 'Binned twice' )->post_status ), array( array(), array(), null, 'trash' ) ),
	),
	'spam that the other side deleted' => array(
		'base'   => fn() => publish( 'Spammed' ) && comment( 'Spammed', 'Buy now' ),
		'source' => fn() => wp_spam_comment( get_comments( array( 'post_id' => id( 'Spammed' ) ) )[0] ),
		'target' => fn() => wp_delete_comment( get_comments( array( 'post_id' => id( 'Spammed' ) ) )[0], true ),
		'merged' => fn() => same( column( 'SELECT comment_ID FROM @comments WHERE comment_post_ID = ' . id( 'Spammed' ) . ' UNION SELECT comment_id FROM @commentmeta' ), array() ),
	),
	'further roles, application passwords and reset links' => $both(
		function ( $side ) {
			$user = get_user_by( 'login', 'helper' );
			$user->add_role( 'Source' === $side ? 'editor' : 'author' );
			done( WP_Application_Passwords::create_new_application_password( $user->ID, array( 'name' => $side ) ) );
			done( get_password_reset_key( $user ) );
		}
	) + array(
		'base'   => fn() => user( 'helper' ),
		'merged' => function () {
			$user = get_user_by( 'login', 'helper' );
			same_set( $user->roles, array( 'subscriber', 'editor', 'author' ) );
			same( array_column( WP_Application_Passwords::get_user_application_passwords( $user->ID ), 'name' ), array( 'main' === basename( ABSPATH ) ? 'Target' : 'Source' ) );
		},
	),
	'what was already broken' => array(
		'base'   => fn() => publish( 'Broken', array( 'post_content' => '<!-- wp:block {"ref":999} /-->' ) ) && publish( 'Twin' ) && sql( "UPDATE @posts SET post_name = 'broken' WHERE post_title = 'Twin'" ),
		'source' => fn() => sql( "UPDATE @posts SET post_excerpt = 'Edited' WHERE post_title = 'Broken'" ),
		'target' => fn() => sql( "UPDATE @posts SET post_excerpt = 'Edited' WHERE post_title = 'Twin'" ),
		'merged' => fn() => same( post( 'Broken' )->post_excerpt, 'Edited' ),
	),
);
