#!/usr/bin/env bash
# Kills forkpress and MariaDB, and cuts the connection between them, beside live writers: a seeded share.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=.forgejo/tests/lib.sh
source "$repository/.forgejo/tests/lib.sh"

bash "$repository/tests/wordpress/make-site.sh" "$scratch/wordpress"
FORKPRESS=$FORKPRESS /usr/bin/python3 -B "$repository/tests/faults/mysql/campaign.py" \
  "$scratch/wordpress/wp-content/plugins/sqlite-database-integration" --runs 20 --seed 1
