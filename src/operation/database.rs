//! Writes a site's database in one transaction, and proves the result before and after the commit.
//!
//! `expected` is the plan carried out on a scratch copy and reconciled there, outside the lock.
//! So the site only has to be shown equal to it, which for most pages their hashes do.

use crate::durable::failpoint;
use crate::plan::{self, Step};
use crate::project::Project;
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Live};
use crate::{Error, Result, verify};

pub struct Committed<'a> {
    live: &'a Live,
    version: i64,
    expected: &'a Database,
    witness: Option<Witness>,
}

/// `live` holds the write lock. Its commit is the commit point of the whole operation.
#[tracing::instrument(level = "debug", name = "write_database", skip_all)]
pub fn write<'a>(
    live: &'a Live,
    steps: &[Step],
    expected: &'a Database,
    witness: Option<Witness>,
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
    verify::same(expected, &live.uncommitted(&expected.image)?)?;
    let version = live.version()?;
    failpoint::around("target-db-commit", || live.commit())?;
    Ok(Committed { live, version, expected, witness })
}

impl Committed<'_> {
    /// Reads the database again through a new connection. Once anyone else has written to it, a
    /// difference is no sign of damage, and only the witness can be checked.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn recheck(&self, project: &Project, branch: &str) -> Result<()> {
        let is_as_left = || Ok::<_, Error>(self.live.version()? == self.version);
        let read = || {
            let fresh = project.live_database(branch)?;
            if witness::read(fresh.connection())? != self.witness {
                return Err(verify::mismatch(
                    "the database does not have the committed transaction",
                ));
            }
            is_as_left()?
                .then(|| fresh.snapshot(&project.pages, Some(&self.expected.image)))
                .transpose()
        };
        match read() {
            Ok(Some(now)) if is_as_left()? => verify::same(self.expected, &now),
            Err(error) if matches!(error.code, "CORRUPT_DATABASE" | "NOT_A_DATABASE") => {
                Err(verify::mismatch(error))
            }
            other => other.map(drop),
        }
    }
}
