//! In SQLite every ID has 64 bits. The driver keeps the MySQL type that a plugin asked for.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::driver::{COLUMNS, TYPES};
use crate::sqlite::{Database, Value};

const BITS: [(&str, u32); 4] = [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32)];

/// By table name in lower case: the highest ID that its key is meant to hold, if the type is narrow.
pub fn id_ceilings(database: &Database) -> BTreeMap<String, i64> {
    let selects = [
        format!("SELECT `table`, trim(column_or_index, '`'), mysql_type FROM {TYPES}"),
        format!("SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE FROM {COLUMNS} WHERE EXTRA != ''"),
    ];
    let ceiling = |row: Vec<Value>| {
        let [table, column, declared] = [0, 1, 2].map(|at| row[at].bytes().to_ascii_lowercase());
        let (_, bits) = BITS.iter().find(|(name, _)| declared.starts_with_str(name))?;
        let table = String::from_utf8(table).ok()?;
        let is_key =
            column.eq_ignore_ascii_case(database.schema.table(&table)?.key.first()?.as_bytes());
        is_key.then(|| (table, (1 << (bits - u32::from(!declared.contains_str("unsigned")))) - 1))
    };
    // A site has either driver's table, or both, or neither.
    let rows = selects.iter().flat_map(|select| database.query(select, &[]).unwrap_or_default());
    rows.filter_map(ceiling).collect()
}
