#!/usr/bin/env bash
# Runs inside with-systemd.sh, against the units that wordpress.nix renders.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
# shellcheck source=inside.sh
source /mnt/clone/tests/nix/inside.sh
# shellcheck source=wordpress-host.sh
source /mnt/clone/tests/nix/wordpress-host.sh

SHOP=/var/lib/forkpress/shop BLOG=/var/lib/forkpress/blog
COMPLETED='.status == "completed" and .warnings == []'
shop() { as_site "$FORKPRESS" --json -C $SHOP "$@"; }
# As root, whom the database would not let in as the site.
blog() { fp -C $BLOG "$@"; }
rename() { in_site "$1" "update_option('blogname', '$2');"; }
upload() {
  in_site "$1" "wp_insert_attachment(['post_title' => '$2'], wp_upload_bits('$2.txt', null, '$2', '2020/01')['file']);"
}
# live SITE: its name, its attachments and its uploads.
live() {
  echo "$(sql "$1" "SELECT option_value FROM wp_options WHERE option_name = 'blogname';
    SELECT post_title FROM wp_posts WHERE post_type = 'attachment' ORDER BY 1" | xargs);" \
    "$(find "$STATE/$1.example/uploads" -type f -printf '%f\n' | sort | xargs)"
}
everything() {
  mariadb-dump --no-defaults --socket=/run/mysqld/mysqld.sock --skip-comments shop | sha256sum
  find $STATE/shop.example -printf '%p %m %s\n' | sort
}

install -d -o wordpress $SHOP $BLOG
upload /etc/forkpress/shop old
for site in shop blog; do
  fp -C /var/lib/forkpress/$site init --live /etc/forkpress/$site --sqlite-plugin /nix/store/driver |
    expect "root makes the project $site" '.warnings == []'
  $site branch create promo | expect "and a branch" '.warnings == []'
done
shop doctor | expect "doctor finds the module's PHP, and the uploads" \
  '.php == "/run/current-system/sw/bin/php" and .layout.uploads == "/var/lib/wordpress/shop.example/uploads"'

echo "-- rows and uploads"
rename $SHOP/promo 'Promo 🎉'
upload $SHOP/promo new
upload /etc/forkpress/shop own
same "the live site has none of the branch's work" "Live old own; old.txt own.txt" "$(live shop)"
shop merge promo --into main | expect "merge" "$COMPLETED"
same "now it has both sides'" "Promo 🎉 new old own; new.txt old.txt own.txt" "$(live shop)"
same "the web server can read the upload" "wordpress nginx 640" "$(stat -c '%U %G %a' $STATE/shop.example/uploads/2020/01/new.txt)"
apply_rules
shop branch undo | expect "undo, after a boot has changed the uploads' modes" "$COMPLETED"
same "takes out the branch's work alone" "Live old own; old.txt own.txt" "$(live shop)"

echo "-- code"
plugins=$SHOP/promo/wp-content/plugins
chmod u+w $plugins $SHOP/promo/index.php
echo | as_site tee -a $SHOP/promo/index.php >/dev/null
echo '<?php /* Plugin Name: Extra */' | as_site tee $plugins/extra.php >/dev/null
chmod u-w $plugins $SHOP/promo/index.php
before=$(everything)
refusal() {
  { shop merge promo --into main "$@" || true; } |
    jq -r '.error | [.code, (.message // "" | scan("[a-z/-]+[.]php"))] | join(" ")'
}
same "a dry run refuses it by name" "PERMISSION_DENIED index.php wp-content/plugins/extra.php" "$(refusal --dry-run)"
same "and so does the merge" "PERMISSION_DENIED index.php wp-content/plugins/extra.php" "$(refusal)"
same "which writes nothing" "$before" "$(everything)"
shop merge promo --into main --except file:index.php --except file:wp-content/plugins/extra.php |
  expect "the rest merges without it" "$COMPLETED"
same "into the live site" "Promo 🎉 new old own; new.txt old.txt own.txt" "$(live shop)"

echo "-- a killed merge, a rebuild and a boot"
shop branch create late >/dev/null
# The branch has only the path of the password's file.
holds "no file of the project has the password" fails grep -rqF "$PASSWORD" $BLOG
systemctl start forkpress-settings-blog.service
as_site touch $BLOG/promo/wp-content/fonts/serif.woff2
# killed PROJECT BRANCH FAILPOINT
killed() {
  FORKPRESS_TEST_FAILPOINT=$3 FORKPRESS_TEST_FAILPOINT_ACTION=kill fails fp -C "$1" merge "$2" --into main
  refused "a merge that is killed $3 is pending" 4 RECOVERY_PENDING fp -C "$1" recover-crash
}
upload $BLOG/promo late
killed $BLOG promo after-target-db-commit
upload $SHOP/late late
in_site $SHOP/late 'wp_delete_attachment(get_posts(["post_type" => "attachment", "title" => "new"])[0]->ID, true);'
killed $SHOP late after-file-op
DOCROOT=/nix/store/2-wordpress-shop.example/share/wordpress
second_generation() {
  build_site 2 shop.example localhost:3306 wordpress "''"
  echo '<?php /* Plugin Name: Deployed */' >$DOCROOT/wp-content/plugins/deployed.php
  rm -r /nix/store/1-*-shop.example*
}
store second_generation
sed -i 's/1-wordpress-shop/2-wordpress-shop/' /run/units/tmpfiles.conf
systemctl stop mysql.service
apply_rules
holds "PHP starts after the server and both recoveries" systemctl start mysql.service phpfpm-wordpress-{shop,blog}.example.service
same "over the socket" "Promo 🎉 late old own; late.txt old.txt own.txt" "$(live shop)"
same "and over TCP" "Live late; late.txt" "$(live blog)"
holds "with a font too" test -f $STATE/blog.example/fonts/serif.woff2
for site in shop blog; do
  same "nothing is pending in $site" "success Nothing is pending." "$(property recover-$site Result) $(property recover-$site StatusText)"
done
shop merge main --into late | expect "a branch takes the new generation's code" "$COMPLETED"
holds "and has it" cmp {$DOCROOT,$SHOP/late}/wp-content/plugins/deployed.php

echo "-- the other units"
holds "they pass" systemctl start forkpress-{{reap,gc,audit-quick}-{shop,blog},audit-full-shop}.service
same "with no warning" "" "$(journalctl -q -t forkpress -p warning -o cat)"
mkdir /run/units/forkpress-audit-quick-blog.service.d
printf '%s\n' '[Service]' PrivateNetwork=yes >/run/units/forkpress-audit-quick-blog.service.d/cut.conf
systemctl daemon-reload
holds "an audit that cannot reach the server fails" fails systemctl start forkpress-audit-quick-blog.service
holds "and names it" eventually logged '.MESSAGE | contains("MySQL database blog at 127.0.0.1:3306")' "FORKPRESS_PROJECT=$BLOG"

shop branch create anonymous --without-personal-data >/dev/null
same "a branch without personal data lacks the site's keys" false "$(in_site $SHOP/anonymous 'var_export(AUTH_KEY === "secret-of-the-site");')"
