#!/usr/bin/env bash
# The workflow under `act`, without a network. Each test is replaced by a line that records it, so
# what is tested is which jobs run, and the required status. Needs root.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$0")/lib.sh"
locate act >/dev/null

mkdir clone home
cd clone
git init -q -b main
cp -r "$checkout"/{.forgejo,nix} .
actionlint -config-file .forgejo/actionlint.yaml .forgejo/workflows/*.yml

same "each host in the inventory has a folder" "$(jq -r 'keys[]' nix/inventory.json)" "$(LC_ALL=C ls nix/hosts)"
for name in $(sed -n 's/.*run-tests.sh //p' .forgejo/workflows/check.yml | xargs); do
  [[ -f .forgejo/tests/test-$name.sh ]] || { echo "FAIL: a job runs test-$name.sh, which is missing" >&2; exit 1; }
done
same "each test script is in a job" \
  "$(find .forgejo/tests -name 'test-*.sh' -printf '%f\n' | sort)" \
  "$(sed -n 's/.*run-tests.sh //p' .forgejo/workflows/check.yml | xargs printf 'test-%s.sh\n' | sort -u)"
cat >.forgejo/scripts/run-tests.sh <<END
echo "\$GITHUB_JOB" >>"$scratch/ran"
test ! -e "$scratch/break-\$GITHUB_JOB"
END
git add -A
git commit -qm start

commit() { git add -A && git commit -qm change; }
change() { mkdir -p "$(dirname "$1")" && echo '# changed' >>"$1" && commit; }
hosts() { bash .forgejo/scripts/scope.sh "${1-HEAD~}" | sed -n 's/^hosts=//p'; }
all=$(jq -c keys nix/inventory.json)

change 'nix/hosts/web/ein "Café".nix'
same "a host's file affects that host" '["web"]' "$(hosts)"
git mv nix/hosts/web/ein* nix/hosts/vpn/ && commit
same "a moved file affects both hosts" '["vpn","web"]' "$(hosts)"
for shared in src/lib.rs nix/module/units.nix patches/new.patch nix/hosts/unlisted/default.nix; do
  change "$shared"
  same "$shared affects every host" "$all" "$(hosts)"
done
change docs/fleet.md
same "the docs affect none" '[]' "$(hosts)"
for base in '' 0000000000000000000000000000000000000000 1234567890123456789012345678901234567890; do
  same "the missing base '$base' affects every host" "$all" "$(hosts "$base")"
done

# push BASE: prints the required status, and then the jobs that ran.
push() {
  jq -n --arg before "$1" '{before: $before, ref: "refs/heads/main"}' >"$scratch/event.json"
  : >"$scratch/ran"
  HOME=$scratch/home XDG_CACHE_HOME=$scratch/home ACT_DISABLE_VERSION_CHECK=1 \
    unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    act push --json -e "$scratch/event.json" -W .forgejo/workflows -P forkpress=-self-hosted \
    --action-offline-mode --no-cache-server --container-daemon-socket - \
    --artifact-server-addr 127.0.0.1 --cache-server-addr 127.0.0.1 >"$scratch/act.log" 2>&1 || true
  { jq -rR 'fromjson? | select(.jobID == "required").jobResult // empty' "$scratch/act.log"; sort "$scratch/ran"; } | xargs
}

same "a change to the docs passes without a job" success "$(push "$(git rev-parse HEAD~)")"
change nix/hosts/vpn/default.nix
base=$(git rev-parse HEAD~)
same "a change to one host runs only its jobs" "success module patches stale-reap" "$(push "$base")"
same "a first push runs them all" "success git integrity merge module patches recover-crash stale-reap wordpress" \
  "$(push 0000000000000000000000000000000000000000)"
touch "$scratch/break-patches"
same "a failed job fails the required status" "failure module patches stale-reap" "$(push "$base")"

verdict() { NEEDS=$1 bash .forgejo/scripts/verdict.sh 2>&1 && echo passed; }
same "a failed scope job fails it" "scope: failure" \
  "$(verdict '{"scope": {"result": "failure"}, "git": {"result": "skipped"}}')"
same "so does a feature that no job tested" $'git: skipped\ngti: no such job' \
  "$(verdict '{"scope": {"result": "success", "outputs": {"features": "[\"git\", \"gti\"]"}}, "git": {"result": "skipped"}}')"
