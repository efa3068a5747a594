//! Keeps the bulk of a large change out of memory.
//!
//! Most rows of an import or of a search and replace are plain, and meet nothing that the other side
//! did. No stage would have anything to say about them, so the stages get only the other rows. If
//! they are the source's, the plan names them by rowid. If they are the target's, they just stay.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::OnceLock;

use super::application::{Addresses, Installation};
use super::attempt::{Attempt, Findings};
use super::footprint::{Footprint, Marker};
use super::live::Flow;
use super::marks::{Mark, Relation};
use super::table::{TableMerge, Tables};
use crate::Result;
use crate::plan::{ConflictKind, Place, RowChange, Side, Sides, Streamed};
use crate::sqlite::Table;
use crate::sqlite::diff::{Pair, Spot};

/// A table's changes are streamed if they would take more memory than this. Below it, reading the
/// rows again costs a third of a merge's time and saves little.
const LARGE_BYTES: u64 = 16 << 20;

static LIMIT: OnceLock<u64> = OnceLock::new();

/// For tests, which must get the same results whatever is streamed. The first call wins.
pub fn stream_above(bytes: u64) {
    LIMIT.get_or_init(|| bytes);
}

/// For each side, by table: the changes that need not pass through the stages.
pub fn choose(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
) -> Result<Sides<BTreeMap<String, Streamed>>> {
    let [source, target] = Side::BOTH.map(|side| Candidates::of(attempt, side));
    let mut sides = Sides { source: source?, target: target? };
    if sides.iter().all(|side| side.tables.is_empty()) {
        return Ok(Sides::default());
    }
    for side in Side::BOTH {
        sides[side].read(attempt, app, side)?;
    }
    Ok(Sides::from_fn(|side| sides[side].unmet(&sides[side.other()], attempt, side)))
}

/// One side's changes, without their rows.
#[derive(Default)]
struct Candidates<'a> {
    /// Those in which it has changed much.
    tables: Vec<(&'a String, &'a Table)>,
    /// The plain changes to those tables.
    plain: Footprint,
    /// The marks of the changes that need a closer look. What they meet on their own side does too.
    special: HashSet<Mark>,
    /// The marks of all other changes.
    others: HashSet<Mark>,
}

impl<'a> Candidates<'a> {
    fn of(attempt: &Attempt<'a>, side: Side) -> Result<Self> {
        let (limit, mut tables) = (*LIMIT.get().unwrap_or(&LARGE_BYTES), Vec::new());
        let all = attempt.state(side).database.schema.tables.iter();
        for (name, table) in all.filter(|_| attempt.held.is_some()) {
            if can_stream(attempt, side, name, table) && attempt.differ(side).size(name)? > limit {
                tables.push((name, table));
            }
        }
        Ok(Self { tables, ..Self::default() })
    }

    fn read(&mut self, attempt: &Attempt<'_>, app: &dyn Installation, side: Side) -> Result<()> {
        let (base, database) = (&attempt.base.database, &attempt.state(side).database);
        let (marker_of, mut identities) = (Marker::maker(app, database)?, Vec::new());
        // The live site's orders and sessions stay as they are, whatever else a merge does.
        let keeps_own = side == Side::Target && attempt.flow == Flow::ToLive;
        let gone = base.schema.tables.iter().filter(|it| database.schema.table(it.0).is_none());
        for (name, table) in database.schema.tables.iter().chain(gone) {
            let (marker, number) =
                (marker_of(table), self.tables.iter().position(|it| it.0 == name));
            attempt.differ(side).preview(name, &table.layout(), &mut |change| {
                let marks = marker.marks(&change).into_iter().filter(bears_on_stages);
                let sample = change.iter().flatten().next().filter(|_| number.is_some());
                identities.extend(sample.map(|row| marker.identity(row)));
                let is_plain = keeps_identity(&marker, &change)
                    && (keeps_own && marker.meaning.is_own(&change)
                        || marker.meaning.is_plain(&change));
                // A choice that keeps a row also keeps those that its foreign keys took along.
                let is_plain = is_plain && !(change[1].is_none() && marker.is_child());
                match number.zip(Spot::of(&change)) {
                    _ if !is_plain => self.special.extend(marks),
                    Some((number, spot)) => self.plain.add(number as u32, spot, marks),
                    None => self.others.extend(marks),
                }
                Ok(())
            })?;
        }
        // Rows with one identity are merged together.
        identities.sort_unstable();
        self.special.extend(identities.windows(2).filter(|it| it[0] == it[1]).map(|it| it[0]));
        self.plain.sort();
        Ok(())
    }

