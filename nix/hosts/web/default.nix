# The live site. PHP starts only after an interrupted merge has been settled.
{
  services.forkpress = {
    enable = true;
    projects.shop = {
      path = "/srv/shop";
      user = "wordpress";
      settings.retention = "60d";
      recover.before = [ "phpfpm-shop.service" ];
      metricsDirectory = "/var/lib/forkpress-metrics";
      onFailure = [ "alert@%n.service" ];
    };
  };
}
