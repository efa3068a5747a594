#!/usr/bin/env bash
# Previews of real sites in each layout, of a live site with caches, and of another user's site.
# shellcheck disable=SC2016 # The dollar signs in single quotes are PHP's.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/serve/lib.sh
source "$repository/tests/serve/lib.sh"
for tool in php php-cgi curl sqlite3; do locate "$tool" >/dev/null; done

chmod 755 "$scratch"
WP_URL=https://live.invalid bash "$repository/tests/wordpress/make-site.sh" "$scratch/pristine"
rm -r pristine/wp-content/themes/twentytwenty{three,four}

wp() {
  php "${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar" \
    --allow-root --quiet --path="$1" "${@:2}"
}
get() { curl --silent --show-error --noproxy '*' --cookie cookies --cookie-jar cookies "$@"; }
status() { get --output /dev/null --write-out '%{http_code} %{redirect_url}' "$@" | xargs; }
configure() { sed -i "1a $2" "$1"; }

# begin NAME [FOLDER]: a new project, with WordPress in main/FOLDER.
begin() {
  name=$1
  [[ -z ${server:-} ]] || { kill "$server" && wait "$server"; }
  cd "$scratch"
  rm -rf project
  mkdir -p "project/main/${2:-}"
  cd project
  cp -a ../pristine/. "main/${2:-}"
}

# branch_and_serve [CACHES-SETTINGS]: makes the branch `promo`, and sets $promo and $main to the origins of the previews.
branch_and_serve() {
  fp init >/dev/null
  printf '[caches]\n%s\n' "${1:-opcache = false}" >.forkpress/config.toml
  fp branch create promo >/dev/null
  serve
  promo=$(url promo preview) main=$(url main preview)
  promo=${promo%/} main=${main%/}
}

# add_post WORDPRESS-FOLDER [OPTION]: a post that shows a new upload.
add_post() {
  wp "$@" eval 'wp_insert_post(["post_title" => "Tulips", "post_status" => "publish", "post_content" =>
    "<img src=\"" . wp_upload_bits("tulips.png", null, "picture")["url"] . "\">"]); flush_rewrite_rules(false);'
}

log_in() { get --location --data 'log=admin&pwd=password' "$1/wp-login.php"; }

# check_page URL: it names no live address, and all the files that it names load from a preview.
check_page() {
  local page files
  page=$(get --fail "$1")
  same "$name: ${1#*//} has no live address" "" "$(grep -oE '(//|\\/|%2F)[a-z.]*live\.invalid.{0,40}' <<<"$page" | head -n 3 || true)"
  mapfile -t files < <(grep -oE "http://[a-z.]*wp\.localhost[^\"' )?]*\.(css|js|png|woff2)\b" <<<"$page" | sort -u)
  same "$name: its files load" 200 "$(get --head --write-out '\nstatus %{http_code}\n' "${files[@]}" | sed -n 's/^status //p' | sort -u)"
}

# check_site FRONT-PAGE WORDPRESS: the addresses, in the preview, of a site that has add_post's post.
check_site() {
  check_page "$1/tulips/"
  same "$name: the branch's upload shows" picture "$(get "$(get "$1/tulips/" | grep -o 'http://[^"]*/tulips.png' | sort -u)")"
  same "$name: a login leads to the dashboard" 1 "$(log_in "$2" | grep -c '<title>\[promo\] Dashboard')"
  check_page "$2/wp-admin/"
}

begin "Bedrock" web/wp
mkdir main/config
mv main/web/wp/wp-content main/web/app
mv main/web/wp/wp-config.php main/config/application.php
sed -i '/ABSPATH/d' main/config/application.php
configure main/config/application.php "define('WP_HOME', 'https://live.invalid'); define('WP_SITEURL', WP_HOME . '/wp');"
configure main/config/application.php "define('WP_CONTENT_DIR', dirname(__DIR__) . '/web/app'); define('WP_CONTENT_URL', 'https://live.invalid/app');"
printf '<?php\nrequire_once dirname(__DIR__) . "/config/application.php";\nrequire_once ABSPATH . "wp-settings.php";\n' >main/web/wp-config.php
echo '<?php define("WP_USE_THEMES", true); require __DIR__ . "/wp/wp-blog-header.php";' >main/web/index.php
echo '{}' >main/composer.json
branch_and_serve
add_post promo/web/wp
check_site "$promo" "$promo/wp"
same "$name: what is above the docroot is not served" 404 "$(status "$promo/composer.json")"

begin "core in a subfolder" core
echo '<?php define("WP_USE_THEMES", true); require __DIR__ . "/core/wp-blog-header.php";' >main/index.php
wp main/core option update siteurl https://live.invalid/core
branch_and_serve
add_post promo/core
check_site "$promo" "$promo/core"

begin "a site in a subfolder"
mv main/wp-content main/assets
configure main/wp-config.php "define('WP_CONTENT_DIR', __DIR__ . '/assets'); define('WP_CONTENT_URL', 'https://live.invalid/blog/assets');"
for option in home siteurl; do wp main option update $option https://live.invalid/blog; done
branch_and_serve
add_post promo
check_site "$promo/blog" "$promo/blog"
same "$name: the preview's address leads there" "303 $promo/blog/" "$(status "$promo/")"

