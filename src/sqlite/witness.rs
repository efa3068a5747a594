//! One row in a site's database that names the last operation committed to it.
//!
//! It is written in the operation's own transaction, so after any crash it tells whether that
//! transaction committed. No diff or plan sees its table.

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::Result;

pub const TABLE: &str = "_forkpress_witness";

/// Release 0.1.0 wrote only the run and the token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    pub run: i64,
    /// Random, since a copy of the project, or an older one, gives out the same run ids.
    pub token: i64,
    /// The token before it, if a run that only read the branch gave it this one.
    #[serde(default)]
    pub previous: Option<i64>,
    pub project: Option<String>,
    pub branch: Option<String>,
    /// For the branch's sandbox, as JSON: by table, where its band ends and its spare band starts.
    pub bands: Option<String>,
}

pub fn read(connection: &Connection) -> Result<Option<Witness>> {
    if !connection.table_exists(None, TABLE)? {
        return Ok(None);
    }
    let witness = |row: &rusqlite::Row<'_>| {
        let text = |column| row.get(column).ok().flatten();
        Ok(Witness {
            run: row.get("run")?,
            token: row.get("token")?,
            previous: row.get("previous").ok().flatten(),
            project: text("project"),
            branch: text("branch"),
            bands: text("bands"),
        })
    };
    Ok(connection.query_row(&format!("SELECT * FROM {TABLE}"), [], witness).optional()?)
}

/// `None` leaves no table, as in a database that no operation has written. Either way it writes a
/// page, which is what clears a dead writer's frames out of the wal-index.
pub fn write(connection: &Connection, witness: Option<&Witness>) -> Result<()> {
    if !connection.column_exists(None, TABLE, "previous")? {
        connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {TABLE};
             CREATE TABLE {TABLE} (run INTEGER NOT NULL, token INTEGER NOT NULL, project TEXT, branch TEXT, bands TEXT, previous INTEGER)"
        ))?;
    }
    connection.execute_batch(&format!("DELETE FROM {TABLE}"))?;
    let Some(Witness { run, token, previous, project, branch, bands }) = witness else {
        return Ok(connection.execute_batch(&format!("DROP TABLE {TABLE}"))?);
    };
    let insert = format!("INSERT INTO {TABLE} VALUES (?, ?, ?, ?, ?, ?)");
    connection.execute(&insert, (run, token, project, branch, bands, previous))?;
    Ok(())
}
