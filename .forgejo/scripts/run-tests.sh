#!/usr/bin/env bash
# run-tests.sh NAME...: installs the tools, builds, and runs each .forgejo/tests/test-NAME.sh.
set -euo pipefail
cd "$(dirname "$0")/../.."

export TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/forkpress-ci
export PATH=$TOOLS/bin:$PATH
# A runner's checkouts are new each time, so the build is kept beside the tools.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$TOOLS/target}
export FORKPRESS=$CARGO_TARGET_DIR/debug/forkpress

# Jobs that share a machine also share all of that.
mkdir -p "$TOOLS"
exec {lock}>"$TOOLS/lock"
flock "$lock"

for installer in .ci/tools/*.sh; do bash "$installer"; done
# `--examples` selects the dependencies' features that `cargo test` does, so they are compiled once.
cargo build --locked --bins --examples
for name; do bash ".forgejo/tests/test-$name.sh" {lock}>&-; done
