# shellcheck shell=bash disable=SC2154 # The derivation sets the variables.
# Patches and compiles the filtered source, and runs `postInstall`.

installManPage() { install -D -m 644 -t "$out/share/man/man1" "$@"; }

# installShellCompletion --cmd NAME [--SHELL FILE]...
installShellCompletion() {
  local name=$2
  shift 2
  while (($#)); do
    install -D -m 644 "$2" "$out/share/completions/$name.${1#--}"
    shift 2
  done
}

cp -r --no-preserve=mode "$src" source
cd source || exit
for file in $patches; do patch -p1 <"$file"; done
cmp Cargo.lock "$lockFile"

# CARGO_BUILD_BUILD_DIR holds the dependencies that `cargo test` has compiled. `--examples` selects
# the same features of them, and the changed profile keeps this crate's files apart from that build's.
cargo build --offline --locked --bins --examples \
  --config "profile.dev.package.$pname.debug=false" --config "profile.dev.package.$pname.incremental=false"
install -D -t "$out/bin" "target/debug/$pname"
eval "$postInstall"
