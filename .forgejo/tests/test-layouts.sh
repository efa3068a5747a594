#!/usr/bin/env bash
# One real site for each layout, and for each kind of config that cannot be used. Arguments name
# the sections to run. Needs root.
# shellcheck disable=SC2016 # Single quotes hold PHP and jq.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/deployed/lib.sh
source "$repository/tests/deployed/lib.sh"
locate setpriv >/dev/null

# No web server runs these sites.
settings() { mkdir -p .forkpress && printf '[caches]\nopcache = false\n%s\n' "${1:-}" >.forkpress/config.toml; }
name_in() { in_wordpress "$1" 'echo get_option("blogname");'; }
rename() { in_wordpress "$1" "update_option('blogname', '$2');"; }
# plugin FOLDER NAME PHP
plugin() { echo "<?php /* Plugin Name: $2 */ $3" >"$1/$2.php"; }

# works WORDPRESS LIVE-UPLOADS: the main job, with WordPress at that path in each branch.
works() {
  local own=$PWD/promo/$1 live=$PWD/main/$1 upload
  settings
  fp init --live "$site" | expect "init" '.warnings == []'
  fp doctor | expect "doctor finds the uploads" '.layout.uploads == $it and .gaps == []' --arg it "$2"
  in_wordpress "$live" 'wp_insert_attachment(["post_title" => "old", "import_id" => 90], wp_upload_bits("old.txt", null, "old", "2020/01")["file"]);'
  fp branch create promo | expect "create" '.warnings == []'
  same "the branch's database, driver, plugins and uploads are its own" 4 "$(in_wordpress "$own" '
    echo implode("\n", [FQDB, (new ReflectionClass($wpdb))->getFileName(), WP_PLUGIN_DIR, get_attached_file(90)]);' | grep -c "^$PWD/promo/")"
  fp branch diff promo | expect "and starting it is no change" '.rows == [] and .files == []'
  rename "$own" Promo
  upload=$(in_wordpress "$own" 'wp_delete_attachment(90, true); echo wp_upload_bits("new.txt", null, "new", "2020/01")["file"];')
  in_wordpress "$own" "update_option('last_upload', '$upload');
    file_put_contents(WP_PLUGIN_DIR . '/extra.php', '<?php /* Plugin Name: Extra */ function extra() { return 7; }');
    activate_plugin('extra.php');"
  same "the live site has none of the branch's work" "Test Site old.txt" "$(name_in "$live") $(ls "$2/2020/01")"
  fp merge promo --into main | expect "merge" '.status == "completed" and .warnings == []'
  same "the live site has it all, under its own paths" "Promo 7 $2/2020/01/new.txt new.txt" \
    "$(in_wordpress "$live" 'echo get_option("blogname"), " ", extra(), " ", realpath(get_option("last_upload"));') $(ls "$2/2020/01")"
  fp branch undo | expect "undo" '.status == "completed" and .warnings == []'
  same "takes it out again" "Test Site old.txt" "$(name_in "$live") $(ls "$2/2020/01")"
  fp integrity check --full | expect "the audit passes" '.findings == []'
}

# in_git PATH...: those of the paths that a clone of main has.
in_git() {
  serve
  git clone -q "$(url main git)" "$here/clone"
  kill "$server"
  for path; do [[ ! -e $here/clone/wordpress/$path ]] || echo "$path"; done | xargs
}

database_outside() {
  install_site "$site"
  cp -a "$site/wp-content/database" "$here/data"
  sqlite3 "$site/wp-content/database/.ht.sqlite" "UPDATE wp_options SET option_value = 'Left over' WHERE option_name = 'blogname'"
  mv "$here/data/.ht.sqlite" "$here/data/shop.db"
  configure "$site/wp-config.php" "define('DB_DIR', dirname(__DIR__) . '/data'); define('DB_FILE', 'shop.db');"
  works . "$site/wp-content/uploads"
  rm "$here"/data/shop.db*
  fp integrity repair >/dev/null
  same "repair restores the database where the site opens it" "Test Site" "$(name_in main)"
}

