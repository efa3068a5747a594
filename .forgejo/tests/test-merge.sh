#!/usr/bin/env bash
# A merge, a conflict and its resolution, judged by the stock sqlite3 and git programs.
set -euo pipefail
# shellcheck source=.forgejo/tests/lib.sh
source "$(dirname "$0")/lib.sh"

small_project
notes() { sql "$1" 'SELECT group_concat(body) FROM (SELECT body FROM notes ORDER BY id)'; }
sql main "INSERT INTO notes (body) VALUES ('main')"
fp merge work --into main --dry-run | expect "a dry run" '.status == "dry_run" and .run == null'
same "changes nothing" 1,main "$(notes main)"
fp merge work --into main | expect "a merge" '.status == "completed"'
same "has both sides' rows" 1,main,work "$(notes main)"
same "and moves the ref" new "$(git --git-dir .forkpress/git show main:index.php)"
fp merge work --into main | expect "a repeat" '.status == "up_to_date"'

sql main "UPDATE notes SET body = 'ours' WHERE id = 1"
sql work "UPDATE notes SET body = 'theirs' WHERE id = 1"
refused "a conflict" 3 MERGE_CONFLICTS fp merge work --into main
fp branch merge-resolve conflict 1 --choice source --apply | expect "a choice" '.status == "completed"'
same "is carried out" theirs,main,work "$(notes main)"

fp branch delete work | expect "a merged branch is deleted" '.branch == "work"'
echo 'retention = "0s"' >.forkpress/config.toml
fp gc | expect "gc" '.bytes_freed > 0 and .snapshots_kept == 1'
git --git-dir .forkpress/git fsck --strict --no-dangling
fp demo | expect "the demo" '.steps | any(.exit == null)'
