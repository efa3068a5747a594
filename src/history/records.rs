//! What an undo leaves behind for later merges.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::graph::Id;
use crate::plan::Place;

/// A branch, as opposed to an earlier one of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub name: String,
    pub born: i64,
}

/// A branch that an undo took work from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimant {
    /// `None` if it had been deleted already.
    pub line: Option<Line>,
    /// Where it handed the work on. A branch that forks from it later keeps the work too, unless
    /// it forks from `main`, for which this is `None`.
    pub snapshot: Option<Id>,
}

/// A place that an undo changed, or where the undone merge had settled a conflict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undone {
    pub place: Place,
    /// Positions in [`Undo::claimants`].
    pub claimants: BTreeSet<usize>,
    pub was_conflict: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    /// The branch with the work, and without it.
    pub with: Id,
    pub without: Id,
    /// The source and the target of the undone merge. `None` for a redo.
    pub met: Option<[Id; 2]>,
    pub claimants: Vec<Claimant>,
    pub places: Vec<Undone>,
}

/// That one claimant's work is missing from one place because of one undo, not because someone
/// removed it. The undo is named by the snapshot that it made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim(pub Id, pub usize, pub usize);

/// The claims of one snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    pub open: BTreeSet<Claim>,
    /// Undos, each with a place that it emptied, where another version has come or gone since.
    pub doubts: BTreeSet<(Id, usize)>,
}

impl Undo {
    /// The snapshots that its claims cannot be honoured without.
    pub fn snapshots(&self) -> impl Iterator<Item = Id> {
        [self.with, self.without].into_iter().chain(self.met.into_iter().flatten())
    }

    /// `id` is the snapshot that it made.
    pub fn claims(&self, id: Id) -> impl Iterator<Item = Claim> {
        let places = self.places.iter().enumerate();
        places.flat_map(move |(at, it)| {
            it.claimants.iter().map(move |claimant| Claim(id, at, *claimant))
        })
    }
}