bedrock() {
  install_site "$site/web/wp"
  mv "$site/web/wp/wp-content" "$site/web/app"
  fill_drop_in "$site/web/app"
  mkdir "$site/config" "$site/vendor"
  sed '/ABSPATH/d' "$site/web/wp/wp-config.php" >"$site/config/application.php"
  rm "$site/web/wp/wp-config.php"
  echo 'CONTENT=app' >"$site/.env"
  echo '<?php' >"$site/vendor/autoload.php"
  echo '<?php require __DIR__ . "/wp/wp-blog-header.php";' >"$site/web/index.php"
  configure "$site/config/application.php" 'define("WP_CONTENT_DIR", dirname(__DIR__) . "/web/" . parse_ini_file(dirname(__DIR__) . "/.env")["CONTENT"]);'
  printf '%s\n' '<?php' 'declare(strict_types=1);' 'require dirname(__DIR__) . "/vendor/autoload.php";' \
    'require dirname(__DIR__) . "/config/application.php";' 'require_once ABSPATH . "wp-settings.php";' >"$site/web/wp-config.php"
  works web/wp "$site/web/app/uploads"
  for file in .env .env.local config/application.php web/wp-config.php web/app/db.php vendor/autoload.php; do
    echo >>"promo/$file"
  done
  fp branch diff promo | expect "of the config's files, only the library is the branch's work" \
    '[.files[].path | select(test("extra|uploads") | not)] == ["vendor/autoload.php"]'
  same "Git has no config, database or upload" "web/index.php" \
    "$(in_git web/index.php .env config/application.php web/wp-config.php web/app/database web/app/uploads/2020)"
}

config_one_folder_up() {
  install_site "$site"
  sed -e "s|^defined( 'ABSPATH' ).*|require __DIR__ . '/keys.php';|" -e "s|ABSPATH . 'wp-settings|__DIR__ . '/site/wp-settings|" \
    -e '/^$table_prefix/d' "$site/wp-config.php" >"$here/wp-config.php"
  echo '<?php $table_prefix = "wp_";' >"$here/keys.php"
  rm "$site/wp-config.php"
  works . "$site/wp-content/uploads"
  test ! -e "$site/wp-config.php"
}

content_outside() {
  install_site "$site/core"
  mv "$site/core/wp-content" "$here/content"
  fill_drop_in "$here/content"
  configure "$site/core/wp-config.php" "define('WP_CONTENT_DIR', '$here/content');"
  works core "$here/content/uploads"
}

upload_path_outside() {
  install_site "$site"
  mkdir "$here/media"
  in_wordpress "$site" "update_option('upload_path', '$here/media');"
  works . "$here/media"
  mv "$here/media" "$here/unmounted"
  refused "uploads that are gone are not taken for deleted" 1 SITE_CONFIG fp merge main --into promo
}

network() {
  install_site "$site"
  sed -i "/^defined( 'ABSPATH' )/i /* That's all, stop editing! */" "$site/wp-config.php"
  local wp=(php "$scratch/wp-cli.phar" --allow-root --quiet --url=127.0.0.1:8080)
  "${wp[@]}" --path="$site" core multisite-convert
  "${wp[@]}" --path="$site" site create --slug=second
  works . "$site/wp-content/uploads"
  plugin promo/wp-content/plugins broken 'add_action("init", fn () => missing_function());'
  "${wp[@]}" --path=promo --url=127.0.0.1:8080/second option update active_plugins '["broken.php"]' --format=json
  refused "a plugin that would break only the second site is a conflict" 3 MERGE_CONFLICTS fp merge promo --into main
}

# As on NixOS: nobody may write to the docroot, and links lead to the config and the uploads.
read_only_docroot() {
  install_site "$site"
  mkdir "$here"/{state,state/uploads,etc}
  mv "$site/wp-content/database" "$here/state/"
  mv "$site/wp-config.php" "$here/etc/"
  configure "$here/etc/wp-config.php" "define('DB_DIR', '$here/state/database');"
  ln -s "$here/etc/wp-config.php" "$site/"
  rm -rf "$site/wp-content/uploads"
  ln -s "$here/state/uploads" "$site/wp-content/"
  chmod -R a-w "$site"
  settings
  chown -R www-data: "$here/state" .
  as_site() { setpriv --reuid www-data --regid www-data --clear-groups "$@"; }
  fp init --live "$site" | expect "init" '.warnings == []'
  fp branch create promo | expect "create" '.warnings == []'
  as_site php -r 'require "promo/wp-load.php"; update_option("blogname", "Promo"); wp_upload_bits("new.txt", null, "new", "2020/01");'
  fp merge promo --into main | expect "rows and uploads merge" '.status == "completed" and .warnings == []'
  same "into the live site" "Promo new" "$(name_in "$site") $(cat "$here/state/uploads/2020/01/new.txt")"
  echo >>promo/index.php
  refused "code does not" 1 PERMISSION_DENIED fp merge promo --into main
  fp branch delete promo --force | expect "delete" '.warnings == []'
}

