//! Kernel locks, which die with their process and so are never stale.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::IoContext;
use crate::{Code, Error, ErrorKind, Result};

/// A held `flock`. The lock file is never unlinked, so all processes lock the same inode.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl Lock {
    pub fn exclusive(path: &Path, timeout: Duration) -> Result<Self> {
        Self::wait(path, timeout, File::try_lock)
    }

    pub fn shared(path: &Path, timeout: Duration) -> Result<Self> {
        Self::wait(path, timeout, File::try_lock_shared)
    }

    fn wait(
        path: &Path,
        timeout: Duration,
        attempt: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(super::PRIVATE);
        let file = options.open(path).at("open", path)?;
        let start = Instant::now();
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", path),
                Err(TryLockError::WouldBlock) if start.elapsed() < timeout => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(TryLockError::WouldBlock) => {
                    let message = format!("another forkpress holds {}", path.display());
                    return Err(Error::new(ErrorKind::Locked, Code::Locked, message).hint(
                        "try again when it has finished, or raise `queue_timeout` in the config",
                    ));
                }
            }
        }
    }
}
