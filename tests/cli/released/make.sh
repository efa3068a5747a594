#!/usr/bin/env bash
# Makes the project that `mod.rs` opens: make.sh BINARY-OF-A-RELEASE ARCHIVE
set -euo pipefail
binary=$(realpath "$1") archive=$(realpath "$2") here=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
fp() { "$binary" --json "$@"; }
sql() { sqlite3 "$1/wp-content/database/.ht.sqlite" "$2" >/dev/null; }
name() { sql "$1" "UPDATE wp_options SET option_value = '$2' WHERE option_name = 'blogname'"; }

mkdir -p main/wp-content/{database,uploads}
echo old | tee main/index.php >main/wp-content/uploads/logo.png
sql main "PRAGMA page_size = 512; PRAGMA journal_mode = WAL; $(cat "$here/../support/wordpress.sql")"
fp init
for branch in merged disputed work; do fp branch create $branch; done

sql merged "INSERT INTO wp_posts (post_title) VALUES ('Merged')"
echo new >merged/wp-content/uploads/logo.png
fp merge merged --into main

name disputed Chosen
name main Live
fp merge disputed --into main || (($? == 3))
fp branch merge-resolve conflict 1 --choice source --note agreed

FORKPRESS_AGENT=$(fp agent register --name builder | jq -r .data.id)
export FORKPRESS_AGENT
intent=$(fp intent publish --task 1 --summary Header --branch work --scope file:index.php | jq -r .data.intent.id)
fp work claim "$intent"
sql work "INSERT INTO wp_posts (post_title) VALUES ('Pending')"
echo new >work/index.php
change=$(fp changeset publish --intent "$intent" --summary Done | jq -r .data.id)
fp changeset validate "$change" -- true
fp changeset accept "$change"
FORKPRESS_TEST_FAILPOINT=after-target-db-commit FORKPRESS_TEST_FAILPOINT_ACTION=exit fp merge work --into main || (($? == 86))

tar --sort=name --owner=0 --group=0 --numeric-owner -c . | gzip -9n >"$archive"
