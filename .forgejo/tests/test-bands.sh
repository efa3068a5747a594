#!/usr/bin/env bash
# A branch imports far more posts than its ID band holds, through WordPress under each SQLite driver,
# while main and another branch write too. No ID may collide. POSTS sets the size of the import.
# shellcheck disable=SC2016 # The dollar signs in single quotes are PHP's.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
for tool in php sqlite3; do locate "$tool" >/dev/null; done
posts=${POSTS:-1500}

in_wordpress() { php -d memory_limit=1G -r "require '$1/wp-load.php'; $2"; }
query() { sqlite3 "$1/wp-content/database/.ht.sqlite" "$2"; }
publish() { in_wordpress "$1" "wp_insert_post(['post_title' => '$1', 'post_status' => 'publish']);"; }

for driver in ast legacy; do
  mkdir "$scratch/$driver"
  cd "$scratch/$driver"
  WP_DRIVER=$driver bash "$repository/tests/wordpress/make-site.sh" main >/dev/null
  # Low IDs get wide bands.
  query main "UPDATE sqlite_sequence SET seq = 30000"
  fp init >/dev/null
  # A branch's band is an eighth of this, so the import outgrows it.
  printf 'band_size = %s\nmin_band_size = 750\n' $((posts < 20000 ? 5 * posts : 100000)) >>.forkpress/config.toml
  fp branch create import >/dev/null
  fp branch create other >/dev/null

  # One post at a time as an importer does, then in bulk, and all in a transaction.
  in_wordpress import '$wpdb->query("START TRANSACTION");
    for ($n = 0; $n < 20; $n++) wp_insert_post(["post_title" => "imported"]);
    $row = "(\"imported\", \"\", \"\", \"\", \"\", \"\")";
    for ($n = 20; $n < '"$posts"'; $n += 20) {
      $wpdb->query("INSERT INTO `$wpdb->posts` (post_title, post_content, post_excerpt, to_ping, pinged, post_content_filtered)
        VALUES " . implode(", ", array_fill(0, 20, strtr($row, "\"", chr(39)))));
    }
    $wpdb->query("COMMIT");'
  publish other
  publish main
  fp integrity check | expect "$driver: the import is still within its bands" 'all(.findings[]; .kind != "band_lost")'
  fp merge other --into main | expect "$driver: the neighbour merges" '.status == "completed"'
  publish main
  fp merge import --into main | expect "$driver: the import merges" '.status == "completed"'
  publish import
  publish main
  fp merge import --into main | expect "$driver: and merges again" '.status == "completed"'
  count="SELECT json_group_object(post_title, n) FROM (SELECT post_title, count(*) n FROM wp_posts WHERE ID > 30000 GROUP BY 1)"
  query main "SELECT json_object('ok', json('true'), 'data', json(($count)))" |
    expect "$driver: main has every post" '. == {import: 1, imported: $posts, main: 3, other: 1}' --argjson posts "$posts"
done
