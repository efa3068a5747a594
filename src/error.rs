//! The one error type: what failed, a stable code for scripts, and what to do next.

use std::fmt;
use std::io;
use std::path::Path;

use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. Each has its own exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing changed.
    Failed,
    Usage,
    Conflicts,
    /// An interrupted operation awaits recovery.
    Pending,
    Damaged,
    Locked,
}

impl ErrorKind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Conflicts => 3,
            Self::Pending => 4,
            Self::Damaged => 5,
            Self::Locked => 6,
        }
    }
}

/// What failed, for scripts. The names are a contract: add to them, and change none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    Abandoned,
    AlreadyExists,
    AlreadyServing,
    AuditFailed,
    BlockingConflict,
    BranchDirty,
    CacheDue,
    CacheUnreachable,
    BrokenSymlink,
    CannotListen,
    CannotUndo,
    CheckFailed,
    CommandFailed,
    ConflictClosed,
    Constraint,
    CorruptDatabase,
    CorruptStore,
    DatabaseBehind,
    DatabaseMissing,
    DatabaseMoved,
    DiskFull,
    DriverFailed,
    DriverMissing,
    FailedDdl,
    Failpoint,
    FileInUse,
    Forbidden,
    ForeignDatabase,
    GitError,
    GitMissing,
    InsideDocroot,
    IntegrityFailed,
    IntentReaped,
    Internal,
    Interrupted,
    InvalidBranchName,
    InvalidChoice,
    InvalidConfig,
    InvalidPart,
    InvalidInput,
    InvalidToken,
    InvalidTransition,
    Io,
    LaterWrites,
    Locked,
    LongLock,
    MassDeletion,
    McpError,
    MergeConflicts,
    NotADatabase,
    NotAsExpected,
    NotFound,
    NotInitialized,
    NotIsolated,
    /// From a planner to its caller. No command ends with it.
    NeedsUnlocking,
    NoBase,
    PermissionDenied,
    PhpFailed,
    PhpMissing,
    PrivatePath,
    ProjectBehind,
    ProtectedBranch,
    ReadOnlyPath,
    RecoveryPending,
    ResourceLimit,
    RollbackFailed,
    ServerRefused,
    ServerUnreachable,
    SiteConfig,
    Sqlite,
    StaleChangeset,
    StalePush,
    StateGone,
    StateRace,
    TargetDiverged,
    TooLarge,
    TooSlow,
    UnaskedLoss,
    UnmergedWork,
    UnrelatedHistory,
    UnsafePath,
    UnsafeSymlink,
    UnsatisfiedDependency,
    UnsupportedDatabase,
    UnsupportedFile,
    UnsupportedFormat,
    UnsupportedRef,
    UnsupportedSchema,
    Usage,
    ValidatorFailed,
    VerificationFailed,
    WrongOwner,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

const DISK_FULL_HINT: &str = "free some space (`forkpress gc` may help), then try again";

impl Error {
    pub fn new(kind: ErrorKind, code: Code, message: impl Into<String>) -> Self {
        Self { kind, code, message: message.into(), hint: None }
    }

    pub fn failed(code: Code, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, code, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, Code::Usage, message)
    }

    /// A fault in forkpress itself.
    pub fn internal(detail: impl fmt::Display) -> Self {
        Self::failed(Code::Internal, format!("internal error: {detail}"))
            .hint("please report it, with the output of the same command run with `-vv`")
    }

    /// Something that forkpress stored cannot be read back as it was written.
    pub fn damaged_store(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, Code::CorruptStore, message)
            .hint("run `forkpress integrity check --full`")
    }

    pub fn corrupt_database(detail: impl fmt::Display) -> Self {
        Self::failed(Code::CorruptDatabase, format!("the database is corrupt: {detail}"))
            .hint("inspect it with `sqlite3 FILE 'PRAGMA integrity_check'`, and restore it first")
    }

    /// `what` was written by a later forkpress.
    pub fn newer_format(what: impl fmt::Display, found: u64, supported: u64) -> Self {
        let message =
            format!("{what} has format version {found}; this forkpress reads up to {supported}");
        Self::failed(Code::UnsupportedFormat, message).hint("upgrade forkpress")
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Prefixes the message with what was being worked on.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode as Sqlite;
        let extended = error.sqlite_extended_error_code();
        match error.sqlite_error_code() {
            // Only the snapshot VFS returns this code.
            _ if extended == Some(rusqlite::ffi::SQLITE_IOERR_DATA) => {
                Self::damaged_store("a stored database page is missing or damaged")
            }
            Some(Sqlite::DatabaseBusy | Sqlite::DatabaseLocked) => {
                Self::new(ErrorKind::Locked, Code::Locked, "another process holds the database's lock")
                    .hint("try again when it has finished, or raise `lock_timeout` in the config")
            }
            // SQLite reports a wal-index that has no room to grow as an I/O error.
            code if code == Some(Sqlite::DiskFull) || extended == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::failed(Code::DiskFull, "the disk is full").hint(DISK_FULL_HINT)
            }
            Some(Sqlite::DatabaseCorrupt) => Self::corrupt_database(error),
            Some(Sqlite::NotADatabase) => Self::failed(Code::NotADatabase, "not an SQLite database")
                .hint("restore the file, or correct `database` in the config"),
            Some(Sqlite::SystemIoFailure | Sqlite::CannotOpen | Sqlite::ReadOnly) => {
                Self::failed(Code::Io, format!("SQLite: {error}")).hint(
                    "check the disk's space and health, and that this user may write to the database and its folder",
                )
            }
            _ => Self::failed(Code::Sqlite, format!("SQLite: {error}")),
        }
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::failed(Code::GitError, format!("Git: {}", error.message()))
            .hint("check the disk's space, then run `forkpress integrity check`")
    }
}

/// Names the action and the path of a failed system call.
pub trait IoContext<T> {
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let message = format!("cannot {action} {}: {error}", path.display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Error::failed(Code::DiskFull, message).hint(DISK_FULL_HINT)
                }
                io::ErrorKind::PermissionDenied => Error::failed(Code::PermissionDenied, message)
                    .hint("run forkpress as the site's owner, or correct that path's permissions"),
                _ => Error::failed(Code::Io, message).hint("check that path, then try again"),
            }
        })
    }
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T, E: Into<io::Error>>(result: Result<T, E>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
