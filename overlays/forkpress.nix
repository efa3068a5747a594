# forkpress with every `patches/*.patch`. A patch may not touch Cargo.lock, which is read before it.
final: _prev:
let
  inherit (final) lib;
  # Git keeps no empty folder, so a fleet without patches has none.
  files = if builtins.pathExists ../patches then builtins.readDir ../patches else { };
  names = builtins.filter (lib.hasSuffix ".patch") (builtins.attrNames files);
in
{
  forkpress = (final.callPackage ../nix/package.nix { }).overrideAttrs (old: {
    patches = (old.patches or [ ]) ++ map (name: ../patches + "/${name}") names;
    env = (old.env or { }) // {
      # Compiled in by pin-git.patch.
      FORKPRESS_GIT = lib.getExe' final.gitMinimal "git";
    };
  });
}
