#!/usr/bin/env bash
# The peer whose ledger `work reap --foremerge` is tested on.
set -euo pipefail

[[ -x $TOOLS/bin/foremerge ]] || cargo install foremerge --version 0.5.0 --locked --debug --root "$TOOLS"
