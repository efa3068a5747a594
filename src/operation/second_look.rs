//! The reconciliation after the file phase. What it finds is in place already, so it marks the
//! branch as dirty and keeps the evidence.

use super::Journal;
use super::database::Committed;
use super::live_files::Staging;
use crate::durable::Batch;
use crate::project::{Evidence, Project, WrongWrite};
use crate::sqlite::pages::Image;
use crate::tree::FileChange;
use crate::{ErrorKind, Result, verify};

/// `committed` is `None` for a run that writes only files.
pub fn take(
    project: &Project,
    journal: &Journal,
    committed: Option<&Committed<'_>>,
    staged: &dyn Staging,
) -> Result<()> {
    let (branch, mut planned) = (&journal.record.run.target, Vec::new());
    let rows = committed.map_or(Ok(()), |it| it.recheck(project));
    let checked = rows.and_then(|()| {
        planned = staged.damaged()?;
        super::files(project, branch).verify(&planned)
    });
    match checked {
        Err(error) if error.kind == ErrorKind::Damaged => {
            // The mark matters more than its evidence, for which the disk may have no room.
            let evidence = evidence(project, journal, committed, &planned).ok();
            project.mark_dirty(branch, &error.message, evidence).and(Err(error))
        }
        checked => checked,
    }
}

fn evidence(
    project: &Project,
    journal: &Journal,
    committed: Option<&Committed<'_>>,
    planned: &[FileChange],
) -> Result<Evidence> {
    let mut evidence = Evidence { run: journal.record.run.id, database: None, files: Vec::new() };
    let site = super::files(project, &journal.record.run.target);
    for change in planned.iter().filter(|change| site.verify(std::slice::from_ref(change)).is_err())
    {
        let (found, sound) = (site.entry(&change.path)?, change.before.clone());
        let mend = FileChange { path: change.path.clone(), before: found, after: sound };
        evidence.files.extend((mend.before != mend.after).then_some(mend));
    }
    if let (Some([expected, found]), Ok([before, _])) =
        (committed.and_then(Committed::compared), journal.snapshots())
    {
        let batch = Batch::default();
        let (expected, found) = (expected.save(&batch)?, found.save(&batch)?);
        batch.sync()?;
        evidence.database = Some(WrongWrite { before: before.image, expected, found });
    }
    Ok(evidence)
}

/// For a run that was killed after its commit. Whatever differs from its result may have been
/// written since, so the database can only be shown to be sound.
pub fn take_late(project: &Project, journal: &Journal) -> Result<()> {
    let Ok([_, after]) = journal.snapshots() else { return Ok(()) };
    let live = project.live_database(&journal.record.run.target)?;
    if live.file().is_none() {
        return Ok(());
    }
    let result = Image::load(&project.pages, after.image)?;
    let now = live.snapshot(&project.pages, Some(&result))?;
    verify::still_sound(&crate::sqlite::Database::open(result)?, &now)
}
