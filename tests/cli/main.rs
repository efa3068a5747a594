//! Runs the real binary, as users do. One test binary keeps linking quick.
#![allow(clippy::disallowed_methods)]

mod branch;
mod fleet;
mod integrity;
mod ledger;
mod released;
mod serve;
mod support;
mod wordpress;
