#!/usr/bin/env bash
# Passes if every job in $NEEDS, the workflow's `needs` as JSON, passed or was out of scope.
# A feature's job has the feature's name.
set -euo pipefail

faults=$(jq -r '
  (.scope.outputs.features // "" | if . == "" then [] else fromjson end) as $features
  | . as $jobs | ["scope"] + $features + (keys | map(select($jobs[.].result != "skipped")))
  | unique[] | select($jobs[.].result != "success") | "\(.): \($jobs[.].result // "no such job")"' <<<"$NEEDS")
[[ -z $faults ]] || { echo "$faults" >&2; exit 1; }
echo "Every job in scope passed."
