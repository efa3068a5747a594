# shellcheck shell=bash
# Sourced after .forgejo/tests/lib.sh by the scripts that run a server.

started=()
finish() {
  ((${#started[@]} == 0)) || kill -- "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "${scratch:?}"
}
trap finish EXIT

# eventually WHAT COMMAND...
eventually() {
  local what=$1
  shift
  for _ in {1..300}; do
    "$@" && return
    sleep 0.1
  done
  echo "FAIL: $what" >&2
  return 1
}

# Serves the project in the current folder on a free port, and sets $server to its process id.
serve() {
  rm -f "$scratch/ready.json"
  "$FORKPRESS" --json serve --port 0 >"$scratch/ready.json" &
  server=$!
  started+=("$server")
  eventually "the server starts" test -s "$scratch/ready.json"
}

# url BRANCH git|preview|review
url() { fp branch show "$1" | jq -er ".data.$2_url"; }

# php_server HOST ARGUMENT...: starts PHP's web server on a free port, and sets $address to HOST:PORT.
php_server() {
  local host=$1 log
  shift
  log=$(mktemp -p "$scratch")
  # In a group of its own, since its workers outlive it.
  setsid php -S "$host:0" "$@" 2>"$log" &
  started+=("-$!")
  eventually "PHP's server starts" grep -q started "$log"
  # shellcheck disable=SC2034
  address=$(grep -om1 "$host:[0-9]*" "$log")
}
