# What a project takes from the site of `services.wordpress` that it names.
lib: sites:
{ config, ... }:
let
  name = config.wordpress;
  isKnown = name != null && sites ? ${name};
  site = sites.${name};
  inherit (site.database) host;
  isAddress = builtins.match "[0-9.]+|[0-9A-Fa-f]*:[0-9A-Fa-f:]+" host != null;
in
{
  options.wordpress = lib.mkOption {
    type = lib.types.nullOr lib.types.str;
    default = null;
    example = "shop.example.org";
    description = ''
      The site in `services.wordpress.sites` that is the project's `main`.
      It supplies `user`, `docroot`, `reach`, `after` and `recover.before`.
    '';
  };

  config = {
    user = lib.mkIf (name != null) (lib.mkDefault "wordpress");
    docroot = lib.mkIf (isKnown && site ? finalPackage) (
      lib.mkDefault "${site.finalPackage}/share/wordpress"
    );
    # For `localhost`, PHP takes the socket. systemd cannot filter by a host's name.
    reach = lib.mkIf (isKnown && host != "localhost") (
      lib.mkDefault [ (if isAddress then host else "any") ]
    );
    after = lib.mkIf isKnown [
      "mysql.service"
      # It writes the keys that the site's config loads.
      "wordpress-init-${name}.service"
    ];
    recover.before = lib.mkIf (isKnown && config.recover.enable) [ "phpfpm-wordpress-${name}.service" ];
  };
}
