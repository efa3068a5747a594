#!/usr/bin/env bash
# Real WordPress takes comments and renders pages while merges are killed and recovered.
# No request may fail, and no acknowledged comment may be lost. The argument is a journal mode.
set -euo pipefail
if (($# == 0)); then
  bash "$0" wal
  exec bash "$0" delete
fi
mode=$1
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
locate php >/dev/null
locate sqlite3 >/dev/null

bash "$repository/tests/wordpress/make-site.sh" "$scratch/main"
sed -i "1a define('SQLITE_JOURNAL_MODE', '$mode');" main/wp-config.php
sql main "PRAGMA journal_mode = $mode" >/dev/null
fp init | expect "init" '.branch == "main"'
fp branch create work | expect "create" '.name == "work"'

# request BRANCH PHP: one request, which fails if any of its queries does.
request() {
  php -r "require '$1/wp-load.php'; $2; exit(empty(\$EZSQL_ERROR) ? 0 : 1);"
}
# visit LOG PHP: repeats a request until told to stop, and logs what each one answers.
visit() {
  while [[ -e running ]]; do request main "$2" >>"$1"; done
}
# shellcheck disable=SC2016 # The `$names` are PHP's.
comment='$text = uniqid("c", true);
  wp_insert_comment(["comment_post_ID" => 1, "comment_content" => $text]) or exit(1); echo "$text\n"'
# shellcheck disable=SC2016
page='$post = get_post(1) or exit(1); echo strlen(apply_filters("the_content", $post->post_content)), "\n"'

touch running
visit written "$comment" & writer=$!
visit rendered "$page" & reader=$!
trap 'rm -f running; wait; rm -rf "$scratch"' EXIT

ways=(--auto "--restore-target-db --restore-files" --finish)
points=(before-target-db-commit after-target-db-commit after-file-op before-metadata-commit)
rounds=${FAULTS_ROUNDS:-6}
for ((round = 1; round <= rounds; round++)); do
  request work "wp_insert_post(['post_title' => 'Round $round', 'post_status' => 'publish', 'post_author' => 1])"
  for name in one two; do echo "<?php // $round" >"work/wp-content/mu-plugins/$name.php"; done
  point=${points[round % 4]} status=0
  FORKPRESS_TEST_FAILPOINT=$point FORKPRESS_TEST_FAILPOINT_ACTION=kill fp merge work --into main || status=$?
  same "killed $point" 137 "$status"
  request main "$comment" >>written
  read -ra way <<<"${ways[round % 3]}"
  fp recover-crash "${way[@]}" | expect "recovery with ${way[*]}" '.pending == []'
  fp merge work --into main | expect "the merge again" '.conflicts == []'
done

rm running
wait "$writer" || { echo "FAIL: a comment was refused" >&2; exit 1; }
wait "$reader" || { echo "FAIL: a page failed" >&2; exit 1; }
(($(wc -l <written) > rounds && $(wc -l <rendered) > 0)) || { echo "FAIL: there was no load" >&2; exit 1; }
same "all $(wc -l <written) comments are there, and $(wc -l <rendered) pages were rendered" "$(sort written)" \
  "$(sql main 'SELECT comment_content FROM wp_comments WHERE comment_ID > 1' | sort)"
same "and each round's post" "$rounds" "$(sql main "SELECT count(*) FROM wp_posts WHERE post_title LIKE 'Round %'")"
same "and the journal mode has stayed" "$mode" "$(sql main 'PRAGMA journal_mode')"
fp integrity check --full | expect "the audit passes" 'all(.findings[]; .severity != "error")'
