# shellcheck shell=bash
# For the Nix tests. Leaves the shell in a throwaway clone, with a private store, and with `nix`
# cut off from the network. NIXPKGS_LIB names a real nixpkgs `lib` folder to use for the stand-in's.
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
real_lib=${NIXPKGS_LIB:+$(realpath "$NIXPKGS_LIB")}
build_dir=$(cd "$checkout" && realpath -m "${CARGO_TARGET_DIR:-target}")
# shellcheck source-path=SCRIPTDIR source=../../.forgejo/tests/lib.sh
source "$checkout/.forgejo/tests/lib.sh"
locate nix >/dev/null
locate unshare >/dev/null

nix() { unshare --net nix --offline --quiet "$@"; }

mkdir clone
git -C "$checkout" -c safe.directory='*' ls-files -z | tar -C "$checkout" --null -cT - | tar -xC clone --no-same-owner
cd clone || exit
git init -q -b main
git add -A
git commit -qm clone

cp -r tests/nix/nixpkgs "$scratch/nixpkgs"
if [[ $real_lib ]]; then
  rm -r "$scratch/nixpkgs/lib"
  cp -r "$real_lib" "$scratch/nixpkgs/lib"
fi
jq -n --arg build_dir "$build_dir" '{path: env.PATH, cargo: (
  env | with_entries(select(.key | test("^(HOME|CARGO_HOME|RUSTUP_(HOME|TOOLCHAIN)|RUSTFLAGS)$")))
  | .CARGO_BUILD_BUILD_DIR = $build_dir)}' >"$scratch/nixpkgs/host.json"

export NIX_STORE_DIR=$scratch/store NIX_STATE_DIR=$scratch/state NIX_LOG_DIR=$scratch/log
export NIX_CONF_DIR=$scratch XDG_CACHE_HOME=$scratch/cache
export NIX_CONFIG="experimental-features = nix-command flakes
flake-registry =
substituters =
build-users-group =
build-hook =
sandbox = false"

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

# under_systemd UNITS SCRIPT: boots a host with that folder of units, and runs tests/nix/SCRIPT on it.
under_systemd() {
  cp -r "$1" "$scratch/units"
  # Inside, the store is below /mnt.
  sed -i "s|$scratch|/mnt|g" "$scratch"/units/{*.service,tmpfiles.conf}
  chmod -R a+rX "$scratch"
  bash tests/nix/with-systemd.sh "$scratch" \
    env FORKPRESS="$(sed -n 's|^L+ .*/sw/bin/forkpress - - - - ||p' "$scratch/units/tmpfiles.conf")" \
    bash "/mnt/clone/tests/nix/$2"
}
