# The options of one `services.forkpress.projects.<name>`.
{
  lib,
  php,
  sites,
  toml,
}:
{ config, ... }:
let
  inherit (lib) mkOption types;

  matching = description: pattern: types.strMatching pattern // { inherit description; };
  folder = matching "absolute path, as a string without double quotes or backslashes" ''/[^"\\[:cntrl:]]+'';
  account = matching "user or group name" "[A-Za-z0-9_][A-Za-z0-9_.-]*";
  unit = matching "unit name with its suffix" "[A-Za-z0-9@%:_.-]+[.](service|socket|target)";
  # systemd drops an address that it cannot parse, and a host's name is none.
  address = matching ''IP address, network such as "10.0.0.0/24", "localhost" or "any"'' "any|localhost|([0-9]{1,3}([.][0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*)(/[0-9]{1,3})?";
  # Both systemd and forkpress read these.
  span = matching ''time span, such as "90s", "15min", "2h" or "7d"'' "[1-9][0-9]{0,5}(s|min|h|d)";
  # systemd drops a calendar that it cannot parse, so only forms that can be checked here are taken.
  day = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)";
  calendar = matching ''schedule, such as "hourly", "daily", "weekly", "monthly", "*:30" or "Mon,Thu 03:15"'' "hourly|daily|weekly|monthly|(${day}(,${day})* )?([01][0-9]|2[0-3]|[*]):[0-5][0-9]";

  option =
    type: default: description:
    mkOption { inherit type default description; };
  onFor =
    kinds: what:
    mkOption {
      type = types.bool;
      default = builtins.elem config.kind kinds;
      defaultText = lib.literalMD "on if `kind` is ${lib.concatStringsSep " or " kinds}";
      description = "Whether to ${what}.";
    };
  jitter = default: option span default "The longest random delay before each run.";
  scheduled = kinds: what: schedule: delay: {
    enable = onFor kinds what;
    schedule = option calendar schedule "When to ${what}. A missed run is made up for.";
    jitter = jitter delay;
  };
  audited = [
    "site"
    "repository"
  ];
in
{
  imports = [ (import ./wordpress.nix lib sites) ];

  options = {
    kind = option (types.enum (audited ++ [ "foremerge" ])) "site" ''
      A project made by `forkpress init`, a Git repository with a forkpress ledger,
      or a folder with a foremerge ledger.
    '';
    path = mkOption {
      type = folder;
      example = "/srv/shop";
      description = "The project's folder. For a repository, the one that holds its Git data.";
    };
    user = mkOption {
      type = account;
      description = "The project's owner, as whom every unit runs.";
    };
    group = option (types.nullOr account) null "The units' group, if not the user's own.";
    docroot = option (types.nullOr folder) null ''
      A site's folder that moves with each rebuild. `/etc/forkpress/<name>` always leads to it,
      and is the path to give to `forkpress init --live`.
    '';
    reach = option (types.listOf address) [ ] ''
      The addresses that recovery, the audits and gc may connect to, such as a MySQL server's.
      A Unix socket needs none.
    '';
    after = option (types.listOf unit) [ ] ''
      Units that the site needs, such as `mysql.service`. They are waited for, but not started.
    '';
    settings = option toml.type { } ''
      The project's `config.toml`, checked when the system is built.
      While this is empty, the project's own file is left alone.
    '';
    metricsDirectory = option (types.nullOr folder) null ''
      Where the reaper and the audits write Prometheus text files. It is made if it is missing.
    '';
    onFailure = option (types.listOf unit) [ ] "Units to start when one of the project's fails.";
    timeout = option span "2h" "How long a job may run. Progress extends it.";

    reap = {
      enable = option types.bool true "Whether to end the intents of agents that are gone.";
      interval = option span "15min" "The time between two runs.";
      jitter = jitter "1min";
      threshold = option (types.nullOr span) null ''
        The silence after which an agent counts as gone, if not `ledger.stale_after` of the config.
      '';
      dryRun = option types.bool false "Whether only to log what would be reaped.";
    };
    audit = {
      quick = scheduled audited "run `integrity check`" "hourly" "10min";
      full = scheduled audited "run `integrity check --full`" "Sun 03:00" "1h";
    };
    gc = scheduled [ "site" ] "drop snapshots that nothing needs" "04:30" "30min";
    recover = {
      enable = onFor [ "site" ] "settle an interrupted operation at boot";
      before = mkOption {
        type = types.listOf unit;
        default = [ ];
        example = [ "phpfpm-shop.service" ];
        description = "Units that wait for recovery. They start even if it fails.";
      };
    };
    serve = {
      enable = lib.mkEnableOption "`forkpress serve`";
      host = option (matching "IP address" "[0-9A-Fa-f.:]+") "127.0.0.1" "The address to listen on.";
      port = option (types.ints.between 1024 65535) 18080 "The port to listen on.";
      php = mkOption {
        type = types.package;
        default = php;
        defaultText = lib.literalExpression "config.services.forkpress.php";
        description = "The PHP that runs previews.";
      };
    };
  };
}
