# Enough of the module system to evaluate this project's module: imports, types, mkIf and mkDefault.
lib:
let
  inherit (builtins)
    attrNames
    catAttrs
    concatMap
    filter
    head
    isAttrs
    mapAttrs
    ;
  is = type: value: (value._type or null) == type;
  show = lib.concatStringsSep ".";

  # A condition may read the config, so it moves down to the leaves before it is evaluated.
  spread =
    value:
    if is "if" value then mapAttrs (_: lib.mkIf value.condition) (spread value.content) else value;
  holding =
    value: if is "if" value then lib.optionals value.condition (holding value.content) else [ value ];

  merge =
    place: type: values:
    if builtins.all type.check values then
      type.merge place values
    else
      throw "A definition for option `${show place}' is not of type `${type.description}'.";

  evaluateOption =
    place: option: definitions:
    let
      weak = builtins.partition (is "default") (concatMap holding definitions);
      ranks = filter (rank: rank != [ ]) [
        weak.wrong
        (catAttrs "content" weak.right)
        (lib.optional (option ? default) option.default)
      ];
    in
    if ranks == [ ] then
      throw "The option `${show place}' was accessed but has no value defined."
    else
      merge place option.type (head ranks);

  evaluate =
    place: declarations: definitions:
    let
      declared = builtins.zipAttrsWith (_: all: all) declarations;
      defined = map spread definitions;
      unknown = filter (name: !declared ? ${name}) (concatMap attrNames defined);
    in
    if is "option" (head declarations) then
      evaluateOption place (head declarations) definitions
    else if unknown != [ ] then
      throw "The option `${show (place ++ [ (head unknown) ])}' does not exist."
    else
      mapAttrs (name: below: evaluate (place ++ [ name ]) below (catAttrs name defined)) declared;

  type = description: check: merge: { inherit description check merge; };
  single =
    description: check:
    type description check (
      place: values:
      if builtins.length values == 1 then
        head values
      else
        throw "The option `${show place}' has conflicting definitions."
    );
in
{
  mkOption = option: option // { _type = "option"; };
  mkEnableOption =
    _:
    lib.mkOption {
      type = lib.types.bool;
      default = false;
    };
  mkIf = condition: content: {
    _type = "if";
    inherit condition content;
  };
  mkDefault = content: {
    _type = "default";
    inherit content;
  };

  evalModules =
    {
      modules,
      specialArgs ? { },
      prefix ? [ ],
    }:
    let
      load =
        source:
        let
          imported = if builtins.isPath source then import source else source;
          arguments = specialArgs // {
            inherit config lib;
          };
          module = if builtins.isFunction imported then imported arguments else imported;
        in
        [ module ] ++ concatMap load (module.imports or [ ]);
      loaded = concatMap load modules;
      definitionsOf =
        module:
        module.config or (removeAttrs module [
          "imports"
          "options"
        ]);
      config = evaluate prefix (catAttrs "options" loaded) (map definitionsOf loaded);
    in
    {
      inherit config;
    };

  types = {
    raw = single "anything" (_: true);
    bool = single "boolean" builtins.isBool;
    str = single "string" builtins.isString;
    package = single "package" (value: (value.type or null) == "derivation");
    enum = values: single "one of ${toString values}" (value: builtins.elem value values);
    strMatching =
      pattern: single pattern (value: builtins.isString value && builtins.match pattern value != null);
    ints.between =
      low: high:
      single "integer between ${toString low} and ${toString high}" (
        value: builtins.isInt value && low <= value && value <= high
      );
    nullOr = inner: single "null or ${inner.description}" (value: value == null || inner.check value);
    listOf =
      inner:
      type "list" builtins.isList (
        place: lists: map (value: merge place inner [ value ]) (lib.concatLists lists)
      );
    attrsOf =
      inner:
      type "attribute set" isAttrs (place: builtins.zipAttrsWith (name: merge (place ++ [ name ]) inner));
    submodule =
      module:
      type "submodule" isAttrs (
        prefix: values:
        (lib.evalModules {
          inherit prefix;
          modules = [ module ] ++ values;
        }).config
      );
  };
}
