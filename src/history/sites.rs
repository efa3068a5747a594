//! All that history needs to know about the contents of sites, and all that it tells a merge.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::graph::Id;
use crate::Result;
use crate::plan::{Alias, Name, Place, Sides};

/// Equal for equal contents of a place.
pub type Digest = [u8; 16];

/// The number of `main` in [`Sites::lines`].
pub const MAIN_LINE: i64 = 0;

/// How a snapshot differs from its first parent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    pub written: Vec<Place>,
    /// The things that could be renamed, and that came or went. One that was replaced did both.
    pub born: BTreeSet<Name>,
    pub removed: BTreeSet<Name>,
    /// Where a person took a side, or gave a value.
    pub settled: Vec<Place>,
    /// What a partial merge took, by its source's names.
    pub shipped: Vec<Place>,
    /// Merely browsing a site is not work.
    pub has_work: bool,
    /// Its data was dropped before logs were kept, so this is not all that it changed.
    pub is_lost: bool,
}

/// A snapshot whose data is kept.
#[derive(Clone)]
pub struct Stored<State> {
    pub state: State,
    /// Where a recovery kept it from reaching the branch that it was merged into.
    pub skipped: Vec<Place>,
}

/// What two sides have in common. A plain three-way merge from it gives the right result.
pub struct Base<State> {
    pub state: State,
    /// Where it is not known, so that any difference between the sides is a conflict.
    pub disputed: Vec<Place>,
    pub skipped: Vec<Place>,
    pub earlier: Vec<Renamed>,
    pub slugs: Vec<Slugs>,
}

impl<State> Base<State> {
    pub(super) fn plain(state: State) -> Self {
        let (disputed, skipped, earlier, slugs) = Default::default();
        Self { state, disputed, skipped, earlier, slugs }
    }
}

/// A thing whose name has changed, or has been another's.
pub struct Renamed {
    pub base: Name,
    /// `None` on a side that does not have it.
    pub sides: Sides<Option<Name>>,
}

/// A row that merges have given another slug.
#[derive(Clone)]
pub struct Slugs {
    pub row: Name,
    /// First the one that a person chose.
    pub all: Vec<BString>,
    /// The last that it was given on each side.
    pub given: Sides<Option<BString>>,
}

/// Two ancestors, merged.
pub struct Joined<State> {
    pub state: State,
    pub disputed: Vec<Place>,
    /// How the source's things were renamed.
    pub aliases: Vec<Alias>,
}

/// A change to make in a base, at these places only. Without `from`, they are copied.
pub struct Amendment<State> {
    pub from: Option<State>,
    pub to: State,
    pub places: Vec<Place>,
}

pub trait Sites {
    type State: Clone;

    /// `None` if `gc` has dropped its data.
    fn stored(&self, id: Id) -> Result<Option<Stored<Self::State>>>;

    fn log(&self, id: Id) -> Result<Log>;

    fn compare(&self, old: &Self::State, new: &Self::State) -> Result<Log>;

    /// For each snapshot, a number for its branch. A new branch with an old name has a new one.
    fn lines(&self) -> Result<BTreeMap<Id, i64>>;

    /// Whether some table may give a new row the ID of a deleted one.
    fn reuses_ids(&self, state: &Self::State) -> bool;

    fn has(&self, state: &Self::State, name: &Name) -> Result<bool>;

    /// `None` for a place that is empty.
    fn digests(&self, state: &Self::State, places: &[Place]) -> Result<Vec<Option<Digest>>>;

    /// Merges without asking. The target's things keep their names.
    fn join(
        &self,
        base: &Base<Self::State>,
        sides: Sides<&Self::State>,
    ) -> Result<Joined<Self::State>>;

    /// Looks for uses of the old names in what `state` does not share with `other`.
    fn rename(
        &self,
        state: &Self::State,
        other: &Self::State,
        aliases: &[Alias],
    ) -> Result<Self::State>;

    /// Also makes keys follow the IDs that they hold, such as the post of a meta row.
    fn rename_places(
        &self,
        state: &Self::State,
        places: &mut [Place],
        names: &BTreeMap<Name, Name>,
    ) -> Result<()>;

    /// Returns the places where a change does not fit.
    fn amend(
        &self,
        base: &mut Self::State,
        amendments: Vec<Amendment<Self::State>>,
    ) -> Result<Vec<Place>>;
}
