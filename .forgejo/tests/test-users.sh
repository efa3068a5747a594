#!/usr/bin/env bash
# A project that belongs to one user and is served by another, operated by root. Needs root.
set -euo pipefail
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

mkdir "$scratch/roots"
cd "$scratch/roots"
small_project
chown -R "$php:$php" main
mkdir work/plugin
touch work/plugin/new.php
fp merge work --into main | expect "root merges into PHP's own site" '.status == "completed"'
same "and all of it is still PHP's" "" "$(find main ! -user $php -o ! -group $php)"
