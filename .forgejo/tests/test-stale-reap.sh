#!/usr/bin/env bash
# `work reap` on the real clock: each gate, the dry run, and what a reap leaves behind.
# shellcheck disable=SC2016 # The quoted `$names` are jq's.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$0")/lib.sh"

fp work reap | expect "without a ledger there is nothing to do" '.ledger_exists == false'
test ! -e .git/forkpress

first=$(fp agent register --name first | jq -er .data.id)
second=$(fp agent register --name second | jq -er .data.id)
unclaimed=$(announce fp "$first" unclaimed file:hosts/vpn/default.nix=replace)
expired=$(announce fp "$first" expired file:expired.nix=modify)
leased=$(announce fp "$second" leased file:hosts/vpn/default.nix=modify)
finished=$(announce fp "$second" finished file:finished.nix=add)
fp work claim "$expired" --agent "$first" --lease-seconds 1 >/dev/null
fp work claim "$leased" --agent "$second" >/dev/null
fp work claim "$finished" --agent "$second" --lease-seconds 1 >/dev/null
touch finished.nix
fp changeset publish --agent "$second" --intent "$finished" --summary finished >/dev/null
ids=(--arg unclaimed "$unclaimed" --arg expired "$expired" --arg leased "$leased" --arg finished "$finished")

fp work reap | expect "the default threshold spares living owners" \
  '.stale_seconds == 7200 and .reaped == [] and [.retained[].reason] == [range(4) | "owner_active"]'

sleep 1.2
head=$(fp events audit | jq -er .data.head_hash)
dry=$(fp work reap --dry-run --stale-seconds 1)
expect "a dry run names the abandoned intents" \
  '.dry_run and [.reaped[].intent_id] == [$unclaimed, $expired]' "${ids[@]}" <<<"$dry"
expect "a live lease withholds" \
  'any(.retained[]; .intent_id == $leased and .reason == "live_claim")' "${ids[@]}" <<<"$dry"
expect "an open ChangeSet withholds" \
  'any(.retained[]; .intent_id == $finished and .reason == "open_changeset")' "${ids[@]}" <<<"$dry"
fp events audit | expect "a dry run writes no event" '.head_hash == $head' --arg head "$head"
fp intent show "$unclaimed" | expect "a dry run leaves the intent and its conflict" \
  '.intent.status == "INTENT" and .open_conflicts.count == 1'

fp work reap --stale-seconds 1 | expect "a reap ends both" \
  '(.dry_run | not) and [.reaped[].intent_id] == [$unclaimed, $expired]' "${ids[@]}"
fp intent show "$unclaimed" | expect "the unclaimed one is discarded" '.intent.status == "DISCARDED"'
fp intent show "$expired" | expect "the expired one is discarded, and its claim released" \
  '.intent.status == "DISCARDED" and [.claims[].status] == ["RELEASED"]'
fp events list | expect "each has one work.reaped event" \
  'map(select(.event_type == "work.reaped").entity_id) == [$unclaimed, $expired]' "${ids[@]}"
fp conflicts list | expect "the conflict is dismissed" 'map(.status) == ["DISMISSED"]'
fp events audit | expect "the audit passes" .valid

fp work reap --stale-seconds 1 | expect "the next run does not consider them" \
  '.reaped == [] and [.retained[].intent_id] == [$leased, $finished]' "${ids[@]}"
refused "a negative threshold is refused" 2 USAGE fp work reap --stale-seconds -1
