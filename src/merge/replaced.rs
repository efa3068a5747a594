//! Finds rows that may have been deleted and replaced between two snapshots.
//!
//! Without `AUTOINCREMENT`, the next insert takes the ID of a table's last row once that is
//! deleted. Nothing records this, so a last row counts as the same one only while something that
//! set it apart is still there.

use super::aliases::has_plain_ids;
use super::application::Setting;
use super::rules::{Role, Rules};
use super::state::{Mode, State};
use crate::Result;
use crate::plan::Place;
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Value};

/// The rows that one side may have replaced, and whose other cells the other side has edited.
pub fn in_doubt(setting: Setting<'_>, states: [&State; 3]) -> Result<Vec<Place>> {
    let ([base, source, target], mut places) = (states.map(|state| &state.database), Vec::new());
    let mut tables = base
        .schema
        .tables
        .iter()
        .filter(|(_, it)| it.reuses_ids() && it.shadow_of.is_none())
        .peekable();
    let Some(app) = tables.peek().map(|_| setting.installation(Mode::Merge, states)) else {
        return Ok(places);
    };
    for (name, table) in tables {
        if [source, target].iter().any(|side| side.schema.table(name) != Some(table)) {
            continue;
        }
        let (rules, key) = (app.rules(table, base), quote(&table.key[0]));
        let [old, theirs, ours] =
            [base, source, target].map(|it| Reader::new(it, name, &rules.layout));
        let (old, theirs, ours) = (old?, theirs?, ours?);
        for (side, own, other) in [(source, &theirs, &ours), (target, &ours, &theirs)] {
            let mut last = side.last_id(table)?;
            while let Some(id) = last.map(Value::Integer).map(|id| [id])
                && let Some(was) =
                    old.matching(&format!("{key} <= ? ORDER BY {key} DESC LIMIT 1"), &id)?.pop()
            {
                let id = rules.identity(&was);
                last = id[0].as_integer().and_then(|id| id.checked_sub(1));
                let read = |reader: &Reader<'_>| {
                    reader.matching(&match_all(&table.key), &id).map(|mut it| it.pop())
                };
                let Some(is) = read(own)? else { continue };
                let edited = read(other)?.filter(|edited| rules.is_edit(&was, edited));
                if is_recognisable(edited.as_ref().map(|_| base), &*rules, &was, &is)? {
                    break;
                }
                // A cell that both changed is a conflict already, or shows by its text that it is the same.
                let overlaps = |edited: &Row| {
                    (0..was.cells.len())
                        .any(|at| ![&is, edited].iter().any(|it| it.cells[at] == was.cells[at]))
                };
                if edited.is_some_and(|it| !overlaps(&it)) && has_plain_ids(base, table, &*rules)? {
                    places.push(Place::Row(name.clone(), id));
                }
            }
        }
    }
    Ok(places)
}

/// Whether the row has lost none of its values, or has kept one that no other row of `base` has.
fn is_recognisable(
    base: Option<&Database>,
    rules: &dyn Rules,
    was: &Row,
    is: &Row,
) -> Result<bool> {
    let (layout, defaults) = (&rules.layout, rules.layout.defaults()?);
    let is_filled = |at: &usize| {
        rules.roles[*at] == Role::Data
            && !layout.key.contains(at)
            && was.cells[*at] != defaults[*at]
    };
    let (kept, lost): (Vec<_>, Vec<_>) =
        (0..defaults.len()).filter(is_filled).partition(|&at| was.cells[at] == is.cells[at]);
    let Some(base) = base.filter(|_| !lost.is_empty() && !kept.is_empty()) else {
        return Ok(lost.is_empty() || !kept.is_empty());
    };
    let columns: Vec<_> = kept.iter().map(|&at| layout.columns[at].name.clone()).collect();
    let select = format!(
        "SELECT 1 FROM {} WHERE {} LIMIT 1 OFFSET 1",
        quote(&rules.name),
        match_all(&columns)
    );
    Ok(base
        .value(&select, &Vec::from_iter(kept.iter().map(|&at| was.cells[at].clone())))?
        .is_none())
}
