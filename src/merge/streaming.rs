//! Keeps the bulk of a large change out of memory.
//!
//! Most rows of an import or of a search and replace are plain, and meet nothing that the target
//! did. No stage would have anything to say about them, so the stages get only the other rows, and
//! the plan names these by rowid.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::OnceLock;

use super::application::{Addresses, Installation};
use super::attempt::{Attempt, Findings};
use super::footprint::{Footprint, Marker};
use super::marks::{Mark, Relation};
use super::table::{TableMerge, Tables};
use crate::Result;
use crate::plan::{Place, RowChange, Side, Streamed};
use crate::sqlite::Table;
use crate::sqlite::diff::{Pair, Spot};

/// A table's changes are streamed if they would take more memory than this.
const LARGE_BYTES: u64 = 4 << 20;

static LIMIT: OnceLock<u64> = OnceLock::new();

/// For tests, which must get the same results whatever is streamed. The first call wins.
pub fn stream_above(bytes: u64) {
    LIMIT.get_or_init(|| bytes);
}

/// By table: the source's changes that need not pass through the stages.
pub fn choose(attempt: &Attempt<'_>, app: &dyn Installation) -> Result<BTreeMap<String, Streamed>> {
    let [base, source, target] = attempt.databases();
    let mut large = Vec::new();
    for (name, table) in source.schema.tables.iter().filter(|_| attempt.may_stream) {
        if can_stream(attempt, name, table)
            && attempt.differ(Side::Source).size(name)? > *LIMIT.get().unwrap_or(&LARGE_BYTES)
        {
            large.push((name, table));
        }
    }
    if large.is_empty() {
        return Ok(BTreeMap::new());
    }

    let (mut plain, mut identities) = (Footprint::default(), Vec::new());
    // The marks of all that the target did, and of what the source did that needs a closer look.
    let mut special = HashSet::new();
    for (side, database) in [(Side::Source, source), (Side::Target, target)] {
        let marker_of = Marker::maker(app, database)?;
        let gone = base.schema.tables.iter().filter(|it| database.schema.table(it.0).is_none());
        for (name, table) in database.schema.tables.iter().chain(gone) {
            let (marker, layout) = (marker_of(table), table.layout());
            let number = large.iter().position(|it| it.0 == name);
            attempt.differ(side).preview(name, &layout, &mut |change| {
                let marks = marker.marks(&change).into_iter().filter(bears_on_stages);
                let is_plain = side == Side::Source && is_plain(&marker, &change);
                if side == Side::Source && number.is_some() {
                    identities.extend(change.iter().flatten().next().map(|it| marker.identity(it)));
                }
                match number.zip(Spot::of(&change)) {
                    _ if !is_plain => special.extend(marks),
                    Some((number, spot)) => plain.add(number as u32, spot, marks),
                    None => {}
                }
                Ok(())
            })?;
        }
    }
    // Rows with one identity are merged together.
    identities.sort_unstable();
    special.extend(identities.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]));
    plain.sort();
    let mut is_met = vec![false; plain.changes.len()];
    special.into_iter().flat_map(|mark| plain.met_by(mark)).for_each(|at| is_met[at] = true);

    let mut spots = vec![Vec::new(); large.len()];
    for (&(number, spot), _) in plain.changes.iter().zip(is_met).filter(|(_, is_met)| !is_met) {
        spots[number as usize].push(spot);
    }
    let tables = large.into_iter().zip(spots).filter(|(_, spots)| !spots.is_empty());
    let streamed = tables.map(|((name, table), spots)| {
        (name.clone(), Streamed::new([base.clone(), source.clone()], name, &table.layout(), spots))
    });
    Ok(streamed.collect())
}

/// Whether the table is new in the source, or has the very same columns in all three states.
fn can_stream(attempt: &Attempt<'_>, name: &str, table: &Table) -> bool {
    let [base, _, target] = attempt.definitions(name);
    let is_alike =
        |other: Option<&Table>| other.is_some_and(|it| table.appended_to(it) == Some(&[]));
    table.rowid.is_some()
        && !table.key.is_empty()
        && table.shadow_of.is_none()
        && (base.or(target).is_none() || is_alike(base) && is_alike(target))
}

/// Derived data is dropped after the stages, which look at streamed rows for that.
fn bears_on_stages(mark: &Mark) -> bool {
    !matches!(
        mark.relation,
        Relation::Derives | Relation::Outdates | Relation::Governs | Relation::Migrates
    )
}

fn is_plain(marker: &Marker<'_>, change: &Pair) -> bool {
    let columns = marker.meaning.columns();
    let mut keys = (change.iter().flatten())
        .map(|row| Some((columns.layout.key_of(&row.cells)?, columns.key(row)?)));
    let first = keys.next().flatten();
    first.is_some() && keys.all(|other| other == first) && marker.meaning.is_plain(change)
}

/// Gives the table's streamed rows the target's addresses. A change of nothing else is none.
pub fn adapt(table: &mut TableMerge<'_>, urls: &Rc<dyn Addresses>) -> Result<()> {
    if let Some(streamed) = table.streamed.as_mut().filter(|_| !urls.is_empty()) {
        let (mut kept, mut spots) = (Vec::new(), streamed.spots.iter());
        streamed.each(|RowChange { before, after }| {
            let [old, new] = [before, after].map(|row| urls.replace_in(row.as_slice()));
            kept.extend(spots.next().filter(|_| old != new));
            Ok(())
        })?;
        let urls = Rc::clone(urls);
        streamed.spots = kept.into();
        streamed.rewrite = Some(Rc::new(move |row| {
            if let Cow::Owned(mut replaced) = urls.replace_in(std::slice::from_ref(row)) {
                *row = replaced.remove(0);
            }
        }));
    }
    table.streamed.take_if(|streamed| streamed.spots.is_empty());
    table.has_work |= table.streamed.is_some();
    Ok(())
}

/// Whether a try has found a dispute about whether something exists. What belongs to that thing, or
/// needs it, may be among the streamed rows, so the try must be made again with all of them.
pub fn needs_all_rows(tables: &Tables<'_>, findings: &Findings) -> bool {
    let is_thing = |place: &Place| match place {
        Place::Row(table, _) => tables.get(table).is_none_or(|it| it.rules.naming.is_empty()),
        Place::Cell(..) | Place::Path(_) => false,
        _ => true,
    };
    let disputed = findings.conflicts.iter().flat_map(|conflict| conflict.all_places());
    tables.values().any(|table| table.streamed.is_some())
        && disputed.chain(findings.rulings.iter().map(|(place, _)| place)).any(is_thing)
}
