#!/usr/bin/env bash
# PHP in a branch of a real site, run plainly, by WP-CLI and by a web server, against mocks.
# shellcheck disable=SC2016 # The dollar signs in single quotes are PHP's.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/serve/lib.sh
source "$repository/tests/serve/lib.sh"
for tool in php curl sqlite3; do locate "$tool" >/dev/null; done
unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY

export CALLS=$scratch/calls
php_server 127.0.0.1 "$repository/tests/sandbox/service.php"
live=$address
php_server 127.0.0.1 "$repository/tests/sandbox/service.php"
one_port=$address
php_server 127.0.0.2 "$repository/tests/sandbox/service.php"
allowed=$address
printf '#!/bin/sh\necho sendmail >>"$CALLS"; cat >/dev/null\n' >sendmail
chmod +x sendmail
calls() { touch "$CALLS" && sort -u "$CALLS" | xargs && rm "$CALLS"; }

settings=(-d "sendmail_path=$scratch/sendmail" -d display_errors=1 -d log_errors=0)
plain() { php "${settings[@]}" -r "require '$1/wp-load.php'; $2"; }
wp() {
  php "${settings[@]}" "${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar" \
    --allow-root --path="$1" eval "$2" 2>&1
}

mkdir project
cd project
here=$(pwd -P)
WP_URL=http://$live bash "$repository/tests/wordpress/make-site.sh" "$here/main"
sed -i -e '/WP_HTTP_BLOCK_EXTERNAL\|DISABLE_WP_CRON\|AUTOMATIC_UPDATER/d' \
  -e "1a define( 'DB_DIR', '$here/main/wp-content/database' ); define( 'WP_CACHE', true );" \
  -e "1a define( 'WP_CONTENT_DIR', '$here/main/wp-content' ); define( 'SHOP_LOGS', '$here/main/logs/' );" main/wp-config.php
must_use=main/wp-content/mu-plugins
cp "$repository/tests/sandbox/calls.php" $must_use
cat >$must_use/offline.php <<'PHP'
<?php
add_filter( 'pre_http_request', fn( $answer, $request, $url ) =>
	str_starts_with( $url, 'http://127.0.0.' ) && ! str_contains( $url, 'wp-cron' ) ? $answer : new WP_Error( 'offline' ), 10, 3 );
if ( ! function_exists( 'wp_mail' ) ) {
	function wp_mail( $to, $subject, $message ) { return mail( $to, $subject, $message ); }
}
PHP
mkdir -p main/wp-content/uploads
plain main "update_option('upload_path', '$here/main/wp-content/uploads'); wp_schedule_single_event(1, 'overdue');
  update_option('folders', ['$here/main/a', json_encode('$here/main'), serialize(['$here/main/b']), '$here/main2', 'http://h$here/main']);
  wp_insert_attachment(['import_id' => 90], wp_upload_bits('a.txt', null, 'a', '2020/01')['file']);"
fp init >/dev/null
printf '[sandbox]\nallow_hosts = ["127.0.0.2", "%s"]\n[caches]\nopcache = false\n' "$one_port" >.forkpress/config.toml
fp branch create promo >/dev/null
sandbox=promo/.ht-forkpress-sandbox
for cache in object advanced; do
  echo "<?php file_put_contents( getenv( 'CALLS' ), '$cache' . PHP_EOL, FILE_APPEND );" |
    tee {main,promo}/wp-content/$cache-cache.php >/dev/null
done

every_way='wordpress requests sockets curl stream program'
same "main calls out in every way" "$every_way" "$(plain main "echo ways_that_reach(home_url('/a')); wp_mail('a@example.test', 'b', 'c');")"
same "and uses its caches and sendmail" "127.0.0.1/a advanced object sendmail" "$(calls)"

