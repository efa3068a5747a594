# shellcheck shell=bash
# The ways to the server, and who can take them.

# Makes certificates in $scratch/tls, and prints the server's options for them.
make_certificates() {
  local tls=${scratch:?}/tls name new=(openssl req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  mkdir "$tls"
  for name in authority stranger; do
    "${new[@]}" -subj "/CN=$name" -keyout "$tls/$name.key" -out "$tls/$name.pem" 2>/dev/null
  done
  for name in server client; do
    "${new[@]}" -subj "/CN=$name" -keyout "$tls/$name.key" -out "$tls/$name.pem" -CA "$tls/authority.pem" -CAkey "$tls/authority.key" \
      -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 2>/dev/null
  done
  echo "--ssl-ca=$tls/authority.pem --ssl-cert=$tls/server.pem --ssl-key=$tls/server.key"
}

merges_by() {
  set_option work blogname "$1"
  merges "a merge by $1"
  same "  arrives" "$1" "$(option blogname)"
}

section_transports() {
  local tls=$scratch/tls
  live_site bare
  configure "${site:?}" DB_HOST "'127.0.0.1:$PORT'"
  as_root "DROP USER ${database:?}@localhost"
  start_project
  merges_by TCP

  as_root "ALTER USER $database@'127.0.0.1' REQUIRE SSL"
  fails "a server that wants TLS" SERVER_REFUSED "error 1045" TLS merge work
  configure "$site" MYSQL_CLIENT_FLAGS MYSQLI_CLIENT_SSL
  merges_by TLS
  configure "$site" MYSQL_SSL_CA "'$tls/stranger.pem'"
  fails "a certificate from another authority" SERVER_REFUSED "TLS failed" MYSQL_SSL_CA merge work
  configure "$site" MYSQL_SSL_CA "'$tls/authority.pem'"
  merges_by "verified TLS"

  as_root "ALTER USER $database@'127.0.0.1' REQUIRE X509"
  fails "a server that wants a certificate" SERVER_REFUSED "error 1045" TLS merge work
  configure "$site" MYSQL_SSL_CERT "'$tls/client.pem'"
  configure "$site" MYSQL_SSL_KEY "'$tls/client.key'"
  merges_by "TLS with a certificate of its own"
}

section_secrets() {
  local real=$FORKPRESS cli=${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar
  live_site
  echo "DB_PASSWORD=$PASSWORD" >"$site/.env"
  cp "$site/wp-config.php" "$site/wp-config-old.php"
  # Every program that it starts, with its arguments and environment, and all that it prints.
  cat >../traced <<SH
#!/bin/sh
exec strace -f --seccomp-bpf -v -s 65536 -e trace=execve,execveat -A -o "$PWD/../programs.log" "$real" -vvv "\$@" 2>>"$PWD/../messages.log"
SH
  chmod +x ../traced
  FORKPRESS=$PWD/../traced
  start_project
  set_option work blogname Promoted
  killed after-target-db-commit merge work
  same "the password is in no journal" "" "$(grep -rlF "$PASSWORD" .)"
  fp recover-crash --auto | tee -a ../messages.log | expect "recovery" '.pending == []'
  {
    fp doctor
    fp config check
    fp branch create second --from work
    fp branch reset work --from main --force
  } >>../messages.log
  FORKPRESS=$real
  same "the programs and messages were recorded" "1 1" "$(grep -cm1 'execve("[^"]*php' ../programs.log) $(grep -cm1 TRACE ../messages.log)"
  same "the password is in no file, log or command line" "" "$(grep -rlF "$PASSWORD" . ../programs.log ../messages.log "$scratch/server/run/log")"
  same "nor in a Git object" 0 "$(git --git-dir .forkpress/git cat-file --batch-all-objects --batch | grep -acF "$PASSWORD")"
  same "the live site still has it" 3 "$(cat "$site"/{.env,wp-config.php,wp-config-old.php} | grep -cF "$PASSWORD")"

  remember
  sees work "a plugin cannot connect by the branch's constants" "false 2002" \
    "json_encode(mysqli_report(MYSQLI_REPORT_OFF) && (\$at = \$wpdb->parse_db_host(DB_HOST)) && @mysqli_connect(\$at[0], DB_USER, DB_PASSWORD, DB_NAME, null, \$at[2])), ' ', mysqli_connect_errno()"
  same "nor can WP-CLI" 1 "$(php "$cli" --allow-root --path=work db query "DELETE FROM wp_posts" >/dev/null 2>&1 && echo 0 || echo 1)"
  rm work/wp-content/db.php
  same "nor WordPress, without its drop-in" 1 \
    "$(wordpress work <<<"update_option('blogname', 'Reached');" 2>&1 | grep -cm1 'Error establishing a database connection')"
  unchanged "the live database is as it was"

  # What the driver's own installer would leave.
  fp branch create third >/dev/null
  wordpress third <<<"update_option('blogname', 'Third');
    update_option('active_plugins', ['akismet/akismet.php', 'sqlite-database-integration/load.php']);"
  cp -a "$PLUGIN" third/wp-content/plugins/
  echo '// Edited.' >>third/wp-content/db.php
  touch third/wp-content/database/{index.php,.htaccess}
  fp merge third | expect "a branch with the driver as a plugin merges" '.status == "completed"'
  same "without the driver" 'Third a:1:{i:0;s:19:"akismet/akismet.php";}' "$(option blogname) $(option active_plugins)"
  same "or its files" "" "$(find "$site/wp-content" -name db.php -o -name '*sqlite*' -o -name database | head -3)"
}

section_download() {
  live_site bare
  mkdir ../served .forkpress
  (cd "$PLUGIN/.." && python3 -m zipfile -c "$OLDPWD/../served/driver.zip" sqlite-database-integration)
  # shellcheck source=tests/serve/lib.sh
  source "${repository:?}/tests/serve/lib.sh"
  trap 'kill -- "${started[@]}"' EXIT
  php_server 127.0.0.1 -t ../served
  local hash
  hash=$(sha256sum <../served/driver.zip | cut -c-64)
  offer() { printf 'format = 1\n[mysql]\ndriver_url = "%s"\ndriver_sha256 = "%s"\n' "http://$address/$1" "$2" >.forkpress/config.toml; }

  offer missing.zip "$hash"
  fails "a download that fails" DRIVER_MISSING 404 --sqlite-plugin init --live "$site"
  offer driver.zip "$(tr 0-9a-f 1-9a-f0 <<<"$hash")"
  fails "one with another checksum" DRIVER_MISSING "has the SHA-256 $hash" --sqlite-plugin init --live "$site"
  same "  leaves nothing" ".forkpress .forkpress/config.toml" "$(find . -mindepth 1 -printf '%P\n' | sort | xargs)"
  offer driver.zip "$hash"
  fp init --live "$site" | expect "the right one" '.branch == "main"'
  fp branch create work >/dev/null
  on_branch work "UPDATE wp_options SET option_value = 'Downloaded' WHERE option_name = 'blogname'"
  same "  runs a branch" Downloaded "$(sql work "SELECT option_value FROM wp_options WHERE option_name = 'blogname'")"
}
