//! A project on disk: its layout, config and metadata.

pub mod config;
mod layout;

pub use config::Config;
pub use layout::Layout;
