#!/usr/bin/env bash
# A shop is redesigned on a branch while main trades, with the real plugins. CI cannot have those.
#
#   PLUGINS=DIR [ORDERS=tables|posts] [FORKPRESS=PROGRAM] tests/plugins/shop.sh
#
# DIR has a folder for each of the slugs below. WP_SITE may name a site from make-site.sh to copy.
# With KEEP=1 the project is not removed at the end.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PLUGINS=$(realpath "${PLUGINS:?name the folder of plugins}")
WP_SITE=${WP_SITE:+$(realpath "$WP_SITE")}
SLUGS=(woocommerce woocommerce-gateway-stripe elementor wordpress-seo advanced-custom-fields polylang
  contact-form-7 flamingo fluentform redirection)
# shellcheck source=.forgejo/tests/lib.sh
source "$here/../../.forgejo/tests/lib.sh"

free_port() { php -r 'echo explode(":", stream_socket_get_name(stream_socket_server("tcp://127.0.0.1:0"), false))[1];'; }
LIVE=127.0.0.1:$(free_port) PREVIEW=127.0.0.1:$(free_port)
export LIVE
PHP=(php -d memory_limit=1G -d error_reporting=1)
wp() { "${PHP[@]}" "${WP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-wordpress}/wp-cli.phar" --allow-root --quiet --path="$1" "${@:2}"; }
faults=0
play() { wp "$1" --user=1 eval-file "$here/steps.php" "$2" || faults=$((faults + 1)); }
step() { fp "${@:2}" | expect "$1" '.status == "completed" and .conflicts == [] and .warnings == []'; }

if [[ -n $WP_SITE ]]; then cp -a "$WP_SITE" main; else bash "$here/../wordpress/make-site.sh" main >/dev/null; fi
# The live site needs what a branch's sandbox does by itself.
cat >main/wp-content/mu-plugins/checkout.php <<'P'
<?php
if ( ! function_exists( 'Forkpress\isolate' ) ) {
	add_filter( 'woocommerce_hold_stock_for_checkout', '__return_false' );
	add_filter( 'query', fn( $query ) => str_replace( '18446744073709551615', '9223372036854775807', $query ) );
}
P
for option in home siteurl; do wp main option update $option "http://$LIVE"; done
for slug in "${SLUGS[@]}"; do cp -a "$PLUGINS/$slug" main/wp-content/plugins/; done
for slug in "${SLUGS[@]}"; do wp main plugin activate "$slug" >/dev/null; done
wp main redirection database install >/dev/null
[[ ${ORDERS:-tables} == posts ]] || wp main wc hpos enable --ignore-plugin-compatibility >/dev/null 2>&1

servers=()
trap 'kill "${servers[@]}"; [[ -n ${KEEP:-} ]] && echo "kept $scratch" || rm -rf "$scratch"' EXIT
"${PHP[@]}" -S "$LIVE" -t main >/dev/null 2>&1 &
servers+=($!)
play main prepare
play main open
play main trade
# The first visit to the dashboard finishes each plugin's installation.
about=$(wp main post list --post_type=page --name=about --field=ID)
browse() {
  php "$here/../wordpress/merging/browse.php" "http://$1" /{about,shop,product/tee,cart,checkout,my-account}/ "/?sitemap=1" \
    /wp-admin/edit.php?post_type={product,shop_coupon,acf-field-group} "/wp-admin/post.php?post=$about&action="{edit,elementor} \
    /wp-admin/admin.php?page={wc-admin,wc-settings,wc-status,wpseo_dashboard,mlang,wpcf7,flamingo,fluent_forms} \
    /wp-admin/tools.php?page=redirection.php
}
browse "$LIVE"

fp init >/dev/null
printf '[caches]\nopcache = false\n' >>.forkpress/config.toml
fp branch create promo >/dev/null
WP_PREVIEW_URL=http://$PREVIEW "${PHP[@]}" -S "$PREVIEW" -t promo >/dev/null 2>&1 &
servers+=($!)
browse "$LIVE"
browse "$PREVIEW"
fp branch diff promo --rows | expect "browsing is no change" '.rows + .files + .schema == []' || faults=$((faults + 1))

export WP_PREVIEW_URL=http://$PREVIEW
play promo design
play promo test
unset WP_PREVIEW_URL
play main trade
play main edit
step "the branch is refreshed" merge main --into promo
play promo refreshed
play promo test
play main trade
play main visit
"$FORKPRESS" branch diff promo
step "the branch merges" merge promo --into main
play main merged
play main trade
play main visit
step "the merge is undone" undo
play main undone
step "the branch merges again" merge promo --into main
play main merged
same "no phase had a wrong result" 0 $faults
