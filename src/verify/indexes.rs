//! Proves that a table's indexes changed exactly as its rows did.

use std::collections::HashMap;

use super::mismatch;
use crate::Result;
use crate::sqlite::diff::Differ;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Index, Table, Value};

pub fn check(differ: &Differ<'_>, table: &Table) -> Result<()> {
    let Some((pages, old, new)) = differ.comparable(&table.name) else {
        return check_whole(differ.new, table);
    };
    let (old_roots, new_roots) = (differ.old.schema.roots(), differ.new.schema.roots());
    let rows_are_same = pages.is_same_tree(old.root, new.root)?;
    let earlier = differ.old.schema.indexes(&differ.old.connection, old)?;
    let mut changed_rows = None;
    for index in differ.new.schema.indexes(&differ.new.connection, new)? {
        // The key of a table without rowids is the table itself, and has no tree of its own.
        let Some(&new_root) = new_roots.get(&index.name) else { continue };
        let Some(&old_root) = old_roots.get(&index.name).filter(|_| earlier.contains(&index))
        else {
            return check_whole(differ.new, table);
        };
        if rows_are_same && pages.is_same_tree(old_root, new_root)? {
            continue;
        }
        let Some(rowid) = &new.rowid else { return check_whole(differ.new, table) };
        let rows = match &mut changed_rows {
            Some(rows) => rows,
            empty => empty.insert(pages.changed_rows(old.root, new.root)?),
        };
        if is_much_of(differ.new, table, rows.len())? {
            return check_whole(differ.new, table);
        }
        let entries = pages.changed_entries(old_root, new_root)?;
        check_entries(differ, table, rowid, &index, rows, entries)?;
    }
    Ok(())
}

/// `entries` is what the index's pages gained and lost. It must be what `rows` imply.
fn check_entries(
    differ: &Differ<'_>,
    table: &Table,
    rowid: &str,
    index: &Index,
    rows: &[(i64, [bool; 2])],
    entries: Vec<(Vec<Value>, i64)>,
) -> Result<()> {
    let disagrees =
        || mismatch(format!("index {} disagrees with table {}", index.name, table.name));
    let (name, terms, filter) = (quote(&table.name), index.terms.join(", "), &index.filter);
    let select =
        format!("SELECT {terms}, {rowid} FROM {name} NOT INDEXED WHERE {rowid} = ? AND ({filter})");
    let matches: String = index.terms.iter().map(|term| format!("{term} IS ? AND ")).collect();
    let find = format!(
        "SELECT 1 FROM {name} INDEXED BY {} WHERE {matches} {rowid} = ? AND ({filter})",
        quote(&index.name)
    );

    let mut balance = HashMap::<Vec<Value>, i64>::new();
    let mut count = |entry: Vec<Value>, times| {
        *balance.entry(entry.into_iter().map(as_stored).collect()).or_default() += times
    };
    entries.into_iter().for_each(|(entry, times)| count(entry, times));
    for &(rowid, present) in rows {
        let entry = |database: &Database, present: bool| -> Result<_> {
            Ok(if present {
                database.query(&select, &[Value::Integer(rowid)])?.pop()
            } else {
                None
            })
        };
        let (before, after) = (entry(differ.old, present[0])?, entry(differ.new, present[1])?);
        if before == after {
            continue;
        }
        // A right entry in the wrong place would pass the count, but not a search.
        if let Some(after) = &after
            && differ.new.query(&find, after)?.is_empty()
        {
            return Err(disagrees());
        }
        before.into_iter().for_each(|entry| count(entry, 1));
        after.into_iter().for_each(|entry| count(entry, -1));
    }
    if balance.values().all(|times| *times == 0) { Ok(()) } else { Err(disagrees()) }
}

/// SQLite may store a whole number from a `REAL` column as an integer.
fn as_stored(value: Value) -> Value {
    match value {
        Value::Real(bits) if f64::from_bits(bits) as i64 as f64 == f64::from_bits(bits) => {
            Value::Integer(f64::from_bits(bits) as i64)
        }
        value => value,
    }
}

fn is_much_of(database: &Database, table: &Table, changed: usize) -> Result<bool> {
    /// Searching for one row's entries costs about as much as reading this many rows in order.
    const SEARCH_COST: usize = 16;
    const FEW: usize = 1000;
    if changed <= FEW {
        return Ok(false);
    }
    let count = format!("SELECT count(*) < ? FROM {}", quote(&table.name));
    let limit = Value::Integer((changed * SEARCH_COST) as i64);
    Ok(database.value(&count, &[limit])? == Some(Value::Integer(1)))
}

/// For a tree with nothing to be compared to, or with little in common with it.
pub fn check_whole(database: &Database, table: &Table) -> Result<()> {
    match super::agreement::problems(database, table)?.first() {
        Some(problem) => Err(mismatch(format!("{}: {problem}", table.name))),
        None => Ok(()),
    }
}