for run in plain wp; do
  same "$run: the folders are the branch's, without a warning" \
    "$(printf "$here/promo/%s " wp-content/{database/.ht.sqlite,plugins,uploads} logs/)" \
    "$($run promo 'echo FQDB, " ", WP_PLUGIN_DIR, " ", wp_upload_dir()["basedir"], " ", SHOP_LOGS, " ";')"
  same "$run: so are those in options" same "$($run promo "echo get_option('folders') ===
    ['$here/promo/a', json_encode('$here/promo'), serialize(['$here/promo/b']), '$here/main2', 'http://h$here/main'] ? 'same' : 'not';")"
  same "$run: no cron job is due" 0 "$($run promo 'echo count(wp_get_ready_cron_jobs());')"
  same "$run: the live site cannot be called" "" "$($run promo 'echo ways_that_reach(home_url("/hook/SECRET?key=SECRET"));')"
  same "$run: nothing arrived, and no cache was loaded" "" "$(calls)"
  same "$run: an allowed host can" "$every_way" "$($run promo "echo ways_that_reach('http://$allowed/a?to=/b');")"
  same "$run: but not lead elsewhere" "" "$($run promo "echo ways_that_reach('http://$allowed/a?to=http://$live/c');")"
  same "$run: only it was called" "127.0.0.2/a 127.0.0.2/b" "$(calls)"
  same "$run: one port of a host" "wordpress sockets stream" "$($run promo "echo ways_that_reach('http://$one_port/d');")"
  same "$run: only that was called" "127.0.0.1/d" "$(calls)"

  $run promo "wp_mail('customer@example.test', \"Your order\nBcc: x\", 'Grüße', 'Cc: shop@example.test', ABSPATH . 'license.txt');
    foreach (['smtp', 'mail', 'sendmail'] as \$how) send_directly(\$how, ${live#*:});"
  same "$run: mail is kept" "Your order Bcc: x,By smtp,By mail,By sendmail" \
    "$(sed -n 's/^Subject: //p' $sandbox/mail/*.eml | tr -d '\r' | paste -sd,)"
  same "$run: as a mail program reads it" "shop@example.test Grüße license.txt" "$(python3 -c 'import email, email.policy, sys
mail = email.message_from_binary_file(open(sys.argv[1], "rb"), policy=email.policy.default)
print(mail["cc"], mail.get_body().get_content(), *(part.get_filename() for part in mail.iter_attachments()))' $sandbox/mail/*.eml)"
  same "$run: none was sent" "" "$(calls)"
  rm -r $sandbox/mail
done
same "the log has the host and the caller, and no secret" "$live from wp-content/mu-plugins/calls.php" \
  "$(cut -d' ' -f2- $sandbox/blocked.log | sort -u)"

plain promo 'wp_delete_attachment(90, true);'
same "deleting an attachment leaves the live file" main/wp-content/uploads/2020/01/a.txt "$(echo ./*/wp-content/uploads/2020/01/a.txt | cut -c3-)"
same "UPLOADS cannot lead out" "$here/promo/wp-content/uploads" \
  "$(plain promo 'define("UPLOADS", "../media"); echo wp_upload_dir(null, false, true)["basedir"];')"
same "a database that was named before the config is refused" 1 \
  "$(php -r "define('FQDB', '$here/main/wp-content/database/.ht.sqlite'); require 'promo/wp-load.php';" 2>&1 | grep -c 'leads out')"
same "a config class that throws on a second definition sees none" "$here/promo/wp-content" "$(php -r "namespace Roots\\WPConfig;
  require '$sandbox/prelude.php'; defined('WP_CONTENT_DIR') && exit('thrown'); define('WP_CONTENT_DIR', 'x'); echo WP_CONTENT_DIR;")"

echo '<?php function wp_mail( $to, $subject, $message ) { return apply_filters( "pre_wp_mail", null, compact( "to", "subject", "message" ) ); }' \
  >promo/wp-content/mu-plugins/a-mailer.php
plain promo 'wp_mail("a@example.test", "Replaced", "");'
same "a must-use plugin may define wp_mail without asking" 1 "$(cat $sandbox/mail/*.eml | grep -c 'Subject: Replaced')"

has_pattern='echo (int) isset(wp_get_theme()->get_block_patterns()["new.php"]);'
same "a pattern is not there yet" 0 "$(plain promo "$has_pattern")"
printf '<?php\n/**\n * Title: New\n * Slug: test/new\n */\n' >"$(plain promo 'echo get_stylesheet_directory();')/patterns/new.php"
same "and shows once it is" 1 "$(plain promo "$has_pattern")"

echo '<?php require "wp-load.php"; require "word.php";' >promo/page.php
echo '<?php echo "answered";' >promo/word.php
echo '<?php require "wp-load.php"; echo ways_that_reach($_GET["url"]);' >promo/call.php
PHP_CLI_SERVER_WORKERS=2 php_server 127.0.0.1 -d opcache.validate_timestamps=0 -d opcache.file_update_protection=0 -t promo
same "a branch behind a web server can call itself" "wordpress sockets stream" "$(curl -sS "http://$address/call.php?url=http://$address/word.php")"
same "but not the live site whose name it was asked by" "" "$(curl -sS -H "Host: $live" "http://$address/call.php?url=http://$live/")"
echo '<?php echo "old";' >promo/other.php
sed -i s/word/other/ promo/page.php
touch -d '1 hour ago' promo/other.php
same "OPcache holds a file" "old old" "$(curl -sS "http://$address/page.php") $(curl -sS "http://$address/page.php")"
echo '<?php echo "new";' >promo/other.php
same "and drops it after an edit" new "$(curl -sS "http://$address/page.php")"
same "in all, nothing else arrived" "" "$(calls)"
