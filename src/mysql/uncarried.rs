//! Changes of schema on a branch that no merge can carry. A plugin that made one has recorded its
//! new version, and would never make it on the live site. So they are noted, and stop the merge.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::cells::inexact;
use super::definition::Definitions;
use super::session::{Session, quote};
use crate::sqlite::Database;
use crate::{Code, Error, Result};

/// A branch's SQLite driver notes in this table the DDL that it failed or ignored.
pub const NOTES: &str = "_forkpress_failed_ddl";

/// Each is a kind of thing, its name, its view, and the view's column for the database.
const OBJECTS: [[&str; 4]; 4] = [
    ["TRIGGER", "TRIGGER_NAME", "triggers", "TRIGGER_SCHEMA"],
    ["VIEW", "TABLE_NAME", "views", "TABLE_SCHEMA"],
    ["ROUTINE", "ROUTINE_NAME", "routines", "ROUTINE_SCHEMA"],
    ["EVENT", "EVENT_NAME", "events", "EVENT_SCHEMA"],
];

/// What the database has, and its mirror lacks.
pub fn find(session: &Session, tables: &Definitions) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let mut add = |kind: &str, name: &str, view: &str, schema: &str, condition: &str| {
        let select = format!(
            "SELECT {name} FROM information_schema.{view} WHERE {schema} = DATABASE() {condition}"
        );
        found.extend(session.query(&select, &[])?.concat().iter().map(|it| format!("{kind} {it}")));
        Ok::<_, Error>(())
    };
    OBJECTS.iter().try_for_each(|[kind, name, view, schema]| add(kind, name, view, schema, ""))?;
    let index = "CONCAT(INDEX_NAME, ' ON ', TABLE_NAME)";
    add("INDEX", index, "statistics", "TABLE_SCHEMA", "AND COLUMN_NAME IS NULL")?;
    // MariaDB gives every JSON column such a check.
    let (check, not_json) =
        ("CONCAT(CONSTRAINT_NAME, ' ', CHECK_CLAUSE)", "AND CHECK_CLAUSE NOT LIKE 'json_valid(%'");
    add("CHECK", check, "check_constraints", "CONSTRAINT_SCHEMA", not_json)?;
    for table in tables.values() {
        let columns = table.columns.iter().filter(|it| it.has_expression);
        found.extend(columns.map(|it| format!("the expression of {}.{}", table.name, it.name)));
        for column in table.columns.iter().filter(|it| it.kind == "decimal") {
            let Some(is_inexact) = inexact(column, session) else { continue };
            let select = format!("SELECT 1 FROM {} WHERE {is_inexact} LIMIT 1", quote(&table.name));
            let what = format!("a number in {}.{} of over 15 digits", table.name, column.name);
            found.extend(session.number(&select, &[])?.map(|_| what));
        }
        found.extend(table.is_partitioned.then(|| format!("the partitions of {}", table.name)));
    }
    Ok(found)
}

/// The note is in the mirror, so it goes wherever the plugin's new version does.
pub fn note(mirror: &Connection, what: &str) -> Result<()> {
    let create =
        format!("CREATE TABLE IF NOT EXISTS {NOTES} (statement TEXT PRIMARY KEY, trouble TEXT)");
    mirror.execute(&create, [])?;
    let insert = format!("INSERT OR IGNORE INTO {NOTES} VALUES (?, 'no merge carries that')");
    Ok(mirror.execute(&insert, [what]).map(drop)?)
}

pub fn refuse(state: &Database) -> Result<()> {
    if state.schema.table(NOTES).is_none() {
        return Ok(());
    }
    let rows = state.query(&format!("SELECT statement, trouble FROM {NOTES}"), &[])?;
    let listed =
        Vec::from_iter(rows.iter().take(3).map(|row| format!("`{}` ({})", row[0], row[1])));
    let message = format!(
        "the merge would lack these changes from the branch, and so could leave a plugin half upgraded: {}",
        crate::wording::some_of(&listed, "; ", rows.len())
    );
    Err(Error::failed(Code::FailedDdl, message).hint(format!(
        "install or upgrade that plugin on the live site itself; or make those changes there by hand, and merge with `--except table:{NOTES}`"
    )))
}
