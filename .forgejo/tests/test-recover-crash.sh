#!/usr/bin/env bash
# Kills a merge at each of its twelve checkpoints, and settles it both ways.
set -euo pipefail
# shellcheck source=.forgejo/tests/lib.sh
source "$(dirname "$0")/lib.sh"

state() { echo "$(sql main 'SELECT group_concat(body) FROM (SELECT body FROM notes ORDER BY body)') $(cat main/index.php)"; }

for step in target-db-commit file-op metadata-commit git-ref-update branch-list-update cleanup; do
  for checkpoint in {before,after}-$step; do
    for way in "--finish" "--restore-target-db --restore-files"; do
      cd "$(mktemp -d -p "$scratch")"
      small_project
      status=0
      FORKPRESS_TEST_FAILPOINT=$checkpoint FORKPRESS_TEST_FAILPOINT_ACTION=exit fp merge work --into main || status=$?
      same "$checkpoint is reached" 86 "$status"
      sql main "INSERT INTO notes (body) VALUES ('later')"
      expected="1,later,work new"
      if ! fp recover-crash >/dev/null; then
        refused "  merges are blocked" 4 RECOVERY_PENDING fp merge work --into main
        read -ra flags <<<"$way"
        fp recover-crash "${flags[@]}" | expect "  $way settles it" '.pending == []'
        [[ $way == --finish ]] || expected="1,later old"
      fi
      same "  the site is whole, with the later row" "$expected" "$(state)"
    done
  done
done
