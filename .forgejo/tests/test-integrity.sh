#!/usr/bin/env bash
# Damage is found, blocks a merge and is repaired, and Prometheus accepts the metrics of each state.
set -euo pipefail
# shellcheck source=.forgejo/tests/lib.sh
source "$(dirname "$0")/lib.sh"
locate promtool >/dev/null
locate sqlite3 >/dev/null

# metric FILE PATTERN: promtool accepts the file, and a line of it matches.
metric() {
  promtool check metrics <"$1"
  grep -Eq "$2" "$1" || { printf 'FAIL: no %s in\n%s\n' "$2" "$(<"$1")" >&2; return 1; }
  echo "ok: $2"
}

announce fp "$(fp agent register --name worker | jq -er .data.id)" Restyle file:style.css >/dev/null
fp integrity check | expect "a repository's ledger is checked" '.checked.events == 2'
fp work reap --metrics-file reap.prom >/dev/null
metric reap.prom '^forkpress_reap_retained_intents\{.*owner_active"\} 1$'

# The folder's name ends up in a label.
project=$'a "site\\\nof ours'
database=main/wp-content/database/.ht.sqlite
mkdir -p "$project/$(dirname "$database")"
cd "$project"
sqlite3 "$database" "CREATE TABLE notes (id INTEGER PRIMARY KEY, text);
  INSERT INTO notes SELECT value, printf('%.200c', 'x') FROM generate_series(1, 100)"
fp init >/dev/null
fp branch create work >/dev/null
fp integrity check --full --metrics-file check.prom | expect "all is well" '.findings == [] and .checked.rows == 200'
metric check.prom '^forkpress_integrity_success\{.*\} 1$'

dd if=/dev/zero of="$database" bs=4096 seek=3 count=1 conv=notrunc status=none
refused "a lost page is found" 5 INTEGRITY_FAILED fp integrity check --metrics-file check.prom
metric check.prom '^forkpress_integrity_dirty_branches\{.*\} 1$'
refused "it blocks merges" 5 BRANCH_DIRTY fp merge work --into main
fp integrity repair | expect "it is repaired" '.cleared == ["main"] and .checked.rows == 200'
[[ $(sqlite3 "$database" 'PRAGMA integrity_check') == ok ]]
fp integrity repair | expect "once" '.repairs == []'
