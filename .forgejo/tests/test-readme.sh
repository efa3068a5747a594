#!/usr/bin/env bash
# The README's example, word for word, on a real site. And every link in the manual leads somewhere.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"

bash "$repository/tests/wordpress/make-site.sh" "$scratch/site"
mkdir project
cd project
PATH=$(dirname "$FORKPRESS"):$PATH

title() { sql main 'SELECT post_title FROM wp_posts WHERE ID = 1'; }
seen=()
while read -ra words <&3; do
  "${words[@]/#\/srv\/site/$scratch/site}"
  [[ ${words[2]} != create ]] || sql promo "UPDATE wp_posts SET post_title = 'Sale' WHERE ID = 1"
  seen+=("${words[2]}: $(title)")
done 3< <(sed -n '/^forkpress /{s/ *#.*//;p}' "$repository/README.md")
same "main after each command" \
  "--from: Hello world! create: Hello world! diff: Hello world! merge: Sale undo: Hello world!" "${seen[*]}"

for page in "$repository"/README.md "$repository"/docs/*.md; do
  while read -r link; do
    [[ -e $(dirname "$page")/$link ]] || { echo "FAIL: $page links to $link, which is missing" >&2; exit 1; }
  done < <(grep -oP '\]\(\K[^):#]+(?=[)#])' "$page")
done
echo "ok: links"
