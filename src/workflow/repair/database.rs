//! Makes a sound database out of a damaged one and the last verified snapshot, and puts it in place.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{RepairReport, keep_folder, salvage};
use crate::error::IoContext;
use crate::operation::{Preparation, Replacement};
use crate::project::{Operation, Project, Record, beside};
use crate::sqlite::witness::{self, Witness};
use crate::sqlite::{Database, Live};
use crate::verify::{self, Depth, Inspection, summary};
use crate::{Code, Error, Result, durable};

/// How often to start again when a write gets in as the lock changes hands.
const MAX_TRIES: usize = 5;

/// The branch's database once it is sound. In a dry run, what it would be.
pub fn mend(project: &Project, name: &str, report: &mut RepairReport) -> Result<Database> {
    let problems = match Inspection::of(project, name, Depth::Full, |_| ())? {
        Inspection::Sound(database, ()) => return Ok(database),
        Inspection::Damaged(problems) if project.server(name).is_some() => {
            return Err(
                Error::corrupt_database(summary(&problems)).hint("run `CHECK TABLE` on the server")
            );
        }
        Inspection::Damaged(problems) => problems,
    };
    if report.dry_run {
        let draft = Draft::of(project, name, None, false)?;
        draft.describe(name, report, None);
        return Ok(draft.replacement.contents);
    }
    project.mark_dirty(name, &summary(&problems), None)?;
    let mut attempt = || {
        let run = project.metadata()?.new_run(Operation::Repair, None, name)?;
        let (id, preparation) = (run.id, Preparation::begin(project, &run)?);
        let mut draft = Draft::of(project, name, Some(preparation.witness.clone()), true)?;
        let original = draft.keep_original(project, name, id)?;
        let record = super::record::of_repair(Record::of(run), project.branch(name)?, None);
        report.warnings.extend(preparation.overwrite(
            &draft.replacement,
            draft.live.take(),
            record,
        )?);
        draft.describe(name, report, Some((id, original)));
        Ok(draft.replacement.contents)
    };
    let is_race =
        |result: &Result<_>| result.as_ref().is_err_and(|error| error.code == Code::StateRace);
    let settled =
        std::iter::repeat_with(&mut attempt).take(MAX_TRIES - 1).find(|result| !is_race(result));
    settled.unwrap_or_else(attempt)
}

/// Mends a database whose damage keeps the pending `run` from being taken back. That run's journal
/// and witness stay in force, and the one transaction here leaves nothing half done.
pub fn unblock(project: &Project, name: &str, run: i64, report: &mut RepairReport) -> Result<()> {
    if let Inspection::Damaged(_) = Inspection::of(project, name, Depth::Full, |_| ())? {
        let mut draft = Draft::of(project, name, None, true)?;
        let original = draft.keep_original(project, name, run)?;
        draft.replacement.write(project, name, draft.live.take())?;
        draft.describe(name, report, Some((run, original)));
    }
    Ok(())
}

struct Draft {
    /// The damaged database and its state, if SQLite can open it.
    live: Option<Live>,
    damaged: Option<Database>,
    replacement: Replacement,
    message: String,
    lost: Vec<String>,
    doubts: Vec<String>,
    _folder: TempDir,
}

