#!/usr/bin/env bash
# A live site behind nginx and php-fpm, with Redis, a page cache, an OPcache that never looks at a
# file twice, and its database outside the docroot. The site is www-data's. Needs root.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/deployed/lib.sh
source "$repository/tests/deployed/lib.sh"
for tool in redis-server setpriv php-cgi /usr/sbin/nginx /usr/sbin/apache2; do locate "$tool" >/dev/null; done
fpm=$(locate "/usr/sbin/php-fpm$(php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')")

run=$scratch/run site=$scratch/www/shop port=$(free_port)
live=http://127.0.0.1:$port
as_site() { setpriv --reuid www-data --regid www-data --clear-groups "$@"; }
wp() { as_site php "$scratch/wp-cli.phar" --quiet --path="$1" "${@:2}"; }

install -d -o www-data "$run"
install_site "$site"
mv "$site/wp-content/database" "$scratch/www/data"
database=$scratch/www/data/.ht.sqlite
sqlite3 "$database" "UPDATE wp_options SET option_value = '$live' WHERE option_name IN ('home', 'siteurl')"
configure "$site/wp-config.php" "define('DB_DIR', '$scratch/www/data'); define('WP_CACHE', true);
define('TEST_REDIS', '$run/redis');"
sed '/^class Test_Memory_Store/,$d' "$repository/tests/deployed/object-cache.php" >"$site/wp-content/object-cache.php"
sed "s|CONTENT_FOLDER|$site/wp-content|" "$repository/tests/deployed/advanced-cache.php" >"$site/wp-content/advanced-cache.php"
mkdir -p "$site/wp-content/cache/pages"
banner() { echo "<?php add_action('wp_body_open', fn () => print 'Banner: $2.');" >"$1/wp-content/mu-plugins/banner.php"; }
banner "$site" winter
chown -R www-data:www-data "$scratch/www"

start_redis() {
  setpriv --reuid www-data --regid www-data --clear-groups \
    redis-server --port 0 --unixsocket "$run/redis" --dir "$run" >/dev/null &
  redis=$!
  started+=("$redis")
  eventually "Redis starts" test -S "$run/redis"
}
start_redis
cat >"$run/fpm.conf" <<INI
[global]
error_log = $run/fpm.log
[shop]
user = www-data
listen = $run/fpm
listen.owner = www-data
pm = static
pm.max_children = 3
php_admin_value[opcache.validate_timestamps] = 0
php_admin_value[opcache.file_update_protection] = 0
INI
"$fpm" --nodaemonize --fpm-config "$run/fpm.conf" &
started+=("$!")
cat >"$run/nginx.conf" <<CONF
user www-data;
daemon off;
pid $run/nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path $run/body;
  fastcgi_temp_path $run/fastcgi;
  server {
    listen 127.0.0.1:$port;
    root $site;
    index index.php;
    location / { try_files \$uri \$uri/ /index.php?\$args; }
    location ~ \.php\$ {
      include /etc/nginx/fastcgi.conf;
      fastcgi_param HTTP_HOST \$http_host;
      fastcgi_pass unix:$run/fpm;
    }
  }
}
CONF
/usr/sbin/nginx -e "$run/nginx.log" -c "$run/nginx.conf" &
nginx=$!
started+=("$nginx")
eventually "the site is up" get --fail --output /dev/null "$live/" 2>/dev/null

