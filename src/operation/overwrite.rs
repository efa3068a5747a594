//! Replaces all that is in a damaged database, in one transaction.
//!
//! SQL cannot be trusted to write a damaged tree, and a file that others may have open is never
//! renamed over. SQLite's backup copies pages under the usual locks, so a running site sees a commit.

use std::path::Path;
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::local::changed_meanwhile;
use crate::durable::{self, Folder, failpoint};

use crate::project::Project;
use crate::sqlite::{Database, Live, witness};
use crate::verify::{self, Depth, Inspection};
use crate::{Error, Result};

/// A database that was made to take a damaged one's place.
pub struct Replacement {
    /// Its file, which nobody else knows of.
    pub file: Live,
    /// What is in that file, examined in full.
    pub contents: Database,
    pub is_wal: bool,
}

impl Replacement {
    /// `damaged` has held the write lock since it was read. It is `None` if SQLite cannot open the
    /// database, and then no site can write to it either. Fails with `STATE_RACE`, having written
    /// nothing, if a write gets in as the lock changes hands.
    pub fn write(&self, project: &Project, branch: &str, damaged: Option<Live>) -> Result<()> {
        let path = project.database_path(branch);
        let mut writer = connect(&path, project.config.lock_timeout)?;
        let version = damaged.as_ref().map(Live::version).transpose()?;
        let expect_unchanged = || match damaged.as_ref().map(Live::version).transpose()? {
            now if now == version => Ok(()),
            _ => Err(changed_meanwhile(&path)),
        };
        let own_version = damaged.as_ref().map(|_| data_version(&writer)).transpose()?;
        let has_log = damaged.is_some() && self.is_wal;
        match &damaged {
            Some(damaged) => damaged.unlock()?,
            None => drop(writer.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, true)?),
        }
        // Without a log the backup's lock shuts readers out too, so the look comes before it, under
        // a weaker lock that this mode then keeps.
        if damaged.is_some() && !has_log {
            writer.execute_batch("BEGIN IMMEDIATE")?;
            expect_unchanged()?;
            writer.execute_batch("PRAGMA locking_mode = EXCLUSIVE; ROLLBACK")?;
        }
        let backup = Backup::new(self.file.connection(), &mut writer)?;
        let step = |pages| match backup.step(pages)? {
            StepResult::Done | StepResult::More => Ok(()),
            _ => Err(Error::from(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY),
                None,
            ))),
        };
        step(0)?;
        if has_log {
            expect_unchanged()?;
        }
        failpoint::around("target-db-commit", || step(-1))?;
        drop(backup);
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, false)?;
        // A weaker locking mode takes effect with the next read.
        writer.execute_batch("PRAGMA locking_mode = NORMAL")?;
        let version = own_version.map_or_else(|| data_version(&writer), Ok)?;
        witness::read(&writer)?;
        if self.is_wal && !has_log {
            crate::sqlite::use_wal(&writer)?;
        }
        self.recheck(project, branch, &writer, version)
    }

    /// Reads the database through a new connection. Once anyone else has written to it, a difference is no
    /// sign of damage, and the database can only be shown to be sound.
    fn recheck(
        &self,
        project: &Project,
        branch: &str,
        writer: &Connection,
        version: i64,
    ) -> Result<()> {
        let (now, found) = match Inspection::of(project, branch, Depth::Full, |now| {
            witness::read(&now.connection)
        })? {
            Inspection::Damaged(problems) => {
                return Err(verify::mismatch(verify::summary(&problems)));
            }
            Inspection::Sound(now, found) => (now, found?),
        };
        if found != witness::read(&self.contents.connection)? {
            return Err(verify::mismatch("the database does not have the committed transaction"));
        }
        if data_version(writer)? == version { verify::same(&self.contents, &now) } else { Ok(()) }
    }
}

fn data_version(connection: &Connection) -> Result<i64> {
    Ok(connection.pragma_query_value(None, "data_version", |row| row.get(0))?)
}

/// A missing file is made with the owner and the permissions of its folder.
fn connect(path: &Path, timeout: Duration) -> Result<Connection> {
    if path.symlink_metadata().is_err() {
        let folder = path.parent().unwrap_or(path);
        let like = Folder::open(folder)?;
        let ownership = like.ownership()?.inherited().with_mode(like.own_stat()?.st_mode & 0o666);
        ownership.apply(durable::create_new(path)?, path)?;
        durable::sync_dir(folder)?;
    }
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(timeout)?;
    // This fails where the schema cannot be read, and SQLite's default, FULL, applies then.
    let _ = connection.execute_batch("PRAGMA synchronous = EXTRA");
    Ok(connection)
}
