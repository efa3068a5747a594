# shellcheck shell=bash
# A branch takes what the server would refuse, cut or count as a duplicate.

# Each is a column, its type, a value that the server cannot store, and what it says to that.
UNFIT=(
  "short|varchar(5)|'too long'|too long"
  "tiny|tinytext|'$(printf '%0300d' 0)'|too long"
  "small|tinyint|300|Out of range"
  "natural_number|int unsigned|-1|Out of range"
  "price|decimal(4,2)|100.5|Out of range"
  "narrow|varchar(9) CHARACTER SET utf8mb3|'😀'|Incorrect string value"
  "western|varchar(9) CHARACTER SET latin1|'漢字'|Incorrect string value"
  "size|enum('s','m')|'xl'|truncated"
  "flags|set('a','b')|'a,z'|truncated"
  "moment|timestamp NULL|'2140-01-01 00:00:00'|Incorrect datetime value"
)

reasons() { jq -c '[.data.conflicts[]?.reason]'; }

# conflicts WHAT JQ-FILTER [JQ-ARGUMENT...]: a dry run and a merge of `work` find the same conflicts, and write nothing.
conflicts() {
  local dry real status=0
  remember
  dry=$(fp merge work --dry-run) || status=$?
  real=$(fp merge work) || status+=" $?"
  same "$1 are conflicts, in a dry run too" "3 3" "$status" || { echo "$dry$real" >&2 && false; }
  same "  the same ones" "$(reasons <<<"$dry")" "$(reasons <<<"$real")"
  reasons <<<"$real" | jq -c '{ok: true, data: .}' | expect "  each with its reason" "${@:2}"
  unchanged "  and nothing is written"
}

section_conflicts() {
  local columns='' statements=() wanted='' each name type value reason id=0
  live_site bare
  for each in "${UNFIT[@]}"; do
    IFS='|' read -r name type value reason <<<"$each"
    columns+=", $name $type"
    statements+=("INSERT INTO wp_unfit (id, $name) VALUES ($((++id)), $value)")
    wanted+="|$reason.*$name"
  done
  on_server "CREATE TABLE wp_unfit (id int PRIMARY KEY $columns);
    CREATE TABLE wp_names (id int PRIMARY KEY, name varchar(20), code varchar(20), UNIQUE KEY name (name), UNIQUE KEY code (code(3))) COLLATE utf8mb4_unicode_520_ci;
    INSERT INTO wp_names VALUES (1, 'cafe', 'abc-1'), (2, 'strasse', NULL), (3, 'pad', NULL);
    CREATE TABLE wp_checked (id int PRIMARY KEY, stock int, document json, CONSTRAINT in_stock CHECK (stock >= 0));
    INSERT INTO wp_checked (id, stock) VALUES (1, 1), (2, 1);
    CREATE TABLE wp_forms (id int PRIMARY KEY, price decimal(6,2), code char(5), size enum('s','m'), flags set('a','b'), raw binary(3))"
  start_project

  on_branch work "${statements[@]}" "INSERT INTO wp_unfit (id, short) VALUES (99, 'fits')"
  # shellcheck disable=SC2016
  conflicts "values that the server would refuse or cut" \
    '. as $found | ($wanted | split("|")[1:]) as $wanted | length == ($wanted | length) and all(keys[]; . as $at | $found[$at] | test($wanted[$at]))' --arg wanted "$wanted"
  refused "choosing the source cannot settle them" 3 MERGE_CONFLICTS fp merge work --on-conflict source
  unchanged "  and writes nothing"
  fp merge work --on-conflict target | expect "choosing the target" '.status == "completed"'
  same "  merges the row that fits" "99|fits" "$(on_server "SELECT id, short FROM wp_unfit")"

  start_over
  on_branch work "INSERT INTO wp_names VALUES (11, 'café', NULL), (12, 'straße', NULL), (13, 'pad ', NULL), (14, 'other', 'abc-2'),
    (15, 'naive', NULL), (16, 'naïve', NULL), (17, 'über', NULL), (18, 'free', NULL)"
  on_server "INSERT INTO wp_names VALUES (4, 'uber', NULL)"
  conflicts "values that it counts as equal" \
    'map(capture("equal in the key (?<key>\\w+)").key) | sort == ["code", "name", "name", "name", "name", "name"]'
  fp merge work --on-conflict target | expect "choosing the target" '.status == "completed"'
  same "  keeps the live rows" "cafe,strasse,pad,uber,free" "$(on_server "SELECT GROUP_CONCAT(name ORDER BY id) FROM wp_names WHERE id NOT IN (15, 16)")"

  start_over
  on_branch work "INSERT INTO wp_forms VALUES (1, 1.239, 'ab  ', 'M', 'b,a', 'x')"
  merges "values that it stores in a form of its own"
  same "  are in that form" "1.24|ab|m|a,b|780000" "$(on_server "SELECT price, code, size, flags, HEX(raw) FROM wp_forms")"
  fp merge work | expect "  and are merged once" '.status == "up_to_date"'
  undoes "  and can be undone"

  start_over
  on_branch work "UPDATE wp_checked SET stock = -1 WHERE id = 1" "UPDATE wp_checked SET document = '{broken' WHERE id = 2"
  conflicts "a failed CHECK and broken JSON" 'map(match("in_stock|document").string) | sort == ["document", "in_stock"]'
}
