//! The IDs that one branch hands out in one table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The IDs above `start`, up to and including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    /// Whether it has the next ID of a table with this counter.
    pub(super) fn holds(self, counter: i64) -> bool {
        (self.start..self.end).contains(&counter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub start: i64,
    pub end: i64,
    /// Where the branch's sandbox goes on once the band is used up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare: Option<Span>,
}

impl Band {
    pub fn spans(&self) -> impl Iterator<Item = Span> + use<> {
        std::iter::once(Span { start: self.start, end: self.end }).chain(self.spare)
    }

    pub(super) fn holds(&self, counter: i64) -> bool {
        self.spans().any(|span| span.holds(counter))
    }
}

/// What a sandbox needs to know of its branch's bands. `None` if none has a spare.
pub fn limits(bands: &BTreeMap<String, Band>) -> Option<String> {
    let limits =
        bands.iter().filter_map(|(table, band)| Some((table, [band.end, band.spare?.start])));
    let limits = BTreeMap::from_iter(limits);
    serde_json::to_string(&limits).ok().filter(|_| !limits.is_empty())
}
