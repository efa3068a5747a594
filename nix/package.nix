{
  lib,
  stdenv,
  rustPlatform,
  installShellFiles,
  gitMinimal,
}:
let
  manifest = (lib.importTOML ../Cargo.toml).package;
in
# SQLite and libgit2 are compiled in from their crates, so this is the C code that the tests ran.
rustPlatform.buildRustPackage {
  pname = manifest.name;
  inherit (manifest) version;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../Cargo.lock
      ../Cargo.toml
      ../benches
      ../src
      ../tests
    ];
  };
  cargoLock.lockFile = ../Cargo.lock;

  nativeBuildInputs = [ installShellFiles ];
  nativeCheckInputs = [ gitMinimal ];
  # The end-to-end tests are left to CI.
  cargoTestFlags = [ "--lib" ];

  postInstall = lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
    installShellCompletion --cmd forkpress \
      --bash <($out/bin/forkpress completions bash) \
      --fish <($out/bin/forkpress completions fish) \
      --zsh <($out/bin/forkpress completions zsh)
    $out/bin/forkpress man-pages man
    installManPage man/*.1
  '';

  meta = {
    inherit (manifest) description;
    mainProgram = "forkpress";
    platforms = lib.platforms.linux;
  };
}
