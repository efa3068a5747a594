#!/usr/bin/env bash
# Makes the project with undos that `undone.rs` opens: make-undone.sh BINARY-OF-A-RELEASE ARCHIVE
set -euo pipefail
binary=$(realpath "$1") archive=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
fp() { "$binary" --json "$@"; }
sql() { sqlite3 "$1/wp-content/database/.ht.sqlite" "$2" >/dev/null; }

mkdir -p main/wp-content/database
touch main/index.php
sql main "PRAGMA page_size = 512; PRAGMA journal_mode = WAL;
  CREATE TABLE notes (k TEXT PRIMARY KEY); CREATE TABLE orders (id INTEGER PRIMARY KEY, name)"
fp init
for branch in renamed again work pending; do fp branch create $branch; done

sql main "INSERT INTO orders (name) VALUES ('live')"
sql renamed "INSERT INTO orders (name) VALUES ('draft')"
fp merge renamed --into main --on-conflict target

sql again "INSERT INTO notes VALUES ('again')"
fp merge again --into main
fp branch undo
fp merge again --into main

sql work "INSERT INTO notes VALUES ('undone')"
run=$(fp merge work --into main | jq .data.run)
fp merge main --into work
fp branch create bystander
fp branch undo --run "$run"

sql pending "INSERT INTO notes VALUES ('pending')"
fp merge pending --into main
FORKPRESS_TEST_FAILPOINT=after-target-db-commit FORKPRESS_TEST_FAILPOINT_ACTION=exit fp branch undo || (($? == 86))

tar --sort=name --owner=0 --group=0 --numeric-owner -c . | gzip -9n >"$archive"
