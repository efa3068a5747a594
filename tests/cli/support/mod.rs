//! Shared by all command-line tests.

mod command;
mod project;
mod state;

pub use command::*;
pub use project::*;
pub use state::*;
