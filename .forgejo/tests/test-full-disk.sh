#!/usr/bin/env bash
# Merges on a disk with ever more room, until it works. Each failure must be clear and harmless.
set -euo pipefail
# The small disk is a tmpfs in a mount namespace of this script's own.
[[ -n ${IN_NAMESPACE:-} ]] || IN_NAMESPACE=1 exec unshare --map-root-user --mount bash "$0"
# shellcheck source=.forgejo/tests/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir disk
mount -t tmpfs -o size=8m none disk
trap 'cd /; umount "$scratch/disk"; rm -rf "$scratch"' EXIT
cd disk
small_project
sql work 'INSERT INTO notes (body) VALUES (hex(randomblob(60000)))'
state() { echo "$(sql main 'SELECT count(*) FROM notes') $(cat main/index.php)"; }

failures=0
for ((room = 0; ; room += 24)); do
  head -c "$((($(df --output=avail -k . | tail -n 1) - room) * 1024))" /dev/zero >filler
  status=0
  answer=$(fp merge work --into main) || status=$?
  rm filler
  ((status != 0)) || break
  ((++failures))
  jq -e '.error.code == "DISK_FULL" or .error.code == "ROLLBACK_FAILED"' <<<"$answer" >/dev/null ||
    { echo "FAIL: with $room KiB: $answer" >&2; exit 1; }
  ((status == 1)) || fp recover-crash --restore-target-db --restore-files >/dev/null
  same "with $room KiB free, exit $status and nothing changed" "1 old" "$(state)"
  fp gc >/dev/null
done
((failures > 5)) || { echo "FAIL: the disk was never full" >&2; exit 1; }
same "with $room KiB free, it works" "3 new" "$(state)"
