#!/usr/bin/env bash
# run.sh [FILTER...]: runs the fault tests whose names match, or all of them. See docs/faults.md.
# Without FAULTS_RUNS, it makes every run that there is.
set -euo pipefail
cd "$(dirname "$0")/../.."

export FAULTS_RUNS=${FAULTS_RUNS:-all}
TMPDIR=$(mktemp -d -p "${FAULTS_TMPDIR:-/dev/shm}")
export TMPDIR
trap 'rm -rf --one-file-system "$TMPDIR"' EXIT
# No mount of a loop image outlives this namespace.
((EUID != 0)) || private=(unshare --mount --propagation private)
"${private[@]}" cargo test --locked --test faults -- --include-ignored --nocapture --test-threads 1 "$@"
