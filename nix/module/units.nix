# One project's services, timers, folders and links.
{
  lib,
  package,
  pkgs,
  toml,
  utils,
}:
name: project:
let
  inherit (project)
    audit
    gc
    reap
    recover
    serve
    ;
  forkpress = lib.getExe package;
  unitName = job: "forkpress-${job}-${name}";
  services = map (job: "${unitName job}.service");
  quote = path: ''"${lib.replaceStrings [ "%" ] [ "%%" ] path}"'';

  hasSettings = project.settings != { };
  hasMetrics = project.metricsDirectory != null;
  metrics =
    job:
    lib.optionals hasMetrics [
      "--metrics-file"
      "${project.metricsDirectory}/${unitName job}.prom"
    ];

  settingsFile = toml.generate "forkpress-${name}.toml" project.settings;
  canCheck = pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform;
  check = ''
    if ! ${forkpress} --quiet config check ${settingsFile}; then
      echo "services.forkpress.projects.${name}.settings is not valid" >&2
      exit 1
    fi
  '';
  checkedSettings = pkgs.runCommand "forkpress-${name}-checked.toml" { } ''
    ${lib.optionalString canCheck check}
    cp ${settingsFile} $out
  '';

  # SQLite makes files beside a database even to read it, so no job gets a read-only project.
  writable = [ project.path ] ++ lib.optional hasMetrics project.metricsDirectory;
  # For jobs that never write to a branch.
  confined = {
    ProtectSystem = "strict";
    ProtectHome = "read-only";
  };
  # For jobs that publish by rename: a listed path is a mount of its own, apart from a linked `main`.
  oneMount.ReadWritePaths = [ ];
  network = {
    PrivateNetwork = false;
    RestrictAddressFamilies = [ "AF_UNIX AF_INET AF_INET6" ];
  };
  hasReach = project.reach != [ ];
  online = lib.optional hasReach "network-online.target";
  # For jobs that run the site's PHP and open its database.
  siteAccess = {
    # PHP compiles its regular expressions to machine code, and warns if it may not.
    MemoryDenyWriteExecute = project.kind != "site";
  }
  // lib.optionalAttrs hasReach (network // { IPAddressAllow = project.reach; });
  background = {
    Nice = 10;
    IOSchedulingClass = "best-effort";
    IOSchedulingPriority = 7;
  };

  auditJob = depth: flags: {
    inherit (audit.${depth}) enable;
    title = "${depth} audit";
    arguments = [
      "integrity"
      "check"
    ]
    ++ flags
    ++ metrics "audit-${depth}";
    timer = onCalendar audit.${depth};
    needsSite = true;
    serviceConfig = background;
  };
  onCalendar = job: {
    OnCalendar = job.schedule;
    Persistent = true;
    RandomizedDelaySec = job.jitter;
  };

  jobs = lib.filterAttrs (_: job: job.enable) {
    settings = {
      enable = hasSettings;
      title = "settings";
      arguments = [
        "config"
        "install"
        "${checkedSettings}"
      ];
      unit = {
        wantedBy = [ "multi-user.target" ];
        restartIfChanged = true;
      };
      serviceConfig = confined // {
        RemainAfterExit = true;
      };
    };

    recover = {
      inherit (recover) enable;
      title = "crash recovery";
      arguments = [
        "recover-crash"
        "--auto"
      ];
      unit = {
        inherit (recover) before;
        wantedBy = [ "multi-user.target" ] ++ recover.before;
      };
      needsSite = true;
      serviceConfig = oneMount // {
        RemainAfterExit = true;
      };
    };

    reap = {
      inherit (reap) enable;
      title = "reaper";
      arguments = [
        "work"
        "reap"
        "--wake-grace"
      ]
      ++ lib.optional (reap.threshold != null) "--stale-after=${toString reap.threshold}"
      ++ lib.optional reap.dryRun "--dry-run"
      ++ lib.optional (project.kind == "foremerge") "--foremerge"
      ++ metrics "reap";
      timer = {
        OnActiveSec = reap.interval;
        OnUnitInactiveSec = reap.interval;
        RandomizedDelaySec = reap.jitter;
      };
      serviceConfig = confined // {
        # An edit is a sign of life, so a worktree under /tmp must stay in sight.
        PrivateTmp = false;
        # SQLite puts its temporary files in the second.
        ReadWritePaths = map quote (writable ++ [ "-/var/tmp" ]);
      };
    };

    audit-quick = auditJob "quick" [ ];
    audit-full = auditJob "full" [ "--full" ];

    gc = {
      inherit (gc) enable;
      title = "garbage collection";
      arguments = [ "gc" ];
      timer = onCalendar gc;
      # It needs the store to itself, and a long audit would outlast its wait for the lock.
      after = [
        "audit-quick"
        "audit-full"
      ];
      needsSite = true;
      serviceConfig = background;
    };

    serve = {
      inherit (serve) enable;
      title = "server";
      arguments = [
        "serve"
        "--host=${serve.host}"
        "--port=${toString serve.port}"
      ];
      unit = {
        wantedBy = [ "multi-user.target" ];
        path = [ serve.php ];
        restartIfChanged = true;
        restartTriggers = lib.optional hasSettings checkedSettings;
      };
      needsSite = true;
      serviceConfig =
        oneMount
        // network
        // {
          Type = "notify";
          WatchdogSec = "1min";
          TimeoutStartSec = "90s";
          Restart = "on-failure";
          RestartSec = "5s";
          IPAddressDeny = [ ];
        };
    };
  };

  # Settings come first, then recovery, then all the rest.
  earlier = {
    settings = [ ];
    recover = [ "settings" ];
  };
  present = builtins.filter (job: jobs ? ${job});

  toService =
    key: job:
    let
      needsSite = job.needsSite or false;
      forSite = lib.optionals needsSite;
    in
    {
      description = "forkpress ${job.title} for ${name}";
      documentation = [ "man:forkpress(1)" ];
      inherit (project) onFailure;
      after =
        services (
          present (
            earlier.${key} or [
              "settings"
              "recover"
            ]
            ++ job.after or [ ]
          )
        )
        ++ forSite (project.after ++ online);
      wants = services (lib.optional (hasSettings && key != "settings") "settings") ++ forSite online;
      restartIfChanged = false;
      unitConfig = {
        RequiresMountsFor = map quote writable;
        # A short interval would count as a restart loop.
        StartLimitIntervalSec = 0;
      };
      serviceConfig =
        import ./hardening.nix
        // {
          Type = "oneshot";
          ExecStart = utils.escapeSystemdExecArgs (
            [
              forkpress
              "--quiet"
              "-C"
              project.path
            ]
            ++ job.arguments
          );
          User = project.user;
          ReadWritePaths = map quote writable;
          NotifyAccess = "main";
          TimeoutStartSec = project.timeout;
          # Only forkpress knows where it is safe to stop, and being asked to is no failure.
          KillMode = "mixed";
          SuccessExitStatus = "SIGTERM";
        }
        // lib.optionalAttrs (project.group != null) { Group = project.group; }
        // lib.optionalAttrs needsSite siteAccess
        // job.serviceConfig;
    }
    // job.unit or { };

  toTimer = _: job: {
    description = "Timer of the forkpress ${job.title} for ${name}";
    wantedBy = [ "timers.target" ];
    # systemd's default of a minute would move the runs of all timers back together.
    timerConfig = job.timer // {
      AccuracySec = "1s";
    };
  };

  named = convert: lib.mapAttrs' (key: job: lib.nameValuePair (unitName key) (convert key job));
in
{
  services = named toService jobs;
  timers = named toTimer (lib.filterAttrs (_: job: job ? timer) jobs);
  links = lib.optionalAttrs (project.docroot != null) {
    "forkpress/${name}".source = project.docroot;
  };
  # The colons leave a folder that exists as it is.
  folders = lib.optional hasMetrics "d ${quote project.metricsDirectory} :0755 :${project.user} - -";
}
