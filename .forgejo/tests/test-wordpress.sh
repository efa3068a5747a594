#!/usr/bin/env bash
# The main job, on real WordPress under each SQLite driver: branch, work on both sides, a merge
# that is killed, recovery, and the merge again. WordPress itself says what the result is.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
locate php >/dev/null

# wordpress BRANCH: runs the PHP on stdin in that site.
wordpress() {
  { printf '<?php require "%s/wp-load.php"; require_once ABSPATH . "wp-admin/includes/admin.php";\n' "$PWD/$1"; cat; } | php
}

# sees BRANCH WHAT EXPECTED PHP-EXPRESSION
sees() { same "$2" "$3" "$(wordpress "$1" <<<"echo $4;")"; }

publish() {
  wordpress "$1" <<<"wp_insert_post(['post_title' => '$2', 'post_status' => 'publish', 'post_author' => 1]);"
}

titles="implode(',', wp_list_pluck(get_posts(['orderby' => 'title', 'order' => 'ASC']), 'post_title'))"

for driver in ast legacy; do
  echo "-- the $driver driver"
  WP_DRIVER=$driver bash "$repository/tests/wordpress/make-site.sh" "$scratch/site-$driver"
  mkdir "$scratch/$driver"
  cd "$scratch/$driver"
  fp init --from "../site-$driver" | expect "init" '.branch == "main"'
  fp branch create promo | expect "create" '.path | endswith("/promo")'

  publish main "From main"
  publish promo "From promo"
  mkdir promo/wp-content/plugins/coupons
  cat >promo/wp-content/plugins/coupons/coupons.php <<'PHP'
<?php
/* Plugin Name: Coupons */
function coupon() {
	global $wpdb;
	return $wpdb->get_var( "SELECT GROUP_CONCAT(code) FROM {$wpdb->prefix}coupons" );
}
register_activation_hook( __FILE__, function () {
	global $wpdb;
	require_once ABSPATH . 'wp-admin/includes/upgrade.php';
	dbDelta( "CREATE TABLE {$wpdb->prefix}coupons (\nid bigint(20) NOT NULL AUTO_INCREMENT,\ncode varchar(20) NOT NULL,\nPRIMARY KEY  (id),\nKEY code (code)\n)" );
	$wpdb->insert( "{$wpdb->prefix}coupons", array( 'code' => 'SPRING' ) );
} );
PHP
  echo '<?php // A second path, so that the merge has a half way.' >promo/wp-content/mu-plugins/marker.php
  wordpress promo <<<"activate_plugin('coupons/coupons.php');"
  for branch in main promo; do
    wordpress $branch <<<"\$wpdb->query('ALTER TABLE wp_links ADD COLUMN by_$branch varchar(9) NOT NULL DEFAULT \'x\'');
      wp_insert_comment(['comment_post_ID' => 1, 'comment_content' => 'by $branch', 'comment_approved' => 1]);"
  done

  status=0
  FORKPRESS_TEST_FAILPOINT=after-file-op FORKPRESS_TEST_FAILPOINT_ACTION=kill fp branch merge promo --into main || status=$?
  [[ $status == 137 ]] || { echo "FAIL: the merge was not killed" >&2; exit 1; }
  refused "the crash is reported" 4 RECOVERY_PENDING fp recover-crash
  refused "merges are blocked" 4 RECOVERY_PENDING fp branch merge promo --into main
  sees main "the plugin that the commit activated is whole" "SPRING" "coupon()"
  publish main "After the crash"
  fp recover-crash --restore-target-db --restore-files | expect "going back" '.pending == []'
  sees main "the merge is out, and the later post is in" "After the crash,From main,Hello world!" "$titles"
  sees main "the plugin is out" "no" "function_exists('coupon') ? 'yes' : 'no'"

  fp branch merge promo --into main | expect "the merge" '.status == "completed"'
  sees main "both sides' posts" "After the crash,From main,From promo,Hello world!" "$titles"
  sees main "the plugin is active, with its table" "SPRING" "coupon()"
  sees main "the category's count" 4 "get_term(1)->count"
  sees main "the comment count" 3 "get_post(1)->comment_count"
  sees main "the driver knows the new table" 1 "\$wpdb->insert('wp_coupons', ['code' => 'SUMMER'])"
  # The driver rebuilds a table from its own bookkeeping, and drops a column that is not in it.
  wordpress main <<<"\$wpdb->query('ALTER TABLE wp_links ADD COLUMN later int');"
  sees main "both new columns outlive an ALTER" "by_main,by_promo,later" "implode(',', array_slice(\$wpdb->get_col('DESCRIBE wp_links'), -3))"

  publish main "Later on main"
  publish promo "Later on promo"
  fp merge main --into promo | expect "and back" '.status == "completed"'
  fp merge promo --into main | expect "and forth" '.status == "completed"'
  sees promo "the branch has everything" "$(wordpress main <<<"echo $titles, coupon();")" "$titles, coupon()"
  fp branch diff promo main | expect "nothing differs" '.rows == [] and .files == [] and .schema == []'
  git --git-dir .forkpress/git fsck --strict --no-dangling
done
