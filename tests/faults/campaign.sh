#!/usr/bin/env bash
# The counted campaign, on a release build: over 10,000 faults, over 200 power cuts, random
# histories and the limits. Needs root. See docs/faults.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ -z ${FORKPRESS_UNDER_TEST:-} ]]; then
  cargo build --locked --release
  FORKPRESS_UNDER_TEST=$(realpath "${CARGO_TARGET_DIR:-target}/release/forkpress")
fi
export FORKPRESS_UNDER_TEST
cargo test --locked --test faults --no-run

# strace and its tracee take turns. On one core, that takes under half the time.
core=$(taskset -cp $$ | grep -oE '[0-9]+$')
log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
for share in failpoints=2500 syscalls=8000 power=300 model=200 reuse=200 limits=all oversize=all; do
  FAULTS_RUNS=${share#*=} taskset -c "$core" tests/faults/run.sh "${share%=*}::" | tee -a "$log" || status=1
done

count() { sed -nE "s/^($1)[a-z ]*: ([0-9]+) runs.*/\2/p" "$log" | awk '{ sum += $1 } END { print sum + 0 }'; }
faults=$(count 'failpoints|system calls') cuts=$(count 'power cuts')
echo "$faults faults, $cuts power cuts, $(grep -c VIOLATION "$log") violations, $SECONDS s"
((status == 0 && faults >= 10000 && cuts >= 200))
