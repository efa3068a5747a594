#!/usr/bin/env bash
# A stock Git client clones, pushes a branch to a server that is killed, pushes it again, pulls the
# site's merge, and deletes the branch.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=tests/serve/lib.sh
source "$repository/tests/serve/lib.sh"

mkdir project
cd project
small_project
echo secret >main/wp-config.php
agent() { git -C "$scratch/clone" "$@"; }

FORKPRESS_TEST_FAILPOINT=before-branch-birth FORKPRESS_TEST_FAILPOINT_ACTION=exit serve
git clone -q "$(url main git)" "$scratch/clone"
same "the checkout" "database.sql wordpress/index.php" "$(agent ls-files | xargs)"
echo pushed >"$scratch/clone/wordpress/index.php"
agent commit -qam "Change the index"
agent push -q origin HEAD:feature 2>/dev/null || true
status=0
wait "$server" || status=$?
same "the server dies during the push" 86 "$status"

serve
fp branch list | expect "the branch is absent after a restart" '[.branches[].name] == ["main", "work"]'
agent remote set-url origin "$(url main git)"
agent push -q origin HEAD:feature
same "the retry creates it" pushed "$(cat feature/index.php)"

pushed=$(agent rev-parse HEAD)
fp merge feature --into main | expect "merge" '.status == "completed"'
agent pull -q --ff-only
same "the merge commit has the pushed commit as a parent" "$pushed" "$(agent rev-parse HEAD^2)"
agent push -q origin :feature
fp gc | expect "gc" '.dry_run == false'
fp integrity check --full | expect "nothing is damaged" '.findings == []'

kill "$server"
wait "$server"
fp branch show | expect "SIGTERM stops the server cleanly" 'has("git_url") | not'
