#!/usr/bin/env bash
# A project that belongs to one user and is served by another, operated by root and by its
# owner. Needs root.
set -euo pipefail
# The second filesystem is a tmpfs in a mount namespace of this script's own.
[[ -n ${IN_NAMESPACE:-} ]] || IN_NAMESPACE=1 exec unshare --mount bash "$0"
# shellcheck source=.forgejo/tests/lib.sh
source "$(dirname "$0")/lib.sh"
locate setpriv >/dev/null
locate setfacl >/dev/null

owner=61001 php=61002 stranger=61003
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
chmod 755 "$scratch"
cp "$FORKPRESS" forkpress
FORKPRESS=$scratch/forkpress

mkdir theirs
cd theirs
small_project
mkdir main/private work/private
chown -R "$owner:$owner" .
# PHP reads these only through an access list.
chmod 640 {main,work}/index.php
chmod 750 {main,work}/private
setfacl -m "u:$php:r" main/index.php
setfacl -m "u:$php:rx,d:u:$php:rx" main/private
as $owner mkdir -m 750 work/private/new
as $owner install -m 640 /dev/null work/private/new/file.php

fp merge work --into main | expect "root merges in another user's project" '.status == "completed"'
fp branch create second | expect "and branches it" '.name == "second"'
same "and leaves nothing of root's" "" "$(find . ! -user $owner)"
same "PHP can read a replaced file" new "$(as $php cat main/index.php)"
as $php cat main/private/new/file.php
as $php cat second/index.php >/dev/null
refused "a stranger is refused" 1 WRONG_OWNER as $stranger "$FORKPRESS" --json branch list

as $owner chmod 000 work/private
refused "an unreadable folder is not a deletion" 1 PERMISSION_DENIED fp merge work --into main
as $owner chmod 550 work/private
fp merge work --into main | expect "a folder becomes read-only" '.status == "completed"'
fp branch delete work | expect "and can still be deleted" '.warnings == []'

install -d -o $owner -g $owner "$scratch/new"
install -d -m 700 "$scratch/home"
HOME=$scratch/home fp -C "$scratch/new" init --from "$PWD/main" |
  expect "root makes a project for a user who cannot see root's home" '.branch == "main"'

mkdir "$scratch/roots"
cd "$scratch/roots"
small_project
chown -R "$php:$php" main
mkdir work/plugin
touch work/plugin/new.php
fp merge work --into main | expect "root merges into PHP's own site" '.status == "completed"'
same "and all of it is still PHP's" "" "$(find main ! -user $php -o ! -group $php)"

# The owner and PHP share a group. The live site is PHP's, on another filesystem, and stays open.
web=61010
member() { setpriv --reuid "$1" --regid "$1" --groups "$web" "${@:2}"; }
own() { member $owner "$FORKPRESS" --json "$@"; }
site_sql() { member $php sqlite3 "$1/wp-content/database/.ht.sqlite" "$2"; }
live() { echo "$(site_sql main 'SELECT group_concat(body) FROM notes') $(member $php cat main/index.php)"; }
mkdir "$scratch/www"
mount -t tmpfs none "$scratch/www"
trap 'cd /; umount -l "$scratch/www"; rm -rf "$scratch"' EXIT

for mode in wal delete; do
  site=$scratch/www/$mode/site
  install -d -o $php -g $web -m 2770 "$site"{/..,,/wp-content{,/database,/uploads}}
  install -o $php -g $web -m 660 /dev/null "$site/wp-content/database/.ht.sqlite"
  install -o $php -g $web -m 640 <(echo old) "$site/index.php"
  install -d -o $owner -g $owner "$scratch/$mode"
  cd "$scratch/$mode"
  ln -s "$site" main
  site_sql main "PRAGMA journal_mode = $mode; CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body);
    INSERT INTO notes (body) VALUES (1);" >/dev/null
  exec {worker}> >(member $php sqlite3 main/wp-content/database/.ht.sqlite >/dev/null)
  echo 'SELECT * FROM notes;' >&$worker

  own init | expect "$mode: the owner adopts PHP's site" '.branch == "main"'
  own branch create work | expect "  and branches it" '.name == "work"'
  site_sql work 'INSERT INTO notes (body) VALUES (2)'
  member $owner sh -c 'echo new >work/index.php'
  member $php sh -c 'umask 007; mkdir work/wp-content/uploads/01; echo photo >work/wp-content/uploads/01/a.jpg'
  for way in "--restore-target-db --restore-files" --finish; do
    FORKPRESS_TEST_FAILPOINT=after-file-op FORKPRESS_TEST_FAILPOINT_ACTION=exit own merge work --into main ||
      same "  a merge dies" 86 $?
    site_sql main 'INSERT INTO notes (body) VALUES (3); DELETE FROM notes WHERE body = 3'
    read -ra flags <<<"$way"
    own recover-crash "${flags[@]}" | expect "  $way settles it" '.pending == [] and .warnings == []'
  done
  same "  PHP reads the result" "1,2 new photo" "$(live) $(member $php cat main/wp-content/uploads/01/a.jpg)"
  member $php sh -c 'echo >main/wp-content/uploads/01/b.jpg && rm main/wp-content/uploads/01/b.jpg'
  own branch undo | expect "  undo" '.status == "completed" and .warnings == []'
  same "  PHP reads that too" "1 old" "$(live)"
  own branch reset work --from main --force | expect "  reset" '.warnings == []'
  own branch delete work | expect "  delete" '.warnings == []'
  own gc | expect "  gc" '.snapshots_kept > 0'
  own integrity repair | expect "  there is nothing to repair" '.repairs == []'
  own integrity check --full | expect "  the audit passes" '.findings == []'
  site_sql main 'INSERT INTO notes (body) VALUES (4)'
  same "  and nothing is left beside the site" site "$(ls -A "$site/..")"
  exec {worker}>&-
done
