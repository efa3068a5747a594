//! One row in a site's database that names the last operation committed to it.
//!
//! It is written in the operation's own transaction, so after any crash it tells whether that
//! transaction committed. No diff or plan sees its table.

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::Result;

pub const TABLE: &str = "_forkpress_witness";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    pub run: i64,
    /// Random, since a site copied from another project brings that project's run ids.
    pub token: i64,
}

pub fn read(connection: &Connection) -> Result<Option<Witness>> {
    if !connection.table_exists(None, TABLE)? {
        return Ok(None);
    }
    let witness = |row: &rusqlite::Row<'_>| Ok(Witness { run: row.get(0)?, token: row.get(1)? });
    Ok(connection.query_row(&format!("SELECT run, token FROM {TABLE}"), [], witness).optional()?)
}

/// `None` leaves no table, as in a database that no operation has written. Either way it writes a
/// page, which is what clears a dead writer's frames out of the wal-index.
pub fn write(connection: &Connection, witness: Option<Witness>) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (run INTEGER NOT NULL, token INTEGER NOT NULL);
         DELETE FROM {TABLE};"
    ))?;
    let Some(Witness { run, token }) = witness else {
        return Ok(connection.execute_batch(&format!("DROP TABLE {TABLE}"))?);
    };
    connection.execute(&format!("INSERT INTO {TABLE} VALUES (?, ?)"), [run, token])?;
    Ok(())
}
