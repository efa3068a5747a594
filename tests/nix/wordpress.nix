# The host that with-wordpress.sh runs on. wordpress-host.sh builds the two folders in the store.
{ pkgs, ... }:
{
  services.wordpress.sites = {
    "shop.example" = {
      finalPackage = "/nix/store/1-wordpress-shop.example";
      database.host = "localhost";
    };
    "blog.example" = {
      finalPackage = "/nix/store/1-wordpress-blog.example";
      database.host = "127.0.0.1";
    };
  };

  services.forkpress = {
    # By its real name, since the test takes `php` out of /usr/bin.
    php = pkgs.runCommand "php" { } ''
      mkdir -p $out/bin
      ln -s "$(realpath "$(command -v php)")" $out/bin/php
    '';
    projects = {
      shop = {
        wordpress = "shop.example";
        path = "/var/lib/forkpress/shop";
      };
      blog = {
        wordpress = "blog.example";
        path = "/var/lib/forkpress/blog";
        settings.caches.opcache = false;
        settings.files.linked = [ "wp-content/fonts" ];
      };
    };
  };
}