begin "uploads outside the docroot"
mkdir "$scratch/media"
echo live >"$scratch/media/a.txt"
wp main option update upload_path "$scratch/media"
wp main option update upload_url_path https://media.live.invalid/files
branch_and_serve
add_post promo
check_site "$promo" "$promo"
same "$name: main's are served, and have not changed" "live a.txt" "$(get "${main/\/\////media.main.}/files/a.txt") $(ls "$scratch/media")"

for kind in path subdomain; do
  begin "a network by $kind"
  options=(--skip-config) is_by_subdomain=false shop=live.invalid/shop
  [[ $kind == path ]] || { options+=(--subdomains) && is_by_subdomain=true shop=shop.live.invalid; }
  wp main core multisite-convert "${options[@]}" >/dev/null
  configure main/wp-config.php "define('MULTISITE', true); define('SUBDOMAIN_INSTALL', $is_by_subdomain); define('DOMAIN_CURRENT_SITE', 'live.invalid'); define('PATH_CURRENT_SITE', '/');"
  wp main site create --slug=shop
  wp main --url="$shop" rewrite structure '/%postname%/'
  branch_and_serve
  add_post promo --url="$shop"
  shop=http://${shop/live.invalid/${promo#*//}}
  check_site "$shop" "$shop"
  same "$name: the upload is in its site's folder" 1 "$(find promo/wp-content/uploads/sites/2 -name tulips.png | wc -l)"
  log_in "$promo" >/dev/null
  check_page "$promo/wp-admin/network/sites.php"
done

begin "a live site with caches"
cp "$repository"/tests/serve/{object,advanced}-cache.php main/wp-content
configure main/wp-config.php "define('WP_CACHE', true);"
branch_and_serve
visit() { (cd main && HTTP_HOST=live.invalid SERVER_NAME=live.invalid HTTPS=on REQUEST_URI=$1 REQUEST_METHOD=GET php index.php); }
same "$name: a visitor fills them" "1 2" "$(visit /hello-world/ | grep -c '<title>Hello world') $(find main/wp-content/cache -mindepth 1 -type d | wc -l)"
dashboard=$(log_in "$main")
same "$name: main is marked" 3 "$(grep -o 'LIVE: main' <<<"$dashboard" | wc -l)"
get --fail --output /dev/null --header "X-WP-Nonce: $(get "$main/wp-admin/admin-ajax.php?action=rest-nonce")" \
  --json "{\"title\": \"Saved\", \"content\": \"<a href='$main/saved'>a</a>\"}" "$main/wp-json/wp/v2/posts/1"
rm cookies
check_page "$main/sample-page/"
same "$name: a visitor sees what was saved in the preview" 2 "$(visit /hello-world/ | grep -c "<title>Saved\|href='https://live.invalid/saved'")"
same "$name: nothing of the preview is stored" "" "$(grep -rl 'wp\.localhost\|LIVE: main' main/wp-content/{cache,database} || true)"

begin "caches in the web server's PHP"
echo '<?php // The real one calls apcu_fetch().' >main/wp-content/object-cache.php
echo '<?php echo "old";' >main/word.php
cat >main/edit.php <<'PHP'
<?php
require 'wp-load.php';
require 'wp-admin/includes/file.php';
isset($_GET['row']) && update_option('blogname', 'Saved');
isset($_GET['file']) && file_put_contents('word.php', '<?php echo "new";') && wp_opcache_invalidate(ABSPATH . 'word.php', true);
PHP
php_server 127.0.0.1 -d opcache.validate_timestamps=0 -d opcache.file_update_protection=0 -t main
branch_and_serve "$(printf 'url = "http://%s"\ncommand = ["touch", "%s/flushed"]' "$address" "$PWD")"
# The first request stores some defaults.
get --fail "$main/edit.php"
rm -f flushed
get --fail "$main/edit.php" "$promo/edit.php?row"
same "$name: reading main or saving in a branch flushes nothing" "" "$(find . -maxdepth 1 -name flushed)"
get --fail "$main/edit.php?row"
same "$name: saving in main does" ./flushed "$(find . -maxdepth 1 -name flushed)"
same "$name: the live site runs the file that main's preview changed" oldnew \
  "$(get "http://$address/word.php" "$main/edit.php?file" "http://$address/word.php")"

begin "a plugin that logs its key"
echo '<?php error_log("refused: api_key=hunter2hunter2 for shop");' >main/noisy.php
branch_and_serve 2>"$scratch/log"
get --fail "$promo/noisy.php"
eventually "$name: the line arrives" grep -q refused "$scratch/log"
same "$name: the server's log leaves it out" "refused: api_key=[redacted] for shop" "$(grep -o 'refused.*shop' "$scratch/log")"

begin "a site of www-data"
[[ $EUID == 0 ]] || { echo "FAIL: this needs root" >&2 && exit 1; }
cat >main/upload.php <<'PHP'
<?php require 'wp-load.php'; wp_upload_bits('a.txt', null, 'a'); wp_mail('a@example.test', 'Reset', home_url('/reset'));
PHP
chown -R www-data: main
branch_and_serve
get --fail "$main/upload.php" "$promo/upload.php"
same "$name: its previews run as that user" "www-data www-data" "$(find main promo -name a.txt -printf '%u\n' | xargs)"
same "$name: and leave nothing of root's" "" "$(find main promo -mindepth 1 -user root)"
same "$name: a link in mail leads to the preview" "$promo/reset" "$(tail -n 1 promo/.ht-forkpress-sandbox/mail/*.eml)"
