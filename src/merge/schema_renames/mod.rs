//! Follows renamed tables and columns. A rename that is certain is also made in the base and on
//! the other side, so that their rows line up.
//!
//! Any other is a drop and an addition, which conflicts with what the other side wrote there. Only
//! if the old name is in use again does that not show, so such a table is marked as disputed.

mod evidence;

use std::collections::HashSet;

use super::{State, scratch};
use crate::Result;
use crate::plan::{Decision, Place, Rename, Side, Step};
use crate::sqlite::diff::Differ;
use crate::sqlite::{Database, Row};
use evidence::{Doubt, Found};

/// Renames the three states alike, and returns the steps that did so in the target.
pub fn align(
    [base, source, target]: [&mut State; 3],
    disputed: &mut Vec<Place>,
    decisions: &mut Vec<Decision>,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for find in [evidence::renamed_tables, evidence::renamed_columns] {
        for side in Side::BOTH {
            let renamer = &side.pick(&*source, &*target).database.clone();
            let other = &mut side.pick(&mut *target, &mut *source).database;
            let Found { renames, mut doubts } = find(&base.database, renamer)?;
            let others = match renames.is_empty() {
                true => Vec::new(),
                false => find(&base.database, other)?.renames,
            };
            for group in linked(renames) {
                let has_them_too = group.iter().all(|it| others.contains(it) || is_done(other, it));
                let sequence = in_sequence(&group, [&base.database, renamer, other]);
                let followed =
                    if has_them_too { Some(other.clone()) } else { carry_out(other, &sequence)? };
                let Some(renamed) = followed.zip(carry_out(&base.database, &sequence)?) else {
                    doubts.extend(
                        group.iter().filter(|it| has(renamer, it, old_name(it))).map(Doubt::of),
                    );
                    continue;
                };
                (*other, base.database) = renamed;
                decisions.extend(group.iter().map(|rename| {
                    let why = format!("it is now {}", rename.to);
                    Decision::new("followed-rename", rename.subject(), why)
                }));
                if side == Side::Source && !has_them_too {
                    steps.extend(sequence);
                }
            }
            for doubt in doubts {
                if is_written(&base.database, other, &doubt)? {
                    disputed.push(Place::Table(doubt.table.to_ascii_lowercase()));
                }
            }
        }
    }
    Ok(steps)
}

fn old_name(rename: &Rename) -> &str {
    rename.column.as_ref().unwrap_or(&rename.table)
}

/// Whether a database has a table, or for a column's rename a column, called `name`.
fn has(database: &Database, rename: &Rename, name: &str) -> bool {
    match rename.column {
        Some(_) => database.schema.table(&rename.table).is_some_and(|it| it.column(name).is_some()),
        None => database.schema.table(name).is_some(),
    }
}

fn is_done(database: &Database, rename: &Rename) -> bool {
    !has(database, rename, old_name(rename)) && has(database, rename, &rename.to)
}

/// Groups the renames that pass names on to each other, as in a swap. They stand or fall together.
fn linked(mut renames: Vec<Rename>) -> Vec<Vec<Rename>> {
    let leads_to = |a: &Rename, b: &Rename| {
        a.to.eq_ignore_ascii_case(old_name(b)) && (a.column.is_none() || a.table == b.table)
    };
    let mut groups = Vec::new();
    while let Some(first) = renames.pop() {
        let mut group = vec![first];
        while let Some(next) = renames
            .iter()
            .position(|it| group.iter().any(|own| leads_to(own, it) || leads_to(it, own)))
        {
            group.push(renames.remove(next));
        }
        groups.push(group);
    }
    groups
}

/// Whatever holds a new name in the base first steps aside, to `NAME_old`. It goes on from there
/// if it was renamed too. Otherwise it was dropped, and has that name if a conflict keeps it.
fn in_sequence(group: &[Rename], databases @ [base, ..]: [&Database; 3]) -> Vec<Step> {
    let from = |model: &Rename, name: &str, to: String| match model.column {
        Some(_) => Rename { column: Some(name.into()), to, ..model.clone() },
        None => Rename { table: name.into(), column: None, to },
    };
    let (mut aside, mut moves) = (Vec::new(), group.to_vec());
    for rename in group.iter().filter(|it| has(base, it, &it.to)) {
        let mut spare = format!("{}_old", rename.to);
        while databases.iter().any(|database| has(database, rename, &spare)) {
            spare += "_old";
        }
        if let Some(next) =
            moves.iter_mut().find(|it| old_name(it).eq_ignore_ascii_case(&rename.to))
        {
            *next = from(rename, &spare, next.to.clone());
        }
        aside.push(from(rename, &rename.to, spare));
    }
    let step = |rename| Step { renames: vec![rename], ..Step::default() };
    aside.into_iter().chain(moves).map(step).collect()
}

/// `None` if SQLite refuses, as when the other side has dropped the thing or taken its new name.
fn carry_out(database: &Database, steps: &[Step]) -> Result<Option<Database>> {
    let mut database = database.clone();
    for step in steps {
        let Ok(renamed) = scratch::rehearse(&database, step)? else { return Ok(None) };
        database = renamed;
    }
    Ok(Some(database))
}

/// Whether `side` wrote anything whose place depends on the answer.
fn is_written(base: &Database, side: &Database, doubt: &Doubt) -> Result<bool> {
    let (differ, Some(table)) = (Differ::new(base, side), side.schema.table(&doubt.table)) else {
        return Ok(false);
    };
    let name = doubt.table.to_ascii_lowercase();
    if doubt.columns.is_empty() {
        return differ.table_differs(&name);
    }
    let layout = table.layout();
    let (diff, defaults) = (differ.rows(&name, &layout)?, layout.defaults()?);
    Ok(doubt.columns.iter().filter_map(|column| layout.position(column)).any(|at| {
        let is_set = |row: &&Row| row.cells[at] != defaults[at];
        let [before, after] = [&diff.removed, &diff.added].map(|rows| {
            let cell = |row: &Row| (layout.key_of(&row.cells), row.cells[at].clone());
            rows.iter().filter(is_set).map(cell).collect::<HashSet<_>>()
        });
        before != after
    }))
}
