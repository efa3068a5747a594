# shellcheck shell=bash
# Branches with a MySQL database of their own. They are on the live site's server, to show that they cannot reach its data.
# shellcheck disable=SC2016 # Single quotes hold PHP and SQL.

branch_databases() {
  as_root "SELECT (SELECT count(*) FROM information_schema.schemata WHERE schema_name LIKE 'forkpress%'),
    (SELECT count(*) FROM mysql.user WHERE user LIKE 'forkpress%')" | xargs
}
titles() { wordpress "$1" <<<'echo implode(",", $wpdb->get_col("SELECT post_title FROM wp_posts WHERE post_type = \"post\" ORDER BY post_title"));'; }
add_post() { wordpress "$1" <<<"wp_insert_post(['post_title' => '$2', 'post_status' => 'publish']);"; }

name_branch_server() {
  as_root "CREATE USER maker@'127.0.0.1' IDENTIFIED BY 'makers pass'; GRANT CREATE USER ON *.* TO maker@'127.0.0.1'"
  printf '[mysql.branches]\nhost = "127.0.0.1:%s"\nuser = "maker"\npassword_file = "maker.txt"\n' "${PORT:?}" >>.forkpress/config.toml
  echo wrong >.forkpress/maker.txt
  fails "a wrong password" SERVER_REFUSED "Access denied" "[mysql.branches]" branch create real --engine mysql
  printf 'makers pass\r\n' >.forkpress/maker.txt
  fails "too few rights" SERVER_REFUSED "Access denied" "GRANT OPTION" branch create real --engine mysql
  as_root 'GRANT ALL ON `forkpress%`.* TO maker@"127.0.0.1" WITH GRANT OPTION'
}

section_engine() {
  live_site
  on_server "CREATE TABLE wp_sizes (id int AUTO_INCREMENT PRIMARY KEY, side int CHECK (side > 0), area int AS (side * side) STORED,
    unit enum('cm', 'in'), price decimal(26, 8)) ENGINE = InnoDB; INSERT INTO wp_sizes (side, unit) VALUES (3, 'no such unit')"
  start_project
  fails "no server in the config" INVALID_CONFIG "no server for branches" "[mysql.branches]" branch create real --engine mysql
  name_branch_server
  killed before-branch-birth branch create real --engine mysql
  fp recover-crash --auto >/dev/null
  same "a create that was killed leaves nothing on the server" "0 0" "$(branch_databases)"

  fp branch create real --engine mysql | expect "create" '.engine == "mysql" and .warnings == []'
  same "it has no SQLite file, and not the live password" "" "$(find real -name '*.sqlite*'; grep -rlF "${PASSWORD:?}" real .forkpress || true)"
  sees real "it runs what the SQLite driver cannot, and sees only its own database" "2 9 1" \
    '$wpdb->get_var("SELECT FIND_IN_SET(\"b\", \"a,b\")"), " ", $wpdb->get_var("SELECT area FROM wp_sizes"), " ",
      count(array_diff($wpdb->get_col("SHOW DATABASES"), ["information_schema", "performance_schema"]))'
  fp diff real | expect "and has no changes" '.rows + .files + .schema == []'

  add_post real Branch
  add_post "${site:?}" Live
  on_branch real "CREATE TABLE wp_notes (id bigint AUTO_INCREMENT PRIMARY KEY, body text, data json)" \
    "INSERT INTO wp_notes (body) VALUES ('first')" "INSERT INTO wp_sizes (side) VALUES (4)"
  fp merge main --into real | expect "a refresh" '.status == "completed" and .warnings == []'
  same "brings the live post, and takes nothing there" "Branch,Hello world!,Live Hello world!,Live" "$(titles real) $(titles "$site")"
  fp branch create child --from real | expect "a branch of it is on SQLite" '.engine == "sqlite"'
  add_post child Child
  killed after-target-db-commit merge child --into real
  fp recover-crash --auto | expect "a killed merge into it is recovered" '.settled[0].status == "completed"'
  fp merge real --into main | expect "merge" '.status == "completed" and .warnings == []'
  same "the live site has everyone's work" "Branch,Child,Hello world!,Live first 9,16" \
    "$(titles "$site") $(on_server "SELECT body FROM wp_notes") $(on_server "SELECT group_concat(area ORDER BY area) FROM wp_sizes")"
  undoes "undo"
  same "takes it out" "Hello world!,Live" "$(titles "$site")"

  on_branch real "UPDATE wp_sizes SET price = 9876543210.98765432"
  fails "a number that a merge would round" FAILED_DDL "wp_sizes.price of over 15 digits" "--except" merge real --into main
  on_branch real "UPDATE wp_sizes SET price = NULL" "CREATE VIEW wp_large AS SELECT id FROM wp_sizes"
  fails "what no merge carries" FAILED_DDL "VIEW wp_large" "--except" merge real --into main
  fp branch create anonymous --engine mysql --without-personal-data | expect "a branch without personal data" '.engine == "mysql"'
  sees anonymous "has none" 0 '$wpdb->get_var("SELECT count(*) FROM wp_users WHERE user_email = \"admin@example.test\"")'
  fp integrity check --full | expect "the audit passes" '.findings == []'
  spares_a_working_agent

  cp -a . ../copy
  (
    cd ../copy || exit
    fails "a copy of the project" FOREIGN_DATABASE "copy of" "work there" merge main --into real
    fp branch delete real --force | expect "can delete the branch" '.branch == "real"'
  )
  same "without dropping the original's database" "2 2" "$(branch_databases)"
  fp branch delete real --force | expect "delete" '.warnings == []'
  echo wrong >.forkpress/maker.txt
  fp branch delete anonymous --force | expect "a database that cannot be dropped" '.warnings[0] | contains("forkpress gc")'
  fp branch create anonymous | expect "does not hold its branch's name" '.engine == "sqlite"'
  echo 'makers pass' >.forkpress/maker.txt
  fp gc >/dev/null
  same "and goes with the next gc" "0 0" "$(branch_databases)"
}

# Its only sign of life is a post that it saved on the server.
spares_a_working_agent() {
  local agent later
  agent=$(fp agent register --name writer | jq -er .data.id)
  fp intent publish --agent "$agent" --task posts --summary posts --scope post:1 --branch real >/dev/null
  later=$(date -ud '+3 hours' +%FT%TZ)
  FORKPRESS_TEST_NOW=$later fp work reap --dry-run | expect "a silent agent would be reaped" '.reaped | length == 1'
  on_branch real "UPDATE wp_posts SET post_modified_gmt = UTC_TIMESTAMP() + INTERVAL 2 HOUR WHERE ID = 1"
  FORKPRESS_TEST_NOW=$later fp work reap --dry-run | expect "but not once it has saved a post" '.reaped == []'
}
