//! ID bands, against each other and against the counters in the sites.

use std::collections::BTreeMap;

use crate::Result;
use crate::project::{Band, Branch};
use crate::sqlite::Database;

pub(super) fn overlaps(branches: &[Branch], tops: &BTreeMap<String, i64>) -> Vec<String> {
    let mut all: Vec<_> = (branches.iter())
        .flat_map(|branch| branch.bands.iter().map(|(table, band)| (table, band, &branch.name)))
        .collect();
    all.sort_by_key(|(table, band, _)| (*table, band.start));
    let unreserved = all.iter().filter(|(table, band, _)| tops.get(*table) < Some(&band.end));
    let shared = all.array_windows().filter(|[a, b]| a.0 == b.0 && b.1.start < a.1.end);
    unreserved
        .map(|(table, _, name)| format!("the band of {name} for {table} could be handed out again"))
        .chain(shared.map(|[a, b]| format!("{} and {} share IDs of {}", a.2, b.2, a.0)))
        .collect()
}

/// The tables of `name` whose next ID is outside its band, or without one, inside another's.
pub fn strays(branches: &[Branch], name: &str, database: &Database) -> Result<Vec<String>> {
    let own = branches.iter().find(|branch| branch.name == name);
    let strays = |(table, counter): &(String, i64)| {
        let holds = |band: &Band| (band.start..band.end).contains(counter);
        match own.and_then(|own| own.bands.get(table)) {
            Some(band) => !holds(band),
            None => branches.iter().filter_map(|other| other.bands.get(table)).any(holds),
        }
    };
    Ok(database.counters()?.into_iter().filter(strays).map(|(table, _)| table).collect())
}
