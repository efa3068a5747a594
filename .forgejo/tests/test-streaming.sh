#!/usr/bin/env bash
# Only large merges stream rows. This runs the tests of small ones with every row streamed that may be.
# It leaves out the large tests, which stream anyway, and the ten-branch test, which is slow.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
FORKPRESS_TEST_STREAM_ABOVE=0 cargo test --locked --test cli -- wordpress:: branch::rows branch::undo --skip large:: --skip convergence::
