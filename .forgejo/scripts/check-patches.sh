#!/usr/bin/env bash
# check-patches.sh PATCH...: proves that the patches apply to HEAD in every order, with one result.
#
# Orders that have applied the same set of patches must have reached the same tree, so each set is
# continued once: n * 2^(n-1) applications instead of n! orders.
set -euo pipefail
MOST=12
patches=("$@")
fail() { echo "check-patches: $*" >&2; exit 1; }
((${#patches[@]} <= MOST)) || fail "more than $MOST patches; join some of them"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/objects"
GIT_ALTERNATE_OBJECT_DIRECTORIES=$(git rev-parse --path-format=absolute --git-path objects)
export GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_OBJECT_DIRECTORY=$work/objects GIT_INDEX_FILE=$work/index

# Both are indexed by a bit mask of the patches applied.
trees=("$(git rev-parse 'HEAD^{tree}')")
orders=(HEAD)
for ((set = 0; set < 1 << ${#patches[@]}; set++)); do
  for number in "${!patches[@]}"; do
    next=$((set | 1 << number)) patch=${patches[number]}
    ((next != set)) || continue
    git read-tree "${trees[set]}"
    git apply --cached "$patch" || fail "$patch does not apply after ${orders[set]}"
    git diff --cached --quiet HEAD -- Cargo.lock || fail "$patch changes Cargo.lock, which Nix reads unpatched"
    tree=$(git write-tree) order="${orders[set]}, $patch"
    [[ ${trees[next]:=$tree} == "$tree" ]] || fail "the results differ between ${orders[next]} and $order"
    orders[next]=$order
  done
done
echo "ok: ${#patches[@]} patch(es) apply in any order"
