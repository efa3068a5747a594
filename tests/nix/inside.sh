# shellcheck shell=bash
# Sourced by the scripts that run inside with-systemd.sh.
# shellcheck source-path=SCRIPTDIR source=../../.forgejo/tests/lib.sh
source /mnt/clone/.forgejo/tests/lib.sh
trap '(($? == 0)) || journalctl -n 40 >&2' EXIT

property() { systemctl show -P "$2" "forkpress-$1.service"; }

holds() {
  "${@:2}" || { echo "FAIL: $1" >&2; return 1; }
  echo "ok: $1"
}
eventually() {
  for _ in {1..300}; do "$@" && return; sleep 0.2; done
  return 1
}
# logged JQ-FILTER MATCH...: some entry of the journal with those fields passes the filter.
logged() { journalctl -q -o json "${@:2}" | jq -es "any($1)" >/dev/null; }
fails() { ! "$@" 2>/dev/null; }
