//! Injects faults into the real binary, and judges what is left. See `docs/faults.md`.
//!
//! The ignored tests need strace, root or PHP, or take long. `tests/faults/run.sh` runs them.
#![allow(clippy::disallowed_methods)]

mod campaign;
mod failpoints;
mod fault;
mod limits;
mod model;
mod operations;
mod oracle;
mod oversize;
mod power;
mod push;
mod reuse;
mod scene;
#[allow(dead_code)]
#[path = "../cli/support/mod.rs"]
mod support;
mod syscalls;
