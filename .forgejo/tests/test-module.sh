#!/usr/bin/env bash
# The NixOS module: what it refuses, what it renders, and those units under a real systemd. Needs root.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../tests/nix/lib.sh
source "$(dirname "$0")/../../tests/nix/lib.sh"
locate systemd-analyze >/dev/null

# rejected OPTION DEFINITIONS [PROJECTS [HOST]]: the build of a project `a` with these fails, and names the option.
rejected() {
  local said project="{ path = \"/srv/a\"; user = \"site\"; }"
  if said=$(units "let a = $project; in { services.forkpress.projects = { a = a // { $2 }; ${3:-} }; ${4:-} }" 2>&1) ||
    ! tail -n 12 <<<"$said" | grep -qF "services.forkpress.projects.$1"; then
    printf 'FAIL: %s\n%s\n' "$2 ${3:-}" "$said" >&2
    return 1
  fi
  echo "ok: $1 is named for: $2 ${3:-}"
}
rejected a.path 'path = "srv/a";'
rejected a.path 'path = "/srv/a\nUser=root";'
rejected a.path '' 'b = a;'
rejected a.user 'user = "two words";'
rejected a.kind 'kind = "blog";'
rejected a.reap.treshold 'reap.treshold = "2h";'
rejected a.reap.threshold 'reap.threshold = -5;'
rejected a.reap.interval 'reap.interval = "0s";'
rejected a.audit.full.schedule 'audit.full.schedule = "Sun 25:00";'
rejected a.recover.before 'recover.before = [ "phpfpm" ];'
rejected a.recover.before 'recover = { enable = false; before = [ "phpfpm.service" ]; };'
rejected a.gc.enable 'kind = "repository"; gc.enable = true;'
rejected a.serve.port 'serve.enable = true;' 'b = a // { path = "/srv/b"; serve.enable = true; };'
rejected a.settings 'settings.retension = "7d";'
rejected a.reach 'reach = [ "db.example.org" ];'
rejected a.reach 'kind = "repository"; reach = [ "localhost" ];'
rejected a.after 'after = [ "mysql" ];'
rejected a.wordpress 'wordpress = "shop.example";'
rejected a.docroot 'wordpress = "old";' '' 'services.wordpress.sites.old.database.host = "localhost";'
rejected a.wordpress 'wordpress = "shop.example";' '' 'imports = [ ./tests/nix/wordpress.nix ];'
rejected 'a b' '' '"a b" = a // { path = "/srv/b"; };'

test "$(ls "$(units '{ imports = [ ./tests/nix/machine.nix ]; services.forkpress.enable = false; }')")" = tmpfiles.conf
echo "ok: without \`enable\` there are no units"

# directives JOB-NAME KEY...: what that unit in $folder has for those keys.
directives() {
  local key
  for key in "${@:2}"; do sed -n "s/^$key=//p" "$folder/forkpress-$1.service"; done | xargs
}
SANDBOX=(User PrivateNetwork RestrictAddressFamilies IPAddressDeny IPAddressAllow Wants)
folder=$(units '{
  imports = [ ./tests/nix/wordpress.nix ];
  services.wordpress.sites.far = { database.host = "db.example"; finalPackage = "/far"; };
  services.wordpress.sites.old.database.host = "db.example";
  services.forkpress.projects.far = { wordpress = "far"; path = "/srv/far"; recover.enable = false; };
  services.forkpress.projects.old = { wordpress = "old"; path = "/srv/old"; docroot = "/old"; reach = [ "10.0.0.0/24" ]; };
}')
for job in recover audit-quick audit-full gc; do
  same "$job has no network for a socket" "wordpress true AF_UNIX any" "$(directives $job-shop "${SANDBOX[@]}")"
  same "and only the server's address for TCP" \
    "wordpress false AF_UNIX AF_INET AF_INET6 any 127.0.0.1 forkpress-settings-blog.service network-online.target" \
    "$(directives $job-blog "${SANDBOX[@]}")"
done
same "the other jobs never have one" "true true" "$(directives reap-blog PrivateNetwork) $(directives settings-blog PrivateNetwork)"
same "only jobs that run PHP may compile code" "false false true" \
  "$(for job in recover gc reap; do directives $job-shop MemoryDenyWriteExecute; done | xargs)"
same "a server's name opens every address, unless \`reach\` is set" "any 10.0.0.0/24" \
  "$(directives gc-far IPAddressAllow) $(directives gc-old IPAddressAllow)"
same "recovery runs between the database and PHP" \
  "mysql.service wordpress-init-shop.example.service phpfpm-wordpress-shop.example.service" "$(directives recover-shop After Before)"
same "each docroot has a path that lasts" \
  "blog /nix/store/1-wordpress-blog.example/share/wordpress far /far/share/wordpress old /old shop /nix/store/1-wordpress-shop.example/share/wordpress" \
  "$(sed -n 's|^L+ /etc/forkpress/\(.*\) - - - -|\1|p' "$folder/tmpfiles.conf" | xargs)"
programs() { sed -n 's|^L+ /run/current-system/sw/bin/\([^ ]*\).*|\1|p' "$1/tmpfiles.conf" | xargs; }
same "PHP is installed only for sites" "forkpress php, forkpress" "$(programs "$folder"), $(programs "$(units ./nix/hosts/vpn)")"

for host in ./nix/hosts/* ./tests/nix/{wordpress,machine}.nix; do
  folder=$(units "$host")
  systemd-analyze verify --recursive-errors=no --man=no "$folder"/*.{service,timer}
  test -z "$(grep -L '^RandomizedDelaySec=[1-9]' "$folder"/*.timer)"
  for service in "$folder"/*.service; do
    systemd-analyze security --offline=true --threshold=20 "$service" | grep -o 'exposure level for .*: [0-9.]*'
  done
  echo "ok: the units of $host verify, have jitter, and have an exposure of 2.0 or less"
done

# The sandbox cannot sleep, so the ledger's own tests show what this flag does.
test -z "$(grep -L -e --wake-grace "$folder"/forkpress-reap-*.service)"

cp "$(locate foremerge)" "$scratch/foremerge"
under_systemd "$folder" under-systemd.sh
