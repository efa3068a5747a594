//! Git-style branches for live WordPress sites.
//!
//! The library never prints and never reads the environment. Each module uses only those listed
//! before it in `docs/architecture.md`.

pub mod clock;
pub mod durable;
pub mod error;
pub mod ledger;
pub mod mcp;
pub mod progress;
pub mod project;

pub use error::{Error, ErrorKind, Result};
