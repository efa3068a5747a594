//! All that is needed to finish a run or take it back, without the metadata.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::workspace::Workspace;
use crate::plan::{Conflict, Place};
use crate::project::{Operation, Project, Record, Snapshot, Status};
use crate::rules::Choices;
use crate::sqlite::witness::Witness;
use crate::tree::FileChange;
use crate::{Code, Error, Result, durable};

const FORMAT: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Forward,
    Back,
}

/// The rows are not listed: they are the difference between the run's two snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    format: u64,
    /// Set before recovery writes anything.
    pub direction: Option<Direction>,
    pub witness: Witness,
    pub previous_witness: Option<Witness>,
    pub record: Record,
    pub files: Vec<FileChange>,
    /// For a Git push, all of its runs. They end the same way.
    #[serde(default)]
    pub together: Vec<i64>,
    /// Those that the run was planned with. The config may have changed by the time of a recovery.
    #[serde(default)]
    pub rules: Option<Choices>,
}

/// `None` if there is no such file.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default)]
        format: u64,
    }
    let Some(bytes) = durable::read(path)? else {
        return Ok(None);
    };
    let damaged = |error| Error::damaged_store(format!("{} is damaged: {error}", path.display()));
    match serde_json::from_slice(&bytes).map_err(damaged)? {
        Versioned { format } if format > FORMAT => {
            Err(Error::newer_format(path.display(), format, FORMAT))
        }
        _ => serde_json::from_slice(&bytes).map_err(damaged),
    }
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    durable::write(path, &serde_json::to_vec(value).map_err(Error::internal)?, durable::PRIVATE)
}

impl Journal {
    pub(super) fn new(
        record: Record,
        witness: Witness,
        previous_witness: Option<Witness>,
        files: Vec<FileChange>,
        rules: Choices,
    ) -> Self {
        let (direction, together, rules) = (None, Vec::new(), Some(rules));
        Self {
            format: FORMAT,
            direction,
            witness,
            previous_witness,
            record,
            files,
            together,
            rules,
        }
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let run = path.parent().and_then(Path::file_name).unwrap_or_default().display();
        read_json(path).map_err(|error| match error.code {
            Code::CorruptStore => error.hint(format!(
                "give the run up with `forkpress recover-crash --abandon --run {run}`"
            )),
            _ => error,
        })
    }

    pub(super) fn save(&self, workspace: &Workspace<'_>) -> Result<()> {
        write_json(&workspace.journal(), self)
    }

    pub(super) fn turn(&mut self, workspace: &Workspace<'_>, direction: Direction) -> Result<()> {
        if self.direction.replace(direction) == Some(direction) {
            Ok(())
        } else {
            self.save(workspace)
        }
    }

    /// Notes what finishing a merge skips, so that the next one asks about it again.
    pub(super) fn leave_out(
        &mut self,
        workspace: &Workspace<'_>,
        rows: &[Conflict],
        files: &[FileChange],
    ) -> Result<()> {
        let Record { run, snapshots, .. } = &mut self.record;
        let source = snapshots.iter_mut().find(|snapshot| Some(snapshot.id) == run.merged);
        let (Some(source), Operation::Merge) = (source, run.operation) else { return Ok(()) };
        let mut known: BTreeSet<_> = source.skipped.iter().cloned().collect();
        let mut note = |places: &[Place], total: &mut usize| {
            let count = known.len();
            known.extend(places.iter().cloned());
            *total = total.saturating_sub(usize::from(known.len() > count));
        };
        rows.iter().for_each(|row| note(&row.places, &mut run.changes.rows));
        files.iter().for_each(|it| note(&[Place::Path(it.path.clone())], &mut run.changes.files));
        if known.len() == source.skipped.len() {
            return Ok(());
        }
        source.skipped = known.into_iter().collect();
        self.save(workspace)
    }

    /// Going back lowers no counter, so the target stays in any band that the run moved it to. So
    /// does the source, which moved before the journal was written.
    pub(super) fn keep_entered_bands(
        &mut self,
        project: &Project,
        workspace: &Workspace<'_>,
    ) -> Result<()> {
        let Record { run, branches, .. } = &mut self.record;
        let both = branches.iter_mut().filter_map(|it| it.before.as_mut().zip(it.after.as_ref()));
        let moved = Vec::from_iter(both.filter(|(before, after)| before.bands != after.bands));
        if moved.is_empty() {
            return Ok(());
        }
        for (before, after) in moved {
            if before.name != run.target {
                before.bands.clone_from(&after.bands);
                continue;
            }
            let counters = project.live_database(&run.target)?.counters()?;
            for (table, band) in &after.bands {
                if counters.get(table).is_some_and(|it| (band.start..band.end).contains(it)) {
                    before.bands.insert(table.clone(), *band);
                }
            }
        }
        self.save(workspace)
    }

    pub(super) fn record_as(
        &self,
        project: &Project,
        status: Status,
        cause: Option<&Error>,
    ) -> Result<()> {
        let mut record = self.record.clone();
        (record.run.status, record.run.error) = (status, cause.map(Error::to_string));
        project.metadata()?.settle(&record)
    }

    /// The target before the run and after it.
    pub(super) fn snapshots(&self) -> Result<[&Snapshot; 2]> {
        let find = |id| self.record.snapshots.iter().find(|snapshot| Some(snapshot.id) == id);
        let found = find(self.record.run.before).zip(find(self.record.run.after));
        found
            .map(<[_; 2]>::from)
            .ok_or_else(|| Error::damaged_store("a journal lacks its snapshots"))
    }
}
