//! A site's database file, which other processes may read and write at any time.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::Database;
use super::database::{configure, pragma};
use super::ffi::RawFile;
use super::pages::{Image, Store};
use super::wal::{Log, Position};
use crate::error::{IoContext, unless_missing};
use crate::{Code, Error, Result};

pub struct Live {
    connection: Rc<Connection>,
    path: PathBuf,
    given_path: PathBuf,
    lock_timeout: Duration,
    /// With it, the next reading needs only the pages that the log names.
    seen: RefCell<Option<Seen>>,
}

/// A committed state that was read, and where the log then ended.
#[derive(Clone)]
struct Seen {
    image: Arc<Image>,
    position: Position,
    /// It is the state in which the present transaction found the database.
    is_locked: bool,
}

impl Live {
    /// Opens it for writing, which also lets SQLite roll back a dead writer's journal.
    pub fn open(path: &Path, lock_timeout: Duration) -> Result<Self> {
        let metadata = unless_missing(path.metadata()).at("inspect", path)?;
        let Some(metadata) = metadata.filter(std::fs::Metadata::is_file) else {
            return Err(Error::failed(Code::DatabaseMissing, format!("there is no database at {}", path.display()))
                .hint("restore it; if it lives elsewhere, set `database` in the config, or pass `--database` to `init`"));
        };
        // SQLite takes an empty file for an empty database, which would read as "all deleted".
        if metadata.len() == 0 {
            return Err(Error::failed(Code::NotADatabase, format!("{} is empty", path.display()))
                .hint("restore the file, or correct `database` in the config"));
        }
        let (given_path, path) = (path.to_owned(), path.canonicalize().at("resolve", path)?);
        let connect = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(&path, flags)?;
            connection.busy_timeout(lock_timeout)?;
            configure(&connection)?;
            connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA mmap_size = 0")?;
            if pragma::<String>(&connection, "encoding")? != "UTF-8" {
                return Err(Error::failed(Code::UnsupportedSchema, "the database is not in UTF-8")
                    .hint("convert it: `sqlite3 OLD .dump | sqlite3 NEW`"));
            }
            Ok(Rc::new(connection))
        };
        let connection = connect().map_err(|error: Error| error.about(path.display()))?;
        Ok(Self { connection, path, given_path, lock_timeout, seen: RefCell::default() })
    }

    /// Another connection. It is spared the pages that this one has read, and nobody has written since.
    pub fn reopen(&self) -> Result<Self> {
        let other = Self::open(&self.given_path, self.lock_timeout)?;
        Ok(Self {
            seen: if other.path == self.path { self.seen.clone() } else { other.seen },
            ..other
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    fn named<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.map_err(|error| error.into().about(self.path.display()))
    }

    /// Takes the write lock. Dropping `self` rolls back.
    pub fn lock(&self) -> Result<()> {
        self.named(self.connection.execute_batch("BEGIN IMMEDIATE"))?;
        if let Some(seen) = &mut *self.seen.borrow_mut() {
            seen.is_locked = Position::now(&RawFile::of(&self.connection)?)? == seen.position;
        }
        Ok(())
    }

    /// Ends the transaction, if there is one, and discards its writes.
    pub fn unlock(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            return Ok(());
        }
        self.named(self.connection.execute_batch("ROLLBACK"))
    }

    pub fn commit(&self) -> Result<()> {
        self.named(self.connection.execute_batch("COMMIT"))
    }

    /// A commit that failed or was killed at its sync lies whole in the log, unseen for as long as
    /// anyone has the database open. It would come back once they all died, unless a later commit
    /// has overwritten it. This makes such a commit, which changes nothing.
    pub fn bury_unfinished_commit(&self) -> Result<()> {
        if self.named(pragma::<String>(&self.connection, "journal_mode"))? != "wal" {
            return Ok(());
        }
        self.lock()?;
        let version: i32 = self.named(pragma(&self.connection, "user_version"))?;
        self.named(self.connection.pragma_update(None, "user_version", version))?;
        self.commit()
    }

    /// A number that moves when another connection commits.
    pub fn version(&self) -> Result<i64> {
        self.named(pragma(&self.connection, "data_version"))
    }

    /// A committed state that is no older than this call. Writers in WAL mode are not held up.
    /// Pages that `previous` has are shared with it.
    #[tracing::instrument(level = "debug", name = "snapshot_database", skip_all)]
    pub fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database> {
        let unlocked = self.connection.is_autocommit();
        let transaction = unlocked.then(|| self.connection.unchecked_transaction()).transpose();
        let transaction = self.named(transaction)?;
        let image = self.named(self.capture(store, previous, false))?;
        self.seen.borrow_mut().iter_mut().for_each(|seen| seen.is_locked = !unlocked);
        drop(transaction);
        let database = self.named(Database::open(image))?;
        if let Some(previous) = previous.filter(|it| !it.is_identical_to(&database.image)) {
            let roots: Vec<_> = database.schema.roots().values().copied().collect();
            self.named(database.image.check_new_pages(previous, &roots))?;
        }
        Ok(database)
    }

    /// The state that committing now would leave, readable until the transaction ends.
    ///
    /// SQLite never flushes page 1, so this image's copy is stale. Only the schema and
    /// `user_version` live there, and those are read through the connection. The transaction must
    /// have written some other page.
    pub fn uncommitted(&self, previous: &Arc<Image>) -> Result<Database> {
        // A page under a running statement would not be flushed either.
        if self.connection.is_busy() {
            return Err(Error::internal("a statement is still running"));
        }
        self.named(self.connection.cache_flush())?;
        let image = self.named(self.capture(previous.store(), Some(previous), true))?;
        Database::over(Rc::clone(&self.connection), image)
    }

    fn capture(
        &self,
        store: &Arc<Store>,
        previous: Option<&Arc<Image>>,
        own_writes: bool,
    ) -> Result<Arc<Image>> {
        let connection = &*self.connection;
        let own_count: u32 = pragma(connection, "page_count")?;
        let page_size = pragma::<u32>(connection, "page_size")? as usize;
        let is_wal = pragma::<String>(connection, "journal_mode")? == "wal";
        let raw = RawFile::of(connection)?;
        let mut log_path = self.path.clone().into_os_string();
        log_path.push("-wal");
        let seen = self.seen.take();
        loop {
            let open = || Log::open(&raw, log_path.as_ref(), page_size, own_writes);
            let log = is_wal.then(open).transpose()?;
            let committed_count = log.as_ref().and_then(Log::page_count).filter(|_| !own_writes);
            let read = |buffer: &mut [u8], first: u32| {
                raw.read(buffer, u64::from(first - 1) * page_size as u64)?;
                log.as_ref().map_or(Ok(()), |log| log.patch(buffer, first))
            };
            let count = committed_count.unwrap_or(own_count);
            let written = seen.as_ref().zip(log.as_ref()).and_then(|(seen, log)| {
                // The first write of a transaction may have started the log over.
                let start = if own_writes && seen.is_locked { log.end() } else { seen.position };
                Some((&*seen.image, log.pages_since(start)?))
            });
            let image = Image::capture(store, previous, (page_size, count), written, &read);
            let Some(log) = log else { return image };
            if !log.was_restarted(&raw)? {
                let image = image?;
                let known = match own_writes {
                    true => seen.filter(|it| it.is_locked).map(|it| it.image).zip(log.own_start()),
                    false => Some((Arc::clone(&image), log.end())),
                };
                let seen = |(image, position)| Seen { image, position, is_locked: false };
                self.seen.replace(known.map(seen));
                return Ok(image);
            }
        }
    }
}
