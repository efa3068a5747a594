//! Ranges of IDs, so that rows made on different branches never share one.
//!
//! SQLite hands out IDs above the highest that a table has ever held. So a branch that receives
//! rows from above its own band would go on into another's, and must move to a fresh one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// JavaScript, and so the block editor, rounds integers above this.
const CEILING: i64 = 1 << 53;

/// The IDs above `start`, up to and including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub start: i64,
    pub end: i64,
}

/// All maps are by table name in lower case.
#[derive(Clone, Debug, Default)]
pub struct Bands {
    pub size: i64,
    /// The end of the highest band that any branch has ever had.
    pub tops: BTreeMap<String, i64>,
    /// The bands of the branch that is being written.
    pub own: BTreeMap<String, Band>,
}

impl Bands {
    /// Moves `tables` to one fresh band, given the highest ID in any of them. `None` if their IDs
    /// are already too high for that.
    pub fn claim(&mut self, tables: &[&str], highest: i64) -> Option<Band> {
        let top =
            tables.iter().filter_map(|table| self.tops.get(*table)).max().copied().unwrap_or(0);
        // Whoever holds IDs above every band has none, and needs room to go on.
        let start = if highest < top {
            top
        } else {
            highest.checked_add(2 * self.size - 1)? / self.size * self.size
        };
        let band = Band { start, end: start.checked_add(self.size).filter(|end| *end < CEILING)? };
        for table in tables {
            self.tops.insert((*table).into(), band.end);
            self.own.insert((*table).into(), band);
        }
        Some(band)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_never_overlap_and_leave_main_room() {
        let mut bands = Bands { size: 100, ..Bands::default() };
        assert_eq!(bands.claim(&["t"], 14), Some(Band { start: 200, end: 300 }));
        assert_eq!(bands.claim(&["t"], 205), Some(Band { start: 300, end: 400 }));
        assert_eq!(bands.claim(&["u", "t"], 0), Some(Band { start: 400, end: 500 }));
        assert_eq!(bands.claim(&["u"], 950), Some(Band { start: 1100, end: 1200 }));
        assert_eq!(bands.claim(&["u"], CEILING), None);
        assert_eq!(bands.claim(&["u"], i64::MAX), None);
    }
}
