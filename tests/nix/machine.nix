# The host that under-systemd.sh runs on.
let
  eager = {
    interval = "1s";
    jitter = "1s";
    threshold = "1s";
  };
in
{
  services.forkpress.projects = {
    shop = {
      path = "/srv/50% $hop";
      user = "site";
      settings.retention = "7d";
      settings.serve.php_cgi = "/usr/bin/php-cgi";
      serve.enable = true;
      reap = eager;
      recover.before = [ "php.service" ];
      metricsDirectory = "/var/lib/forkpress metrics";
      onFailure = [ "alert@%n.service" ];
    };
    tools = {
      kind = "foremerge";
      path = "/home/site/tools";
      user = "site";
      reap = eager;
    };
    infra = {
      kind = "repository";
      path = "/home/site/infra";
      user = "site";
      settings.ledger.stale_after = "1s";
      reap = eager // {
        threshold = null;
        dryRun = true;
      };
    };
  };
}
