# shellcheck shell=bash
# Tables and servers that a merge must not write to.

section_tables() {
  live_site bare
  on_server "CREATE TABLE wp_legacy (id int PRIMARY KEY, body text) ENGINE = MyISAM; INSERT INTO wp_legacy VALUES (1, 'old');
    CREATE TABLE wp_watched (id int PRIMARY KEY, body text); CREATE TABLE audit (id int);
    CREATE TRIGGER watch AFTER INSERT ON wp_watched FOR EACH ROW INSERT INTO audit VALUES (NEW.id);
    CREATE TABLE crm_contacts (id int PRIMARY KEY, name text); INSERT INTO crm_contacts VALUES (1, 'Ada');
    CREATE TABLE wp_blog_options LIKE wp_options; CREATE TABLE wp_blog_usermeta LIKE wp_usermeta;
    CREATE VIEW wp_titles AS SELECT post_title FROM wp_posts"
  start_project
  same "a branch has no table of another application or site" "" \
    "$(sql work "SELECT name FROM sqlite_schema WHERE name IN ('audit', 'crm_contacts', 'wp_blog_options', 'wp_blog_usermeta')")"
  same "it has a MyISAM table's rows" old "$(sql work "SELECT body FROM wp_legacy")"
  fp doctor | expect "doctor names the tables that no merge can write" \
    '[.gaps[].message | select(test("^wp_"))] == ["wp_legacy is a MyISAM table, whose writes cannot be rolled back", "wp_watched has triggers, which a merge would set off"]'
  set_option work blogname Promoted
  remember
  merges "a merge that writes to none of those"
  undoes "and its undo"
  unchanged "  leave them all alone"

  start_over
  on_branch work "CREATE TABLE crm_contacts (id int PRIMARY KEY, name text)"
  stops "a new table with the name of another application's" UNSUPPORTED_SCHEMA "the table crm_contacts" mysql.tables

  start_over
  set_option work blogname Again
  on_branch work "UPDATE wp_legacy SET body = 'new'" "INSERT INTO wp_watched VALUES (7, 'new')"
  # shellcheck disable=SC2016
  stops "a MyISAM table in the plan" UNSUPPORTED_SCHEMA "wp_legacy is a MyISAM table" 'ALTER TABLE `wp_legacy` ENGINE=InnoDB'
  on_server "ALTER TABLE wp_legacy ENGINE = InnoDB"
  stops "a trigger in the plan" UNSUPPORTED_SCHEMA "wp_watched has triggers" mysql.allow_triggers
  printf '[mysql]\nallow_triggers = ["wp_watched"]\ntables = ["crm_contacts"]\n' >>.forkpress/config.toml
  merges "both hints are followed"
  same "  and the trigger runs once" "new|7" "$(on_server "SELECT body, audit.id FROM wp_legacy, audit")"
  start_over
  same "a table that the config names is the site's" Ada "$(sql work "SELECT name FROM crm_contacts")"
}

# MariaDB before 10.5 knows only the old words, and MySQL since 8.4 only the new.
replicate_from() {
  if is_mariadb; then
    as_root "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $1, MASTER_USER = 'copier'; START SLAVE"
    until [[ $(as_root "SHOW GLOBAL STATUS LIKE 'Slave_running'") == *ON ]]; do
      ((++tries < 300)) && sleep 0.1
    done
  else
    # MySQL tells no other user that it is a replica.
    as_root "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $1, SOURCE_USER = 'copier';
      START REPLICA; GRANT REPLICATION CLIENT ON *.* TO ${database:?}@localhost"
  fi
}

as_replica() (
  tries=0
  primary() { bash "${repository:?}/tests/wordpress/mysql-server.sh" "$1" "${scratch:?}/primary" "${@:2}"; }
  trap 'primary kill' EXIT
  SERVER_ARGS="--log-bin --server-id=2" primary empty >/dev/null
  primary root -e "CREATE USER copier@'127.0.0.1'; GRANT REPLICATION SLAVE ON *.* TO copier@'127.0.0.1'"
  primary root -e "$(is_mariadb && echo RESET MASTER || echo RESET BINARY LOGS AND GTIDS)"
  replicate_from "$(sed -n 's/^port=//p' "$scratch/primary/server.env")"
  stops "a replica" SERVER_REFUSED "is a replica" "primary server"
  as_root "STOP REPLICA; RESET REPLICA ALL"
)

