# Where agents work on branches, with previews and Git access.
{
  services.forkpress = {
    enable = true;
    projects.shop = {
      path = "/srv/shop";
      user = "wordpress";
      settings.ledger.stale_after = "1h";
      audit.full.schedule = "Mon,Thu 02:15";
      serve.enable = true;
    };
  };
}
