# shellcheck shell=bash
# The main job, with WordPress as the judge, and the other commands on the same site.

TITLES="implode(',', wp_list_pluck(get_posts(['orderby' => 'title', 'order' => 'ASC']), 'post_title'))"

publish() { wordpress "$1" <<<"wp_insert_post(['post_title' => '$2', 'post_status' => 'publish', 'post_author' => 1]);"; }
comment() { wordpress "$1" <<<"wp_insert_comment(['comment_post_ID' => 1, 'comment_content' => '$2', 'comment_approved' => 1]);"; }

prepare_promotion() {
  mkdir promo/wp-content/plugins/coupons
  cat >promo/wp-content/plugins/coupons/coupons.php <<'PHP'
<?php
/* Plugin Name: Coupons */
function coupons() {
	global $wpdb;
	return $wpdb->get_var( "SELECT GROUP_CONCAT(code) FROM {$wpdb->prefix}coupons" );
}
register_activation_hook( __FILE__, function () {
	global $wpdb;
	require_once ABSPATH . 'wp-admin/includes/upgrade.php';
	dbDelta( "CREATE TABLE {$wpdb->prefix}coupons (\nid bigint(20) NOT NULL AUTO_INCREMENT,\ncode varchar(20) NOT NULL,\nPRIMARY KEY  (id),\nKEY code (code)\n) " . $wpdb->get_charset_collate() );
	$wpdb->insert( "{$wpdb->prefix}coupons", array( 'code' => 'SPRING' ) );
} );
PHP
  wordpress promo <<'PHP'
foreach (['Sale', 'Terms'] as $title) {
	wp_insert_post(['post_title' => $title, 'post_status' => 'publish', 'post_author' => 1]);
}
file_put_contents($flyer = wp_tempnam(), 'Half price');
media_handle_sideload(['name' => 'flyer.txt', 'tmp_name' => $flyer], 0, 'Flyer');
activate_plugin('coupons/coupons.php');
PHP
}

# Posts with their count, the upload, the plugin with its table, and comments with their count.
live_state() {
  wordpress "${site:?}" <<PHP
\$comments = wp_list_pluck(get_comments(['author_email' => '', 'search' => 'Live', 'orderby' => 'comment_ID', 'order' => 'ASC']), 'comment_content');
echo implode(' | ', [
	$TITLES, get_term(1)->count,
	implode(array_map(fn(\$it) => file_get_contents(get_attached_file(\$it->ID)), get_posts(['post_type' => 'attachment']))),
	count(glob(WP_CONTENT_DIR . '/uploads/*/*/*')) + count(glob(WP_PLUGIN_DIR . '/coupons/*')),
	function_exists('coupons') ? coupons() : '', \$wpdb->get_var("SHOW TABLES LIKE 'wp_coupons'"),
	implode(',', \$comments), get_comments_number(1),
]);
PHP
}

section_story() {
  local with='Hello world!,Sale,Terms | 3 | Half price | 2 | SPRING | wp_coupons' without='Hello world! | 1 |  | 0 |  | ' undo
  live_site
  fp init --live "$site" --sqlite-plugin "$PLUGIN" | expect "init" '.branch == "main"'
  printf '[caches]\nopcache = false\n' >>.forkpress/config.toml
  fp branch create promo | expect "create" '.path | endswith("/promo")'
  prepare_promotion
  comment "$site" Live1
  same "the live site has none of the branch's work" "$without | Live1 | 2" "$(live_state)"

  killed before-target-db-commit merge promo
  refused "the crash is reported" 4 RECOVERY_PENDING fp recover-crash
  comment "$site" Live2
  fp recover-crash --auto | expect "before the commit, recovery goes back" '.pending == [] and [.settled[].status] == ["rolled_back"]'
  same "and takes the new table away" "$without | Live1,Live2 | 3" "$(live_state)"

  killed after-target-db-commit merge promo
  refused "merges are blocked" 4 RECOVERY_PENDING fp merge promo
  comment "$site" Live3
  fp recover-crash --auto | expect "after the commit, it goes forward" '.pending == [] and [.settled[].status] == ["completed"]'
  same "the live site shows both sides' work" "$with | Live1,Live2,Live3 | 4" "$(live_state)"
  same "the new table is like the site's others" 1 \
    "$(on_server "SELECT COUNT(DISTINCT ENGINE, TABLE_COLLATION) FROM information_schema.tables WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME LIKE 'wp%'")"

  comment "$site" Live4
  undo=$(fp undo)
  expect "undo" '.status == "completed" and .warnings == []' <<<"$undo"
  same "takes it out again, and keeps the comments" "$without | Live1,Live2,Live3,Live4 | 5" "$(live_state)"
  fp undo --run "$(jq .data.run <<<"$undo")" | expect "redo" '.status == "completed" and .warnings == []'
  same "brings it back" "$with | Live1,Live2,Live3,Live4 | 5" "$(live_state)"

  publish "$site" Later
  fp merge main --into promo | expect "a refresh" '.status == "completed"'
  fp merge promo | expect "leaves nothing to merge" '.status == "up_to_date"'
  sees promo "brings the live site's work" "Hello world!,Later,Sale,Terms 5" "$TITLES, ' ', get_comments_number(1)"
  fp diff promo main | expect "and nothing differs" '.rows + .files + .schema == []'
  same "the driver stays on the branch" "" \
    "$(find "$site" -name db.php -path '*/wp-content/*' -o -name '*sqlite*' -o -name '.ht-forkpress*' -o -path '*/wp-content/database'; on_server "SHOW TABLES LIKE '%sqlite%'")"
  sees "$site" "and is no active plugin" coupons/coupons.php "implode(',', get_option('active_plugins'))"
  fp integrity check --full | expect "the project is sound" '.findings == []'
  git --git-dir .forkpress/git fsck --strict --no-dangling
}
