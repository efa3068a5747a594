//! Proves that what differs between two states of a whole database is exactly one step of a plan.
//!
//! Every table is compared, written or not. Only pages proven identical go undecoded. Nothing here
//! is shared with the code that writes.

mod agreement;
#[cfg(test)]
pub(crate) mod controls;
#[cfg(test)]
mod fixture;
mod indexes;
mod losses;
mod renames;
mod soundness;
mod sum;
mod verdicts;
mod wrong_rows;

use std::collections::BTreeMap;

pub use agreement::disputed_rows;
pub use losses::{Losses, Naming};
pub use soundness::{Depth, Inspection, blame, examine, still_sound, summary, suspect_pages};
use sum::Balance;
use verdicts::verdicts;
pub use wrong_rows::wrong_rows;

use crate::plan::{Action, Step, TableChange};
use crate::sqlite::diff::{Differ, Reader, RowDiff};
use crate::sqlite::{Database, Row, Table};
use crate::tree::{FileChange, TreeId, Trees};
use crate::{Code, Error, ErrorKind, Result};

pub fn mismatch(detail: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Damaged,
        Code::VerificationFailed,
        format!("verification failed: {detail}"),
    )
    .hint("run `forkpress integrity check --full`")
}

/// Whether an error from reading a site's database means that the database is damaged or gone.
pub fn is_damage(error: &Error) -> bool {
    matches!(error.code, Code::CorruptDatabase | Code::NotADatabase | Code::DatabaseMissing)
        || error.code == Code::Sqlite && error.message.ends_with("unsupported file format")
}

/// Proves that two databases hold the same schema, rows and counters.
pub fn same(expected: &Database, actual: &Database) -> Result<()> {
    reconcile(expected, actual, &Step::default())
}

/// Proves that `after` differs from `before` by exactly `changes`, in any order.
pub fn reconcile_files(
    trees: &Trees,
    [before, after]: [TreeId; 2],
    changes: &[FileChange],
) -> Result<()> {
    let actual = trees.diff(Some(before), Some(after))?;
    let [actual, planned] = [&actual[..], changes].map(|changes| {
        let real = changes.iter().filter(|change| change.before != change.after);
        real.map(|change| (change.path.clone(), change.after.clone())).collect::<BTreeMap<_, _>>()
    });
    first_difference(&actual, &planned)
        .map_or(Ok(()), |path| Err(mismatch(format!("{path} is not as planned"))))
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn reconcile(before: &Database, after: &Database, step: &Step) -> Result<()> {
    reconcile_with(&Differ::new(before, after), step, indexes::check)
}

/// The same proof from every row of both states, read by plain SQL, without the page diff.
pub fn reconcile_by_scan(before: &Database, after: &Database, step: &Step) -> Result<()> {
    let (image, mut problems) = (&after.image, Ok(Vec::new()));
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| problems = soundness::index_problems(image));
        reconcile_with(&Differ::scanning(before, after), step, |_, _| Ok(()))
    })?;
    problems?.first().map_or(Ok(()), |problem| Err(mismatch(problem)))
}

fn reconcile_with(
    differ: &Differ<'_>,
    step: &Step,
    check_indexes: fn(&Differ<'_>, &Table) -> Result<()>,
) -> Result<()> {
    let (before, after) = (differ.old, differ.new);
    let check = || {
        let version = after.user_version()?;
        if version != step.user_version.map_or_else(|| before.user_version(), Ok)? {
            return Err(mismatch(format!("user_version is {version}, which is not as planned")));
        }
        if !step.renames.is_empty() {
            return renames::check(before, after, &step.renames);
        }
        check_schema(before, after, step)?;
        for (name, table) in &after.schema.tables {
            // The diff uses up the changed rows, but a wrong row is the better explanation.
            let indexes = check_indexes(differ, table);
            check_rows(differ, table, step.table(name)).and(indexes)?;
        }
        check_counters(before, after, step)
    };
    check().map_err(|error| {
        if error.code == Code::CorruptDatabase { mismatch(error.message) } else { error }
    })
}

fn first_difference<'a, K: Ord, V: PartialEq>(
    a: &'a BTreeMap<K, V>,
    b: &'a BTreeMap<K, V>,
) -> Option<&'a K> {
    a.keys().chain(b.keys()).find(|key| a.get(key) != b.get(key))
}

fn check_schema(before: &Database, after: &Database, step: &Step) -> Result<()> {
    let mut tables = before.schema.tables.clone();
    for change in &step.tables {
        let name = change.table.name.to_ascii_lowercase();
        match change.action {
            Action::Drop => tables.remove(&name),
            _ => tables.insert(name, change.table.clone()),
        };
    }
    if let Some(name) = first_difference(&tables, &after.schema.tables) {
        return Err(mismatch(format!("table {name} is not defined as planned")));
    }
    let mut objects = before.schema.objects.clone();
    for object in &step.dropped_objects {
        objects.remove(&object.key());
    }
    objects.extend(step.created_objects.iter().map(|object| (object.key(), object.clone())));
    match first_difference(&objects, &after.schema.objects) {
        Some((kind, name)) => {
            Err(mismatch(format!("{} {name} is not defined as planned", kind.keyword())))
        }
        None => Ok(()),
    }
}

fn check_rows(differ: &Differ<'_>, table: &Table, change: Option<&TableChange>) -> Result<()> {
    let layout = change.map_or(table, |change| &change.table).layout();
    // Undoing the plan on top of the actual difference must leave nothing.
    let visit_all = |visit: &mut dyn FnMut(usize, &Row)| {
        let mut visit_pair = |pair: [&Option<Row>; 2]| {
            (0..2).for_each(|side| pair[side].iter().for_each(|row| visit(side, row)));
            Ok(())
        };
        if change.is_some_and(|change| change.action == Action::Replace) {
            let reader = Reader::new(differ.new, &table.name, &layout)?;
            reader.each(|row| visit_pair([&None, &Some(row)]))?;
        } else {
            differ.each(&table.name, &layout, &mut |pair| visit_pair(pair.each_ref()))?;
        }
        change.map_or(Ok(()), |it| it.each_row(|row| visit_pair([&row.after, &row.before])))
    };
    let mut balance = Balance::default();
    visit_all(&mut |side, row| balance.add(differ.new.image.store(), side, row))?;
    if balance.is_even() {
        return Ok(());
    }
    let mut sides = [Vec::new(), Vec::new()];
    visit_all(&mut |side, row| sides[side].push(row.clone()))?;
    let [removed, added] = sides;
    let surplus = RowDiff::cancelled(removed, added);
    let Some(first) = surplus.removed.first().or(surplus.added.first()) else { return Ok(()) };
    let describe = |row: &Row| match layout.key_of(&row.cells) {
        Some(key) => key.iter().map(|value| value.literal()).collect::<Vec<_>>().join(", "),
        None => format!("rowid {}", row.rowid.unwrap_or_default()),
    };
    Err(mismatch(format!(
        "{} lacks {} rows that it should have and has {} that it should not, starting at {}",
        table.name,
        surplus.removed.len(),
        surplus.added.len(),
        describe(first),
    )))
}

fn check_counters(before: &Database, after: &Database, step: &Step) -> Result<()> {
    let earlier = before.counters()?;
    for (table, actual) in after.counters()? {
        let expected = step.counters.get(&table).or(earlier.get(&table)).copied().unwrap_or(0);
        if actual != expected {
            return Err(mismatch(format!("the ID counter of {table} is {actual}, not {expected}")));
        }
    }
    Ok(())
}