# What a visitor sees of a page: its title, the site's name, and the banner.
seen() {
  get --fail "$live/sample-page/" | sed -n -e 's|.*<title>\(.*\) &#8211; \(.*\)</title>.*|\1, \2,|p' \
    -e 's|.*Banner: \([a-z]*\)\..*|\1|p' | xargs
}
stored() { as_site sqlite3 -cmd ".timeout 10000" "$database" 'SELECT post_title FROM wp_posts WHERE ID = 2'; }
OLD="Sample Page, Test Site, winter" NEW="Spring Sale, Spring Shop, spring"
same "the live site" "$OLD" "$(seen)"
same "is served from its page cache" 1 "$(get "$live/sample-page/" | grep -c '<!-- cached -->')"
banner "$site" unseen
rm "$site"/wp-content/cache/pages/*
same "and OPcache hides an edit to its code" "$OLD" "$(seen)"
banner "$site" winter

mkdir project
cd project
fp init --live "$site" | expect "init --live" '.branch == "main"'
# shellcheck disable=SC2016 # The variable is jq's.
fp doctor | expect "doctor finds the database and three caches, and no gap" \
  '.database == $database and ([.caches[].cache] | unique) == ["objects", "opcache", "pages"] and .gaps == []' \
  --arg database "$database"
fp branch create promo | expect "create" '.warnings == []'
serve
preview=$(url promo preview)

visit() {
  while :; do
    get --output /dev/null --write-out '%{http_code}\n' "$live/sample-page/?fresh" --output /dev/null "$live/sample-page/"
  done
}
visit >"$scratch/visits" &
visitor=$!
started+=("$visitor")

wp promo post update 2 --post_title="Spring Sale"
banner promo spring
jar=$scratch/cookies
get --output /dev/null --cookie-jar "$jar" --cookie wordpress_test_cookie=1 --data 'log=admin&pwd=password' "${preview}wp-login.php"
nonce=$(get --cookie "$jar" "${preview}wp-admin/admin-ajax.php?action=rest-nonce")
get --fail --output /dev/null --cookie "$jar" --header "X-WP-Nonce: $nonce" --data 'title=Spring Shop' "${preview}wp-json/wp/v2/settings"
same "the branch has the edits of WP-CLI and of its preview" "Spring Shop, Spring Sale" \
  "$(wp promo eval 'echo get_option("blogname"), ", ", get_the_title(2);')"
same "its preview runs its own code" 1 "$(get --fail "${preview}sample-page/" | grep -c 'Banner: spring')"
wp main post update 2 --comment_status=open
rm -f "$site"/wp-content/cache/pages/*
same "nothing of it shows on the live site" "$OLD" "$(seen)"
same "nor is it saved there" "Sample Page" "$(stored)"

# shows WHAT PAGE TITLE: at the very next request, and after the live site has saved that post again.
shows() {
  same "$1: the next request" "$2" "$(seen)"
  wp main post update 2 --menu_order="$((++saves))"
  same "$1: the next save" "$3" "$(stored)"
  same "$1: later requests" "$2" "$(seen)"
}
saves=0
fp merge promo --into main | expect "merge" '.status == "completed" and .warnings == []'
shows merge "$NEW" "Spring Sale"
fp branch undo | expect "undo" '.status == "completed" and .warnings == []'
shows undo "$OLD" "Sample Page"

# killed FAILPOINT
killed() {
  FORKPRESS_TEST_FAILPOINT=$1 FORKPRESS_TEST_FAILPOINT_ACTION=kill fp merge promo --into main ||
    same "a merge is killed at $1" 137 $?
}
killed after-file-op
# So that the caches fill with what is about to be taken back.
fp flush >/dev/null
seen >/dev/null
fp recover-crash --restore-target-db --restore-files | expect "it is taken back" '.pending == [] and .warnings == []'
shows "going back" "$OLD" "Sample Page"
killed after-target-db-commit
fp recover-crash --auto | expect "it is finished" '.pending == [] and .warnings == []'
shows recovery "$NEW" "Spring Sale"
fp branch undo >/dev/null
seen >/dev/null
killed before-cache-flush
fp status | expect "the next command flushes" '.flushes_due == []'
shows "a postponed flush" "$NEW" "Spring Sale"

kill "$visitor"
same "every visitor was served" 200 "$(sort -u "$scratch/visits")"
same "and nothing in the site is root's" "" "$(find "$scratch/www" ! -user www-data)"

wp promo post update 2 --post_title="Summer Sale"
kill "$redis"
wait "$redis" || true
refused "without Redis, a merge does not start" 1 CACHE_UNREACHABLE fp merge promo --into main
same "and has changed nothing" "Spring Sale" "$(stored)"
start_redis
touch "$site/wp-content/cache-refuses"
fp merge promo --into main | expect "a flush that fails is a warning" '.warnings[0] | contains("object cache")'
fp status | expect "status says that it is due" '[.flushes_due[].cache] == ["objects"]'
fp integrity check | expect "and so does the audit" '[.findings[].kind] == ["cache_flush_due"]'
refused "flush fails while the cause is there" 1 CACHE_DUE fp flush
rm "$site/wp-content/cache-refuses"
fp recover-crash --auto | expect "the recovery timer tries again" '.warnings == []'
fp status | expect "and then nothing is due" '.flushes_due == []'
shows "a late flush" "Summer Sale, Spring Shop, spring" "Summer Sale"

# APCu lives in the web server's PHP, which is reached here through its socket.
printf '[caches]\nphp_fpm = "%s"\n' "$run/fpm" >>.forkpress/config.toml
cp "$repository/tests/deployed/object-cache.php" "$site/wp-content/"
sed -i "s|define('TEST_REDIS'.*||" "$site/wp-config.php"
echo '<?php opcache_reset();' >"$site/reset.php"
get --fail "$live/reset.php"
rm "$site/reset.php" "$site"/wp-content/cache/pages/*
same "with APCu" "Summer Sale, Spring Shop, spring" "$(seen)"
wp promo post update 2 --post_title="Autumn Sale"
banner promo autumn
fp merge promo --into main | expect "a merge flushes through the pool" '.warnings == []'
same "and shows at once" "Autumn Sale, Spring Shop, autumn" "$(seen)"

# Apache takes nginx's place, and the site starts over with plain permalinks.
kill "$nginx"
wait "$nginx" || true
rm "$site"/wp-content/{object,advanced}-cache.php
modules=(mpm_event authz_core dir rewrite proxy proxy_fcgi)
for module in "${modules[@]}"; do echo "LoadModule ${module}_module /usr/lib/apache2/modules/mod_$module.so"; done >"$run/apache.conf"
cat >>"$run/apache.conf" <<CONF
ServerName 127.0.0.1
Listen 127.0.0.1:$port
User www-data
Group www-data
PidFile $run/apache.pid
ErrorLog $run/apache.log
DocumentRoot $site
DirectoryIndex index.php
<Directory $site>
  AllowOverride All
</Directory>
<FilesMatch \.php\$>
  SetHandler "proxy:unix:$run/fpm|fcgi://localhost"
</FilesMatch>
CONF
# In a session of its own, since it signals its whole process group when it stops.
setsid /usr/sbin/apache2 -DFOREGROUND -f "$run/apache.conf" &
started+=("$!")
eventually "Apache is up" get --fail --output /dev/null "$live/" 2>/dev/null
wp main option update permalink_structure ''
echo 'RewriteRule ^old$ /index.php?p=1 [R=301,L]' | as_site tee main/.htaccess >/dev/null
fp branch create links >/dev/null
wp links rewrite structure '/archive/%postname%/'
status() { get --output /dev/null --write-out '%{http_code}' "$live/archive/hello-world/"; }
same "Apache knows no pretty permalink" 404 "$(status)"
fp merge links --into main | expect "a branch switches them on" '.warnings == []'
same "and Apache serves them" 200 "$(status)"
