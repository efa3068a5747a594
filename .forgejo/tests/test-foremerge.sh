#!/usr/bin/env bash
# `work reap --foremerge` on a ledger that the real foremerge wrote, and then reads back.
# Takes foremerge from $FOREMERGE, or from PATH.
# shellcheck disable=SC2016 # The quoted `$names` are jq's.
set -euo pipefail
FOREMERGE=$(realpath -s "$(command -v "${FOREMERGE:-foremerge}")") ||
  { echo "FAIL: foremerge is not installed" >&2; exit 1; }
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$0")/lib.sh"
locate sqlite3 >/dev/null

fm() { "$FOREMERGE" --json "$@"; }
sql() { sqlite3 .git/foremerge/state.sqlite3 "$1"; }
claim() { fm work claim --agent "$1" --intent "$2" --scope "$3" >/dev/null; }

echo /side >.git/info/exclude
git worktree add -q side
dead=$(fm agent register --name dead | jq -er .data.id)
live=$(fm agent register --name live | jq -er .data.id)
editing=$(fm agent register --name editing --worktree "$PWD/side" | jq -er .data.id)
unclaimed=$(announce fm "$dead" unclaimed file:hot=replace)
expired=$(announce fm "$dead" expired file:expired=modify)
leased=$(announce fm "$dead" leased file:leased=modify)
finished=$(announce fm "$dead" finished file:finished=add)
announce fm "$editing" edited file:edited=add >/dev/null
blocked=$(announce fm "$live" blocked file:hot=modify)
claim "$dead" "$expired" file:expired
claim "$dead" "$leased" file:leased
claim "$dead" "$finished" file:finished
claim "$live" "$blocked" file:hot
fm changeset publish --agent "$dead" --intent "$finished" --summary finished >/dev/null
echo changed >hot
git add hot
git commit -q -m hot
changeset=$(fm changeset publish --agent "$live" --intent "$blocked" --summary hot | jq -er .data.id)
fm changeset validate "$changeset" -- true >/dev/null
refused "a ghost blocks foremerge's acceptance" 1 BLOCKING_CONFLICT fm changeset accept "$changeset"

# foremerge has no test clock, so its times are moved back.
past=2000-01-01T00:00:00.000000000+00:00
sql "UPDATE agents SET last_seen_at = '$past' WHERE id <> '$live';
     UPDATE claims SET lease_expires_at = '$past' WHERE intent_id IN ('$expired', '$finished')"
ids=(--arg unclaimed "$unclaimed" --arg expired "$expired")

fp work reap | expect "a plain reap points to the flag" \
  '.reaped == [] and any(.warnings[]; contains("--foremerge"))'
before=$(sql .dump)
fp work reap --foremerge --dry-run | expect "a dry run applies the three gates, and sees edits" \
  '[.reaped[].intent_id] == [$unclaimed, $expired] and
   [.retained[].reason] == ["live_claim", "open_changeset", "owner_active", "owner_active"]' "${ids[@]}"
sql "UPDATE meta SET value = '10' WHERE key = 'schema_version'"
refused "another schema is refused" 1 UNSUPPORTED_SCHEMA fp work reap --foremerge
sql "UPDATE meta SET value = '9' WHERE key = 'schema_version'"
test "$(sql .dump)" = "$before"

fp work reap --foremerge | expect "a reap ends the ghosts" \
  '[.reaped[].intent_id] == [$unclaimed, $expired]' "${ids[@]}"
fm events audit | expect "foremerge's audit passes" .valid
fm doctor | expect "foremerge's doctor finds the ledger sound" .database_ok
fm events list | expect "foremerge lists the reaps" \
  'map(select(.event_type == "work.reaped").entity_id) == [$unclaimed, $expired]' "${ids[@]}"
fm work query --status DISCARDED | expect "foremerge sees them discarded and released" \
  'length == 2 and all(.[].claims[]; .status == "RELEASED")'
fm conflicts list | expect "foremerge sees the conflict dismissed" 'map(.status) == ["DISMISSED"]'
fm graph | expect "foremerge's graph agrees" \
  '[.nodes[].data.status | select(IN("DISCARDED", "RELEASED", "DISMISSED"))] | length == 4'
fm changeset accept "$changeset" | expect "the blocked ChangeSet is accepted" '.status == "ACCEPTED"'
fm events audit | expect "foremerge carries the chain on" .valid
fp work reap --foremerge | expect "a second reap finds nothing" '.reaped == []'
test ! -e .git/forkpress

sql "DROP TRIGGER events_no_update; UPDATE events SET payload_json = '{}' WHERE seq = 2"
refused "a broken chain is not appended to" 5 AUDIT_FAILED fp work reap --foremerge
