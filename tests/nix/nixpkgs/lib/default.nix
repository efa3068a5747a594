let
  inherit (builtins)
    attrNames
    listToAttrs
    stringLength
    substring
    ;

  lib = import ./modules.nix lib // rec {
    inherit (builtins)
      any
      concatLists
      concatStringsSep
      replaceStrings
      ;
    optional = condition: value: optionals condition [ value ];
    optionals = condition: list: if condition then list else [ ];
    optionalAttrs = condition: set: if condition then set else { };
    optionalString = condition: text: if condition then text else "";

    nameValuePair = name: value: { inherit name value; };
    genAttrs = names: valueOf: listToAttrs (map (name: nameValuePair name (valueOf name)) names);
    mapAttrsToList = convert: set: map (name: convert name set.${name}) (attrNames set);
    mapAttrs' = convert: set: listToAttrs (mapAttrsToList convert set);
    concatMapAttrs = convert: set: builtins.foldl' (a: b: a // b) { } (mapAttrsToList convert set);
    filterAttrs =
      keep: set: removeAttrs set (builtins.filter (name: !keep name set.${name}) (attrNames set));

    hasPrefix = start: text: substring 0 (stringLength start) text == start;
    hasSuffix =
      end: text:
      let
        start = stringLength text - stringLength end;
      in
      start >= 0 && substring start (stringLength end) text == end;

    getExe = package: getExe' package package.meta.mainProgram;
    getExe' = package: name: "${package}/bin/${name}";
    importTOML = path: builtins.fromTOML (builtins.readFile path);
    platforms.linux = [
      "x86_64-linux"
      "aarch64-linux"
    ];

    fileset.unions = map toString;
    fileset.toSource =
      { root, fileset }:
      builtins.path {
        path = root;
        name = "source";
        filter = path: _: any (kept: hasPrefix "${kept}/" "${path}/" || hasPrefix "${path}/" kept) fileset;
      };
  };
in
lib
