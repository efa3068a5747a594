#!/usr/bin/env bash
# The NixOS module: what it refuses, what it renders, and those units under a real systemd. Needs root.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../tests/nix/lib.sh
source "$(dirname "$0")/../../tests/nix/lib.sh"
locate systemd-analyze >/dev/null

# units MODULE: builds the unit files of a host that runs the binary under test, and prints their folder.
units() {
  nix build --impure --no-link --print-out-paths --expr "
    let
      nixpkgs = (import $scratch/nixpkgs/flake.nix).outputs { self = nixpkgs; };
      base = { pkgs, ... }: {
        services.forkpress.enable = nixpkgs.lib.mkDefault true;
        services.forkpress.package = pkgs.runCommand \"forkpress\" { } \"mkdir -p \$out/bin; cp $FORKPRESS \$out/bin/forkpress\"
          // { meta.mainProgram = \"forkpress\"; };
      };
    in (nixpkgs.lib.nixosSystem { system = builtins.currentSystem; modules = [ ./nix/module base ($1) ]; }).units"
}

# rejected OPTION DEFINITIONS: the build of a project `a` with these fails, and names the option.
rejected() {
  local said project="{ path = \"/srv/a\"; user = \"site\"; }"
  if said=$(units "let a = $project; in { services.forkpress.projects = { a = a // { $2 }; ${3:-} }; }" 2>&1) ||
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
rejected 'a b' '' '"a b" = a // { path = "/srv/b"; };'

test "$(ls "$(units '{ imports = [ ./tests/nix/machine.nix ]; services.forkpress.enable = false; }')")" = tmpfiles.conf
echo "ok: without \`enable\` there are no units"

for host in ./nix/hosts/* ./tests/nix/machine.nix; do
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
# Inside, the store is below /mnt.
cp -r "$folder" "$scratch/units"
sed -i "s|$scratch|/mnt|g" "$scratch"/units/*.service
chmod -R a+rX "$scratch"
bash tests/nix/with-systemd.sh "$scratch" \
  env FORKPRESS="$(sed -n 's/^ExecStart="\([^"]*\).*/\1/p' "$scratch/units/forkpress-gc-shop.service")" \
  bash /mnt/clone/tests/nix/under-systemd.sh
