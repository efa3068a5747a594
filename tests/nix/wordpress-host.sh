# shellcheck shell=bash
# Sourced inside with-systemd.sh. Sets up what `services.wordpress` would for the sites in wordpress.nix.

STATE=/var/lib/wordpress
as_site() { setpriv --reuid wordpress --regid nginx --init-groups "$@"; }

# in_site DOCROOT PHP
in_site() {
  as_site php -r "\$_SERVER['HTTP_HOST'] = '127.0.0.1'; \$_SERVER['REQUEST_URI'] = '/'; require '$1/wp-load.php';
    require_once ABSPATH . 'wp-admin/includes/admin.php'; $2"
}

# build_site GENERATION HOST DB_HOST DB_USER DB_PASSWORD: the last is a PHP expression.
build_site() {
  local config=/nix/store/$1-wp-config-$2.php docroot=/nix/store/$1-wordpress-$2/share/wordpress
  mkdir -p "$docroot"
  # A store that is optimised has one inode for equal files.
  cp -al /nix/store/wordpress/. "$docroot"
  cat >"$config" <<PHP
<?php
  \$table_prefix = 'wp_';
  require_once('$STATE/$2/secret-keys.php');
  define('AUTOMATIC_UPDATER_DISABLED', true);
  define('DB_CHARSET', 'utf8');
  define('DB_HOST', '$3');
  define('DB_NAME', '${2%%.*}');
  define('DB_PASSWORD', $5);
  define('DB_USER', '$4');
  define('DISABLE_WP_CRON', true);
  define('DISALLOW_FILE_EDIT', true);
  if (!defined('ABSPATH')) define('ABSPATH', dirname(__FILE__) . '/');
  require_once(ABSPATH . 'wp-settings.php');
?>
PHP
  ln -s "$config" "$docroot/wp-config.php"
  ln -s "$STATE/$2"/{uploads,fonts} "$docroot/wp-content/"
}

# store COMMAND...: changes the store, which is otherwise a read-only mount of root's, with one date.
store() {
  mount -o remount,bind,rw /nix/store
  "$@"
  find /nix/store -newermt @1 -exec touch -hd @1 {} +
  chmod -R a-w /nix/store
  mount -o remount,bind,ro /nix/store
}

# Every boot and every rebuild applies these, and so makes each upload executable.
apply_rules() { systemd-tmpfiles --create /run/units/tmpfiles.conf /run/wordpress.conf; }

first_generation() {
  cp -r /mnt/pristine /nix/store/wordpress
  (cd /nix/store/wordpress && rm -rf wp-config.php .made-with wp-content/{db.php,database,uploads})
  mv /nix/store/wordpress/wp-content/plugins/sqlite-database-integration /nix/store/driver
  build_site 1 shop.example localhost:3306 wordpress "''"
  build_site 1 blog.example 127.0.0.1:3306 blog "trim(file_get_contents('/run/keys/blog'))"
}

groupadd nginx
useradd --system --gid nginx wordpress
mkdir -p /nix/store /run/keys
mount --bind /nix/store /nix/store
store first_generation
PASSWORD=$(tr -d - </proc/sys/kernel/random/uuid)
install -o wordpress -m 400 <(echo "$PASSWORD") /run/keys/blog

# This /run and this loopback are the sandbox's own, so the server can have its usual places.
install -d -o mysql /srv/mysql
SMALL=(--no-defaults --datadir=/srv/mysql --innodb-log-file-size=8M --innodb-buffer-pool-size=32M --skip-name-resolve)
mariadb-install-db "${SMALL[@]}" --user=mysql --skip-test-db &>/run/install.log || { cat /run/install.log >&2; exit 1; }
printf '%s\n' '[Unit]' StartLimitIntervalSec=0 '[Service]' Type=notify User=mysql RuntimeDirectory=mysqld \
  "ExecStart=/usr/sbin/mariadbd ${SMALL[*]} --socket=/run/mysqld/mysqld.sock --bind-address=127.0.0.1" >/run/units/mysql.service
printf '%s\n' '[Unit]' >/run/units/network-online.target
# The stand-ins for PHP start only if the upload of a killed merge is in place.
for host in {shop,blog}.example; do
  printf '%s 0750 wordpress nginx\n' "d $STATE/$host" {d,Z}" $STATE/$host/"{uploads,fonts} >>/run/wordpress.conf
  printf '%s\n' '[Service]' Type=oneshot RemainAfterExit=yes \
    "ExecStart=/usr/bin/test -f $STATE/$host/uploads/2020/01/late.txt" >"/run/units/phpfpm-wordpress-$host.service"
done
apply_rules
for host in {shop,blog}.example; do
  install -o wordpress -g nginx -m 440 <(
    echo '<?php'
    printf "define('%s', 'secret-of-the-site');\n" {AUTH,SECURE_AUTH,LOGGED_IN,NONCE}_{KEY,SALT}
    echo '?>'
  ) "$STATE/$host/secret-keys.php"
done

# NixOS has no PHP but the one that the module installs.
rm /usr/bin/php
PATH=$PATH:/run/current-system/sw/bin

systemctl daemon-reload
systemctl start mysql.service
sql() { mariadb --no-defaults --default-character-set=utf8mb4 --socket=/run/mysqld/mysqld.sock -N "$1" -e "$2"; }
sql mysql "CREATE DATABASE shop; CREATE USER wordpress@localhost IDENTIFIED WITH unix_socket; GRANT ALL ON shop.* TO wordpress@localhost;
  CREATE DATABASE blog; CREATE USER blog@'127.0.0.1' IDENTIFIED BY '$PASSWORD'; GRANT ALL ON blog.* TO blog@'127.0.0.1'"
for site in shop blog; do
  as_site php -r "define('WP_INSTALLING', true); \$_SERVER['HTTP_HOST'] = '127.0.0.1'; define('WP_SITEURL', 'http://127.0.0.1/$site');
    require '/etc/forkpress/$site/wp-load.php'; require ABSPATH . 'wp-admin/includes/upgrade.php';
    wp_install('Live', 'admin', 'admin@example.test', false, '', 'password');"
done
