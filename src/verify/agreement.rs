//! Proves that a whole table and its indexes agree, by reading each once from end to end.
//!
//! SQLite's own check searches every index for every row. Here the table is read by SQL and each
//! index from its pages, and they agree if their entries have the same sum of hashes and each index
//! is in order. That proof can only acquit: wherever it fails, SQLite gives the verdict.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use rayon::prelude::*;
use rusqlite::types::ValueRef;

use super::sum::{Sum, hash};
use crate::sqlite::pages::{Fields, Image};
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Index, Table, Value};
use crate::{Error, Result};

/// What is wrong between a table and its indexes, in SQLite's words.
pub fn problems(database: &Database, table: &Table) -> Result<Vec<String>> {
    match is_proven(database, table) {
        Ok(true) => Ok(Vec::new()),
        _ => super::verdicts(database, &format!("PRAGMA integrity_check({})", quote(&table.name))),
    }
}

/// The rows whose values an index lacks, as far as the indexes can be read.
pub fn disputed_rows(database: &Database, table: &Table, rowid: &str) -> BTreeSet<i64> {
    let lacking = |Index { name, terms, filter, .. }: &Index| {
        let terms: String = terms.iter().map(|term| format!(", {term} COLLATE BINARY")).collect();
        let entries = format!("SELECT {rowid} AS id{terms} FROM {}", quote(&table.name));
        let select = format!(
            "SELECT id FROM ({entries} NOT INDEXED WHERE {filter} EXCEPT {entries} INDEXED BY {} WHERE {filter})",
            quote(name)
        );
        database.query(&select, &[]).unwrap_or_default().concat()
    };
    let is_in_doubt = !is_proven(database, table).unwrap_or(false);
    let indexes = database.schema.indexes(&database.connection, table).unwrap_or_default();
    indexes
        .iter()
        .filter(|_| is_in_doubt)
        .flat_map(lacking)
        .filter_map(|id| id.as_integer())
        .collect()
}

fn is_proven(database: &Database, table: &Table) -> Result<bool> {
    let Some(rowid) = &table.rowid else { return Ok(false) };
    let indexes = database.schema.indexes(&database.connection, table)?;
    if indexes.is_empty() {
        return Ok(true);
    }
    let trees = indexes.iter().map(|index| IndexTree::read(database, table, index));
    let Some(trees) = trees.collect::<Result<Option<Vec<_>>>>()? else { return Ok(false) };
    let (seed, image, mut stored) = (crate::random_id()?, &*database.image, Ok(Vec::new()));
    let implied = rayon::in_place_scope(|scope| {
        scope.spawn(|_| stored = trees.par_iter().map(|tree| tree.sum(image, seed)).collect());
        implied_sums(database, table, rowid, &indexes, seed)
    });
    Ok(implied? == stored?)
}

/// For each index, the sum of the entries that the table's rows call for.
fn implied_sums(
    database: &Database,
    table: &Table,
    rowid: &str,
    indexes: &[Index],
    seed: u64,
) -> Result<Vec<Sum>> {
    let mut selected = vec![rowid.to_owned()];
    let mut position = |term: String| {
        selected.iter().position(|known| *known == term).unwrap_or_else(|| {
            selected.push(term);
            selected.len() - 1
        })
    };
    let mut recipes = Vec::new();
    for Index { terms, filter, .. } in indexes {
        let columns: Vec<_> = terms.iter().cloned().map(&mut position).chain([0]).collect();
        let covers = (filter != "1").then(|| position(format!("iif(({filter}), 1, NULL)")));
        recipes.push((columns, covers));
    }
    let select = format!("SELECT {} FROM {} NOT INDEXED", selected.join(", "), quote(&table.name));
    let mut statement = database.connection.prepare(&select)?;
    let (mut rows, null) = (statement.raw_query(), hash(ValueRef::Null, seed));
    let (mut sums, mut hashes) = (vec![Sum::default(); indexes.len()], vec![0; selected.len()]);
    while let Some(row) = rows.next()? {
        for (column, slot) in hashes.iter_mut().enumerate() {
            *slot = hash(row.get_ref(column)?, seed);
        }
        for ((columns, covers), sum) in recipes.iter().zip(&mut sums) {
            if covers.is_none_or(|column| hashes[column] != null) {
                sum.add(columns.iter().map(|&column| hashes[column]));
            }
        }
    }
    Ok(sums)
}

#[derive(Clone, Copy)]
enum Collation {
    Binary,
    NoCase,
}

struct IndexTree {
    root: u32,
    is_unique: bool,
    /// For each field of an entry, the rowid last: how it is compared, and whether it descends.
    order: Vec<(Collation, bool)>,
}