# What release 3.1 of the SQLite plugin does, unless the database's path is explicit.
newer_driver() {
  cat >"$1/wp-content/$DRIVER/constants.php" <<'PHP'
<?php
defined('DB_ENGINE') || define('DB_ENGINE', 'sqlite');
defined('FQDBDIR') || define('FQDBDIR', WP_CONTENT_DIR . '/database/');
if (!defined('DB_PATH') && !defined('FQDB') && !is_file(FQDBDIR . 'db-path.php')) {
    $folder = '.ht.' . bin2hex(random_bytes(16));
    mkdir(FQDBDIR . $folder);
    rename(FQDBDIR . '.ht.sqlite', FQDBDIR . "$folder/.ht.sqlite");
    file_put_contents(FQDBDIR . 'db-path.php', "<?php\nreturn __DIR__ . '/$folder/.ht.sqlite';\n");
}
defined('FQDB') || define('FQDB', defined('DB_PATH') ? DB_PATH : require FQDBDIR . 'db-path.php');
PHP
}

moved_database() {
  install_site "$site"
  newer_driver "$site"
  name_in "$site" >/dev/null
  works . "$site/wp-content/uploads"
  same "Git does not have the secret path" "index.php" "$(in_git index.php wp-content/database/db-path.php)"
}

database_path() {
  install_site "$site"
  newer_driver "$site"
  mkdir "$here/data"
  cp "$site/wp-content/database/.ht.sqlite" "$here/data/shop.sqlite"
  configure "$site/wp-config.php" "define('DB_PATH', '$here/data/shop.sqlite');"
  works . "$site/wp-content/uploads"
}

database_moves_later() {
  install_site "$site"
  settings
  fp init --live "$site" >/dev/null
  for name in update earlier; do fp branch create $name >/dev/null; done
  newer_driver update
  fp merge update --into main >/dev/null
  name_in main >/dev/null
  test ! -e "$site/wp-content/database/.ht.sqlite"
  refused "undoing the update would lose the database" 1 DATABASE_MOVED fp branch undo
  rename earlier Earlier
  fp merge earlier --into main | expect "a branch from before the move merges" '.status == "completed"'
  same "into the moved database" Earlier "$(name_in main)"
  fp integrity repair | expect "there is nothing to repair" '.repairs == [] and .findings == []'
  test ! -e "$site/wp-content/database/.ht.sqlite"
}

copies() {
  install_site "$site"
  mv "$site/wp-content/database" "$here/data"
  configure "$site/wp-config.php" "define('DB_DIR', '$here/data');"
  settings
  fp init --from "$site" >/dev/null
  fp doctor | expect "a copy is a sandbox" '.kind == "sandbox" and .gaps == []'
  fp branch create promo >/dev/null
  rename promo Promo
  fp merge promo --into main >/dev/null
  same "a merge changes only the copy" "Promo, Test Site" "$(name_in main), $(name_in "$site")"
  cd "$here"
  mv project moved
  cd moved
  same "which can be moved" Promo "$(name_in main)"
  # As docs/sites.md has it.
  sed -i -e '/ht-forkpress-sandbox/d' -e "/'DB_DIR'/d" main/wp-config.php
  fp doctor | expect "and put into service" '.kind == "live" and .database == $it' --arg it "$PWD/main/wp-content/database/.ht.sqlite"
  same "with its own database" Promo "$(name_in main)"

  rm -r promo/.ht-forkpress-sandbox
  cp "$site"/wp-config.php promo/
  cp "$site"/wp-content/db.php promo/wp-content/
  fp branch list >/dev/null
  rename promo Again
  same "any command makes a branch without a sandbox one" "Again, Test Site" "$(name_in promo), $(name_in "$site")"
}

