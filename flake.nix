{
  description = "Git-style branches and crash-safe merges for live WordPress sites";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      forEachSystem =
        outputsFor:
        lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: outputsFor (nixpkgs.legacyPackages.${system}.extend self.overlays.default)
        );
    in
    {
      overlays.default = import ./overlays/forkpress.nix;

      nixosModules.default =
        { lib, pkgs, ... }:
        {
          imports = [ ./nix/module ];
          # Without the overlay, it is built with this flake's nixpkgs, whose Rust is new enough.
          services.forkpress.package = lib.mkDefault (
            pkgs.forkpress or self.packages.${pkgs.stdenv.hostPlatform.system}.forkpress
          );
        };

      packages = forEachSystem (pkgs: {
        inherit (pkgs) forkpress;
        default = pkgs.forkpress;
      });

      apps = forEachSystem (
        pkgs:
        lib.genAttrs [ "forkpress" "default" ] (_: {
          type = "app";
          program = lib.getExe pkgs.forkpress;
          meta = { inherit (pkgs.forkpress.meta) description; };
        })
      );

      checks = forEachSystem (pkgs: {
        package = pkgs.forkpress;
        vm = pkgs.testers.runNixOSTest (import ./nix/vm-test.nix self.nixosModules.default);
      });

      devShells = forEachSystem (pkgs: {
        default = pkgs.callPackage ./nix/shell.nix { };
      });

      formatter = forEachSystem (pkgs: pkgs.nixfmt-tree);
    };
}
