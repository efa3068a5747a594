//! Git-style branches for live WordPress sites.
//!
//! The library never prints and never reads the environment. Each module uses only those listed
//! before it in `docs/architecture.md`.

pub mod audit;
mod child;
pub mod clock;
pub mod content;
pub mod durable;
pub mod error;
pub mod git_program;
pub mod history;
pub mod ledger;
pub mod mcp;
pub mod merge;
pub mod mirror;
pub mod mysql;
pub mod operation;
pub mod plan;
pub mod progress;
pub mod project;
pub mod rules;
pub mod server;
pub mod site;
pub mod sqlite;
pub mod tree;
pub mod verify;
pub mod wording;
pub mod wordpress;
pub mod workflow;

pub use error::{Code, Error, ErrorKind, Result};

/// Locks a mutex. None of ours guards state that a panic could leave half-changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A random number that is not zero, for names and tokens.
fn random_id() -> Result<u64> {
    Ok(getrandom::u64().map_err(Error::internal)?.max(1))
}