impl IndexTree {
    /// `None` if its order is not one that is known here.
    fn read(database: &Database, table: &Table, index: &Index) -> Result<Option<Self>> {
        let names = [Value::text(&index.name), Value::text(&table.name)];
        let unique = r#"SELECT "unique" FROM pragma_index_list(?2) WHERE name = ?1"#;
        let is_unique = database.value(unique, &names)? == Some(Value::Integer(1));
        let fields = r#"SELECT upper(coll), "desc" FROM pragma_index_xinfo(?) ORDER BY seqno"#;
        let field = |row: Vec<Value>| match row[0].as_text()? {
            b"BINARY" => Some((Collation::Binary, row[1] == Value::Integer(1))),
            b"NOCASE" => Some((Collation::NoCase, row[1] == Value::Integer(1))),
            _ => None,
        };
        let order: Option<_> =
            database.query(fields, &names[..1])?.into_iter().map(field).collect();
        let root = database.schema.roots().get(&index.name);
        Ok(root.zip(order).map(|(&root, order)| Self { root, is_unique, order }))
    }

    fn sum(&self, image: &Image, seed: u64) -> Result<Sum> {
        let (mut sum, mut previous) = (Sum::default(), Vec::new());
        image.each_entry(self.root, &mut |entry| {
            let mut fields = Fields::of(entry);
            sum.add(fields.by_ref().map(|value| hash(value, seed)));
            if !fields.is_whole() || sum.count > 1 && !self.may_follow(&previous, entry) {
                return Err(Error::corrupt_database("an index is out of order"));
            }
            entry.clone_into(&mut previous);
            Ok(())
        })?;
        Ok(sum)
    }

    fn may_follow(&self, previous: &[u8], entry: &[u8]) -> bool {
        let mut may_repeat = !self.is_unique;
        let pairs = Fields::of(previous).zip(Fields::of(entry));
        for (at, ((a, b), &(collation, descends))) in pairs.zip(&self.order).enumerate() {
            match compare(a, b, collation) {
                Some(Ordering::Equal) => may_repeat |= a == ValueRef::Null,
                Some(order) => {
                    return order.is_lt() != descends && (may_repeat || at + 1 < self.order.len());
                }
                None => break,
            }
        }
        false
    }
}

/// SQLite's order. `None` in the corners where that is subtle.
fn compare(a: ValueRef<'_>, b: ValueRef<'_>, collation: Collation) -> Option<Ordering> {
    use ValueRef::{Blob, Integer, Null, Real, Text};
    let exactly = |number: i64| (number.unsigned_abs() < 1 << 53).then_some(number as f64);
    let class = |value| match value {
        Null => 0,
        Integer(_) | Real(_) => 1,
        Text(_) => 2,
        Blob(_) => 3,
    };
    match (a, b, collation) {
        (Integer(a), Integer(b), _) => Some(a.cmp(&b)),
        (Real(a), Real(b), _) => a.partial_cmp(&b),
        (Integer(a), Real(b), _) => exactly(a)?.partial_cmp(&b),
        (Real(a), Integer(b), _) => a.partial_cmp(&exactly(b)?),
        (Text(a), Text(b), Collation::NoCase) if a != b => {
            let mut pairs =
                a.iter().zip(b).map(|(a, b)| (a.to_ascii_lowercase(), b.to_ascii_lowercase()));
            match pairs.find(|(a, b)| a != b || *a == 0) {
                Some((0, 0)) => None,
                Some((a, b)) => Some(a.cmp(&b)),
                None => Some(a.len().cmp(&b.len())),
            }
        }
        (Text(a), Text(b), _) | (Blob(a), Blob(b), _) => Some(a.cmp(b)),
        _ => Some(class(a).cmp(&class(b))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::fixture::Site;

    const SCHEMA: &str = "
        PRAGMA page_size = 512;
        CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE UNIQUE, mixed, price REAL);
        CREATE INDEX with_id ON t (price DESC, id);
        CREATE INDEX partial ON t (mixed, upper(name)) WHERE id % 3;
        INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
        SELECT i, iif(i % 9, char(65 + i % 2 * 32 + i % 26) || i || printf('%.*c', i % 50 * 4, 'x'), NULL),
            CASE i % 5 WHEN 0 THEN i WHEN 1 THEN i / 4.0 WHEN 2 THEN 'k' || i WHEN 3 THEN zeroblob(i % 7) END,
            i % 11 / 2.0 FROM n;";

    #[test]
    fn the_proof_holds_for_a_sound_table_and_for_none_that_sqlite_condemns() {
        let site = Site::new(SCHEMA);
        let sound = site.snapshot().unwrap();
        assert!(is_proven(&sound, &sound.schema.tables["t"]).unwrap());

        let (bytes, mut random) = (std::fs::read(&site.path).unwrap(), fastrand::Rng::with_seed(4));
        let mut beyond_quick_check = 0;
        for _ in 0..400 {
            let mut damaged = bytes.clone();
            damaged[random.usize(1024..bytes.len())] ^= 1 << random.u8(..8);
            crate::durable::write_unsynced(&site.path, &damaged).unwrap();
            let database = site.snapshot().unwrap();
            let passes = |check| crate::verify::verdicts(&database, check).unwrap().is_empty();
            if passes("PRAGMA quick_check") && !passes("PRAGMA integrity_check") {
                assert!(!is_proven(&database, &database.schema.tables["t"]).unwrap_or(false));
                beyond_quick_check += 1;
            }
        }
        assert!(beyond_quick_check > 100, "{beyond_quick_check}");
    }
}
