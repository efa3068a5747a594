#!/usr/bin/env bash
# The mirror of a MariaDB database (with MYSQL_PREFIX, of MySQL's): its tables are those that
# WordPress's SQLite driver makes, and no value changes on its way through. Arguments name the sections to run.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=.forgejo/tests/mysql/lib.sh
source "$repository/.forgejo/tests/mysql/lib.sh"
for tool in php sqlite3; do locate "$tool" >/dev/null; done
mirror=$repository/tests/wordpress/mirror
DATABASE=wp-content/database/.ht.sqlite

section_definitions() {
  live_site
  on_server "ALTER DATABASE $database COLLATE utf8mb4_unicode_520_ci; $(<"$mirror/tables.sql")"
  wordpress "$site" <<<"require ABSPATH . 'wp-admin/includes/upgrade.php';
    foreach (\$wpdb->tables('ms_global') as \$name => \$table) { \$wpdb->\$name = \$table; }
    dbDelta(wp_get_db_schema('ms_global'));"
  start_project

  # The driver gets each statement as the server spells it, since servers differ in what they fill in.
  wordpress "$site" >../statements.json <<<"echo json_encode(array_map(
    fn(\$table) => \$wpdb->get_var(\"SHOW CREATE TABLE \$table\", 1), \$wpdb->get_col(\"SHOW TABLES LIKE 'wp%'\")));"
  same "core's tables, a network's and the odd ones" $((18 + $(wc -l <"$mirror/tables.sql"))) "$(jq length ../statements.json)"
  cp -a "$scratch/on-sqlite" ../real
  rm ../real/$DATABASE*
  mapfile -d '' statements < <(jq -j 'sort_by(contains("FOREIGN KEY"))[] + "\u0000"' ../statements.json)
  on_branch ../real "${statements[@]}"
  php "$mirror/describe.php" ../real/$DATABASE | sed -f "$mirror/misreadings.sed" >../driver.txt
  php "$mirror/describe.php" work/$DATABASE >../mirror.txt
  same "the mirror equals the driver's work, in $(wc -l <../driver.txt) facts" "" "$(diff ../driver.txt ../mirror.txt | grep '^[<>]')"

  sees work "dbDelta finds nothing to change in core" "[]" \
    "json_encode((require ABSPATH . 'wp-admin/includes/upgrade.php') ? dbDelta(wp_get_db_schema(), false) : 0)"
  # Each ALTER makes the table anew, from the mirror's description.
  mapfile -t statements < <(sed -E 's/CREATE TABLE (\w+).*/ALTER TABLE \1 ADD COLUMN later int\nALTER TABLE \1 DROP COLUMN later/' "$mirror/tables.sql")
  on_branch work "${statements[@]}"
  fp merge work | expect "tables that the driver has rebuilt are no change" '.status == "up_to_date"'
}

bytes() { printf '%02x' $(seq "$1" "$2"); }

# Each is a name, a type and a value.
EXACT=(
  "latin1|varchar(256) CHARACTER SET latin1|_latin1 x'$(bytes 0 255)'"
  "utf8_in_latin1|text CHARACTER SET latin1|_latin1 x'c3a9e282acf09f9880'"
  "utf8mb3|varchar(9) CHARACTER SET utf8mb3|'é€漢'"
  "emoji|varchar(9)|'😀👍🏽'"
  "nul|text|_utf8mb4 x'610062'"
  "spaces|varchar(9)|' a  '"
  "empty|varchar(9)|''"
  "digits|varchar(9)|'007.50'"
  "blob|blob|x'$(bytes 0 255)'"
  "binary|binary(4)|x'00ff'"
  "bit8|bit(8)|b'10000001'"
  "enum|enum('1','0','b')|'0'"
  "set|set('a','b','c')|'c,a'"
  "json|json|'{\"b\": 1.50, \"a\": [\"é\", null]}'"
  "double|double|0.1e0 + 0.2e0"
  "double_max|double|1.7976931348623157e308"
  "double_min|double|4.9e-324"
  "float|float|1234567.875"
  "float_tenth|float|0.1"
  "float_max|float|3.402823466e38"
  "decimal|decimal(10,2)|19.90"
  "decimal_wide|decimal(26,8)|1234567.12345678"
  "bigint_min|bigint|-9223372036854775808"
  "bigint_max|bigint unsigned|9223372036854775807"
  "zerofill|int(5) zerofill|42"
  "zero_date|date|'0000-00-00'"
  "part_zero_date|datetime|'2020-00-15 00:00:00'"
  "zero_timestamp|timestamp NULL|0"
  "microseconds|datetime(6)|'2020-01-02 03:04:05.000006'"
  "negative_time|time|'-838:59:59'"
  "timestamp|timestamp(3) NULL|'2021-10-31 01:30:00.5'"
  "year|year|2155"
  "zero_year|year|0"
  "geometry|geometry|ST_GeomFromText('LINESTRING(0 0, 1.5 -2)')"
)
# A branch has these only roughly.
ROUGH=(
  "decimal20|decimal(20,2)|123456789012345678.91"
  "unsigned|bigint unsigned|18446744073709551615"
  "bit64|bit(64)|x'8000000000000001'"
  "enum_error|enum('a','b')|'neither'"
  "cp1250|varchar(9) CHARACTER SET cp1250|_cp1250 x'4181'"
  "cp932|varchar(9) CHARACTER SET cp932|_cp932 x'8790'"
)

# Each value has a row and a column of its own. Sets $reading to what prints their bytes.
fill() {
  local each name type value columns='' rows='' bytes
  reading=
  for each; do
    IFS='|' read -r name type value <<<"$each"
    columns+=", v_$name $type"
    rows+="INSERT INTO wp_values (name, v_$name) VALUES ('$name', $value);"
    # A float's text has only six digits.
    bytes=$([[ $type == float ]] && echo "v_$name + 0e0" || echo "v_$name")
    reading+="SELECT name, HEX(CAST($bytes AS BINARY)) FROM wp_values WHERE v_$name IS NOT NULL;"
  done
  on_server "CREATE TABLE wp_values (name varchar(20) PRIMARY KEY, other int $columns); $rows"
}

names() { printf '%s\n' "${@%%|*}" | LC_ALL=C sort | xargs; }

section_values() {
  live_site bare
  fill "${EXACT[@]}" "${ROUGH[@]}"
  before=$(on_server "$reading")
  same "the server has every value" $((${#EXACT[@]} + ${#ROUGH[@]})) "$(wc -l <<<"$before")"
  intact() { same "$1" "" "$(diff <(echo "$before") <(on_server "$reading") | cut -c-200)"; }
  start_project
  fp diff work main | expect "a second reading equals the first" '.rows + .schema == []'

  on_branch work "UPDATE wp_values SET other = 1"
  merges "another cell of each row"
  same "  arrives" "$(wc -l <<<"$before")" "$(on_server "SELECT SUM(other) FROM wp_values")"
  intact "  and every value is as it was"

  on_branch work "DELETE FROM wp_values"
  same "deleting what an undo could not bring back is a conflict" "$(names "${ROUGH[@]}")" \
    "$(fp merge work --dry-run | jq -r '[.data.conflicts[].reason | capture("cannot hold its v_(?<name>\\w+) exactly").name] | sort | join(" ")')"
  fp merge work --on-conflict target | expect "the other rows go" '.status == "completed"'
  same "  and those stay" "$(names "${ROUGH[@]}")" "$(on_server "SELECT name FROM wp_values" | LC_ALL=C sort | xargs)"
  undoes "the undo"
  intact "  brings back every byte"
}

# Old sites keep UTF-8 in latin1 columns, and read it back over a latin1 connection.
section_latin1() {
  live_site
  configure "$site" DB_CHARSET "'latin1'"
  on_server "ALTER TABLE wp_posts CONVERT TO CHARACTER SET latin1; UPDATE wp_posts SET post_title = _latin1 x'c3a9e282ac' WHERE ID = 1"
  start_project
  sees work "a branch reads such text as the site does" "é€" "get_post(1)->post_title"
  on_branch work "UPDATE wp_posts SET post_excerpt = 'ü😀' WHERE ID = 1"
  merges "and its own text merges"
  same "  in the same form" "C3A9E282AC|C3BCF09F9880" "$(on_server "SELECT HEX(post_title), HEX(post_excerpt) FROM wp_posts WHERE ID = 1")"
}

# A zone of its own shows whether timestamps shift.
SERVER_ARGS=--default-time-zone=+05:30 make_server
(($#)) || set -- definitions values latin1
run_sections "$@"
