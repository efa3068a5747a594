//! Writes a site's database in one transaction, and proves the result before and after the commit.
//!
//! `expected` is the plan carried out on a scratch copy and reconciled there, outside the lock.
//! So the site only has to be shown equal to it, which for most pages their hashes do.

use std::cell::OnceCell;

use crate::durable::failpoint;
use crate::plan::{self, Step};
use crate::project::Project;
use crate::sqlite::pages::Image;
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Live};
use crate::{Code, Error, Result, verify};

pub struct Committed<'a> {
    live: &'a Live,
    version: i64,
    expected: &'a Database,
    witness: Option<Witness>,
    /// What the second reading found, if nobody else had written.
    found: OnceCell<Database>,
}

/// `live` holds the write lock. Its commit is the commit point of the whole operation.
/// `at_last` runs when nothing but the commit is left to do.
#[tracing::instrument(level = "debug", name = "write_database", skip_all)]
pub fn write<'a>(
    live: &'a Live,
    steps: &[Step],
    expected: &'a Database,
    witness: Option<&Witness>,
    at_last: impl FnOnce() -> Result<()>,
) -> Result<Committed<'a>> {
    for step in steps {
        if let Some(refusal) = plan::apply(live.connection(), step)?.first() {
            return Err(verify::mismatch(format!(
                "the site refused a change that its copy took: {}",
                refusal.reason()
            )));
        }
    }
    witness::write(live.connection(), witness)?;
    #[cfg(test)]
    verify::controls::inject(verify::controls::Moment::AfterWrite, live);
    verify::same(expected, &live.uncommitted(&expected.image)?)?;
    let version = live.version()?;
    failpoint::around("target-db-commit", || at_last().and_then(|()| live.commit()))?;
    Ok(Committed { live, version, expected, witness: witness.cloned(), found: OnceCell::new() })
}

impl Committed<'_> {
    /// The expected state and the one that was found, if [`Self::recheck`] compared them.
    pub fn compared(&self) -> Option<[&Image; 2]> {
        Some([&self.expected.image, &self.found.get()?.image])
    }

    /// Reads the database again through a new connection. Once anyone else has written to it, a
    /// difference is no sign of damage: then it must have the witness, and be sound.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn recheck(&self, project: &Project, branch: &str) -> Result<()> {
        #[cfg(test)]
        verify::controls::inject(verify::controls::Moment::AfterFiles, self.live);
        let is_as_left = || Ok::<_, Error>(self.live.version()? == self.version);
        let read = || {
            let fresh = project.live_database(branch)?;
            if witness::read(fresh.connection())? != self.witness {
                return Err(verify::mismatch(
                    "the database does not have the committed transaction",
                ));
            }
            fresh.snapshot(&project.pages, Some(&self.expected.image))
        };
        match read() {
            Ok(now) if is_as_left()? => verify::same(self.expected, self.found.get_or_init(|| now)),
            Ok(now) => verify::still_sound(self.expected, &now),
            Err(error) if matches!(error.code, Code::CorruptDatabase | Code::NotADatabase) => {
                Err(verify::mismatch(error))
            }
            Err(error) => Err(error),
        }
    }
}
