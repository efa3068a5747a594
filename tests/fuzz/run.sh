#!/usr/bin/env bash
# run.sh [TARGET...]: fuzzes these parsers, or all of them, with libFuzzer. See docs/faults.md.
# The fuzzer's crate is made here, so that the product does not depend on it.
set -euo pipefail
cd "$(dirname "$0")/../.."
repository=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
work=$CARGO_TARGET_DIR/fuzz
mkdir -p "$work/src"

# Only forkpress is instrumented. Its dependencies are built as they are for the tests.
cat >"$work/Cargo.toml" <<TOML
[package]
name = "fuzzer"
edition = "2024"
[workspace]
[dependencies]
forkpress = { path = "$repository" }
libfuzzer-sys = "0.4"
$(grep -E '^(rusqlite|serde_json|tempfile) ' Cargo.toml)
[profile.dev.package."*"]
opt-level = 2
debug = false
[profile.dev.package.forkpress]
opt-level = 1
debug = "line-tables-only"
TOML
cat >"$work/rustc" <<'SH'
#!/bin/sh
[ "${CARGO_CRATE_NAME:-}" = forkpress ] || exec "$@"
set -- "$@" -Cpasses=sancov-module
for option in level=4 inline-8bit-counters pc-table trace-compares; do
  set -- "$@" "-Cllvm-args=-sanitizer-coverage-$option"
done
exec "$@"
SH
chmod +x "$work/rustc"
cat >"$work/src/main.rs" <<RUST
#![no_main]
#[path = "$repository/tests/fuzz/targets/mod.rs"]
mod targets;
static TARGET: std::sync::LazyLock<&targets::Target> = std::sync::LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap();
    targets::ALL.iter().find(|target| target.name == name).expect("no such target")
});
libfuzzer_sys::fuzz_target!(
    init: for (n, sample) in (TARGET.samples)().iter().enumerate() {
        std::fs::write(format!("{}/sample-{n}", TARGET.name), sample).unwrap();
    },
    |input: &[u8]| { (TARGET.run)(input); }
);
RUST
cp Cargo.lock "$work"
cd "$work"
RUSTC_WRAPPER=$work/rustc cargo build

TMPDIR=$(mktemp -d -p "${FAULTS_TMPDIR:-/dev/shm}")
export TMPDIR RAYON_NUM_THREADS=1
trap 'rm -rf "$TMPDIR"' EXIT
(($#)) || set -- pages wal php json blocks journal scopes
status=0
for target; do
  echo "== $target"
  mkdir -p "$target"
  FUZZ_TARGET=$target "$CARGO_TARGET_DIR/debug/fuzzer" "$target" -artifact_prefix="$work/$target-" \
    -max_total_time="${FUZZ_SECONDS:-180}" -timeout=30 -verbosity=0 -print_funcs=0 -print_final_stats=1 || status=1
done
exit "$status"
