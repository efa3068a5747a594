//! The witness on a server: one row for each project that writes to the site.

use std::path::PathBuf;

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
            "CREATE TABLE IF NOT EXISTS {TABLE} (project VARBINARY(64) PRIMARY KEY, witness MEDIUMBLOB NOT NULL) ENGINE = InnoDB"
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

pub fn write(session: &Session, key: &str, witness: Option<&Witness>) -> Result<()> {
    let Some(witness) = witness else {
        return session
            .execute(&format!("DELETE FROM {TABLE} WHERE project = ?"), vec![key.into()])
            .map(drop);
    };
    let text = serde_json::to_vec(witness).map_err(Error::internal)?;
    session
        .execute(&format!("REPLACE INTO {TABLE} VALUES (?, ?)"), vec![key.into(), text.into()])
        .map(drop)
}
