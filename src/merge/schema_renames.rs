//! Tells a renamed table or column from a dropped one and a new one, by the rows that they hold.
//! The same rename is then made in the base and on the other side, so that their rows line up.

use std::collections::HashSet;

use super::{State, scratch};
use crate::Result;
use crate::plan::{Decision, Rename, Side, Step};
use crate::sqlite::sql::{quote, quote_all};
use crate::sqlite::{Column, Database, Table, Value};

const SAMPLE_ROWS: usize = 200;

/// Renames the three states alike, and returns the steps that did so in the target.
pub fn align(
    [base, source, target]: [&mut State; 3],
    decisions: &mut Vec<Decision>,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for side in Side::BOTH {
        let (renamer, other) = side.pick((&*source, &*target), (&*target, &*source));
        let (renamer, mut other) = (renamer.database.clone(), other.database.clone());
        for find in [renamed_tables, renamed_columns] {
            for rename in find(&base.database, &renamer)? {
                let has_it_too = has(&other, &rename) == [false, true];
                let step = Step { renames: vec![rename.clone()], ..Step::default() };
                let followed = match has(&other, &rename) {
                    [true, false] => scratch::rehearse(&other, &step)?.ok(),
                    _ => has_it_too.then(|| other.clone()),
                };
                // Where SQLite refuses, it stays a drop and an addition.
                if let Some((followed, rebased)) =
                    followed.zip(scratch::rehearse(&base.database, &step)?.ok())
                {
                    (other, base.database) = (followed, rebased);
                    decisions.push(Decision::new(
                        "followed-rename",
                        rename.subject(),
                        format!("it is now {}", rename.to),
                    ));
                    steps.extend((side == Side::Source && !has_it_too).then_some(step));
                }
            }
        }
        side.pick(&mut *target, &mut *source).database = other;
    }
    Ok(steps)
}

/// Whether a database has the old name, and the new.
fn has(database: &Database, rename: &Rename) -> [bool; 2] {
    let table = database.schema.table(&rename.table);
    match &rename.column {
        Some(column) => {
            [column, &rename.to].map(|name| table.is_some_and(|table| table.column(name).is_some()))
        }
        None => [table.is_some(), database.schema.table(&rename.to).is_some()],
    }
}

/// The sampled rows that both have, if they are most of the old ones.
fn shared_rows(
    old: (&Database, &Table, &[&str]),
    new: (&Database, &Table, &[&str]),
) -> Result<Vec<Vec<Value>>> {
    let sample = |(database, table, columns): (&Database, &Table, &[&str])| {
        database.query(
            &format!(
                "SELECT {} FROM {} NOT INDEXED LIMIT {SAMPLE_ROWS}",
                quote_all(columns),
                quote(&table.name)
            ),
            &[],
        )
    };
    let (mut rows, later) = (sample(old)?, sample(new)?.into_iter().collect::<HashSet<_>>());
    let sampled = rows.len();
    rows.retain(|row| later.contains(row));
    Ok(if 2 * rows.len() >= sampled { rows } else { Vec::new() })
}

fn renamed_tables(base: &Database, side: &Database) -> Result<Vec<Rename>> {
    let only_in = |own: &Database, other: &Database| -> Vec<Table> {
        let tables = own.schema.tables.values().filter(|table| table.shadow_of.is_none());
        tables.filter(|table| other.schema.table(&table.name).is_none()).cloned().collect()
    };
    let (mut renames, added) = (Vec::<Rename>::new(), only_in(side, base));
    for old in only_in(base, side) {
        let columns: Vec<_> = old.columns.iter().map(|column| column.name.as_str()).collect();
        let mut heirs = Vec::new();
        for new in added.iter().filter(|new| new.appended_to(&old).is_some()) {
            if !shared_rows((base, &old, &columns), (side, new, &columns))?.is_empty() {
                heirs.push(&new.name);
            }
        }
        if let [to] = heirs[..]
            && renames.iter().all(|earlier| earlier.to != *to)
        {
            renames.push(Rename { table: old.name.clone(), column: None, to: to.clone() });
        }
    }
    Ok(renames)
}

fn renamed_columns(base: &Database, side: &Database) -> Result<Vec<Rename>> {
    let mut renames = Vec::new();
    for (old, new) in
        base.schema.tables.values().filter_map(|old| Some((old, side.schema.table(&old.name)?)))
    {
        let is_replaced = |(was, is): &(&Column, &Column)| {
            new.column(&was.name).is_none() && old.column(&is.name).is_none()
        };
        for (was, is) in old.columns.iter().zip(&*new.columns).filter(is_replaced) {
            let key = old.key.iter().map(String::as_str).filter(|name| new.column(name).is_some());
            let [before, after] = [was, is].map(|column| {
                [column.name.as_str()].into_iter().chain(key.clone()).collect::<Vec<_>>()
            });
            // A column that is still all defaults looks like any new one.
            let layout = new.layout();
            let default = layout
                .position(&is.name)
                .map(|at| layout.defaults().map(|defaults| &defaults[at]))
                .transpose()?;
            if shared_rows((base, old, &before), (side, new, &after))?
                .iter()
                .any(|row| Some(&row[0]) != default)
            {
                renames.push(Rename {
                    table: old.name.clone(),
                    column: Some(was.name.clone()),
                    to: is.name.clone(),
                });
            }
        }
    }
    Ok(renames)
}
