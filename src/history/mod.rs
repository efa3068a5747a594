//! What two branches have in common, given the undos, partial merges and renamings in their past.
//!
//! Everything here is a pure function of the graph of snapshots and of what [`Sites`] reports.
//! `docs/history.md` has the rules, with examples.

mod base;
mod corrections;
mod graph;
mod names;
mod sites;
mod stamp;
mod survey;
mod window;

pub use graph::{Ancestry, Id};
pub use sites::{Amendment, Base, Digest, Joined, Log, MAIN_LINE, Renamed, Sites, Slugs, Stored};
pub use window::{Event, History};
