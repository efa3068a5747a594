# `services.forkpress`. docs/fleet.md is its manual.
{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  cfg = config.services.forkpress;
  toml = pkgs.formats.toml { };
  unitsOf = import ./units.nix {
    inherit
      lib
      pkgs
      toml
      utils
      ;
    inherit (cfg) package;
  };
  collect = part: lib.concatMapAttrs (name: project: (unitsOf name project).${part}) cfg.projects;
  forEachProject = listFor: lib.concatLists (lib.mapAttrsToList listFor cfg.projects);
in
{
  options.services.forkpress = {
    enable = lib.mkEnableOption "forkpress, with timers that reap and audit its projects";
    package = lib.mkOption {
      type = lib.types.package;
      defaultText = lib.literalMD "`pkgs.forkpress` if the overlay is in use, else the flake's package";
      description = "The forkpress to run and to install.";
    };
    projects = lib.mkOption {
      type = lib.types.attrsOf (lib.types.submodule (import ./options.nix { inherit lib pkgs toml; }));
      default = { };
      description = "The sites and repositories to look after.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = forEachProject (import ./assertions.nix lib cfg.projects);
    environment.systemPackages = [ cfg.package ];
    systemd.services = collect "services";
    systemd.timers = collect "timers";
    systemd.tmpfiles.rules = forEachProject (name: project: (unitsOf name project).folders);
  };
}
