//! What two branches have in common, and what an undo means for later merges.
//!
//! Everything here is a pure function of the graph of snapshots and of what [`Sites`] reports.
//! `docs/history.md` has the rules, with examples.

mod base;
mod claims;
mod graph;
mod meeting;
mod parts;
mod records;
mod sites;
mod trail;
mod undo;
mod vacated;

pub use base::{History, Tip};
pub use graph::{Ancestry, Id};
pub use meeting::Meeting;
pub use records::{Claim, Claimant, Claims, Line, Undo, Undone};
pub use sites::{Ancestor, Base, Digest, Joined, Sites, Spot};
pub use trail::{Edge, Fate, Renamed, Renamings};
pub use undo::Reversal;
pub use vacated::{Gains, Vacated};
