# shellcheck shell=bash
# Sourced by the scripts here. Leaves the shell in a throwaway Git repository.

# Prints the full path of a program, or fails the test.
locate() {
  local path
  path=$(command -v "$1") || { echo "FAIL: $1 is not installed" >&2; return 1; }
  realpath -s "$path"
}

# expect WHAT JQ-FILTER [JQ-ARGUMENT...]: the filter must hold for the data on stdin.
expect() {
  local what=$1 filter=$2 envelope
  shift 2
  envelope=$(cat)
  if [[ -z $envelope ]] || ! jq -e "$@" ".ok and (.data | $filter)" <<<"$envelope" >/dev/null; then
    printf 'FAIL: %s\n%s\n' "$what" "$envelope" >&2
    return 1
  fi
  echo "ok: $what"
}

# refused WHAT EXIT-CODE ERROR-CODE COMMAND...
refused() {
  local what=$1 wanted="$2 $3" envelope status=0
  shift 3
  envelope=$("$@") || status=$?
  if [[ "$status $(jq -r .error.code <<<"$envelope")" != "$wanted" ]]; then
    printf 'FAIL: %s: exit %s\n%s\n' "$what" "$status" "$envelope" >&2
    return 1
  fi
  echo "ok: $what"
}

# announce TOOL AGENT SUMMARY SCOPE: publishes an intent with `fp` or `fm`, and prints its id.
announce() {
  "$1" intent publish --agent "$2" --task "$3" --summary "$3" --scope "$4" | jq -er .data.intent.id
}

fp() { "$FORKPRESS" --json "$@"; }

FORKPRESS=$(locate "${FORKPRESS:-forkpress}")
locate jq >/dev/null
locate git >/dev/null
unset FORKPRESS_AGENT FORKPRESS_TEST_NOW GIT_DIR GIT_WORK_TREE
export GIT_CONFIG_GLOBAL=/dev/null
export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
git init -q -b main
git commit -q --allow-empty -m start

# small_project: a project in the current folder, with a branch `work` that has a row and a file.
small_project() {
  locate sqlite3 >/dev/null
  mkdir -p main/wp-content/database
  echo old >main/index.php
  sql main 'PRAGMA journal_mode = WAL; CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT);
    INSERT INTO notes (body) VALUES (1);' >/dev/null
  fp init >/dev/null
  fp branch create work >/dev/null
  sql work "INSERT INTO notes (body) VALUES ('work')"
  echo new >work/index.php
}

sql() { sqlite3 -cmd ".timeout 10000" "$1/wp-content/database/.ht.sqlite" "$2"; }

# same WHAT EXPECTED ACTUAL
same() {
  [[ $2 == "$3" ]] || { printf 'FAIL: %s: expected "%s", got "%s"\n' "$1" "$2" "$3" >&2; return 1; }
  echo "ok: $1"
}

# run_sections NAME...: runs each function section_NAME in a folder of its own, two at a time.
run_sections() {
  local section id running=() failed=0
  for section; do
    while (($(jobs -rp | wc -l) >= 2)); do sleep 0.2; done
    (
      mkdir "in-$section"
      cd "in-$section" || exit
      trap 'echo "-- $section ($SECONDS s in)"; cat "$scratch/$section.log"; rm -rf "$scratch/in-$section"' EXIT
      ("section_$section") >"$scratch/$section.log" 2>&1
    ) &
    running+=($!)
  done
  for id in "${running[@]}"; do wait "$id" || failed=1; done
  ((failed == 0))
}

# lighten SITE: empties what only browsers read, which is most of the bytes.
lighten() {
  rm -r "$1"/wp-content/themes/twentytwenty{three,four}
  find "$1" -type f \( -name '*.js' -o -name '*.woff2' -o -name '*.webp' -o -name '*-rtl*.css' \) -exec truncate -s 0 {} +
}
