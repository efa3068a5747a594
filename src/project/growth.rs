//! How fast main uses the IDs of each table, which is what its bands are sized by.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Band;
use crate::sqlite::Database;
use crate::sqlite::sql::quote;
use crate::{Result, clock};

/// After this long, an ID that main used counts half.
const HALF_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// At the first look there is nothing to compare with, so one row in this many counts as recent.
const ROWS_PER_RECENT: i64 = 8;
/// More rows would not make a default band any larger.
const MAX_COUNTED: i64 = 200_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    at: Timestamp,
    /// By table name in lower case.
    pub ids: BTreeMap<String, i64>,
}

impl Growth {
    /// `recorded` is the database of main's head.
    pub fn of(
        old: Option<&Self>,
        bands: &BTreeMap<String, Band>,
        recorded: &Database,
        now: &Database,
    ) -> Result<Self> {
        let (at, before, mut ids) = (clock::now(), recorded.counters()?, BTreeMap::new());
        for (table, counter) in now.counters()? {
            // A repair or a rollback moves a counter to a band without a snapshot.
            let start = bands.get(&table).map(|band| band.start);
            let used = counter.saturating_sub(before.get(&table).copied().max(start).unwrap_or(0));
            let earlier = match old {
                Some(old) => old.faded(&table, at),
                None => count(now, &table)? / ROWS_PER_RECENT,
            };
            ids.insert(table, earlier.saturating_add(used.max(0)));
        }
        ids.retain(|_, ids| *ids > 0);
        Ok(Self { at, ids })
    }

    fn faded(&self, table: &str, now: Timestamp) -> i64 {
        let half_lives = now.duration_since(self.at).div_duration_f64(HALF_LIFE).max(0.0);
        self.ids.get(table).map_or(0, |ids| (*ids as f64 * 0.5f64.powf(half_lives)).round() as i64)
    }
}

fn count(database: &Database, table: &str) -> Result<i64> {
    let count =
        format!("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT {MAX_COUNTED})", quote(table));
    Ok(database.value(&count, &[])?.and_then(|count| count.as_integer()).unwrap_or(0))
}
