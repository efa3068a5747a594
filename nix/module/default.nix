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
  sites = config.services.wordpress.sites or { };
  projectOptions = import ./options.nix {
    inherit lib sites toml;
    inherit (cfg) php;
  };
  hasSite = lib.any (project: project.kind == "site") (builtins.attrValues cfg.projects);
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
    php = lib.mkOption {
      type = lib.types.package;
      default = pkgs.php;
      defaultText = lib.literalExpression "pkgs.php";
      description = ''
        The PHP that reads the sites' configs and runs their branches, with `mysqli` and `pdo_sqlite`.
        It is installed if any project is a site.
      '';
    };
    projects = lib.mkOption {
      type = lib.types.attrsOf (lib.types.submodule projectOptions);
      default = { };
      description = "The sites and repositories to look after.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = forEachProject (import ./assertions.nix lib sites cfg.projects);
    environment.etc = collect "links";
    # forkpress looks for PHP on `hooks.path`, which has the system's programs, and not on its own PATH.
    environment.systemPackages = [ cfg.package ] ++ lib.optional hasSite cfg.php;
    systemd.services = collect "services";
    systemd.timers = collect "timers";
    systemd.tmpfiles.rules = forEachProject (name: project: (unitsOf name project).folders);
  };
}
