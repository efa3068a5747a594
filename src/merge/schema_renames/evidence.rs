//! Tells a renamed table or column from a dropped one and a new one, by the values that they hold.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::plan::Rename;
use crate::sqlite::sql::{quote, quote_all};
use crate::sqlite::{Column, Database, Table, Value, witness};

const SAMPLE_ROWS: usize = 2_000;

/// Any two columns can agree in a few rows. In this many that lack the commonest value, that is no
/// coincidence.
const TELLING_ROWS: usize = 10;

#[derive(Default)]
pub struct Found {
    pub renames: Vec<Rename>,
    pub doubts: Vec<Doubt>,
}

/// A name that is still there, and may now be another thing's.
pub struct Doubt {
    pub table: String,
    /// Empty if it is about the table.
    pub columns: Vec<String>,
}

impl Doubt {
    pub fn of(rename: &Rename) -> Self {
        let columns = rename.column.iter().flat_map(|old| [old.clone(), rename.to.clone()]);
        Self { table: rename.table.clone(), columns: columns.collect() }
    }
}

impl Found {
    /// Takes the certain ones of `candidates` that compete with no other.
    fn new(candidates: Vec<Candidate>) -> Self {
        let mut found = Self::default();
        for Candidate { rename, is_certain, is_name_taken } in &candidates {
            let is_rival = |other: &&Candidate| {
                let (a, b) = (rename, &other.rename);
                let is_same_scope = a.column.is_none() || a.table == b.table;
                other.is_certain
                    && is_same_scope
                    && (a.to == b.to) != ((&a.table, &a.column) == (&b.table, &b.column))
            };
            if *is_certain && !candidates.iter().any(|other| is_rival(&other)) {
                found.renames.push(rename.clone());
            } else if *is_name_taken {
                found.doubts.push(Doubt::of(rename));
            }
        }
        found
    }
}

struct Candidate {
    rename: Rename,
    is_certain: bool,
    /// The side has something under the old name.
    is_name_taken: bool,
}

fn sample(database: &Database, table: &Table, columns: &[&str]) -> Result<Vec<Vec<Value>>> {
    let (columns, table) = (quote_all(columns), quote(&table.name));
    database.query(&format!("SELECT {columns} FROM {table} NOT INDEXED LIMIT {SAMPLE_ROWS}"), &[])
}

fn names(table: &Table) -> Vec<&str> {
    table.columns.iter().map(|column| column.name.as_str()).collect()
}

/// Whether a value says more than yes or no.
fn is_telling(value: &Value) -> bool {
    const FLAGS: [&str; 13] =
        ["", "0", "1", "0.0", "1.0", "y", "n", "yes", "no", "on", "off", "true", "false"];
    let text = value.bytes().to_ascii_lowercase();
    *value != Value::Null && !FLAGS.iter().any(|flag| flag.as_bytes() == text)
}

pub fn renamed_tables(base: &Database, side: &Database) -> Result<Found> {
    // A rename keeps the root page, so a table that has both its name and its root is itself.
    let displaced = |own: &Database, other: &Database| -> Vec<Table> {
        let has_stayed =
            |it: &Table| other.schema.table(&it.name).is_some_and(|o| o.root == it.root);
        let tables = own.schema.tables.values().filter(|table| table.shadow_of.is_none());
        tables.filter(|table| !has_stayed(table)).cloned().collect()
    };
    let (mut candidates, arrived) = (Vec::new(), displaced(side, base));
    for old in displaced(base, side) {
        let is_heir = |new: &&Table| {
            !new.name.eq_ignore_ascii_case(&old.name) && new.appended_to(&old).is_some()
        };
        let namesake = side.schema.table(&old.name);
        let heirs: Vec<_> = arrived.iter().filter(is_heir).collect();
        if heirs.is_empty() {
            continue;
        }
        let columns = names(&old);
        let rows = sample(base, &old, &columns)?;
        let shared_with = |new: &Table| -> Result<Vec<&Vec<Value>>> {
            if columns.iter().any(|column| new.column(column).is_none()) {
                return Ok(Vec::new());
            }
            let later: HashSet<_> = sample(side, new, &columns)?.into_iter().collect();
            Ok(rows.iter().filter(|row| later.contains(*row)).collect())
        };
        let kept = namesake.map_or(Ok(0), |table| shared_with(table).map(|rows| rows.len()))?;
        for new in heirs.into_iter().filter(|_| 2 * kept <= rows.len()) {
            let shared = shared_with(new)?;
            let is_most = 2 * shared.len() >= rows.len() && shared.len() > kept;
            let is_telling =
                shared.len() >= TELLING_ROWS || shared.iter().copied().flatten().any(is_telling);
            let is_new_or_swapped = base.schema.table(&new.name).is_none_or(|predecessor| {
                namesake.is_some_and(|namesake| namesake.root == predecessor.root)
            });
            if is_most || new.root == old.root && is_new_or_swapped {
                candidates.push(Candidate {
                    rename: Rename { table: old.name.clone(), column: None, to: new.name.clone() },
                    // With another root and a table under the old name, it may be a backup.
                    is_certain: is_most
                        && is_telling
                        && (new.root == old.root || namesake.is_none()),
                    is_name_taken: namesake.is_some(),
                });
            }
        }
    }
    Ok(Found::new(candidates))
}