# It changes the whole server, so nothing may run beside it.
section_server() {
  live_site bare
  configure "${site:?}" DB_PASSWORD "'wrong'"
  fails "init with a wrong password" SERVER_REFUSED "error 1045" DB_PASSWORD init --live "$site" --sqlite-plugin "$PLUGIN"
  same "  leaves nothing" "" "$(ls -A)"
  configure "$site" DB_PASSWORD "'$PASSWORD'"
  start_project
  set_option work blogname Promoted
  echo new >work/wp-content/note.txt
  configure "$site" DB_PASSWORD "'wrong'"
  stops "a wrong password" SERVER_REFUSED "error 1045" DB_PASSWORD
  configure "$site" DB_PASSWORD "'$PASSWORD'"

  as_root "SET GLOBAL read_only = 1"
  stops "a read-only server" SERVER_REFUSED "is read-only" "primary server"
  fp branch create second | expect "  can still be branched" '.name == "second"'
  as_root "SET GLOBAL read_only = 0"
  as_replica

  as_root "SET GLOBAL max_allowed_packet = 1048576"
  sql work "UPDATE wp_posts SET post_content = printf('%.2000000c', 'x') WHERE ID = 1"
  stops "a row over max_allowed_packet" TOO_LARGE "the row 1 of wp_posts" "raised"
  as_root "SET GLOBAL max_allowed_packet = 16777216"
  same "none of those published a file" "" "$(find "$site/wp-content" -name note.txt)"

  killed after-target-db-commit merge work
  server kill
  refused "while the server is down, a crashed merge stays pending" 4 RECOVERY_PENDING fp recover-crash
  refused "  and recovery does not guess" 4 SERVER_UNREACHABLE fp recover-crash --auto
  server start
  fp recover-crash --auto | expect "once it is back, the witness decides" '[.settled[].status] == ["completed"]'
  same "  and all of the merge is in" "Promoted 2000000 new" \
    "$(option blogname) $(on_server "SELECT LENGTH(post_content) FROM wp_posts WHERE ID = 1") $(<"$site/wp-content/note.txt")"

  server kill
  set_option work blogname Offline
  fails "a server that is down" SERVER_UNREACHABLE "no connection" "server is running" merge work
  fp status | expect "  leaves nothing pending" '.pending == []'
  fp merge work --into second | expect "  and work among branches goes on" '.status == "completed"'
}

section_backups() {
  shop
  # A server tells when a table was made only to the second.
  restore() { sleep 1.1 && server root "$database" <"$1"; }
  server dump "$database" >../before.sql
  set_option work blogname Promoted
  merges "the first merge"
  restore ../before.sql
  fails "a dump from before it, which leaves the witness" DATABASE_BEHIND "tables made anew" --force merge main --into work
  fp merge main --into work --force | expect "  is accepted on demand" '.status == "completed"'

  server dump "$database" wp_items >../items.sql
  on_branch work "INSERT INTO wp_items (name) VALUES ('nib')"
  merges "a new row"
  sleep 1.1
  on_server "OPTIMIZE TABLE $(on_server "SHOW TABLES" | paste -sd,)" >/dev/null
  fp merge main --into work --dry-run | expect "an optimised database is no backup" '.warnings == []'
  restore ../items.sql
  fails "a dump of one table" DATABASE_BEHIND "newest rows of wp_items" --force merge main --into work
}

section_own_scripts() {
  live_site bare
  local name
  for name in wp-config.php.bak wp-config.php~ wp-config.old.php wp-config_backup.php; do cp "${site:?}/wp-config.php" "$site/$name"; done
  echo "<?php new mysqli('localhost', 'shop', '$PASSWORD');" >"$site/feed.php"
  on_server "CREATE TABLE wp_hashes (hash bigint unsigned PRIMARY KEY); INSERT INTO wp_hashes VALUES (18446744073709551615)"
  local init=(init --live "$site" --sqlite-plugin "$PLUGIN")
  fails "a key that SQLite cannot hold" UNSUPPORTED_SCHEMA wp_hashes.hash mysql.skip_tables "${init[@]}"
  mkdir -p .forkpress
  printf 'format = 1\nmysql.skip_tables = ["wp_hashes"]\n' >.forkpress/config.toml
  fails "a script with the password" NOT_ISOLATED feed.php environment.files "${init[@]}"
  echo 'environment.files = ["feed.php"]' >>.forkpress/config.toml
  start_project
  same "no copy has the password" "" "$(grep -rlF "$PASSWORD" .; git --git-dir .forkpress/git cat-file --batch-all-objects --batch | grep -aF "$PASSWORD")"
  fp merge work | expect "taking it out is no change" '.status == "up_to_date"'
  cp "$site/feed.php" "$site/later.php"
  fails "a later script stops a new branch" NOT_ISOLATED later.php environment.files branch create second
  fails "  a refresh" NOT_ISOLATED later.php environment.files merge main --into work
  fails "  and a reset" NOT_ISOLATED later.php environment.files branch reset work --from main
}
