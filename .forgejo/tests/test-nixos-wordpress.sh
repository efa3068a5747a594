#!/usr/bin/env bash
# Sites laid out as NixOS's `services.wordpress` does it, on MariaDB, with the module's units under
# a real systemd. Needs root.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
# shellcheck source=tests/nix/lib.sh
source "$repository/tests/nix/lib.sh"
# shellcheck source=tests/deployed/lib.sh
source "$repository/tests/deployed/lib.sh"
PATH=$PATH:/usr/sbin locate mariadbd >/dev/null

folder=$(units ./tests/nix/wordpress.nix)
under_systemd "$folder" with-wordpress.sh