named_paths() {
  install_site "$site"
  mkdir "$here/languages"
  echo live | tee "$here/languages/de.txt" >"$site/wp-content/orders.csv"
  printf 'path: %s\nssh: shop.invalid\n' "$site" >"$site/wp-cli.yml"
  echo "EXPORT=$site/wp-content/orders.csv" >"$site/.env"
  configure "$site/wp-config.php" "define('WP_LANG_DIR', '$here/languages'); define('SHOP_LOG', '$here/shop.log');"
  settings
  fp init --live "$site" >/dev/null
  fp branch create promo >/dev/null
  fp branch create second --from promo >/dev/null
  cd "$here"
  mv project moved
  cd moved
  fp doctor | expect "doctor lists what is outside" '.layout.outside == [$it + "/languages", $it + "/shop.log"]' --arg it "$here"
  for branch in promo second; do
    same "$branch starts with the outside folder's files" live "$(cd $branch && php "$scratch/wp-cli.phar" --allow-root eval '
      readfile(WP_LANG_DIR . "/de.txt"); update_option("blogname", "Promo"); update_option("log", SHOP_LOG);
      foreach ([WP_LANG_DIR . "/de.txt", SHOP_LOG, parse_ini_file(".env")["EXPORT"]] as $file) { file_put_contents($file, "test"); }')"
    same "  and writes only to its own" "Test Site live live, Promo test" \
      "$(name_in "$site") $(cat "$here/languages/de.txt") $(cat "$site/wp-content/orders.csv"), $(name_in $branch) $(cat $branch/wp-content/orders.csv)"
    test ! -e "$here/shop.log"
  done
  fp merge promo --into main >/dev/null
  same "a merge gives main its own paths back" "$here/shop.log path: $site" "$(in_wordpress main 'echo get_option("log");') $(head -n 1 main/wp-cli.yml)"
}

boot_check() {
  install_site "$site"
  plugin "$site/wp-content/plugins" base 'function base() {}'
  in_wordpress "$site" 'activate_plugin("base.php");'
  settings
  fp init --live "$site" >/dev/null
  fp branch create promo >/dev/null
  in_wordpress main 'deactivate_plugins("base.php");'
  stops() { { fp merge promo --into main --on-conflict source || true; } | jq -r '.data.conflicts[] | "\(.type): \(.reason)"'; }
  plugin promo/wp-content/plugins extra 'add_action("init", fn () => base());'
  in_wordpress promo 'activate_plugin("extra.php");'
  same "a fatal error that neither side has" \
    "fatal-error: WordPress would stop with: Uncaught Error: Call to undefined function base() in wp-content/plugins/extra.php:1" "$(stops)"
  plugin promo/wp-content/plugins extra 'add_action("admin_menu", fn () => menu());'
  same "one that only the dashboard meets" \
    "fatal-error: WordPress would stop with: Uncaught Error: Call to undefined function menu() in wp-content/plugins/extra.php:1" "$(stops)"
  plugin promo/wp-content/plugins extra 'http_response_code(500); exit("No key.");'
  same "a status of 500" "fatal-error: WordPress would stop with: status 500, saying: No key." "$(stops)"
  plugin promo/wp-content/plugins extra 'exit("Too old.");'
  same "an early exit" "fatal-error: WordPress would stop with: an exit while it is loading, saying: Too old." "$(stops)"
  plugin promo/wp-content/plugins extra 'add_action("wp", fn () => is_home() && wp_redirect("/sample-page/") && exit); add_action("wp_head", fn () => head());'
  same "an error behind a redirect" \
    "fatal-error: WordPress would stop with: Uncaught Error: Call to undefined function head() in wp-content/plugins/extra.php:1" "$(stops)"
  plugin promo/wp-content/plugins extra 'add_action("template_redirect", fn () => wp_die("No licence."));'
  same "an error page" "fatal-error: WordPress would stop with: No licence." "$(stops)"
  same "the live site still runs" "Test Site" "$(name_in main)"
  fp branch merge-resolve conflict "$(fp branch conflicts | jq '.data.conflicts[0].id')" --choice accept --apply >/dev/null
  test -e main/wp-content/plugins/extra.php
  plugin promo/wp-content/plugins other ''
  fp merge promo --into main | expect "an error that main has already stops nothing" '.warnings[0] | contains("No licence")'
  plugin promo/wp-content/plugins extra 'is_file(__DIR__ . "/extra.js") || exit(missing()); file_put_contents(ABSPATH . "started", "");'
  touch promo/wp-content/plugins/extra.js
  fp merge promo --into main | expect "a plugin may need its scripts to start" '.status == "completed" and .warnings == []'
  test ! -e main/started
  echo "<?php require '$site/wp-content/plugins/other.php';" >main/wp-content/object-cache.php
  rm promo/wp-content/plugins/other.php
  same "deleting what a cache's drop-in loads" \
    "fatal-error: WordPress would stop with: main's object-cache.php loads the plugin other.php, which would be deleted" "$(stops)"
}

