# What the options' types cannot check. Each message begins with the option's name.
lib: sites: projects: name: project:
let
  require = option: assertion: complaint: {
    inherit assertion;
    message = "services.forkpress.projects.${name}${option} ${complaint}.";
  };
  only =
    option: isUsed: isAllowed:
    require option (isUsed -> isAllowed) ''does not apply to `kind = "${project.kind}"`'';
  isSite = project.kind == "site";
  isWordpress = project.wordpress != null;
  isOurs = project.kind != "foremerge";
  isAlone = isSame: !lib.any isSame (builtins.attrValues (removeAttrs projects [ name ]));
in
[
  (require "" (
    builtins.match "[A-Za-z0-9_-]{1,63}" name != null
  ) "needs a name of 1 to 63 letters, digits, _ and -")
  (require ".path" (isAlone (
    other: other.path == project.path && (other.kind != "foremerge") == isOurs
  )) "is also another project's")
  (require ".serve.port" (
    project.serve.enable
    -> isAlone (
      other:
      other.serve.enable
      && other.serve.port == project.serve.port
      && other.serve.host == project.serve.host
    )
  ) "is also another project's")
  (require ".recover.before" (
    project.recover.before != [ ] -> project.recover.enable
  ) "needs `recover.enable`")
  (require ".wordpress" (
    isWordpress -> sites ? ${project.wordpress}
  ) "is not in `services.wordpress.sites`")
  (require ".wordpress" (
    isWordpress -> isAlone (other: other.wordpress == project.wordpress)
  ) "is also another project's")
  (require ".docroot" (
    isWordpress && sites ? ${project.wordpress} -> project.docroot != null
  ) "must be set, since this nixpkgs does not give the site's `finalPackage`")
  (only ".wordpress" isWordpress isSite)
  (only ".docroot" (project.docroot != null) isSite)
  (only ".reach" (project.reach != [ ]) isSite)
  (only ".gc.enable" project.gc.enable isSite)
  (only ".recover.enable" project.recover.enable isSite)
  (only ".serve.enable" project.serve.enable isSite)
  (only ".audit.quick.enable" project.audit.quick.enable isOurs)
  (only ".audit.full.enable" project.audit.full.enable isOurs)
  (only ".settings" (project.settings != { }) isOurs)
]
