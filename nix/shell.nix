{ mkShell, pkgs }:
mkShell {
  packages = [
    pkgs.actionlint
    pkgs.cargo
    pkgs.clippy
    pkgs.git
    pkgs.jq
    pkgs.nixfmt-tree
    pkgs.php
    pkgs.rustc
    pkgs.rustfmt
    pkgs.shellcheck
    pkgs.sqlite
  ];
}
