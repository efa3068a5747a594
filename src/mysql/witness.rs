//! The witness on a server: one row for each project that writes to the site.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mysql::Value as Sent;

use super::Server;
use super::session::{NO_SUCH_TABLE, Session};
use crate::sqlite::witness::{TABLE, Witness};
use crate::{Error, Result, durable};

fn key_file(server: &Server) -> PathBuf {
    server.folder.join("witness-key")
}

/// What names the project's row, once it has written to the site.
pub fn key(server: &Server) -> Result<Option<String>> {
    Ok(durable::read(&key_file(server))?.map(|it| String::from_utf8_lossy(&it).into_owned()))
}

/// Makes the key and the table, unless they are there. That ends any transaction.
pub fn prepare(session: &Session, server: &Server) -> Result<String> {
    if session.attempt(&format!("SELECT 1 FROM {TABLE} LIMIT 0"), Vec::new())?.is_err() {
        session.run(&format!(
            "CREATE TABLE IF NOT EXISTS {TABLE}
             (project VARBINARY(64) PRIMARY KEY, witness MEDIUMBLOB NOT NULL, tables_made BLOB NOT NULL) ENGINE = InnoDB"
        ))?;
    }
    if let Some(key) = key(server)? {
        return Ok(key);
    }
    let key = format!("{:016x}", crate::random_id()?);
    durable::write(&key_file(server), key.as_bytes(), durable::PRIVATE).map(|()| key)
}

/// `locking` makes it wait for a transaction that has written the row.
pub fn read(session: &Session, server: &Server, locking: &str) -> Result<Option<Witness>> {
    let Some(key) = key(server)? else { return Ok(None) };
    let select = format!("SELECT witness FROM {TABLE} WHERE project = ? {locking}");
    match session.attempt(&select, vec![Sent::from(&key)])? {
        Err(error) if error.code == NO_SUCH_TABLE => return Ok(None),
        _ => {}
    }
    let found = session.query(&select, &[&key])?.concat().pop();
    // One that cannot be read is as good as lost.
    Ok(found.and_then(|it| serde_json::from_slice(&it.bytes()).ok()))
}

pub fn write(
    session: &Session,
    server: &Server,
    key: &str,
    witness: Option<&Witness>,
) -> Result<()> {
    let Some(witness) = witness else {
        return session
            .execute(&format!("DELETE FROM {TABLE} WHERE project = ?"), vec![key.into()])
            .map(drop);
    };
    let text = serde_json::to_vec(witness).map_err(Error::internal)?;
    let made = serde_json::to_vec(&tables_made(session, server)?).map_err(Error::internal)?;
    let replace = format!("REPLACE INTO {TABLE} VALUES (?, ?, ?)");
    session.execute(&replace, vec![key.into(), text.into(), made.into()]).map(drop)
}

/// When the witness's table was made, and those that every backup of a site has.
fn tables_made(session: &Session, server: &Server) -> Result<BTreeMap<String, String>> {
    let prefix = if server.own.is_some() { "%" } else { &server.prefix.replace('_', "|_") };
    let [options, posts] = ["options", "posts"].map(|name| format!("{prefix}{name}"));
    let select = "SELECT TABLE_NAME, CAST(CREATE_TIME AS CHAR) FROM information_schema.tables
                  WHERE TABLE_SCHEMA = DATABASE() AND (TABLE_NAME = ? OR TABLE_NAME LIKE ? ESCAPE '|' OR TABLE_NAME LIKE ? ESCAPE '|')";
    let rows = session.query(select, &[TABLE, &options, &posts])?;
    Ok(rows.iter().map(|row| (row[0].to_string(), row[1].to_string())).collect())
}

/// Whether the site's tables were made anew since the witness was written, while its own table was not.
/// That is what a backup without it does: one that is older, or has only the tables with the site's prefix.
pub fn outlived_its_tables(server: &Server, patience: Duration) -> Result<bool> {
    let Some(key) = key(server)? else { return Ok(false) };
    let session = &server.connect(patience)?;
    let mut now = tables_made(session, server)?;
    let Some(own) = now.remove(TABLE) else { return Ok(false) };
    let select = format!("SELECT tables_made FROM {TABLE} WHERE project = ?");
    let found = session.query(&select, &[&key])?.concat().pop();
    let mut then: BTreeMap<String, String> =
        found.and_then(|it| serde_json::from_slice(&it.bytes()).ok()).unwrap_or_default();
    Ok(then.remove(TABLE) == Some(own)
        && !then.is_empty()
        && then.iter().all(|(name, made)| now.get(name) != Some(made)))
}
