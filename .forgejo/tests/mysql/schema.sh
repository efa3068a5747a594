# shellcheck shell=bash
# Changes to definitions: those that merge and can be undone, and those that stop a merge.

# The columns and indexes of a table on the server. MySQL 8 forgets an integer's width.
shape() {
  on_server "SELECT GROUP_CONCAT(COLUMN_NAME, ' ', IF(DATA_TYPE LIKE '%int', DATA_TYPE, COLUMN_TYPE) ORDER BY ORDINAL_POSITION SEPARATOR ', '),
    (SELECT GROUP_CONCAT(DISTINCT LOWER(INDEX_NAME) ORDER BY LOWER(INDEX_NAME)) FROM information_schema.statistics WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '$1')
    FROM information_schema.columns WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '$1'"
}

shop() {
  live_site bare
  on_server "CREATE TABLE wp_items (id bigint NOT NULL AUTO_INCREMENT, name varchar(20) NOT NULL, stock int NOT NULL DEFAULT 0, note text,
      PRIMARY KEY (id), UNIQUE KEY name (name), KEY stock (stock)) COLLATE utf8mb4_unicode_520_ci;
    INSERT INTO wp_items VALUES (1, 'pen', 5, 'blue'), (2, 'ink', 7, NULL);
    CREATE TABLE wp_old (id int NOT NULL, body varchar(20) NOT NULL DEFAULT 'it''s', PRIMARY KEY (id), KEY body (body(5))) COLLATE utf8mb4_unicode_520_ci;
    INSERT INTO wp_old VALUES (1, 'kept')"
  start_project
}

section_additions() {
  local additions=("ALTER TABLE wp_items ADD COLUMN colour varchar(9) NOT NULL DEFAULT 'red'" "ALTER TABLE wp_items ADD KEY colour (colour)"
    "UPDATE wp_items SET colour = 'green' WHERE id = 2"
    "CREATE TABLE wp_parts (id int NOT NULL AUTO_INCREMENT, item bigint NOT NULL, PRIMARY KEY (id), KEY item (item),
      CONSTRAINT of_item FOREIGN KEY (item) REFERENCES wp_items (id) ON DELETE CASCADE)" "INSERT INTO wp_parts (item) VALUES (2)")
  shop
  on_branch work "${additions[@]}"
  on_server "INSERT INTO wp_items (name) VALUES ('nib')"
  remember
  fp merge work --dry-run | expect "a dry run of additions" '.status == "dry_run"'
  unchanged "  adds nothing"
  FORKPRESS_TEST_FAILPOINT=before-target-db-commit refused "a merge that fails at its commit" 1 FAILPOINT fp merge work
  unchanged "  takes them away"
  killed after-target-db-commit merge work
  fp recover-crash --restore-target-db --restore-files | expect "a recovery that goes back" '.pending == []'
  unchanged "  takes them away too"
  merges "a table, a column and an index"
  same "  arrive" "id bigint, name varchar(20), stock int, note text, colour varchar(9)|colour,name,primary,stock" "$(shape wp_items)"
  same "  with their rows" "red,green,red|2" "$(on_server "SELECT GROUP_CONCAT(colour ORDER BY id), (SELECT item FROM wp_parts) FROM wp_items")"
  same "  and a foreign key that works" 0 "$(on_server "BEGIN; DELETE FROM wp_items WHERE id = 2; SELECT COUNT(*) FROM wp_parts; ROLLBACK")"
  undoes "their undo"
  unchanged "  leaves the database as it was"

  start_over
  on_branch work "ALTER TABLE wp_items MODIFY name varchar(40) NOT NULL" "UPDATE wp_items SET name = 'a pen with a rather long name' WHERE id = 1"
  merges "a wider column"
  same "  takes a longer value" "a pen with a rather long name" "$(on_server "SELECT name FROM wp_items WHERE id = 1")"
  fp undo | expect "its undo" '.status == "completed" and (.warnings | map(contains("wp_items.name stays varchar(40)")) == [true])'
  same "  brings back the value" pen "$(on_server "SELECT name FROM wp_items WHERE id = 1")"
}

section_drops() {
  shop
  on_branch work "ALTER TABLE wp_items DROP COLUMN note" "ALTER TABLE wp_items DROP KEY stock" "DROP TABLE wp_old"
  remember
  killed before-target-db-commit merge work
  unchanged "nothing is dropped before the commit"
  fp recover-crash --auto | expect "  and recovery goes back" '[.settled[].status] == ["rolled_back"]'
  killed after-target-db-commit merge work
  fp recover-crash --auto | expect "recovery completes the drops" '[.settled[].status] == ["completed"]'
  same "  of a column, an index and a table" "id bigint, name varchar(20), stock int|name,primary NULL|NULL" "$(shape wp_items) $(shape wp_old)"
  same "  and leaves nothing aside" _forkpress_witness "$(on_server "SHOW TABLES LIKE '%forkpress%'")"
  undoes "their undo"
  unchanged "  brings back definitions and rows"

  start_over
  on_branch work "DROP TABLE wp_old"
  killed after-target-db-commit merge work
  on_server "INSERT INTO wp_old VALUES (2, 'late')"
  fp recover-crash --auto --keep-live | expect "a table that the site wrote to after the commit" '.pending == []'
  same "  keeps that row" late "$(on_server "SELECT body FROM wp_old WHERE id = 2")"
}

