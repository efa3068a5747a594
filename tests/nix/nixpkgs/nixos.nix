# The NixOS options that the module sets or reads. `units` is the folder of unit files that they stand
# for. Its tmpfiles.conf also makes the links in /etc and to the system's programs.
pkgs: modules:
let
  inherit (pkgs) lib;
  inherit (lib) types;
  option = type: default: lib.mkOption { inherit type default; };
  list = option (types.listOf types.raw) [ ];
  set = option (types.attrsOf types.raw) { };

  unitsWith =
    own:
    option (types.attrsOf (
      types.submodule {
        options = own // {
          description = option types.str "";
          documentation = list;
          after = list;
          before = list;
          wants = list;
          wantedBy = list;
          onFailure = list;
          restartTriggers = list;
          unitConfig = set;
        };
      }
    )) { };

  declarations.options = {
    assertions = list;
    environment.etc = set;
    environment.systemPackages = list;
    services.wordpress.sites = set;
    users.groups = set;
    users.users = set;
    systemd.tmpfiles.rules = list;
    systemd.timers = unitsWith { timerConfig = set; };
    systemd.services = unitsWith {
      path = list;
      restartIfChanged = option types.bool true;
      serviceConfig = set;
    };
  };

  utils.escapeSystemdExecArgs =
    arguments: lib.replaceStrings [ "%" "$" ] [ "%%" "$$" ] (toString (map builtins.toJSON arguments));

  inherit
    (lib.evalModules {
      modules = [ declarations ] ++ modules;
      specialArgs = { inherit pkgs utils; };
    })
    config
    ;

  lines = lib.concatStringsSep "\n";
  assign =
    key: value:
    if builtins.isList value then
      builtins.concatMap (assign key) value
    else
      [ "${key}=${if builtins.isBool value then builtins.toJSON value else toString value}" ];
  section = title: values: [ "[${title}]" ] ++ lib.concatLists (lib.mapAttrsToList assign values);

  file =
    suffix: body: name: unit:
    let
      head = unit.unitConfig // {
        Description = unit.description;
        Documentation = unit.documentation;
        After = unit.after;
        Before = unit.before;
        Wants = unit.wants;
        OnFailure = unit.onFailure;
      };
      want = other: "mkdir -p ${other}.wants; ln -s ../${name}.${suffix} ${other}.wants/";
    in
    ''
      cat >${name}.${suffix} <<'END'
      ${lines (section "Unit" head ++ body unit)}
      END
      ${lines (map want unit.wantedBy)}
    '';
  service =
    unit:
    section "Service" unit.serviceConfig
    ++ [
      "Environment=PATH=${lib.concatStringsSep ":" (map (p: "${p}/bin") unit.path ++ [ "/usr/bin" ])}"
    ];
  timer = unit: section "Timer" unit.timerConfig;

  etc = lib.mapAttrsToList (name: it: "L+ /etc/${name} - - - - ${it.source}") config.environment.etc;
  install = package: ''
    for program in ${package}/bin/*; do
      echo "L+ /run/current-system/sw/bin/''${program##*/} - - - - $program"
    done >>tmpfiles.conf
  '';

  failed = builtins.filter (check: !check.assertion) config.assertions;
in
{
  inherit config;
  units =
    if failed != [ ] then
      throw "Failed assertions:\n${lines (builtins.catAttrs "message" failed)}"
    else
      pkgs.runCommand "units" { rules = lines (config.systemd.tmpfiles.rules ++ etc); } ''
        mkdir $out
        cd $out
        echo "$rules" >tmpfiles.conf
        ${lines (map install config.environment.systemPackages)}
        ${lines (lib.mapAttrsToList (file "service" service) config.systemd.services)}
        ${lines (lib.mapAttrsToList (file "timer" timer) config.systemd.timers)}
      '';
}
