#!/usr/bin/env bash
# Installs from Git and from the packaged crate, and runs the main job outside the checkout.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"

# Dependencies are shared with the checkout's build. Its own binary is put back afterwards.
target=${CARGO_TARGET_DIR:-$repository/target}
cp "$FORKPRESS" "$scratch/original"
trap 'cp --remove-destination "$scratch/original" "$FORKPRESS"; rm -rf "$scratch"' EXIT
install() { cargo install --quiet --locked --debug --target-dir "$target" "$@"; }

CARGO_INCREMENTAL=0 install --root "$scratch/from-git" --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)"
cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$repository/Cargo.toml" --target-dir "$scratch/package"
tar -xzf "$scratch"/package/package/forkpress-*.crate
CARGO_INCREMENTAL=0 install --root "$scratch/from-crate" --path "$scratch"/forkpress-*

for way in from-git from-crate; do
  "$scratch/$way/bin/forkpress" --json demo | expect "the demo, installed $way" '.steps | any(.exit == null)'
done
