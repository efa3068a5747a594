#!/usr/bin/env bash
# scope.sh [BASE]: prints the hosts that the changes since BASE affect, and all their features, as
# the step outputs `hosts` and `features`. When in doubt, that is every host.
set -euo pipefail
inventory=nix/inventory.json

# Prints a host's name, or `*` for all of them, for each changed file.
affected() {
  local base path
  base=$(git merge-base --end-of-options "${1:-}" HEAD 2>/dev/null) || { echo '*'; return; }
  # A moved file affects both the host that lost it and the one that has it.
  git diff --name-only --no-renames -z "$base" HEAD | while IFS= read -rd '' path; do
    case $path in
      nix/hosts/*/*) path=${path#nix/hosts/} && echo "${path%%/*}" ;;
      docs/* | README.md) ;;
      *) echo '*' ;;
    esac
  done
}

affected "$@" | jq -nrR --slurpfile inventory "$inventory" '
  $inventory[0] as $features | ($features | keys) as $all | ([inputs] | unique) as $named
  | (if $named - $all == [] then $named else $all end) as $hosts
  | "hosts=\($hosts | tojson)", "features=\([$features[$hosts[]][]] | unique | tojson)"'