    fn unmet(&self, other: &Self, attempt: &Attempt<'_>, side: Side) -> BTreeMap<String, Streamed> {
        let held = [&self.special, &other.special, &other.others].into_iter().chain(attempt.held);
        let held = held.flatten().copied();
        let mut is_met = vec![false; self.plain.changes.len()];
        for mark in held.chain(other.plain.marks()).take_while(|_| !self.tables.is_empty()) {
            self.plain.met_by(mark).for_each(|at| is_met[at] = true);
        }
        let mut spots = vec![Vec::new(); self.tables.len()];
        for (&(number, spot), _) in self.plain.changes.iter().zip(is_met).filter(|it| !it.1) {
            spots[number as usize].push(spot);
        }
        let states = [attempt.base, attempt.state(side)].map(|state| state.database.clone());
        let tables = self.tables.iter().zip(spots).filter(|(_, spots)| !spots.is_empty());
        let streamed = tables.map(|(&(name, table), spots)| {
            (name.clone(), Streamed::new(states.clone(), name, &table.layout(), spots))
        });
        streamed.collect()
    }
}

/// Whether the table is new in the source, or has the very same columns in all three states.
fn can_stream(attempt: &Attempt<'_>, side: Side, name: &str, table: &Table) -> bool {
    let [base, source, target] = attempt.definitions(name);
    let is_alike =
        |other: Option<&Table>| other.is_some_and(|it| table.appended_to(it) == Some(&[]));
    table.rowid.is_some()
        && !table.key.is_empty()
        && table.shadow_of.is_none()
        && (side == Side::Source && base.or(target).is_none()
            || [base, source, target].into_iter().all(is_alike))
}

/// Derived data is dropped after the stages, which look at streamed rows for that.
fn bears_on_stages(mark: &Mark) -> bool {
    !matches!(
        mark.relation,
        Relation::Derives | Relation::Outdates | Relation::Governs | Relation::Migrates
    )
}

fn keeps_identity(marker: &Marker<'_>, change: &Pair) -> bool {
    let columns = marker.meaning.columns();
    let mut keys = (change.iter().flatten())
        .map(|row| Some((columns.layout.key_of(&row.cells)?, columns.key(row)?)));
    let first = keys.next().flatten();
    first.is_some() && keys.all(|other| other == first)
}

/// Gives the table's streamed rows the target's addresses. A change of nothing else is none.
pub fn adapt(table: &mut TableMerge<'_>, urls: &Rc<dyn Addresses>) -> Result<()> {
    if let Some(streamed) = table.streamed.source.as_mut().filter(|_| !urls.is_empty()) {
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
    table.streamed.source.take_if(|streamed| streamed.spots.is_empty());
    table.has_work |= table.streamed.source.is_some();
    Ok(())
}

/// Makes the next try hold all that meets any version of the rows that this one found in dispute,
/// since a choice may bring in any of them, or take it away. True if this try may have missed such
/// rows, and so does not count.
pub fn hold_more(
    held: &mut Option<HashSet<Mark>>,
    (attempt, app): (&Attempt<'_>, &dyn Installation),
    tables: &Tables<'_>,
    findings: &Findings,
) -> Result<bool> {
    let has_streamed = || tables.values().any(|it| it.streamed.iter().any(Option::is_some));
    let Some(marks) = held.as_mut().filter(|_| has_streamed()) else { return Ok(false) };
    // SQLite found these, in rows that may not have been held.
    let mut needs_all = findings.conflicts.iter().any(|conflict| {
        use ConflictKind::{ConstraintViolation, ForeignKeyViolation, UniqueCollision};
        matches!(conflict.kind, ConstraintViolation | ForeignKeyViolation | UniqueCollision)
    });
    let (marker_of, mut markers) = (Marker::maker(app, &attempt.source.database)?, BTreeMap::new());
    let disputed = findings.conflicts.iter().flat_map(|conflict| conflict.all_places());
    let count = marks.len();
    for place in disputed.chain(findings.rulings.iter().map(|(place, _)| place)) {
        let (Place::Row(name, key) | Place::Cell(name, key, _)) = place else {
            needs_all |= !matches!(place, Place::Path(_));
            continue;
        };
        let Some((merge, own)) =
            tables.get(name).and_then(|it| it.rows.get(key).map(|own| (it, own)))
        else {
            marks.insert(Mark::row(Relation::Touches, name, key));
            continue;
        };
        let marker = markers.entry(name).or_insert_with(|| marker_of(&merge.table));
        let may_go = matches!(place, Place::Row(..));
        for row in own.rows().cloned().map(Some) {
            marks.extend(marker.marks(&[None, row.clone()]));
            marks.extend(may_go.then(|| marker.marks(&[row, None])).into_iter().flatten());
        }
    }
    let has_grown = marks.len() > count;
    held.take_if(|_| needs_all);
    Ok(has_grown || needs_all)
}