pub fn renamed_columns(base: &Database, side: &Database) -> Result<Found> {
    let mut candidates = Vec::new();
    for old in base.schema.tables.values() {
        let Some(new) = side.schema.table(&old.name) else { continue };
        let kept = old.columns.iter().zip(&*new.columns);
        let kept = kept.take_while(|(was, is)| was.name.eq_ignore_ascii_case(&is.name)).count();
        if kept == old.columns.len() {
            continue;
        }
        let is_one_statement = schema_changes(base, side)? == 1;
        let rows = SharedRows::of((base, old), (side, new))?;
        for (from, was) in old.columns.iter().enumerate().skip(kept) {
            let namesake = new.position(&was.name);
            let as_namesake = namesake.map(|to| rows.compare(from, to)).transpose()?;
            // If it took the name of a dropped neighbour, that one seems to have been kept.
            for (to, is) in new.columns.iter().enumerate().skip(kept.saturating_sub(1)) {
                // A rename leaves a column where it is. A new one further on may be a backup.
                if namesake
                    .is_some_and(|own| own == to || to > from && old.position(&is.name).is_none())
                {
                    continue;
                }
                let agreement = rows.compare(from, to)?;
                let differences = as_namesake.as_ref().map_or(usize::MAX, |it| it.differences);
                let as_itself =
                    old.position(&is.name).map(|own| rows.compare(own, to)).transpose()?;
                let is_best = as_itself.iter().all(|it| agreement.differences < it.differences);
                let is_likely =
                    agreement.is_likely && is_best && agreement.differences < differences;
                let is_swap = namesake.is_some() && old.position(&is.name) == namesake;
                let is_in_place = from == to
                    && new.root == old.root
                    && (is_swap || is_one_statement || precedes_old_column(old, new, to));
                let is_certain = is_likely && (agreement.is_varied || is_in_place);
                let was_freed = namesake.is_none_or(|own| {
                    own >= old.columns.len() || old.position(&is.name) == Some(own)
                });
                let fits = has_same_type(was, is) && agreement.differences <= differences;
                let took_a_name = namesake.is_none() && as_itself.is_some() && is_best;
                if is_likely || fits && was_freed && (to == from || took_a_name) {
                    let column = Some(was.name.clone());
                    candidates.push(Candidate {
                        rename: Rename { table: old.name.clone(), column, to: is.name.clone() },
                        is_certain,
                        is_name_taken: namesake.is_some() || took_a_name,
                    });
                }
            }
        }
    }
    Ok(Found::new(candidates))
}

/// SQLite counts the statements that change a schema. To drop one column and add another takes two.
fn schema_changes(base: &Database, side: &Database) -> Result<i64> {
    let count = |database: &Database| -> Result<i64> {
        let all: i64 =
            database.connection.pragma_query_value(None, "schema_version", |it| it.get(0))?;
        Ok(all - i64::from(database.connection.table_exists(None, witness::TABLE)?))
    };
    Ok(count(side)? - count(base)?)
}

/// SQLite adds a column at the end, so one that stands before an old one was not added.
fn precedes_old_column(old: &Table, new: &Table, at: usize) -> bool {
    let mut later = old.columns.iter().zip(&*new.columns).skip(at + 1);
    old.position(&new.columns[at].name).is_none()
        && later.any(|(was, is)| was.definition == is.definition)
}

fn has_same_type(a: &Column, b: &Column) -> bool {
    let [a, b] =
        [a, b].map(|it| it.definition.structure.strip_prefix(&it.name.to_ascii_lowercase()));
    a == b
}

/// The sampled rows of a table that are in both its versions, as they were and as they are.
struct SharedRows<'t> {
    new: &'t Table,
    pairs: Vec<[Vec<Value>; 2]>,
}

struct Agreement {
    differences: usize,
    /// The values speak for a rename.
    is_likely: bool,
    /// They are too many, and too varied, to agree by chance.
    is_varied: bool,
}

impl<'t> SharedRows<'t> {
    /// Rows are paired by key, whatever that is called now, and without one by position.
    fn of(old: (&Database, &Table), new: (&Database, &'t Table)) -> Result<Self> {
        let keyed = |(database, table): (&Database, &Table)| -> Result<Vec<_>> {
            let key: Vec<_> = table.key.iter().filter_map(|name| table.position(name)).collect();
            let with_key = |(row, position): (Vec<Value>, i64)| match &key[..] {
                [] => (vec![Value::Integer(position)], row),
                key => (key.iter().map(|&at| row[at].clone()).collect(), row),
            };
            Ok(sample(database, table, &names(table))?.into_iter().zip(0..).map(with_key).collect())
        };
        let mut later: HashMap<_, _> = keyed(new)?.into_iter().collect();
        let pairs =
            keyed(old)?.into_iter().filter_map(|(key, was)| Some([was, later.remove(&key)?]));
        Ok(Self { new: new.1, pairs: pairs.collect() })
    }

    /// How well the old column at `from` matches the new one at `to`.
    fn compare(&self, from: usize, to: usize) -> Result<Agreement> {
        let layout = self.new.layout();
        let position = layout.position(&self.new.columns[to].name);
        let default = position.map(|at| layout.defaults().map(|all| &all[at])).transpose()?;
        let equal =
            self.pairs.iter().filter(|[was, is]| was[from] == is[to]).map(|[was, _]| &was[from]);
        // A column that is still all defaults looks like any new one.
        let (unset, set): (Vec<_>, Vec<_>) = equal.partition(|value| Some(*value) == default);
        let differences = self.pairs.len() - set.len() - unset.len();
        let telling = set.iter().filter(|value| is_telling(value)).collect::<HashSet<_>>().len();
        let mut counts = HashMap::<_, usize>::new();
        set.iter().chain(&unset).for_each(|value| *counts.entry(value).or_default() += 1);
        let commonest = counts.into_values().max().unwrap_or(0);
        let is_varied = set.len() + unset.len() - commonest >= TELLING_ROWS;
        let is_likely = telling >= (3 * differences).max(1) || differences == 0 && is_varied;
        Ok(Agreement { differences, is_likely, is_varied })
    }
}
