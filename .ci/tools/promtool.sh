#!/usr/bin/env bash
# Only the one program is unpacked: installing Debian's package would start a server.
set -euo pipefail
[[ -x $TOOLS/bin/promtool ]] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 777 "$work"
cd "$work"
apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool
install -D usr/bin/promtool "$TOOLS/bin/promtool"
