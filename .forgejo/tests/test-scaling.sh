#!/usr/bin/env bash
# Verification's cost per row stays within its budget as a database grows.
# The budget is a ratio, so the tests' own build will do.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cargo bench --locked --profile dev --bench integrity -- --check
