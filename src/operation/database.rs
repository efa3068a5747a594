//! Writes a site's database in one transaction, and proves the result before and after the commit.
//!
//! `expected` is the plan carried out on a scratch copy and reconciled there, outside the lock.
//! So the site only has to be shown equal to it, which for most pages their hashes do. Only the pages
//! that SQLite's log names are read again, as long as the log has not started over.

use std::cell::OnceCell;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use crate::durable::{failpoint, is_stop_requested};
use crate::plan::Step;
use crate::project::Project;
use crate::site::LiveDatabase;
use crate::sqlite::Database;
use crate::sqlite::pages::Image;
use crate::sqlite::witness::Witness;
use crate::{Code, Error, Result, verify};

/// A write that is done as soon as this is finished rather than taken back.
const SHORT_WRITE: Duration = Duration::from_millis(500);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

pub struct Committed<'a> {
    live: &'a dyn LiveDatabase,
    version: i64,
    expected: &'a Database,
    witness: Option<Witness>,
    /// What the second reading found, if nobody else had written.
    found: OnceCell<Database>,
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    /// It holds the write lock. Its commit is the commit point of the whole operation.
    pub live: &'a dyn LiveDatabase,
    pub expected: &'a Database,
    /// A request to stop ends a long write, which the caller then takes back.
    pub may_stop: bool,
}

impl<'a> Write<'a> {
    /// `at_last` runs when nothing but the commit is left to do.
    #[tracing::instrument(level = "debug", name = "write_database", skip_all)]
    pub fn run<'s>(
        self,
        steps: impl Iterator<Item = &'s Step>,
        witness: Option<&Witness>,
        at_last: impl FnOnce() -> Result<()>,
    ) -> Result<Committed<'a>> {
        let Self { live, expected, may_stop } = self;
        let write = || self.write_and_prove(steps, witness);
        if may_stop { unless_stopped(live, write) } else { write() }?;
        let version = live.version()?;
        failpoint::around("target-db-commit", || at_last().and_then(|()| live.commit()))?;
        Ok(Committed { live, version, expected, witness: witness.cloned(), found: OnceCell::new() })
    }

    fn write_and_prove<'s>(
        self,
        steps: impl Iterator<Item = &'s Step>,
        witness: Option<&Witness>,
    ) -> Result<()> {
        let Self { live, expected, .. } = self;
        live.write(&Vec::from_iter(steps), expected, witness)?;
        #[cfg(test)]
        verify::controls::inject(verify::controls::Moment::AfterWrite, live);
        verify::same(expected, &live.uncommitted(expected)?)
    }
}

/// Interrupts the work once the process has been asked to stop.
fn unless_stopped(live: &dyn LiveDatabase, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (interrupt, (working, done)) = (live.interrupter(), channel::<()>());
    let watch = move || {
        let mut is_stopped = false;
        let mut pause = SHORT_WRITE;
        while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            (pause, is_stopped) = (BETWEEN_LOOKS, is_stop_requested());
            if is_stopped {
                interrupt();
            }
        }
        is_stopped
    };
    // Without a watcher, the write just runs to its end.
    let watcher = std::thread::Builder::new().spawn(watch);
    let worked = work();
    drop(working);
    match watcher.is_ok_and(|watcher| watcher.join().unwrap_or(false)) {
        true => {
            Err(Error::failed(Code::Interrupted, "stopped before the commit").hint("run it again"))
        }
        false => worked,
    }
}

impl Committed<'_> {
    /// The expected state and the one that was found, if [`Self::recheck`] compared them.
    pub fn compared(&self) -> Option<[&Image; 2]> {
        Some([&self.expected.image, &self.found.get()?.image])
    }

    /// Reads the database again through a new connection. Once anyone else has written to it, a
    /// difference is no sign of damage: then it must have the witness, and be sound.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn recheck(&self, project: &Project) -> Result<()> {
        #[cfg(test)]
        verify::controls::inject(verify::controls::Moment::AfterFiles, self.live);
        let is_as_left = || Ok::<_, Error>(self.live.version()? == self.version);
        let read = || {
            let fresh = self.live.reconnect()?;
            if fresh.witness()? != self.witness {
                return Err(verify::mismatch(
                    "the database does not have the committed transaction",
                ));
            }
            // A server guards its own pages, and its rows were read back before the commit.
            fresh
                .file()
                .map(|_| fresh.snapshot(&project.pages, Some(&self.expected.image)))
                .transpose()
        };
        match read() {
            Ok(None) => Ok(()),
            Ok(Some(now)) if is_as_left()? => {
                verify::same(self.expected, self.found.get_or_init(|| now))
            }
            Ok(Some(now)) => verify::still_sound(self.expected, &now),
            Err(error) if matches!(error.code, Code::CorruptDatabase | Code::NotADatabase) => {
                Err(verify::mismatch(error))
            }
            Err(error) => Err(error),
        }
    }
}
