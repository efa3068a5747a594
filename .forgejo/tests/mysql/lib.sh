# shellcheck shell=bash
# Sourced after ../lib.sh by the scripts that need a server: MariaDB, or with MYSQL_PREFIX that MySQL.
# Each section has a database of its own, and a user of the same name with rights on nothing else.

# In a section, the name of its database.
database=
# The folder of the SQLite plugin, once there is a server.
PLUGIN=

server() { bash "${repository:?}/tests/wordpress/mysql-server.sh" "$1" "${scratch:?}/server" "${@:2}"; }
as_root() { server root -NBre "$1"; }
is_mariadb() { [[ -z ${MYSQL_PREFIX:-} ]]; }

# start_server SQLITE-SITE: installs that site's files on a new server, as the pattern for `mysql_site`.
start_server() {
  trap '[[ ! -f $scratch/server/server.env ]] || server kill; rm -rf "$scratch"' EXIT
  server create "$1"
  PLUGIN=$(realpath "$1")/wp-content/plugins/sqlite-database-integration
  PASSWORD=$(sed -n 's/^password=//p' "$scratch/server/server.env")
  # shellcheck disable=SC2034
  PORT=$(sed -n 's/^port=//p' "$scratch/server/server.env")
}

# make_server: the same, with a site that is made for it.
make_server() {
  bash "$repository/tests/wordpress/make-site.sh" "$scratch/on-sqlite" >/dev/null
  lighten "$scratch/on-sqlite"
  start_server "$scratch/on-sqlite"
  # Enough of WordPress to run SQL, in a tenth of the files.
  (cd "$scratch/server/site" && mkdir -p ../bare/wp-content/plugins && cp -a --parents ./*.php wp-includes/*.php wp-includes/{l10n,pomo} ../bare)
}

# configure SITE CONSTANT PHP-VALUE
configure() {
  sed -i -e "/^define( '$2',/d" -e "1a define( '$2', $3 );" "$1/wp-config.php"
}

# move_site SITE FROM TO: gives the site a copy of the database FROM, which becomes the section's.
move_site() {
  database=$3
  as_root "CREATE DATABASE $3 CHARACTER SET utf8mb4;
    CREATE USER $3@localhost IDENTIFIED BY '$PASSWORD', $3@'127.0.0.1' IDENTIFIED BY '$PASSWORD';
    GRANT ALL ON $3.* TO $3@localhost, $3@'127.0.0.1'"
  server dump "$2" | server root "$3"
  configure "$1" DB_NAME "'$3'"
  configure "$1" DB_USER "'$3'"
}

# mysql_site FOLDER [bare]: an installed WordPress.
mysql_site() {
  cp -a "$scratch/server/${2:-site}" "$1"
  move_site "$1" wordpress "for_${section:?}"
}

# on_server SQL: in the section's database, as lax as WordPress is. Rows are lines, with | between cells.
on_server() { server root "$database" -NBre "SET sql_mode = '', time_zone = '+00:00'; $1" | tr '\t' '|'; }

# The section's tables with their rows. Counters are left out, since they never go back.
# MySQL repeats a table's character set for a column that was made with its collation named.
contents() {
  server dump "$database" --skip-extended-insert --ignore-table="$database._forkpress_witness" |
    sed 's/ AUTO_INCREMENT=[0-9]*//; s/ CHARACTER SET utf8mb4 COLLATE/ COLLATE/'
}

# remember, and later `unchanged WHAT`.
remember() { contents >"$scratch/$database.sql"; }
unchanged() { same "$1" "" "$(contents | diff "$scratch/$database.sql" - | cut -c-300)"; }

# A project in the current folder, with that site as main, and the branch `work`.
start_project() {
  fp init --live "${site:?}" --sqlite-plugin "$PLUGIN" | expect "init" '.branch == "main"'
  printf '[caches]\nopcache = false\n' >>.forkpress/config.toml
  fp branch create work | expect "create" '.name == "work"'
}

# live_site [bare]: the live site of a section, at $site. The shell moves to an empty folder beside it.
live_site() {
  site=$PWD/site
  mysql_site "$site" "$@"
  mkdir project
  cd project || return
}

# wordpress SITE: runs the PHP on stdin in that site.
wordpress() {
  # shellcheck disable=SC2016
  { printf '<?php $_SERVER["HTTP_HOST"] = "127.0.0.1:8080"; require "%s/wp-load.php"; require_once ABSPATH . "wp-admin/includes/admin.php";\n' "$1"; cat; } | php
}

# sees SITE WHAT EXPECTED PHP-EXPRESSION
sees() { same "$2" "$3" "$(wordpress "$1" <<<"echo $4;")"; }

# on_branch BRANCH STATEMENT...: runs each through the branch's driver, and fails if one does.
on_branch() {
  # shellcheck disable=SC2016
  php -r 'define("SHORTINIT", true); require "$argv[1]/wp-load.php";
    $wpdb->suppress_errors();
    foreach (array_slice($argv, 2) as $sql) {
      (fn() => $this->check_current_query = false)->call($wpdb);
      if ($wpdb->query($sql) === false) {
        fwrite(STDERR, "FAIL: $sql: $wpdb->last_error\n");
        exit(1);
      }
    }' "$@"
}

merges() { fp merge work "${@:2}" | expect "$1" '.status == "completed" and .warnings == []'; }
undoes() { fp undo | expect "$1" '.status == "completed" and .warnings == []'; }
start_over() { fp branch reset work --from main --force >/dev/null; }

# fails WHAT CODE MESSAGE-PART HINT-PART ARGUMENT...: an error that says what is wrong, and what to do.
fails() {
  local envelope status=0
  envelope=$(fp "${@:5}") || status=$?
  if [[ $status != 1 ]] || ! jq -e --arg code "$2" --arg message "$3" --arg hint "$4" \
    '.error | .code == $code and (.message | contains($message)) and (.hint | contains($hint))' <<<"$envelope" >/dev/null; then
    printf 'FAIL: %s: exit %s\n%s\n' "$1" "$status" "$envelope" >&2
    return 1
  fi
  echo "ok: $1"
}

# stops WHAT CODE MESSAGE-PART HINT-PART: neither a dry run nor a merge of `work` passes, or writes.
stops() {
  remember
  fails "$1, in a dry run" "${@:2}" merge work --dry-run
  fails "$1" "${@:2}" merge work
  unchanged "  and nothing is written"
}

# killed FAILPOINT ARGUMENT...
killed() {
  local status=0
  { FORKPRESS_TEST_FAILPOINT=$1 FORKPRESS_TEST_FAILPOINT_ACTION=kill fp "${@:2}" || status=$?; } 2>/dev/null
  same "killed at $1" 137 "$status"
}
