#!/usr/bin/env bash
# patches/ applies to a clean checkout in any order, and sets that do not are caught.
set -euo pipefail
cd "$(dirname "$0")/../.."
check=$PWD/.forgejo/scripts/check-patches.sh
shopt -s nullglob
bash "$check" patches/*.patch

# shellcheck source-path=SCRIPTDIR source=lib.sh
source .forgejo/tests/lib.sh
seq 30 >file
echo locked >Cargo.lock
git add .
git commit -qm files

# make_patch NAME FILE SED-SCRIPT: leaves the change in the index, for a patch that builds on it.
make_patch() {
  sed -i "$3" "$2"
  git diff >"$1"
  git add -u
}
independent() { make_patch "$@" && git reset -q --hard; }

# caught WHAT COMPLAINT PATCH...
caught() {
  local said
  if said=$(bash "$check" "${@:3}" 2>&1) || [[ $said != *"$2"* ]]; then
    printf 'FAIL: %s\n%s\n' "$1" "$said" >&2
    return 1
  fi
  echo "ok: $1 is caught"
}

independent top file 's/^2$/two/'
independent middle file '/^15$/a more'
independent bottom file 's/^29$/twenty-nine/'
independent rival file 's/^2$/deux/'
independent lock Cargo.lock 's/locked/changed/'
make_patch first file 's/^8$/eight/'
independent second file 's/^9$/nine/'

bash "$check" top middle bottom
caught "a pair that edits one line" "rival does not apply after HEAD, top" top bottom rival
caught "a pair that applies in one order only" "second does not apply after HEAD" first second
caught "a patch to Cargo.lock" "lock changes Cargo.lock" lock
