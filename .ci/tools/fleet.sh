#!/usr/bin/env bash
# Nix, its formatter, and the two programs that check the Forgejo workflow.
set -euo pipefail
mkdir -p "$TOOLS/bin"

# Debian 12's Nix is too old for today's nixpkgs. Debian 13's is unpacked with its own libraries
# and loader, through an apt state of its own, so nothing of that release is installed.
unpack_nix() {
  local tree=$TOOLS/nix state mirror options libraries deb
  state=$(mktemp -d)
  apt-get update -qq
  # shellcheck disable=SC2016 # The placeholder is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian' | sed -n 1p)
  mkdir -p "$tree" "$state"/{lists/partial,archives/partial,none}
  chmod 755 "$state"
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$state/sources.list"
  options=(-qq -o "Dir::Etc::sourcelist=$state/sources.list" -o "Dir::Etc::sourceparts=$state/none"
    -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$state/status"
    -o "Dir::State::extended_states=$state/extended" -o "Dir::Cache=$state" -o Debug::NoLocking=1)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends nix-bin
  for deb in "$state"/archives/*.deb; do dpkg-deb -x "$deb" "$tree"; done
  rm -rf "$state"

  libraries=$tree/usr/lib/$(uname -m)-linux-gnu
  printf '#!/bin/sh\nexec "%s" --argv0 nix --library-path "%s" "%s" "$@"\n' "$libraries"/ld-linux*.so.* \
    "$libraries:$libraries/nix:$tree/usr/lib/nix:$tree/usr/lib" "$tree/usr/bin/nix" >"$TOOLS/bin/nix"
  chmod +x "$TOOLS/bin/nix"
}

[[ -x $TOOLS/bin/nix ]] || unpack_nix
[[ -x $TOOLS/bin/nixfmt ]] || cargo install nixfmt_rs --version 0.5.3 --locked --debug --root "$TOOLS"
if [[ ! -x $TOOLS/bin/act ]]; then
  micromamba create -y -q -p "$TOOLS/actions" -c conda-forge actionlint=1.7.12 act=0.2.87
  ln -sf "$TOOLS"/actions/bin/{actionlint,act} "$TOOLS/bin/"
fi
