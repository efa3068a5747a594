//! The journals of settled runs: a second account of all that the metadata says.

use std::path::PathBuf;

use crate::operation::Journal;
use crate::project::{Metadata, Project, Record, Status};
use crate::{Error, Result, durable};

pub struct History {
    /// Oldest first, each with the status that its run ended in.
    pub records: Vec<Record>,
    pub illegible: Vec<(PathBuf, Error)>,
}

impl History {
    pub fn load(project: &Project) -> Result<Self> {
        let (mut records, mut illegible) = (Vec::new(), Vec::new());
        for path in durable::list(&project.layout.history())? {
            let status = path.file_name().and_then(|name| name.to_str()?.split('.').nth(1));
            let Ok(status) = serde_json::from_value::<Status>(status.into()) else { continue };
            match Journal::load(&path) {
                Ok(journal) => records.extend(journal.map(|Journal { mut record, .. }| {
                    record.run.status = status;
                    record
                })),
                Err(error) => illegible.push((path, error)),
            }
        }
        // A run that failed and could not record that leaves its id to the next.
        records.sort_by_key(|record| (record.run.id, record.run.status == Status::Completed));
        Ok(Self { records, illegible })
    }

    pub fn replay(&self) -> Result<Metadata> {
        Metadata::replay(&self.records)
    }

    /// The completed runs that `metadata` has and that have no legible journal here.
    pub fn gaps(&self, metadata: &Metadata) -> Result<Vec<i64>> {
        let has = |id| self.records.binary_search_by_key(&id, |record| record.run.id).is_ok();
        let completed = metadata.runs()?.into_iter().filter(|run| run.status == Status::Completed);
        Ok(completed.map(|run| run.id).filter(|id| !has(*id)).collect())
    }
}
