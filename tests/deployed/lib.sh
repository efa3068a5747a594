# shellcheck shell=bash
# Sourced after .forgejo/tests/lib.sh by the scripts that need WordPress as it is deployed.

# shellcheck source=tests/serve/lib.sh
source "${repository:?}/tests/serve/lib.sh"
for tool in php curl sqlite3; do locate "$tool" >/dev/null; done
chmod 755 "${scratch:?}"

DRIVER=plugins/sqlite-database-integration
bash "$repository/tests/wordpress/make-site.sh" "$scratch/pristine" >/dev/null
# Only browsers read these, and they are most of the files.
rm -r "$scratch"/pristine/wp-content/{themes/twentytwenty{three,four},plugins/akismet}
find "$scratch/pristine" -type f \( -name '*.js' -o -name '*.woff2' -o -name '*.webp' -o -name '*-rtl*.css' \) -delete
cp "${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar" "$scratch/"

# fill_drop_in CONTENT: the plugin's installer writes its own absolute folder into db.php.
fill_drop_in() { sed "s|{SQLITE_IMPLEMENTATION_FOLDER_PATH}|$1/$DRIVER|" "$1/$DRIVER/db.copy" >"$1/db.php"; }

# install_site FOLDER
install_site() {
  mkdir -p "$(dirname "$1")"
  cp -a "$scratch/pristine" "$1"
  fill_drop_in "$1/wp-content"
}

# configure FILE PHP: puts a line at the top of a config.
configure() { sed -i "1r /dev/stdin" "$1" <<<"$2"; }

# in_wordpress FOLDER PHP
in_wordpress() {
  php -r "\$_SERVER['HTTP_HOST'] = '127.0.0.1:8080'; \$_SERVER['REQUEST_URI'] = '/'; require '$1/wp-load.php';
    require_once ABSPATH . 'wp-admin/includes/admin.php'; $2"
}

free_port() { php -r 'echo explode(":", stream_socket_get_name(stream_socket_server("tcp://127.0.0.1:0"), false))[1];'; }
get() { curl --silent --show-error --noproxy '*' "$@"; }
