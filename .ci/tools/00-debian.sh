#!/usr/bin/env bash
# Installs the packages that the `*.packages` files beside it list.
set -euo pipefail

mapfile -t packages < <(grep -hv '^#' "$(dirname "$0")"/*.packages | xargs -n 1)
if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) != installed ]]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
