//! `cargo bench --bench ledger [-- peer | reap]`. `peer` needs foremerge 0.5.0, in `$FOREMERGE` or
//! on `PATH`. Every timed call's result is checked, so that doing nothing cannot look fast.

#[path = "../support/mcp.rs"]
mod mcp;
mod peer;
mod reap;

use std::path::Path;
use std::process::Command;

const FORKPRESS: &str = env!("CARGO_BIN_EXE_forkpress");

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, run) in [("reap", reap::run as fn()), ("peer", peer::run)] {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            run();
        }
    }
}

/// Under `target`, since the system's temporary folder may be in memory, where a sync is free.
fn repository() -> tempfile::TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    git(folder.path(), "init -q");
    git(
        folder.path(),
        "-c user.name=bench -c user.email=bench@example.invalid commit -q --allow-empty -m start",
    );
    folder
}

fn git(folder: &Path, line: &str) {
    assert!(
        Command::new("git").current_dir(folder).args(line.split(' ')).status().unwrap().success()
    );
}
