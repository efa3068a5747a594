#!/usr/bin/env bash
# A throwaway MariaDB or MySQL server, with or without a WordPress site on it.
#
#   mysql-server.sh empty DIR              start a server with the empty database `wordpress` and its user `wp`
#   mysql-server.sh create DIR WORDPRESS   the same, then copy a site's files to DIR/site and install it there
#   mysql-server.sh start|stop|kill DIR    kill is SIGKILL, for crash tests
#   mysql-server.sh sql DIR [ARGS]         a client, as the site's own user
#   mysql-server.sh root DIR [ARGS]        a client, as the server's administrator
#   mysql-server.sh dump DIR DATABASE      print the SQL that makes a copy of that database
#
# Settings (environment):
#   MYSQL_PREFIX  a folder with bin/mysqld and bin/mysql (conda-forge); without it, Debian's MariaDB
#   SERVER_ARGS   more server options, kept for later starts
#   WP_CLI        path of wp-cli.phar (default: where make-site.sh leaves it)
#
# The server reads no system option file, and listens only on DIR/run/s and on a free loopback port.
# The user has rights on its one database and no others, as on shared hosting. DIR/server.env has
# the port and the password.
set -euo pipefail

die() { echo "mysql-server: $*" >&2; exit 1; }

[[ $# -ge 2 ]] || die "usage: $0 create DIR WORDPRESS | empty|start|stop|kill|sql|root|dump DIR"
action=$1 dir=$(realpath -m "$2")
shift 2
socket=$dir/run/s

load() {
    [[ -f $dir/server.env ]] || die "$dir was not made by this script"
    # shellcheck source=/dev/null
    . "$dir/server.env"
}

connect() { "$client" --no-defaults --protocol=socket -S "$socket" --default-character-set=utf8mb4 "$@"; }

dump() {
    local program=(mariadb-dump --no-defaults)
    [[ $client == mariadb ]] || program=("${client}dump" --no-defaults --set-gtid-purged=OFF)
    "${program[@]}" --protocol=socket -S "$socket" -uroot --default-character-set=utf8mb4 --hex-blob --skip-comments "$@"
}

# The process in the pid file, if it is this folder's server.
server_pid() {
    local pid
    pid=$(cat "$dir/run/pid" 2>/dev/null) || return 1
    grep -qzxF -- "--datadir=$dir/data" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}

start() {
    server_pid >/dev/null && return
    rm -f "$socket" "$socket.lock"
    # shellcheck disable=SC2086 # The options are separate words.
    setsid "$server" --no-defaults --datadir="$dir/data" --user="$(id -un)" --socket="$socket" \
        --pid-file="$dir/run/pid" --log-error="$dir/run/log" --tmpdir="$dir/run" \
        --bind-address=127.0.0.1 --port="$port" --skip-name-resolve $server_args \
        </dev/null >>"$dir/run/log" 2>&1 &
    for _ in $(seq 1200); do
        connect -uroot -e 'DO 1' 2>/dev/null && return
        kill -0 $! 2>/dev/null || break
        sleep 0.1
    done
    tail "$dir/run/log" >&2
    die "the server did not start"
}

# Usage: end SIGNAL. A killed server's last thread can still hold the data files when its command
# line has gone, so wait until the process is a zombie with no other thread, or gone.
end() {
    local pid
    pid=$(server_pid) || return 0
    kill "-$1" "$pid"
    while grep -qsE '^State:\s+[^Z[:space:]]|^Threads:\s+([2-9]|[0-9]{2})' "/proc/$pid/status"; do sleep 0.05; done
}

make_server() {
    [[ ! -e $dir ]] || die "$dir exists"
    [[ ${#socket} -lt 100 ]] || die "$dir is too long for a socket's name"
    mkdir -p "$dir"
    mkdir -m 700 "$dir/run"
    port=$(php -r 'echo explode(":", stream_socket_get_name(stream_socket_server("tcp://127.0.0.1:0"), false))[1];')
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
    server_args="--innodb-buffer-pool-size=64M --performance-schema=OFF ${SERVER_ARGS:-}"
    if [[ -n ${MYSQL_PREFIX:-} ]]; then
        server=$MYSQL_PREFIX/bin/mysqld client=$MYSQL_PREFIX/bin/mysql
        server_args="--mysqlx=OFF $server_args" # The X plugin would listen on every address.
        "$server" --no-defaults --initialize-insecure --datadir="$dir/data" --user="$(id -un)" \
            --log-error="$dir/run/log" || die "cannot make the data folder: $(tail "$dir/run/log")"
    else
        server=$(PATH=$PATH:/usr/sbin command -v mariadbd) || die "MariaDB is missing (Debian: mariadb-server)"
        client=mariadb
        mariadb-install-db --no-defaults --datadir="$dir/data" --user="$(id -un)" --skip-test-db --skip-name-resolve \
            --auth-root-authentication-method=normal --tmpdir="$dir/run" >"$dir/run/log" 2>&1 ||
            die "cannot make the data folder: $(tail "$dir/run/log")"
    fi
    (
        umask 077
        for name in server client server_args port password; do printf '%s=%q\n' "$name" "${!name}"; done >"$dir/server.env"
    )
    trap 'end TERM' EXIT
    start
    connect -uroot <<SQL
DROP USER IF EXISTS root@'127.0.0.1', root@'::1';
CREATE DATABASE wordpress CHARACTER SET utf8mb4;
CREATE USER wp@localhost IDENTIFIED BY '$password', wp@'127.0.0.1' IDENTIFIED BY '$password';
GRANT ALL ON wordpress.* TO wp@localhost, wp@'127.0.0.1';
SQL
}

# Usage: install_site WORDPRESS
install_site() {
    local wp_cli=${WP_CLI:-${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar}
    cp -a "$1" "$dir/site"
    (cd "$dir/site" && rm -rf wp-config.php .made-with wp-content/{db.php,database,plugins/sqlite-database-integration})
    {
        echo '<?php'
        printf "define( '%s', '%s' );\n" DB_NAME wordpress DB_USER wp DB_PASSWORD "$password" \
            DB_HOST "localhost:$socket" DB_CHARSET utf8mb4 DB_COLLATE ''
        for key in {AUTH,SECURE_AUTH,LOGGED_IN,NONCE}_{KEY,SALT}; do echo "define( '$key', 'throwaway-$key' );"; done
        printf "define( '%s', true );\n" WP_HTTP_BLOCK_EXTERNAL DISABLE_WP_CRON AUTOMATIC_UPDATER_DISABLED
        echo "\$table_prefix = 'wp_';"
        echo "defined( 'ABSPATH' ) || define( 'ABSPATH', __DIR__ . '/' );"
        echo "require_once ABSPATH . 'wp-settings.php';"
    } >"$dir/site/wp-config.php"
    mkdir -p "$dir/site/wp-content/mu-plugins"
    printf '%s\n' '<?php' "add_filter( 'pre_http_request', fn() => new WP_Error( 'offline', 'This test site is offline.' ) );" \
        "add_filter( 'pre_wp_mail', '__return_true' );" >"$dir/site/wp-content/mu-plugins/offline.php"
    php "$wp_cli" --allow-root --quiet --path="$dir/site" core install --url=http://127.0.0.1:8080 --title=Site \
        --admin_user=admin --admin_password=password --admin_email=admin@example.test --skip-email
}

case $action in
empty | create)
    if [[ $action == create ]]; then
        [[ -f ${1:-}/wp-load.php ]] || die "create needs the folder of a WordPress site"
        php -r 'exit(extension_loaded("mysqli") ? 0 : 1);' || die "PHP lacks mysqli (Debian: php-mysql)"
    fi
    make_server
    [[ $action == empty ]] || install_site "$1"
    trap - EXIT
    echo "$dir: $(connect -uroot -Ne 'SELECT VERSION()') at $socket and 127.0.0.1:$port"
    ;;
start) load; start ;;
stop) load; end TERM ;;
kill) load; end KILL ;;
root) load; connect -uroot "$@" ;;
sql) load; MYSQL_PWD=$password connect -uwp wordpress "$@" ;;
dump) load; dump "$@" ;;
*) die "unknown action: $action" ;;
esac
