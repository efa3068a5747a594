# shellcheck shell=bash
# The other commands, on a project whose main is on the server.

option() { on_server "SELECT option_value FROM wp_options WHERE option_name = '$1'"; }
set_option() { on_branch "$1" "UPDATE wp_options SET option_value = '$3' WHERE option_name = '$2'"; }

section_commands() {
  live_site
  on_server "CREATE TABLE wp_bookings (id int PRIMARY KEY, guest varchar(20)); INSERT INTO wp_bookings VALUES (1, 'Ada');
    CREATE TABLE wp_rooms (id int PRIMARY KEY, takings decimal(8,2)); INSERT INTO wp_rooms VALUES (1, 100.10)"
  start_project
  # shellcheck disable=SC2016
  fp doctor | expect "doctor" '.kind == "live" and .database == $named and (.gaps | map(select(.message | test("server|table"))) == [])' \
    --arg named "MySQL database ${database:?} at ${scratch:?}/server/run/s"
  fp diff work | expect "a new branch has no changes" '.rows + .files + .schema == []'

  set_option work blogname Promoted
  set_option work blogdescription Later
  echo new >work/wp-content/note.txt
  fp diff work | expect "diff" '[.rows, .files, .schema] | map(length) == [2, 1, 0]'
  remember
  fp merge work --dry-run | expect "a dry run" '.status == "dry_run" and .changes == {rows: 2, schema: 0, files: 1}'
  unchanged "writes nothing"
  merges "a part" --only option:blogname
  same "is all that arrives" "Promoted||" "$(option blogname)|$(option blogdescription)|$(find "${site:?}/wp-content" -name note.txt)"
  merges "the rest"
  same "follows" "Later new" "$(option blogdescription) $(<"$site/wp-content/note.txt")"

  set_option work blogname Ours
  on_server "UPDATE wp_options SET option_value = 'Theirs' WHERE option_name = 'blogname'"
  refused "both sides change one cell" 3 MERGE_CONFLICTS fp merge work
  merges "and one is chosen" --on-conflict source
  same "which stands" Ours "$(option blogname)"

  printf 'name = "inn"\n[[rule]]\nkind = "live-only"\ndata = ["table:bookings"]\n[[rule]]\nkind = "counter"\ndata = ["column:rooms.takings"]\n' >.forkpress/inn.toml
  printf '[packs]\nadd = ["inn.toml"]\n' >>.forkpress/config.toml
  on_branch work "INSERT INTO wp_bookings VALUES (2, 'Test')" "UPDATE wp_rooms SET takings = 100.30"
  on_server "UPDATE wp_rooms SET takings = takings + 10.05"
  merges "a merge under a pack"
  same "adds up a counter, and leaves live-only rows behind" "110.35|Ada" "$(on_server "SELECT takings, guest FROM wp_rooms, wp_bookings")"

  fp gc | expect "gc" '.snapshots_kept > 0'
  undoes "an undo after gc"
  same "keeps the live site's share" 110.15 "$(on_server "SELECT takings FROM wp_rooms")"
  fp branch delete work --force >/dev/null
  FORKPRESS_TEST_NOW=2099-01-01T00:00:00Z fp gc | expect "gc frees what is past its time" '.snapshots_dropped > 0'
  fp integrity check --full | expect "integrity check" '.findings == []'
  fp branch create work >/dev/null
  same "a new branch has the live rows" 110.15 "$(sql work "SELECT takings FROM wp_rooms")"

  (
    # shellcheck source=tests/serve/lib.sh
    source "${repository:?}/tests/serve/lib.sh"
    trap 'kill "${started[@]}"; wait' EXIT
    page() { curl --silent --show-error --fail --noproxy '*' "$(url "$1" preview)" | sed -n 's|.*<title>\([][A-Za-z: ]*[a-z]\).*|\1|p'; }
    set_option work blogname Previewed
    serve
    same "serve shows each side" "[work] Previewed, [LIVE: main] Ours" "$(page work), $(page main)"
    git clone -q --branch work "$(url work git)" ../clone
    echo pushed >../clone/wordpress/wp-content/pushed.txt
    git -C ../clone add -A
    git -C ../clone commit -qm "Add a file"
    git -C ../clone push -q
    same "a clone has neither password nor driver" "" "$(grep -rlF -e "$PASSWORD" -e 'class WP_SQLite_DB' ../clone)"
  )
  merges "pushed work merges"
  same "with its rows" "Previewed pushed" "$(option blogname) $(<"$site/wp-content/pushed.txt")"
}

section_copy() {
  live_site bare
  # The site's own copy of the driver, which is not in use.
  cp -a "$PLUGIN" "$site/wp-content/plugins/"
  remember
  fp init --from "$site" | expect "init --from" '.branch == "main"'
  fp doctor | expect "makes a sandbox" '.kind == "sandbox"'
  fp branch create work >/dev/null
  set_option work blogname Promoted
  merges "a merge into the copy"
  on_branch main "UPDATE wp_options SET option_value = CONCAT(option_value, ' again') WHERE option_name = 'blogname'"
  same "is there, on SQLite" "Promoted again" "$(sql main "SELECT option_value FROM wp_options WHERE option_name = 'blogname'")"
  unchanged "the live site is untouched"
  same "the password is in no file" "" "$(grep -rlF "$PASSWORD" .)"
}
