#!/usr/bin/env bash
# Real WordPress makes the changes and judges the merges. Arguments name the sections to run.
# With ENGINE=mysql, main is on MariaDB, or with MYSQL_PREFIX on that MySQL.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
suite=$repository/tests/wordpress
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=.forgejo/tests/mysql/lib.sh
source "$repository/.forgejo/tests/mysql/lib.sh"
locate php >/dev/null
locate sqlite3 >/dev/null

DATABASE=wp-content/database/.ht.sqlite
DRIVER=wp-content/plugins/sqlite-database-integration
PREVIEW=http://127.0.0.1:8081
wp() { php "${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar" --allow-root --quiet --path="$1" "${@:2}"; }
play() { php "$suite/merging/run.php" "$@"; }

on_mysql() { [[ ${ENGINE:-sqlite} == mysql ]]; }

for driver in ast $(on_mysql || echo legacy); do
  WP_DRIVER=$driver bash "$suite/make-site.sh" "$driver" >/dev/null
  lighten "$driver"
done
if on_mysql; then
  start_server ast
  # shellcheck disable=SC2016
  sed -i '1a if ( $preview = getenv( "WP_PREVIEW_URL" ) ) { define( "WP_HOME", $preview ); define( "WP_SITEURL", $preview ); }' server/site/wp-config.php
  wp server/site option update blogname 'Test Site'
  wp server/site option update permalink_structure '/%postname%/'
  wp server/site option delete rewrite_rules
fi

site() { if on_mysql; then mysql_site main; else cp -a "$scratch/$1" main; fi; }

# reinstall PREFIX COMMAND
reinstall() {
  if on_mysql; then as_root "DROP DATABASE $database; CREATE DATABASE $database"; else rm main/$DATABASE*; fi
  wp main config set table_prefix "$1"
  wp main core "$2" --url=http://127.0.0.1:8080 --title=Test --admin_user=admin --admin_password=password \
    --admin_email=admin@example.test --skip-email
  wp main option update permalink_structure '/%postname%/'
}

branch() {
  fp init ${PLUGIN:+--sqlite-plugin "$PLUGIN"} >/dev/null
  printf '[rules]\ncounter_options = ["downloads"]\n[caches]\nopcache = false\n' >>.forkpress/config.toml
  fp branch create work >/dev/null
}

# diverge GROUP [COMMAND]: the command runs once there are two sides.
diverge() {
  play main "$1" base
  branch
  "${@:2}"
  WP_PREVIEW_URL=$PREVIEW play work "$1" source
  play main "$1" target
}

# agree [MERGE-FLAG...]
agree() {
  fp merge work --into main "$@" | expect "the work merges" '.status == "completed"'
  play main agreeing merged
  fp merge main --into work | expect "main merges back" '.conflicts == []'
  play work agreeing merged
  fp branch diff work main | expect "both are the same site" '.rows + .files + .schema == []'
}

# dispute GROUP
dispute() {
  diverge "$1"
  local choice conflicts id
  conflicts=$(fp merge work --into main | jq -c '.data.conflicts | map(del(.details))') || true
  play main "$1" conflicts "$conflicts"
  for choice in source target; do
    cp -a . "$PWD-$choice"
    (
      cd "$PWD-$choice"
      if on_mysql; then move_site main "$database" "${database}_$choice"; fi
      for id in $(jq '.[].id' <<<"$conflicts"); do
        fp branch merge-resolve conflict "$id" --choice $choice >/dev/null
      done
      fp merge work --into main | expect "choosing the $choice settles everything" '.status == "completed"'
      play main "$1" as-$choice
    )
    rm -r "$PWD-$choice"
  done
}

section_agreeing() {
  site ast
  diverge agreeing
  fp branch create before >/dev/null
  fp merge work --into main | expect "a first merge" '.status == "completed"'
  fp branch undo | expect "its undo" '.status == "completed"'
  fp branch diff main before | expect "an undo takes all of it back" '.rows + .files + .schema == []'
  agree
}

section_disputing() {
  site ast
  dispute disputing
}

section_switching() {
  site ast
  dispute switching
}

# As if each table had been through the driver's ALTER TABLE.
lose_bands() {
  if on_mysql; then
    on_server "SELECT CONCAT('UPDATE sqlite_sequence SET seq = ', AUTO_INCREMENT - 1, ' WHERE name = ', QUOTE(TABLE_NAME), ';')
      FROM information_schema.tables WHERE TABLE_SCHEMA = DATABASE() AND AUTO_INCREMENT" | sqlite3 work/$DATABASE
    return
  fi
  sqlite3 work/$DATABASE "ATTACH 'main/$DATABASE' AS live;
    UPDATE sqlite_sequence AS own SET seq = coalesce((SELECT seq FROM live.sqlite_sequence WHERE name = own.name), 0)"
}

