{
  description = "A stand-in for nixpkgs that has only what forkpress uses, and needs no network";

  outputs =
    { self }:
    let
      # The tests can put the real nixpkgs `lib` in this one's place.
      lib = import ./lib;
    in
    {
      lib = lib // {
        nixosSystem =
          { system, modules }:
          import ./nixos.nix self.legacyPackages.${system} modules;
      };
      legacyPackages = lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
        system: import ./pkgs.nix lib system [ ]
      );
    };
}
