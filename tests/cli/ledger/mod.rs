//! The work ledger, in plain repositories and in site projects.

mod audit;
mod bad_input;
mod branches;
mod changesets;
mod conflicts;
mod fleet;
mod liveness;
mod mcp;
mod race;
mod reap;
