//! ID bands, against each other and against the counters in the sites.

use crate::Result;
use crate::project::{Bands, Branch};
use crate::sqlite::Database;

pub(super) fn overlaps(branches: &[Branch]) -> Vec<String> {
    let mut all = Vec::new();
    for Branch { name, bands, .. } in branches {
        for (table, band) in bands {
            all.extend(band.spans().map(|span| (table, span, name)));
        }
    }
    all.sort_by_key(|(table, span, _)| (*table, span.start));
    let shared = all.array_windows().filter(|[a, b]| a.0 == b.0 && b.1.start < a.1.end);
    shared.map(|[a, b]| format!("{} and {} share IDs of {}", a.2, b.2, a.0)).collect()
}

/// The tables of `name` whose next ID may be one that another branch uses.
pub fn strays(branches: &[Branch], name: &str, database: &Database) -> Result<Vec<String>> {
    let (bands, mut counters) = (Bands::among(branches, name), database.counters()?);
    counters.retain(|table, counter| bands.is_stray(table, *counter));
    Ok(counters.into_keys().collect())
}
