//! In WordPress's SQL mode, MySQL fills a `NOT NULL` column that has no default with a blank of its
//! type, such as `''` or 0. The SQLite driver does the same, so a merge must too.

use rusqlite::Connection;

use super::Value;
use crate::Result;

/// Where the driver describes each column as MySQL would.
pub const DESCRIBED_COLUMNS: &str = "_wp_sqlite_mysql_information_schema_columns";

/// A table in lower case, its column, and the blank.
pub(super) type Blank = (String, String, Value);

/// `kind` is as in `enum`, and `full_type` as in `enum('a','b')`.
pub fn implicit_default(kind: &str, full_type: &str) -> Option<Value> {
    let text = match kind {
        "bit" | "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "float" | "double"
        | "decimal" => return Some(Value::Integer(0)),
        _ if kind.ends_with("binary") || kind.ends_with("blob") => {
            return Some(Value::Blob([].into()));
        }
        _ if kind == "set" || kind.ends_with("char") || kind.ends_with("text") => "",
        "date" => "0000-00-00",
        "time" => "00:00:00",
        "datetime" | "timestamp" => "0000-00-00 00:00:00",
        "year" => "0000",
        "json" => "null",
        "enum" => {
            let tokens = super::sql::tokenize(full_type);
            let first = tokens.get(2)?.text.strip_prefix('\'')?.strip_suffix('\'')?;
            return Some(Value::text(first.replace("''", "'")));
        }
        _ => return None,
    };
    Some(Value::text(text))
}

/// Empty for a database without the driver's description.
pub(super) fn read(connection: &Connection) -> Result<Vec<Blank>> {
    let select = format!(
        "SELECT lower(TABLE_NAME), COLUMN_NAME, DATA_TYPE, COLUMN_TYPE FROM {DESCRIBED_COLUMNS}
         WHERE IS_NULLABLE = 'NO' AND COLUMN_DEFAULT ISNULL AND EXTRA = ''"
    );
    let Ok(mut statement) = connection.prepare(&select) else { return Ok(Vec::new()) };
    let mut blanks = Vec::new();
    for row in statement.query_map([], |row| <(String, String, String, String)>::try_from(row))? {
        let (table, column, kind, full_type) = row?;
        blanks.extend(implicit_default(&kind, &full_type).map(|it| (table, column, it)));
    }
    Ok(blanks)
}
