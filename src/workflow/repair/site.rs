//! Puts right the rows, the ID bands and the files of a branch whose database is sound.

use super::{Repair, RepairReport, database, keep_folder};
use crate::audit::bands::strays;
use crate::audit::branch::damaged_files;
use crate::operation::Preparation;
use crate::plan::{Plan, Step};
use crate::project::{Bands, Evidence, MAIN, Operation, Project, Record};
use crate::sqlite::Database;
use crate::tree::{Entry, FileChange, hash_file, path};
use crate::wordpress::{Core, id_ceilings};
use crate::{Result, merge, verify};

pub fn mend(project: &Project, name: &str, report: &mut RepairReport) -> Result<()> {
    if name == MAIN {
        project.refuse_doubt()?;
    }
    // A folder that is gone may only be unmounted.
    if project.server(name).is_none()
        && !project.database_path(name).parent().is_some_and(std::path::Path::is_dir)
    {
        return Ok(());
    }
    let now = database::mend(project, name, report)?;
    let evidence = project.read_mark(name)?.and_then(|mark| mark.evidence);
    let files = restorable_files(project, name, evidence.as_ref(), report)?;
    let mut mending = Mending::of(project, name, evidence.as_ref(), &now)?;
    if files.is_empty() && mending.steps.iter().all(Step::is_empty) {
        return Ok(());
    } else if report.dry_run {
        report.repairs.extend(mending.describe(name, &files));
        return Ok(());
    }

    let mut run = project.metadata()?.new_run(Operation::Repair, None, name)?;
    let mut preparation = Preparation::begin(project, &run)?;
    preparation.stage(name, &files)?;
    let live = project.live_database(name)?;
    live.lock()?;
    let now = live.snapshot(&project.pages, Some(&now.image))?;
    mending = Mending::of(project, name, evidence.as_ref(), &now)?;

    let has_wrong_rows = !mending.steps[0].is_empty();
    let kept =
        (has_wrong_rows || !files.is_empty()).then(|| keep_folder(project, run.id)).transpose()?;
    if let Some(folder) = &kept {
        has_wrong_rows.then(|| database::keep_database(&now, folder)).transpose()?;
        for change in
            files.iter().filter(|it| it.before.as_ref().and_then(Entry::content).is_some())
        {
            let kept = path::below(&folder.join("files"), &change.path);
            database::keep_file(&project.root(name).path_of(&change.path), &kept)?;
        }
    }
    let repairs = mending.describe(name, &files);
    let (id, plan) = (run.id, Plan::new(mending.steps, files));
    run.changes = plan.totals();
    let record = Record { band_tops: mending.bands.tops, ..Record::of(run) };
    let record = super::record::of_repair(record, project.branch(name)?, Some(mending.bands.own));
    report.warnings.extend(preparation.write(live, &plan, &mending.result, record)?);
    let original = kept.map(|folder| folder.to_string_lossy().into_owned());
    let done = |repair| Repair { run: Some(id), original: original.clone(), ..repair };
    report.repairs.extend(repairs.into_iter().map(done));
    Ok(())
}

struct Mending {
    /// The wrong rows, then the bands.
    steps: Vec<Step>,
    result: Database,
    bands: Bands,
}

impl Mending {
    fn of(
        project: &Project,
        name: &str,
        evidence: Option<&Evidence>,
        now: &Database,
    ) -> Result<Self> {
        let write = evidence.and_then(|evidence| evidence.database);
        let mut rows =
            write.map(|it| verify::wrong_rows(project, &it, now)).transpose()?.unwrap_or_default();
        merge::follow_rows(&mut rows, now, now)?;
        let restored = merge::rehearse_exactly(now, &rows)?;
        let mut bands = project.bands(name, &[])?;
        bands.ceilings = id_ceilings(&restored);
        let strays = strays(&project.metadata()?.branches()?, name, &restored)?;
        let moves = merge::fresh_bands(&Core, &restored, &mut bands, |table, _| {
            strays.iter().any(|it| it == table)
        })?;
        Ok(Self {
            result: merge::rehearse_exactly(&restored, &moves)?,
            steps: vec![rows, moves],
            bands,
        })
    }

    fn describe(&self, name: &str, files: &[FileChange]) -> Vec<Repair> {
        let rows = self.steps[0].names().map(|table| {
            let message =
                "put back what it had before the failed run, where nothing was written since";
            Repair::new("rows_restored", format!("{table} of {name}"), message)
        });
        let bands = self.steps[1].counters.iter().map(|(table, start)| {
            Repair::new(
                "band_renewed",
                format!("{table} of {name}"),
                format!("hand out IDs above {start}"),
            )
        });
        let files = files.iter().map(|change| {
            Repair::new(
                "file_restored",
                format!("{name}/{}", change.path),
                "put back its last sound version",
            )
        });
        rows.chain(bands).chain(files).collect()
    }
}

/// The damaged files whose right bytes are in Git, in another branch, or set aside by a run.
fn restorable_files(
    project: &Project,
    name: &str,
    evidence: Option<&Evidence>,
    report: &mut RepairReport,
) -> Result<Vec<FileChange>> {
    let (trees, branches) = (&project.trees, project.metadata()?.branches()?);
    let mut files = damaged_files(project, name, evidence)?.decayed;
    files.retain(|change| {
        let Some(content) = change.after.as_ref().and_then(Entry::content) else { return true };
        let twins = branches.iter().map(|branch| project.root(&branch.name).path_of(&change.path));
        let saved = evidence.map(|evidence| project.layout.saved(evidence.run).join(content.hex()));
        twins.chain(saved).for_each(|place| trees.note_location(content, place));
        let is_right = |file| hash_file(&file, "".as_ref()).is_ok_and(|found| found == *content);
        let is_had = matches!(trees.stored(content), Ok(Some(_)))
            || trees.open_locations(content).any(is_right);
        if !is_had {
            report.warnings.push(format!(
                "no sound copy of {name}/{} is left; restore it from a backup",
                change.path
            ));
        }
        is_had
    });
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
