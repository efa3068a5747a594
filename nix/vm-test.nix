# A merge is killed and the machine loses power. The next boot settles it, and the units run.
module: {
  name = "forkpress";

  nodes.machine =
    { pkgs, ... }:
    {
      imports = [ module ];
      environment.systemPackages = [ pkgs.sqlite ];
      users.groups.site = { };
      users.users.site = {
        isSystemUser = true;
        group = "site";
      };
      services.forkpress = {
        enable = true;
        projects.shop = {
          path = "/srv/shop";
          user = "site";
          settings.retention = "7d";
          reap.interval = "2s";
          reap.jitter = "1s";
          reap.threshold = "1s";
          metricsDirectory = "/var/lib/forkpress-metrics";
        };
      };
    };

  testScript = ''
    import json

    DATABASE = "wp-content/database/.ht.sqlite"


    def forkpress(arguments):
        return json.loads(machine.succeed(f"forkpress --json -C /srv/shop {arguments}"))["data"]


    def sql(branch, query):
        return machine.succeed(f"runuser -u site -- sqlite3 /srv/shop/{branch}/{DATABASE} '{query}'")


    machine.wait_for_unit("multi-user.target")
    machine.succeed("mkdir -p /srv/shop/main/wp-content/database && chown -R site:site /srv/shop")
    sql("main", "CREATE TABLE stock (id INTEGER PRIMARY KEY, n); INSERT INTO stock VALUES (1, 1)")
    forkpress("init")
    forkpress("branch create work")
    sql("work", "UPDATE stock SET n = 2")

    with subtest("the next boot settles a killed merge"):
        machine.fail(
            "FORKPRESS_TEST_FAILPOINT=after-target-db-commit FORKPRESS_TEST_FAILPOINT_ACTION=exit "
            "forkpress -C /srv/shop merge work --into main"
        )
        machine.succeed("sync")
        machine.crash()
        machine.start()
        machine.wait_for_unit("forkpress-recover-shop.service")
        assert forkpress("recover-crash")["pending"] == []
        assert sql("main", "SELECT n FROM stock").strip() == "2"
        machine.succeed("grep 7d /srv/shop/.forkpress/config.toml")

    with subtest("the timer reaps a stale intent"):
        agent = forkpress("agent register --name gone")["id"]
        published = forkpress(f"intent publish --agent {agent} --task t --summary s --scope file:a=add")
        intent = published["intent"]["id"]
        machine.wait_until_succeeds(f"journalctl FORKPRESS_INTENT={intent} | grep reaped")

    with subtest("the audit passes, and fails on damage"):
        machine.succeed("systemctl start forkpress-audit-full-shop.service")
        machine.succeed("test -s /var/lib/forkpress-metrics/forkpress-audit-full-shop.prom")
        machine.succeed(f"echo damage > /srv/shop/main/{DATABASE}")
        machine.fail("systemctl start forkpress-audit-full-shop.service")
  '';
}
