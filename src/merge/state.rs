//! What a merge reads, and what it is for.

use crate::sqlite::Database;
use crate::tree::{Root, TreeId};

#[derive(Clone)]
pub struct State {
    pub database: Database,
    pub tree: TreeId,
    /// Where its files that are known only by hash can be read.
    pub folder: Option<Root>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Merge,
    /// Takes a merge back. Like a merge, but nothing gets another ID or file name to make room.
    Undo,
    /// Makes one base out of two ancestors.
    Ancestors,
    /// Takes everything from the source, except what belongs to the environment.
    Reset,
    /// Puts back exactly what an operation changed. Nothing is merged inside a value.
    Restore,
}

impl Mode {
    /// Whether both sides' changes to a list that spans several rows are to be combined.
    pub fn merges_lists(self) -> bool {
        matches!(self, Self::Merge | Self::Undo | Self::Ancestors)
    }
}
