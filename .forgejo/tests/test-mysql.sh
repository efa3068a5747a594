#!/usr/bin/env bash
# Branches of a live site on MariaDB, or with MYSQL_PREFIX on MySQL. Arguments name the sections to run;
# `server` must be named alone.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"
# shellcheck source=.forgejo/tests/mysql/lib.sh
source "$repository/.forgejo/tests/mysql/lib.sh"
# shellcheck source=.forgejo/tests/mysql/story.sh
source "$repository/.forgejo/tests/mysql/story.sh"
# shellcheck source=.forgejo/tests/mysql/commands.sh
source "$repository/.forgejo/tests/mysql/commands.sh"
# shellcheck source=.forgejo/tests/mysql/connections.sh
source "$repository/.forgejo/tests/mysql/connections.sh"
# shellcheck source=.forgejo/tests/mysql/schema.sh
source "$repository/.forgejo/tests/mysql/schema.sh"
# shellcheck source=.forgejo/tests/mysql/conflicts.sh
source "$repository/.forgejo/tests/mysql/conflicts.sh"
# shellcheck source=.forgejo/tests/mysql/refusals.sh
source "$repository/.forgejo/tests/mysql/refusals.sh"
# shellcheck source=.forgejo/tests/mysql/engine.sh
source "$repository/.forgejo/tests/mysql/engine.sh"
for tool in php php-cgi curl sqlite3 openssl strace; do locate "$tool" >/dev/null; done

SERVER_ARGS=$(make_certificates) make_server
if (($#)); then
  run_sections "$@"
else
  run_sections story commands secrets unsafe_schema conflicts additions drops blanks tables transports copy engine download \
    backups own_scripts twins
  run_sections server
fi
