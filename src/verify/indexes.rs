//! Proves that a table's indexes changed exactly as its rows did.

use rayon::prelude::*;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::mismatch;
use super::sum::{Sum, hash};
use crate::sqlite::diff::Differ;
use crate::sqlite::pages::{ChangedRow, Comparison, Fields};
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Index, Table, Value};
use crate::{Error, Result};

pub fn check(differ: &Differ<'_>, table: &Table) -> Result<()> {
    let Some((pages, old, new)) = differ.comparable(&table.name) else {
        return check_whole(differ.new, table);
    };
    let (old_roots, new_roots) = (differ.old.schema.roots(), differ.new.schema.roots());
    let rows_are_same = pages.is_same_tree(old.root, new.root)?;
    let earlier = differ.old.schema.indexes(&differ.old.connection, old)?;
    let mut changed = Vec::new();
    for index in differ.new.schema.indexes(&differ.new.connection, new)? {
        // The key of a table without rowids is the table itself, and has no tree of its own.
        let Some(&new_root) = new_roots.get(&index.name) else { continue };
        let Some(&old_root) = old_roots.get(&index.name).filter(|_| earlier.contains(&index))
        else {
            return check_whole(differ.new, table);
        };
        if !rows_are_same || !pages.is_same_tree(old_root, new_root)? {
            changed.push((index, [old_root, new_root]));
        }
    }
    if changed.is_empty() {
        return Ok(());
    }
    let Some(rowid) = &new.rowid else { return check_whole(differ.new, table) };
    let seed = crate::random_id()?;
    let sums = changed.par_iter().map(|(_, roots)| sum_changes(pages, *roots, seed));
    let (rows, sums) =
        rayon::join(|| pages.changed_rows([old, new]), || sums.collect::<Result<Vec<_>>>());
    let rows = rows?;
    // A row that was not kept in memory is searched for again, for each index.
    let unread =
        rows.iter().flat_map(|row| row.states.iter().flatten()).filter(|it| it.cells.is_none());
    let searches = rows.len() + unread.count() * changed.len();
    if is_much_of(differ.new.image.leaf_count(new.root)?, searches) {
        return check_whole(differ.new, table);
    }
    let changes = Changes { differ, table: &new.name, rowid, rows: &rows, seed };
    changed.iter().zip(sums?).try_for_each(|((index, _), sums)| changes.explain(index, sums))
}

/// A table's changed rows.
struct Changes<'a> {
    differ: &'a Differ<'a>,
    table: &'a str,
    rowid: &'a str,
    rows: &'a [ChangedRow],
    seed: u64,
}

impl Changes<'_> {
    /// Fails unless the rows account for `sums`, the entries that the index's pages lost and gained.
    fn explain(&self, index: &Index, mut sums: [Sum; 2]) -> Result<()> {
        let &Self { differ, table, rowid, rows, seed } = self;
        let databases = [differ.old, differ.new];
        let disagrees = || mismatch(format!("index {} disagrees with table {table}", index.name));
        let (name, terms, filter) = (quote(table), index.terms.join(", "), &index.filter);
        let select = format!(
            "SELECT {terms}, {rowid} FROM {name} NOT INDEXED WHERE {rowid} = ? AND ({filter})"
        );
        let matches: String = index.terms.iter().map(|term| format!("{term} IS ? AND ")).collect();
        let find = format!(
            "SELECT 1 FROM {name} INDEXED BY {} WHERE {matches} {rowid} = ? AND ({filter})",
            quote(&index.name)
        );

        for row in rows {
            let entry = |side: usize| -> Result<Option<Vec<Value>>> {
                let Some(stored) = &row.states[side] else { return Ok(None) };
                let id = Value::Integer(row.rowid);
                Ok(match index.columns.as_ref().zip(stored.cells.as_ref()) {
                    Some((columns, values)) => {
                        Some(columns.iter().map(|&at| values[at].clone()).chain([id]).collect())
                    }
                    None => databases[side].query(&select, &[id])?.pop(),
                })
            };
            let (before, after) = (entry(0)?, entry(1)?);
            if before == after {
                continue;
            }
            // A right entry in the wrong place would pass the count, but not a search.
            if let Some(after) = &after
                && !databases[1]
                    .connection
                    .prepare_cached(&find)?
                    .exists(params_from_iter(after))?
            {
                return Err(disagrees());
            }
            // Undoing the row's change must leave the index as it was.
            for (sum, entry) in sums.iter_mut().zip([after, before]) {
                let Some(entry) = entry else { continue };
                sum.add(entry.iter().map(|value| hash(ValueRef::from(value), seed)));
            }
        }
        if sums[0] == sums[1] { Ok(()) } else { Err(disagrees()) }
    }
}

fn sum_changes(pages: &Comparison<'_>, roots: [u32; 2], seed: u64) -> Result<[Sum; 2]> {
    let mut sums = [Sum::default(); 2];
    if !pages.is_same_tree(roots[0], roots[1])? {
        pages.changed_entries(roots, |side, entry| {
            let mut fields = Fields::of(entry);
            sums[side].add(fields.by_ref().map(|value| hash(value, seed)));
            let malformed = || Error::corrupt_database("an index entry is malformed");
            fields.is_whole().then_some(()).ok_or_else(malformed)
        })?;
    }
    Ok(sums)
}

/// Whether reading the whole table is quicker than this many searches.
fn is_much_of(leaves: usize, searches: usize) -> bool {
    /// Reading a leaf's rows and their entries in order costs about as much as this many searches.
    const LEAF_COST: usize = 4;
    searches > (leaves * LEAF_COST).max(1000)
}

/// For a tree with nothing to be compared to, or with little in common with it.
pub fn check_whole(database: &Database, table: &Table) -> Result<()> {
    match super::agreement::problems(database, table)?.first() {
        Some(problem) => Err(mismatch(format!("{}: {problem}", table.name))),
        None => Ok(()),
    }
}
