# Builds with the programs of the machine. tests/nix/lib.sh describes them in host.json.
lib: system: overlays:
let
  host = builtins.fromJSON (builtins.readFile ./host.json);

  run =
    name: environment: script:
    derivation (
      environment
      // {
        inherit name system;
        PATH = host.path;
        builder = "/bin/bash";
        args = [
          "-euc"
          # Nix kills a builder that closes its output, as coreutils do, so the shell must be the last.
          "${script}\nexit"
        ];
      }
    );
  hostProgram =
    name:
    run name { } ''
      mkdir -p $out/bin
      printf '#!/bin/sh\nPATH="%s" exec ${name} "$@"\n' "$PATH" >$out/bin/${name}
      chmod +x $out/bin/${name}
    '';

  # It names the attributes that it takes, so a misspelt one fails.
  buildRustPackage =
    {
      pname,
      version,
      src,
      cargoLock,
      meta,
      cargoTestFlags ? [ ],
      env ? { },
      nativeBuildInputs ? [ ],
      nativeCheckInputs ? [ ],
      patches ? [ ],
      postInstall ? "",
    }@attributes:
    run "${pname}-${version}" (
      env
      // host.cargo
      // {
        inherit
          patches
          pname
          postInstall
          src
          ;
        inherit (cargoLock) lockFile;
      }
    ) "source ${./build-rust-package.sh}"
    // {
      inherit meta;
      overrideAttrs = change: buildRustPackage (attributes // change attributes);
    };

  toToml =
    value:
    if builtins.isAttrs value then
      "{ ${lib.concatStringsSep ", " (tomlPairs value)} }"
    else if builtins.isList value then
      "[${lib.concatStringsSep ", " (map toToml value)}]"
    else
      builtins.toJSON value;
  tomlPairs = lib.mapAttrsToList (key: value: "${builtins.toJSON key} = ${toToml value}");

  base =
    lib.genAttrs [
      "actionlint"
      "cargo"
      "clippy"
      "git"
      "installShellFiles"
      "jq"
      "nixfmt-tree"
      "php"
      "rustc"
      "rustfmt"
      "shellcheck"
      "sqlite"
    ] hostProgram
    // {
      inherit lib pkgs;
      extend = overlay: import ./pkgs.nix lib system (overlays ++ [ overlay ]);
      callPackage =
        file: given:
        import file (builtins.intersectAttrs (builtins.functionArgs (import file)) pkgs // given);
      gitMinimal = pkgs.git;
      mkShell = { packages }: run "shell" { inherit packages; } "touch $out";
      runCommand = run;
      rustPlatform = { inherit buildRustPackage; };
      stdenv.buildPlatform.canExecute = platform: platform.system == system;
      stdenv.hostPlatform = { inherit system; };

      formats.toml = _: {
        type = lib.types.attrsOf lib.types.raw;
        generate =
          name: value:
          run name { text = lib.concatStringsSep "\n" (tomlPairs value); } ''echo "$text" >$out'';
      };

      # Boots nothing: it builds each node's units, and parses the script.
      testers.runNixOSTest =
        {
          name,
          nodes,
          testScript,
        }:
        run "vm-test-${name}" {
          inherit testScript;
          nodes = lib.mapAttrsToList (_: node: (import ./nixos.nix pkgs [ node ]).units) nodes;
        } ''echo "$testScript" >$out; python3 -m ast $out >/dev/null'';
    };

  pkgs = builtins.foldl' (previous: overlay: previous // overlay pkgs previous) base overlays;
in
pkgs
