#!/usr/bin/env bash
# The WordPress merge suite, with main on MariaDB, or with MYSQL_PREFIX on that MySQL.
ENGINE=mysql exec bash "$(dirname "$0")/test-wordpress-merging.sh" "$@"
