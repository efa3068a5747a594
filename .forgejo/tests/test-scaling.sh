#!/usr/bin/env bash
# Verification's cost per row stays within its budget as a database grows. It needs a release build.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cargo bench --locked --bench integrity -- --check
