<?php
/**
 * What must hold after every merge, whatever the scenarios did.
 */

function soundness_checks(): array {
	global $wpdb;
	$orphans = fn( $table, $column, $parent, $key ) => fn() => same( column( "SELECT $column FROM $table WHERE $column != 0 AND $column NOT IN (SELECT $key FROM $parent)" ), array() );
	return array(
		'no orphaned post meta'     => $orphans( $wpdb->postmeta, 'post_id', $wpdb->posts, 'ID' ),
		'no orphaned revision'      => $orphans( $wpdb->posts, 'post_parent', $wpdb->posts, 'ID' ),
		'no post without an author' => $orphans( $wpdb->posts, 'post_author', $wpdb->users, 'ID' ),
		'no orphaned comment'       => $orphans( $wpdb->comments, 'comment_post_ID', $wpdb->posts, 'ID' ),
		'no orphaned user meta'     => $orphans( $wpdb->usermeta, 'user_id', $wpdb->users, 'ID' ),
		'no orphaned term meta'     => $orphans( $wpdb->termmeta, 'term_id', $wpdb->terms, 'term_id' ),
		'no orphaned term'          => $orphans( $wpdb->terms, 'term_id', $wpdb->term_taxonomy, 'term_id' ),
		'no orphaned taxonomy row'  => $orphans( $wpdb->term_taxonomy, 'term_id', $wpdb->terms, 'term_id' ),
		'no link to a missing post' => $orphans( $wpdb->term_relationships, 'object_id', $wpdb->posts, 'ID' ),
		'no link to a missing term' => $orphans( $wpdb->term_relationships, 'term_taxonomy_id', $wpdb->term_taxonomy, 'term_taxonomy_id' ),
		'revisions name their post' => function () {
			foreach ( get_posts( array( 'post_type' => 'revision', 'post_status' => 'any', 'numberposts' => -1 ) ) as $revision ) {
				same( (int) $revision->post_name, $revision->post_parent );
			}
		},
		'recounting changes nothing' => function () {
			$counts = fn() => array( column( 'SELECT count FROM @term_taxonomy ORDER BY term_taxonomy_id' ), column( 'SELECT comment_count FROM @posts WHERE comment_count > 0 ORDER BY ID' ) );
			$before = $counts();
			foreach ( array( 'category', 'post_tag', 'nav_menu', 'genre' ) as $taxonomy ) {
				wp_update_term_count( get_terms( array( 'taxonomy' => $taxonomy, 'hide_empty' => false, 'fields' => 'tt_ids' ) ), $taxonomy );
			}
			array_map( 'wp_update_comment_count_now', column( 'SELECT comment_post_ID FROM @comments UNION SELECT ID FROM @posts WHERE comment_count > 0' ) );
			same( $before, $counts() );
		},
		'uploads and attachments agree' => function () {
			$named = array();
			foreach ( get_posts( array( 'post_type' => 'attachment', 'numberposts' => -1 ) ) as $attachment ) {
				$file      = get_attached_file( $attachment->ID );
				$named[]   = $file;
				$originals = get_post_meta( $attachment->ID, '_wp_attachment_backup_sizes', true ) ?: array();
				foreach ( wp_get_attachment_metadata( $attachment->ID )['sizes'] + $originals as $size ) {
					$named[] = dirname( $file ) . "/{$size['file']}";
				}
			}
			same_set( glob( wp_get_upload_dir()['basedir'] . '/2*/*/*' ), $named );
		},
		'the driver describes the real schema' => function () {
			if ( ! defined( 'FQDB' ) ) {
				// On MySQL, nothing of the driver may be there.
				return same( array( column( "SHOW TABLES LIKE '%sqlite%'" ), glob( WP_CONTENT_DIR . '/{db.php,database}', GLOB_BRACE ) ), array( array(), array() ) );
			}
			$file = new PDO( 'sqlite:' . FQDB );
			$real = fn( $query ) => $file->query( $query )->fetchAll( PDO::FETCH_COLUMN );
			$own  = fn( $tables ) => array_values( array_filter( $tables, fn( $table ) => str_starts_with( $table, $GLOBALS['wpdb']->base_prefix ) ) );
			same_set( $own( column( 'SHOW TABLES' ) ), $own( $real( "SELECT name FROM sqlite_master WHERE type = 'table'" ) ) );
			foreach ( $own( column( 'SHOW TABLES' ) ) as $table ) {
				same_set( column( "SHOW COLUMNS FROM $table" ), $real( "SELECT name FROM pragma_table_info('$table')" ) );
			}
		},
	);
}
