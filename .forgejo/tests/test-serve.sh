#!/usr/bin/env bash
# Previews of real WordPress, under php-cgi and php-fpm, and the review page in Chromium.
# With SCREENSHOTS set to a folder, the browser's pictures are kept there.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/serve/lib.sh
source "$repository/tests/serve/lib.sh"
for tool in php php-cgi curl sqlite3 chromium chromedriver; do locate "$tool" >/dev/null; done
fpm=$(locate "/usr/sbin/php-fpm$(php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')")

mkdir project
cd project
bash "$repository/tests/wordpress/make-site.sh" "$PWD/main"

# Makes it like a production site: a pinned address and database, cron, mail and an object cache.
# Each of the last three leaves a mark if it runs.
sql main "UPDATE wp_options SET option_value = 'https://live.invalid' WHERE option_name IN ('home', 'siteurl')"
sed -i -e "/DISABLE_WP_CRON/d" -e "1a define( 'WP_HOME', 'https://live.invalid' ); define( 'FORCE_SSL_ADMIN', true );" \
  -e "1a define( 'DB_DIR', '$PWD/main/wp-content/database' );" main/wp-config.php
sql main "UPDATE wp_posts SET post_name = 'wp-config-tips' WHERE ID = 2"
echo "<?php touch( '$scratch/mark-cache' );" >main/wp-content/object-cache.php
cat >main/wp-content/mu-plugins/offline.php <<PHP
<?php
add_filter( 'pre_http_request', function ( \$reply, \$options, \$url ) {
	str_contains( \$url, 'wp-cron.php' ) && touch( '$scratch/mark-cron' );
	return str_contains( \$url, 'readme.html' ) ? \$reply : new WP_Error( 'http_request_not_executed', 'This test site is offline.' );
}, 10, 3 );
add_action( 'init', fn() => isset( \$_GET['call'] ) && exit( wp_remote_get( home_url( 'readme.html' ) )['http_response']->get_response_object()->url ) );
add_filter( 'pre_wp_mail', fn() => touch( '$scratch/mark-mail' ) );
function links() {
	\$url = home_url( "/it's" );
	return array( \$url => "\0\n\\\\ \$url", serialize( new ArrayObject( array( \$url ) ) ), wp_json_encode( \$url ), urlencode( \$url ) );
}
add_action( 'init', fn() => isset( \$_GET['save'] ) && update_option( 'links', links() ) );
add_action( 'init', fn() => isset( \$_GET['leave'] ) && wp_redirect( 'https://live.invalid/a?b', 301 ) && exit );
PHP
php -r 'require "main/wp-load.php"; wp_mail("a@example.invalid", "", ""); delete_transient("doing_cron");
  wp_schedule_single_event(1, "overdue");' 2>/dev/null
same "outside a preview, each leaves its mark" "mark-cache mark-cron mark-mail" "$(cd "$scratch" && echo mark-*)"
rm "$scratch"/mark-*
sql main "DELETE FROM wp_options WHERE option_name LIKE '%doing_cron'"
fp init >/dev/null
printf '[caches]\nflush = false\n' >.forkpress/config.toml
serve

git clone -q "$(url main git)" "$scratch/clone"
cat >"$scratch/clone/wordpress/wp-content/mu-plugins/banner.php" <<'PHP'
<?php
add_action( 'wp_body_open', fn() => print '<p>Spring sale: 20% off</p>' );
PHP
git -C "$scratch/clone" add -A
git -C "$scratch/clone" commit -qm "Add a banner"
git -C "$scratch/clone" push -q origin HEAD:spring-sale

get() { curl --silent --show-error --noproxy '*' "$@"; }
status() { get --output /dev/null --write-out '%{http_code} %{redirect_url}' "$@" | xargs; }
age=9
check_preview() {
  local preview
  preview=$(url spring-sale preview)
  same "$1: a pretty permalink shows the pushed code" 1 "$(get "${preview}hello-world/" | grep -c 'Spring sale')"
  same "$1: main does not" 0 "$(get --fail "$(url main preview)" | grep -c 'Spring sale')"
  same "$1: main uses its object cache, but no cron" mark-cache "$(cd "$scratch" && echo mark-*)"
  rm "$scratch/mark-cache"
  same "$1: a page with an unlucky name" 200 "$(status "${preview}wp-config-tips/")"
  local word
  for word in old new; do
    echo "<?php echo '$word';" >spring-sale/word.php
    touch -d "$((--age)) hours ago" spring-sale/word.php
    same "$1: OPcache has the $word code" "$word$word$word" "$(get "$preview"word.php{,,})"
  done
  rm spring-sale/word.php
  same "$1: the site calls itself, and not its live address" "${preview}readme.html" "$(get "$preview?call")"
  same "$1: a missing page" 404 "$(status "${preview}no-such-page/")"
  same "$1: a canonical redirect" "301 ${preview}hello-world/" "$(status "$preview?p=1")"
  same "$1: a redirect to main stays here" "301 ${preview}a?b" "$(status "$preview?leave")"
  same "$1: the database" 403 "$(status "${preview}wp-content/database/.ht.sqlite")"
  same "$1: a password reset" "302 ${preview}wp-login.php?checkemail=confirm" \
    "$(get --output /dev/null --write-out '%{http_code} %{redirect_url}' --data user_login=admin "${preview}wp-login.php?action=lostpassword")"
  same "$1: no mail, cron or object cache" "" "$(find "$scratch" -maxdepth 1 -name 'mark-*')"
}
check_preview php-cgi
get --fail --output /dev/null "$(url main preview)?save"
same "a serialized value saved through main's preview has main's address" 1 \
  "$(php -r 'require "main/wp-load.php"; echo get_option("links") === links();' 2>/dev/null)"
rm -f "$scratch"/mark-*

FORKPRESS=$FORKPRESS /usr/bin/python3 -B "$repository/tests/serve/browser.py" "${SCREENSHOTS:-$scratch}"
same "no preview address is left in a file" "" \
  "$(grep -rlI --exclude='.ht.sqlite*' --exclude-dir=.ht-forkpress-sandbox wp.localhost main spring-sale || true)"
same "nor in main's posts" 0 "$(sql main "SELECT count(*) FROM wp_posts WHERE post_content || guid LIKE '%wp.localhost%'")"

keeper=$(pgrep --parent "$server" --full forkpress-php)
php=$(pgrep --parent "$keeper")
has_ended() { [[ $(ps -o stat= -p "$1") != [A-Y]* ]]; }
kill -KILL "$server"
wait "$server" 2>/dev/null || true
eventually "PHP ends with a server that is killed" has_ended "$php"

cat >"$scratch/fpm.conf" <<INI
[global]
error_log = $scratch/fpm.log
[previews]
listen = $scratch/fpm.socket
pm = static
pm.max_children = 2
php_admin_value[opcache.validate_timestamps] = 0
INI
"$fpm" --nodaemonize --allow-to-run-as-root --fpm-config "$scratch/fpm.conf" &
started+=("$!")
eventually "php-fpm starts" test -S "$scratch/fpm.socket"
printf '[serve]\nphp_fpm = "%s"\n' "$scratch/fpm.socket" >>.forkpress/config.toml
fp branch undo | expect "undo" '.status == "completed"'
serve
check_preview php-fpm