impl Draft {
    /// With `lock`, the site's writers wait from here until the replacement is written.
    fn of(project: &Project, name: &str, witness: Option<Witness>, lock: bool) -> Result<Self> {
        let read = || {
            let live = project.database_file(name)?;
            lock.then(|| live.lock()).transpose()?;
            Ok((live.snapshot(&project.pages, None)?, live))
        };
        let (damaged, live) = match read() {
            Err(error) if verify::is_damage(&error) => (None, None),
            read => Some(read?).unzip(),
        };
        let state = project.layout.state();
        let folder = tempfile::Builder::new().prefix(durable::TEMP_PREFIX).tempdir_in(state);
        let folder = folder.at("create a folder in", state)?;
        let path = folder.path().join("replacement.sqlite");

        let snapshot = last_verified(project, name)?;
        let mut doubts = Vec::new();
        let (message, lost, model) = match (&damaged, &snapshot) {
            (Some(damaged), snapshot) => {
                let losses = salvage::run(damaged, snapshot.as_ref().map(|it| &it.0), &path)?;
                let from = snapshot.as_ref().map(|it| it.1.as_str());
                doubts.extend(losses.iter().filter_map(salvage::Loss::doubt));
                let restored: usize = losses.iter().map(|loss| loss.restored).sum();
                let message = match from.filter(|_| restored > 0) {
                    Some(from) => {
                        format!("rebuild its tables and indexes, with {restored} rows from {from}")
                    }
                    None => "rebuild its indexes and pages from the rows of its tables".into(),
                };
                (message, losses.iter().flat_map(salvage::Loss::describe).collect(), damaged)
            }
            (None, Some((snapshot, from))) => {
                snapshot.image.export(&durable::create_new(&path)?, &path)?;
                let lost =
                    "every write since that snapshot; `sqlite3 ORIGINAL .recover` may find some";
                (format!("restore all of it from {from}"), vec![lost.into()], snapshot)
            }
            (None, None) => {
                return Err(Error::damaged_store(
                    "its database cannot be opened, and no snapshot of it is sound",
                ));
            }
        };
        let file = Live::open(&path, project.config.lock_timeout)?;
        witness::write(
            file.connection(),
            witness.or_else(|| witness::read(&model.connection).ok()?).as_ref(),
        )?;
        let contents = file.snapshot(&project.pages, None)?;
        let problems = verify::examine(&contents.image, Depth::Full)?;
        if !problems.is_empty() {
            return Err(verify::mismatch(format!("the rebuilt database: {}", summary(&problems))));
        }
        let replacement = Replacement { file, contents, is_wal: model.image.is_wal()? };
        Ok(Self { live, damaged, replacement, message, lost, doubts, _folder: folder })
    }

    fn keep_original(&self, project: &Project, name: &str, run: i64) -> Result<PathBuf> {
        let folder = keep_folder(project, run)?;
        if let Some(damaged) = &self.damaged {
            return keep_database(damaged, &folder).map(|()| folder);
        }
        // This process has no connection to it, whose locks closing these files would drop.
        for suffix in ["", "-wal", "-journal"] {
            keep_file(
                &beside(&project.database_path(name), suffix),
                &beside(&folder.join(ORIGINAL), suffix),
            )?;
        }
        Ok(folder)
    }

    fn describe(&self, name: &str, report: &mut RepairReport, written: Option<(i64, PathBuf)>) {
        report.warnings.extend(self.doubts.iter().map(|doubt| format!("{name}: {doubt}")));
        let repair =
            report.add("database_rebuilt", format!("the database of {name}"), &self.message);
        repair.lost.clone_from(&self.lost);
        (repair.run, repair.original) =
            written.map(|(run, kept)| (run, kept.to_string_lossy().into())).unzip();
    }
}

const ORIGINAL: &str = "database.sqlite";

pub fn keep_database(database: &Database, folder: &Path) -> Result<()> {
    let path = folder.join(ORIGINAL);
    database.image.export(&durable::create_new(&path)?, &path)?;
    durable::sync_filesystem(folder)
}

/// Does nothing unless `from` is a file.
pub fn keep_file(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        to.parent().into_iter().try_for_each(durable::create_private_dir)?;
        crate::tree::copy_contents(
            &std::fs::File::open(from).at("read", from)?,
            &durable::create_new(to)?,
            to,
        )?;
        durable::sync_filesystem(to)?;
    }
    Ok(())
}

/// The latest snapshot in the branch's own line that passes a full examination, and what to call it.
fn last_verified(project: &Project, name: &str) -> Result<Option<(Database, String)>> {
    let metadata = project.metadata()?;
    let (ancestry, runs) = (metadata.ancestry()?, metadata.runs()?);
    let line = std::iter::successors(Some(project.branch(name)?.head), |id| {
        ancestry.parents(*id).first().copied().filter(|parent| parent < id)
    });
    for id in line {
        let database = metadata.find_snapshot(id)?.and_then(|it| project.stored_database(&it).ok());
        let is_sound =
            |it: &Database| verify::examine(&it.image, Depth::Full).is_ok_and(|it| it.is_empty());
        if let Some(database) = database.filter(is_sound) {
            let run =
                runs.iter().find(|run| [run.before, run.after, run.merged].contains(&Some(id)));
            let when =
                run.map(|run| format!(", taken at {:.0}", run.started_at)).unwrap_or_default();
            return Ok(Some((database, format!("snapshot {id}{when}"))));
        }
    }
    Ok(None)
}