# unusable WHAT CODE WORDS
unusable() {
  refused "$1" 1 "$2" fp init --live "$site"
  { fp init --live "$site" || true; } | jq -e --arg words "$3" '.error | .hint and (.message | contains($words))' >/dev/null
  same "  and nothing is left" ".forkpress .forkpress/config.toml" "$(find . -mindepth 1 -printf '%P\n' | sort | xargs)"
}

bad_configs() {
  install_site "$site"
  local config=$site/wp-config.php
  with() { cp "$scratch/pristine/wp-config.php" "$config" && configure "$config" "$1"; }
  settings $'[hooks]\ntimeout = "2s"'
  with 'sleep(60);' && unusable "a config that hangs" SITE_CONFIG "did not end"
  settings
  with 'die("No entry");' && unusable "one that dies" SITE_CONFIG "No entry"
  with 'throw new Exception("No key");' && unusable "one that throws" SITE_CONFIG "No key"
  with 'if (' && unusable "one that is no PHP" SITE_CONFIG "syntax error"
  with 'echo "Hello";' && unusable "one that prints" SITE_CONFIG "Hello"
  # on_mysql PHP: with a server that is not there.
  on_mysql() { with "$1" && sed -i "/DB_HOST\|DB_USER/d; 1a define('DB_HOST', 'localhost:$here/no-server'); define('DB_USER', 'wp');" "$config"; }
  on_mysql 'define("DB_ENGINE", "mysql");' && unusable "a site on MySQL" SERVER_UNREACHABLE no-server
  on_mysql '' && mv "$site/wp-content/db.php" "$here/"
  unusable "a SQLite file without its drop-in" SERVER_UNREACHABLE no-server
  mv "$here/db.php" "$site/wp-content/"
  cp -a "$site/wp-content/database" "$here/data"
  with 'getenv("SHOP_DATA") && define("DB_DIR", getenv("SHOP_DATA"));'
  unusable "a variable that only the web server may have" SITE_CONFIG SHOP_DATA
  settings $'[hooks]\nphp = "no-such-php"'
  unusable "no PHP" PHP_MISSING "only PHP can tell"

  settings "$(printf '[site.variables]\nSHOP_DATA = "%s"' "$here/data")"
  chmod -R a+rX "$here/data"
  chown www-data .
  chown -R www-data .forkpress
  unusable "another user's site" WRONG_OWNER "may not write"
  chown -R root .
  fp init --live "$site" >/dev/null
  fp doctor | expect "the variable can be given" '.database == $it' --arg it "$here/data/.ht.sqlite"
  fp branch create promo >/dev/null
  with 'die("Broken");'
  refused "a config that breaks later stops a merge" 1 SITE_CONFIG fp merge promo --into main
  fp branch list | expect "but not a look" '.branches | length == 2'
  with 'if (defined("WP_CONTENT_DIR")) { die("Mine"); } define("WP_CONTENT_DIR", __DIR__ . "/wp-content");'
  refused "a branch that cannot be isolated" 1 NOT_ISOLATED fp branch create other
  test ! -e other

  with ''
  sed -i -e '1s/^/\xef\xbb\xbf/' -e 's/$/\r/' "$config"
  settings $'[hooks]\nphp = "no-such-php"'
  fp branch create saved | expect "a conventional site needs no PHP, however its config was saved" '.warnings == []'
  same "  and its branches are sandboxes" 1 "$(in_wordpress saved 'echo (int) function_exists("Forkpress\\isolate");' | tr -dc 01)"
}

sections=(database_outside bedrock config_one_folder_up content_outside upload_path_outside network read_only_docroot
  moved_database database_path database_moves_later copies named_paths boot_check bad_configs)
(($# == 0)) || sections=("$@")
for section in "${sections[@]}"; do
  echo "-- $section"
  here=$scratch/$section
  site=$here/site
  mkdir -p "$here/project"
  cd "$here/project"
  "$section"
done