# unsafe WHAT MESSAGE-PART STATEMENT...
unsafe() {
  on_branch work "${@:3}"
  stops "$1" UNSUPPORTED_SCHEMA "$2" "by hand"
  start_over
}

# upgrade VERSION STATEMENT: as a plugin that records its version although the statement fails.
upgrade() {
  same "the driver fails to upgrade to $1" failed "$(on_branch work "$2" &>/dev/null || echo failed)"
  on_branch work "REPLACE INTO wp_options (option_name, option_value) VALUES ('shop_version', '$1')"
}

section_unsafe_schema() {
  shop
  unsafe "a narrower column" "wp_items.name becomes narrower" "ALTER TABLE wp_items MODIFY name varchar(5) NOT NULL"
  unsafe "another kind of column" "wp_items.stock becomes narrower, or another kind" "ALTER TABLE wp_items MODIFY stock varchar(20) NOT NULL DEFAULT '0'"
  unsafe "a renamed column" "as in a rename" "ALTER TABLE wp_items CHANGE note remark text"
  unsafe "a new unique key" "unique key body" "ALTER TABLE wp_old ADD UNIQUE KEY body_once (body)"
  sql work "CREATE TABLE wp_raw (id INTEGER PRIMARY KEY)"
  stops "a table that was made behind the driver's back" UNSUPPORTED_SCHEMA "wp_raw was made or altered in SQLite itself" "by hand"
  start_over

  upgrade 2 "ALTER TABLE wp_items ADD COLUMN weight int NOT NULL"
  stops "DDL that the driver failed" FAILED_DDL 'ADD COLUMN weight int NOT NULL` (it failed)' "on the live site itself"
  fails "  also stops a part with the plugin's new version" FAILED_DDL "(it failed)" "on the live site itself" merge work --only option:shop_version
  on_server "ALTER TABLE wp_items ADD COLUMN weight int NOT NULL"
  merges "  until it is done by hand, as the hint says" --except table:_forkpress_failed_ddl
  same "  and then the version arrives" 2 "$(option shop_version)"
  start_over
  on_branch work "ALTER TABLE wp_items ALTER stock SET DEFAULT 1"
  stops "DDL that it ignored" FAILED_DDL 'SET DEFAULT 1` (it was ignored)' "on the live site itself"
  start_over
  upgrade 3 "ALTER TABLE wp_items ADD COLUMN note text"
  merges "DDL that MySQL would have failed too stops nothing"
}

# A plugin is installed, and then upgraded, on both sides.
section_twins() {
  local statement
  shop
  for statement in "CREATE TABLE wp_fees (id bigint unsigned NOT NULL AUTO_INCREMENT, name varchar(20) NOT NULL, fee decimal(8,2) NOT NULL DEFAULT 0,
      is_on boolean DEFAULT 1, made datetime NOT NULL DEFAULT CURRENT_TIMESTAMP, data json, PRIMARY KEY (id), UNIQUE KEY name (name(20)))" \
    "ALTER TABLE wp_fees ADD rate float DEFAULT 1.50, MODIFY id bigint unsigned NOT NULL AUTO_INCREMENT, ADD KEY rate (rate)"; do
    on_branch work "$statement" "INSERT INTO wp_fees (id, name) VALUES (${#statement}, 'b${#statement}')"
    on_server "$statement"
    fp merge main --into work --dry-run | expect "the same ${statement%% *} on both sides is no conflict in a refresh" '.conflicts == []'
    merges "  nor in a merge"
    fp merge main --into work >/dev/null
  done
  same "the rows have arrived" 2 "$(on_server "SELECT COUNT(*) FROM wp_fees")"
  on_branch work "ALTER TABLE wp_fees ADD code varchar(5)"
  on_server "ALTER TABLE wp_fees ADD code varchar(9)"
  refused "another type is a conflict" 3 MERGE_CONFLICTS fp merge work
}

# Columns that are NOT NULL and have no default, as `dbDelta` often adds them.
section_blanks() {
  shop
  on_branch work "INSERT INTO wp_items (name) VALUES ('nib')"
  on_server "ALTER TABLE wp_items ADD remark text NOT NULL, ADD due datetime NOT NULL, ADD state enum('it''s new', 'done') NOT NULL,
    ADD weight decimal(5,2) NOT NULL, ADD photo blob NOT NULL; UPDATE wp_items SET remark = 'kept' WHERE id = 1"
  fp merge main --into work --dry-run | expect "a refresh gives the branch's row the new columns" '.status == "dry_run"'
  merges "and so does a merge"
  same "  with the server's own blanks" "ink||0000-00-00 00:00:00|it's new|0.00| nib||0000-00-00 00:00:00|it's new|0.00| pen|kept|0000-00-00 00:00:00|it's new|0.00|" \
    "$(on_server "SELECT name, remark, due, state, weight, photo FROM wp_items ORDER BY name" | paste -sd' ')"

  start_over
  on_branch work "INSERT INTO wp_items (name, state, photo) VALUES ('quill', 'done', x'00')" "ALTER TABLE wp_items DROP COLUMN weight"
  on_server "INSERT INTO wp_items (name) VALUES ('wax')"
  merges "a new row, while such a column goes"
  same "  arrives" "ink,nib,pen,quill,wax 0" "$(on_server "SELECT GROUP_CONCAT(name ORDER BY name) FROM wp_items") $(shape wp_items | grep -c weight)"
}