section_prefix_without_bands() {
  site ast
  reinstall Site7_ install
  diverge agreeing lose_bands
  agree --on-conflict target
}

# Scenarios then play on its second site.
network() {
  # WP-CLI adds the network's constants above this line.
  sed -i "/^defined( 'ABSPATH' )/i /* That's all, stop editing! */" main/wp-config.php
  reinstall net_ multisite-install
  wp main site create --slug=shop
  export SITE_PATH=/shop/
  # A network's sites have their addresses in the database, whatever wp-config.php says.
  PREVIEW=
}

section_legacy_network_disputing() {
  site legacy
  network
  dispute disputing
}

section_network_disputing() {
  site ast
  network
  dispute disputing
}

section_multisite() {
  site ast
  network
  diverge agreeing
  wp work site create --slug=news
  wp main site create --slug=jobs
  agree
  [[ $(wp main site list --field=path | sort | xargs) == '/ /jobs/ /news/ /shop/' ]]
  [[ $(wp main --url=127.0.0.1:8080/news/ post list --field=post_name) == hello-world ]]
}

section_legacy() {
  site legacy
  diverge agreeing
  agree
  [[ $(sqlite3 main/$DATABASE 'PRAGMA journal_mode') == delete ]]
}

upgrade_driver() {
  rm -r "${1:?}/$DRIVER"
  cp -a "$scratch/ast/$DRIVER" "$1/$DRIVER"
  cp "$scratch/ast/wp-content/db.php" "$1/wp-content/"
}

section_mixed_drivers() {
  site legacy
  diverge agreeing upgrade_driver work
  agree
}

section_browsing() {
  local side port server
  site ast
  branch
  for side in work main; do
    port=$(php -r 'echo explode(":", stream_socket_get_name(stream_socket_server("tcp://127.0.0.1:0"), false))[1];')
    WP_PREVIEW_URL=http://127.0.0.1:$port php -d opcache.enable_cli=1 -S "127.0.0.1:$port" -t $side 2>$side.log &
    server=$!
    until grep -qs started $side.log; do kill -0 $server && sleep 0.05; done
    php "$suite/merging/browse.php" "http://127.0.0.1:$port" || { kill $server && false; }
    kill $server
  done
  fp branch diff work | expect "a branch that was only browsed has no changes" '.rows + .files + .schema == []'
  fp merge work --into main | expect "and nothing to merge" '.status == "up_to_date"'

  wp work post create --post_title=Promo --post_status=publish
  wp work option update blogname Promoted
  fp merge work --into main | expect "browsing causes no conflict" '.status == "completed"'
  [[ $(wp main post list --post_type=wp_navigation,wp_global_styles --format=count) == 2 ]]
  wp main comment create --comment_post_ID=1 --comment_content=Since
  fp branch undo | expect "the merge is undone" '.status == "completed"'
  [[ $(wp main eval 'echo get_option("blogname"), wp_count_posts()->publish, get_comments_number(1);') == 'Test Site12' ]]
}

section_validators() {
  site ast
  cp "$suite"/merging/forkpress-merge-{validator,driver}.php main/wp-content/plugins/akismet/
  wp main plugin activate akismet
  branch
  printf '[hooks]\nphp = "%s"\n' "$(locate php)" >>.forkpress/config.toml
  wp work post create --post_title=Unpriced --post_status=publish --post_excerpt=product
  fp merge work --into main | expect "a driver that loads WordPress mends a finding" '.status == "completed"'
  [[ $(wp main post list --meta_key=price --field=post_title) == Unpriced ]]
}

section_rebuilding() {
  site ast
  cat >main/wp-content/mu-plugins/banner.php <<'PHP'
<?php
function make_banner() {
	is_file( ABSPATH . '../broken' ) && throw new Exception( 'no ink' );
	update_option( 'banner', 'Welcome to ' . get_option( 'blogname' ) );
}
PHP
  branch
  printf '[[rule]]\nkind = "derived"\ndata = ["option:banner"]\nfrom = ["option:blogname"]\nrebuild = "make_banner"\n' >>.forkpress/config.toml
  wp work option update blogname Promo
  fp merge work --into main | expect "a plugin rebuilds its data" '.warnings == []'
  same "from the merged values" "Welcome to Promo" "$(wp main option get banner)"
  touch broken
  fp branch undo | expect "a rebuild that fails is due" '.warnings[0] | contains("derived data") and contains("no ink")'
  rm broken
  fp flush >/dev/null
  same "until a flush has made it" "Welcome to Test Site" "$(wp main option get banner)"
}

if on_mysql; then
  (($#)) || set -- agreeing disputing prefix_without_bands multisite network_disputing switching browsing validators rebuilding
fi
(($#)) || set -- agreeing disputing prefix_without_bands multisite legacy legacy_network_disputing \
  switching mixed_drivers browsing validators rebuilding
run_sections "$@"
