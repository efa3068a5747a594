//! Shared by all command-line tests.

mod command;

pub use command::*;
