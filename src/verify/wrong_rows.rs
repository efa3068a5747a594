//! The rows that a failed reconciliation found wrong.
//!
//! To any later check they look like ordinary edits, so the dirty mark keeps the evidence, and a
//! value counts as damaged for as long as it stays as it was found.

use std::collections::BTreeSet;

use crate::Result;
use crate::plan::{Action, RowChange, Step, TableChange};
use crate::project::{Project, WrongWrite};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::pages::Image;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Object, Table};

/// The step that puts back, in `now`, whatever is still as the wrong write left it.
pub fn wrong_rows(project: &Project, write: &WrongWrite, now: &Database) -> Result<Step> {
    let open = |id| Database::open(Image::load(&project.pages, id)?);
    let (sound, expected, found) = (open(write.before)?, open(write.expected)?, open(write.found)?);
    let mut step = Step::default();
    for (name, table) in &sound.schema.tables {
        let [planned, left, current] = [&expected, &found, now].map(|at| at.schema.table(name));
        if planned != left && current == left && current != Some(table) {
            step.tables.push(TableChange::replace(&sound, table)?);
        } else if current == Some(table) {
            let rows = mend_rows(table, [&sound, &expected, &found, now])?;
            step.tables.extend((!rows.is_empty()).then(|| TableChange::edit(table, rows)));
        }
    }
    for (key, object) in &sound.schema.objects {
        let [planned, left, current] =
            [&expected, &found, now].map(|at| at.schema.objects.get(key));
        let is_replaced = |object: &Object| {
            step.table(&object.table).is_some_and(|change| change.action == Action::Replace)
        };
        if is_replaced(object) || planned != left && current == left && current != Some(object) {
            step.dropped_objects.extend(current.cloned());
            step.created_objects.push(object.clone());
        }
    }
    let [earlier, planned, left, current] =
        [&sound, &expected, &found, now].map(Database::user_version);
    let (earlier, left) = (earlier?, left?);
    step.user_version =
        (planned? != left && current? == left && left != earlier).then_some(earlier);
    Ok(step)
}

fn mend_rows(
    table: &Table,
    [sound, expected, found, now]: [&Database; 4],
) -> Result<Vec<RowChange>> {
    let layout = table.layout();
    let wrong = Differ::new(expected, found).rows(&table.name, &layout)?;
    let place = |row: crate::sqlite::Row| match layout.key_of(&row.cells) {
        Some(key) => (table.key.iter().map(String::as_str).collect::<Vec<_>>(), key),
        None => (layout.names().collect(), row.cells.to_vec()),
    };
    let places: BTreeSet<_> = wrong.removed.into_iter().chain(wrong.added).map(place).collect();
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (columns, values) in places {
        let term = |(at, column): (usize, &&str)| {
            format!("{0} IS ?{1} AND {0} IS ?{1} COLLATE BINARY", quote(column), at + 1)
        };
        let condition = columns.iter().enumerate().map(term).collect::<Vec<_>>().join(" AND ");
        let read = |state| Reader::new(state, &table.name, &layout)?.matching(&condition, &values);
        let current = read(now)?;
        // Where the damage keeps the row from being read, it is taken to be as it is now.
        let left = read(found).unwrap_or_else(|_| current.clone());
        let earlier = read(sound)?;
        let mended = match (&current[..], &left[..], &read(expected)?[..]) {
            _ if current == left => earlier,
            // Going back, or the site, has written other cells of it since.
            ([row], [left], [planned]) => {
                let (mut row, right) = (row.clone(), earlier.first().unwrap_or(planned));
                for (at, cell) in row.cells.iter_mut().enumerate() {
                    if *cell == left.cells[at] && *cell != planned.cells[at] {
                        cell.clone_from(&right.cells[at]);
                    }
                }
                vec![row]
            }
            _ => continue,
        };
        removed.extend(current);
        added.extend(mended);
    }
    Ok(RowDiff::cancelled(removed, added).into())
}
