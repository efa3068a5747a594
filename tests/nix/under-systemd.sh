#!/usr/bin/env bash
# Runs inside with-systemd.sh, against the units that machine.nix renders.
# shellcheck disable=SC2016 # The quoted `$names` are jq's, or part of a path.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=inside.sh
source /mnt/clone/tests/nix/inside.sh

SHOP='/srv/50% $hop' INFRA=/home/site/infra TOOLS=/home/site/tools METRICS='/var/lib/forkpress metrics'
DATABASE=wp-content/database/.ht.sqlite
as_site() { setpriv --reuid site --regid site --init-groups "$@"; }
shop() { fp -C "$SHOP" "$@"; }
infra() { fp -C "$INFRA" "$@"; }
tools() { (cd "$TOOLS" && as_site /mnt/foremerge --json "$@"); }
sql() { as_site sqlite3 "$SHOP/$1/$DATABASE" "$2"; }

# `main` is a link to a docroot elsewhere, with the web server's group, as on a real host.
groupadd web
useradd --create-home --groups web site
install -d -o site -g site "$SHOP"
install -d -o site -g web -m 2770 /srv/docroot{,/wp-content{,/database}}
as_site ln -s /srv/docroot "$SHOP/main"
as_site git init -q "$INFRA"
as_site git init -q "$TOOLS"
as_site git -C "$TOOLS" commit -q --allow-empty -m start
sql main 'PRAGMA journal_mode = WAL; CREATE TABLE stock (id INTEGER PRIMARY KEY, n); INSERT INTO stock VALUES (1, 1)' >/dev/null
shop init >/dev/null
shop branch create work >/dev/null
sql work 'UPDATE stock SET n = 2'
as_site mkdir "$SHOP/work/plugin"
as_site touch "$SHOP/work/plugin/new.php"
FORKPRESS_TEST_FAILPOINT=after-target-db-commit FORKPRESS_TEST_FAILPOINT_ACTION=kill \
  fails shop merge work --into main
refused "the killed merge is pending" 4 RECOVERY_PENDING shop recover-crash
run=$(shop recover-crash | jq -er '.data.pending[0].run' || true)

printf '%s\n' '[Service]' Type=oneshot RemainAfterExit=yes \
  'ExecStart=/usr/bin/test -f /srv/docroot/plugin/new.php' >/run/units/php.service
printf '%s\n' '[Service]' Type=oneshot 'ExecStart=/usr/bin/touch /run/alert-%i' >/run/units/alert@.service
mkdir /run/units/forkpress-serve-shop.service.d
printf '%s\n' '[Service]' WatchdogSec=6 >/run/units/forkpress-serve-shop.service.d/sooner.conf
systemctl daemon-reload
systemd-tmpfiles --create /run/units/tmpfiles.conf

holds "PHP starts after the merge's files are in place" systemctl start php.service multi-user.target
shop recover-crash | expect "the boot unit settled the merge" '.pending == []'
holds "its rows are there" test "$(sql main 'SELECT n FROM stock')" = 2
holds "its files have the web server's group" test "$(stat -c %U:%G /srv/docroot/plugin/new.php)" = site:web
holds "the journal has the run, the project and the user" eventually logged \
  ".FORKPRESS_STATUS == \"completed\" and ._UID == \"$(id -u site)\"" "FORKPRESS_RUN=$run" "FORKPRESS_PROJECT=$SHOP"
holds "the unit's status is the outcome" test "$(property recover-shop StatusText)" = "Nothing is pending."
shop config check | expect "the settings are installed" '.config.retention == "7days"'

systemctl start forkpress-serve-shop.service
fed=$(property serve-shop WatchdogTimestampMonotonic) server=$(property serve-shop MainPID)
address() { shop branch show "$1" | jq -er ".data.$2_url"; }
holds "Git is served as soon as the unit is ready" git clone -q "$(address main git)" served
echo '<?php echo preg_replace("/^a+/", "", "aaa"), 6 * 7;' >served/wordpress/answer.php
git -C served add -A
git -C served commit -qm answer
holds "a push arrives" git -C served push -q origin HEAD:pushed
same "PHP runs a preview" 42 "$(curl -fsS "$(address pushed preview)answer.php")"
token=$(<"$SHOP/.forkpress/serve/token")
holds "the token stays out of the journal" fails grep -qF "$token" <(journalctl -o json)

abandon() { announce "$1" "$("$1" agent register --name gone | jq -er .data.id)" abandoned file:a=add; }
stale=$(abandon shop) spared=$(abandon infra) foreign=$(abandon tools)
systemctl start timers.target
holds "the timer reaps a stale intent" eventually logged \
  '.MESSAGE | startswith("reaped")' "FORKPRESS_INTENT=$stale" "FORKPRESS_PROJECT=$SHOP"
shop intent show "$stale" | expect "it is discarded" '.intent.status == "DISCARDED"'
holds "and one in foremerge's ledger" eventually logged '.MESSAGE | startswith("reaped")' "FORKPRESS_INTENT=$foreign"
tools work query --status DISCARDED | expect "foremerge agrees" 'length == 1'
holds "a dry run reports, with the threshold of its settings" eventually logged \
  '.MESSAGE | startswith("would reap")' "FORKPRESS_INTENT=$spared" "FORKPRESS_PROJECT=$INFRA"
infra intent show "$spared" | expect "and reaps nothing" '.intent.status == "INTENT"'

holds "gc and the audits pass" systemctl start forkpress-{gc-shop,audit-{quick,full}-{shop,infra}}.service
for job in reap audit-quick audit-full; do
  holds "anyone can read the metrics of $job" eventually \
    setpriv --reuid nobody --regid nogroup --clear-groups grep -qs '^forkpress_' "$METRICS/forkpress-$job-shop.prom"
done
holds "nothing has failed so far" fails compgen -G '/run/alert-*'

was_fed() { (($(property serve-shop WatchdogTimestampMonotonic) > fed + 1000000)); }
holds "the server feeds its watchdog" eventually was_fed
same "and is still the same process" "$server" "$(property serve-shop MainPID)"
kill -STOP "$server"
holds "the watchdog ends a server that hangs" eventually logged '.UNIT_RESULT == "watchdog"' UNIT=forkpress-serve-shop.service
systemctl stop forkpress-serve-shop.service

# A reader of the store keeps gc waiting.
exec {reader}<"$SHOP/.forkpress/store.lock"
flock --shared "$reader"
systemctl start --no-block forkpress-gc-shop.service
eventually fails flock -n "$SHOP/.forkpress/project.lock" true
systemctl stop forkpress-gc-shop.service
holds "a job that is stopped has not failed" test "$(property gc-shop Result)" = success
exec {reader}<&-

find "$SHOP/.forkpress/snapshots" -type f -size +3k -exec truncate -s 100 {} +
holds "an audit that finds damage fails its unit" fails systemctl start forkpress-audit-full-shop.service
holds "with exit code 5" test "$(property audit-full-shop ExecMainStatus)" = 5
holds "the finding is in the journal, as an error" eventually logged \
  '.FORKPRESS_FINDING and .PRIORITY == "3"' "FORKPRESS_PROJECT=$SHOP"
holds "onFailure is started" eventually test -e /run/alert-forkpress-audit-full-shop.service
