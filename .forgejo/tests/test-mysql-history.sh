#!/usr/bin/env bash
# Random histories against the model, with main as a live site on MariaDB, or on the MySQL in
# MYSQL_PREFIX. HISTORY_SEED and HISTORY_RUNS choose others; see docs/history.md.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"

export HISTORY_SERVER=$scratch/server FORKPRESS_UNDER_TEST=$FORKPRESS
server() { bash "$repository/tests/wordpress/mysql-server.sh" "$1" "$HISTORY_SERVER"; }
server empty
trap 'server kill; rm -rf "$scratch"' EXIT

cd "$repository"
cargo test --locked --test history -- --ignored --nocapture --exact histories_of_a_mysql_site_agree_with_the_model |
  tee "$scratch/output"
# A name that matches no test would pass too.
same "the histories were played" 1 "$(grep -c '^test result: ok. 1 passed' "$scratch/output")"
