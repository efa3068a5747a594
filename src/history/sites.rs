//! All that history needs to know about the contents of sites.

use std::collections::BTreeMap;

use super::graph::Id;
use super::records::{Claims, Undo};
use super::trail::Renamed;
use super::vacated::Vacated;
use crate::Result;
use crate::plan::{Alias, Name, Place, Sides};

/// Equal for equal contents of a place, whatever ID a row has.
pub type Digest = [u8; 16];

/// One place, by its names in a base and in the two states of a change.
#[derive(Clone)]
pub struct Spot {
    pub base: Place,
    pub from: Place,
    pub to: Place,
}

/// What two lines of work have in common.
pub struct Base<State> {
    pub state: State,
    /// The snapshots that it is made of.
    pub ancestors: Vec<Id>,
    /// Where it is not known.
    pub disputed: Vec<Place>,
    /// Where a recovery kept it from reaching the branch that it was merged into.
    pub skipped: Vec<Place>,
    /// Its things that a side has under another name.
    pub earlier: Vec<Renamed>,
    /// The slugs that merges have changed on each side since.
    pub slugs: Sides<Vec<Alias>>,
}

/// A stored snapshot.
pub struct Ancestor<State> {
    pub state: State,
    pub skipped: Vec<Place>,
}

/// Two ancestors, merged.
pub struct Joined<State> {
    pub state: State,
    pub disputed: Vec<Place>,
    /// How the source's things were renamed.
    pub names: BTreeMap<Name, Name>,
    pub vacated: Sides<Vacated>,
}

pub trait Sites {
    type State: Clone;

    fn stored(&self, id: Id) -> Result<Ancestor<Self::State>>;

    /// Of a snapshot whose claims differ from those of its first parent.
    fn claims(&self, id: Id) -> Result<Claims>;

    /// `None` once `gc` has found that no merge can depend on it.
    fn undo(&self, id: Id) -> Result<Option<Undo>>;

    fn has(&self, state: &Self::State, name: &Name) -> Result<bool>;

    /// The rows that have one of the vacated IDs.
    fn holders(&self, state: &Self::State, vacated: &Vacated) -> Result<Vec<Name>>;

    /// Merges without asking. The target's things keep their names.
    fn join(
        &self,
        base: &Base<Self::State>,
        sides: Sides<&Self::State>,
    ) -> Result<Joined<Self::State>>;

    /// Makes the keys of rows follow the IDs that they hold, such as the post of a meta row.
    fn rekey(
        &self,
        state: &Self::State,
        places: &mut [Place],
        names: &BTreeMap<Name, Name>,
    ) -> Result<()>;

    fn changes(&self, old: &Self::State, new: &Self::State) -> Result<Vec<Place>>;

    /// `None` for a place that is empty.
    fn digests(&self, state: &Self::State, places: &[&Place]) -> Result<Vec<Option<Digest>>>;

    /// Makes in `base` the change that leads from one state to another, at these spots only.
    /// Returns the places where the change does not fit.
    fn replay(
        &self,
        base: &mut Self::State,
        change: [&Self::State; 2],
        spots: &[Spot],
    ) -> Result<Vec<Place>>;
}
