//! Proves that a table's indexes changed exactly as its rows did.

use std::collections::HashMap;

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

pub struct IndexChanges<'a> {
    differ: &'a Differ<'a>,
    seed: u64,
    /// By name, for each index that both states have: the entries that its pages lost and gained.
    sums: HashMap<&'a str, Result<[Sum; 2]>>,
}

impl<'a> IndexChanges<'a> {
    /// Reads the changed pages of all tables and indexes, on every core.
    pub fn read(differ: &'a Differ<'a>) -> Result<Self> {
        let (seed, old, new) = (crate::random_id()?, &differ.old.schema, &differ.new.schema);
        let indexes = new.roots().iter().filter(|(name, _)| new.table(name).is_none());
        let jobs: Vec<_> = indexes
            .filter_map(|(name, &root)| {
                Some((name.as_str(), differ.pages.as_ref()?, [*old.roots().get(name)?, root]))
            })
            .collect();
        let jobs = jobs.into_par_iter().with_max_len(1);
        let sum = |(name, pages, roots)| (name, sum_changes(pages, roots, seed));
        Ok(Self { differ, seed, sums: differ.read_ahead(|| jobs.map(sum).collect()) })
    }

    pub fn check(&self, table: &Table) -> Result<()> {
        let differ = self.differ;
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
                changed.push(index);
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let Some(rowid) = &new.rowid else { return check_whole(differ.new, table) };
        let rows = pages.changed_rows([old, new])?;
        if is_much_of(differ.new.image.leaf_count(new.root)?, rows.len()) {
            return check_whole(differ.new, table);
        }
        changed.iter().try_for_each(|index| self.check_entries(&new.name, rowid, index, &rows))
    }

    /// What the index's pages lost and gained must be what `rows` imply.
    fn check_entries(
        &self,
        table: &str,
        rowid: &str,
        index: &Index,
        rows: &[ChangedRow],
    ) -> Result<()> {
        let databases = [self.differ.old, self.differ.new];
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

        let mut sums = self.sums.get(index.name.as_str()).ok_or_else(disagrees)?.clone()?;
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
                sum.add(entry.iter().map(|value| hash(ValueRef::from(value), self.seed)));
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

/// Whether reading the whole table is quicker than a search for each changed row.
fn is_much_of(leaves: usize, changed: usize) -> bool {
    /// Reading a leaf's rows and their entries in order costs about as much as this many searches.
    const LEAF_COST: usize = 4;
    changed > (leaves * LEAF_COST).max(1000)
}

/// For a tree with nothing to be compared to, or with little in common with it.
pub fn check_whole(database: &Database, table: &Table) -> Result<()> {
    match super::agreement::problems(database, table)?.first() {
        Some(problem) => Err(mismatch(format!("{}: {problem}", table.name))),
        None => Ok(()),
    }
}
