#!/usr/bin/env bash
# The flake's outputs and its patched package, offline, on the stand-in for nixpkgs. Needs root.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../tests/nix/lib.sh
source "$(dirname "$0")/../../tests/nix/lib.sh"
stand_in=(--override-input nixpkgs "path:$scratch/nixpkgs" --no-write-lock-file)

git ls-files -z '*.nix' | xargs -0 nixfmt --check
nix flake metadata --no-update-lock-file --json |
  jq -e '.locks.nodes.root.inputs == {nixpkgs: "nixpkgs"}' >/dev/null
echo "ok: the lock file is complete, and nixpkgs is the only input"

nix flake check "${stand_in[@]}" --all-systems --no-build
nix flake check "${stand_in[@]}"
echo "ok: nix flake check"

nix run "${stand_in[@]}" .#forkpress -- work reap --dry-run | grep 'nothing to reap'
nix run "${stand_in[@]}" . -- --json work reap --dry-run | expect "nix run" .dry_run

package=$(nix build "${stand_in[@]}" --no-link --print-out-paths)
for file in man/man1/forkpress{,-work-reap}.1 completions/forkpress.{bash,fish,zsh}; do
  test -s "$package/share/$file"
done
echo "ok: the package has its manual and completions"

# shellcheck source-path=SCRIPTDIR source=../../tests/serve/lib.sh
source tests/serve/lib.sh
mkdir "$scratch/project"
cd "$scratch/project"
small_project
printf '#!/bin/sh\nPATH=/nowhere exec "%s" "$@"\n' "$package/bin/forkpress" >"$scratch/without-path"
chmod +x "$scratch/without-path"
FORKPRESS=$scratch/without-path serve
git clone -q "$(url main git)" "$scratch/served"
echo "ok: the patched package serves Git without a git on PATH"
