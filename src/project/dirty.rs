//! The dirty mark: a file for each branch in which damage was found. While it is there, the branch
//! can be neither merged nor forked.

use serde::{Deserialize, Serialize};

use super::Project;
use crate::sqlite::pages::ImageId;
use crate::tree::FileChange;
use crate::{Code, Error, ErrorKind, Result, durable};

const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DirtyMark {
    format: u64,
    pub reason: String,
    pub evidence: Option<Evidence>,
}

/// What a run found wrong after it had written, and no later check could tell from an edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub run: i64,
    pub database: Option<WrongWrite>,
    /// From what was found to what was there before the run.
    pub files: Vec<FileChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WrongWrite {
    pub before: ImageId,
    pub expected: ImageId,
    pub found: ImageId,
}

impl Project {
    pub fn read_mark(&self, branch: &str) -> Result<Option<DirtyMark>> {
        let path = self.layout.dirty_marks().join(branch);
        let Some(bytes) = durable::read(&path)? else {
            return Ok(None);
        };
        let illegible =
            |_| DirtyMark { reason: "its mark is illegible".into(), ..DirtyMark::default() };
        match serde_json::from_slice(&bytes).unwrap_or_else(illegible) {
            DirtyMark { format, .. } if format > FORMAT => {
                Err(Error::newer_format(path.display(), format, FORMAT))
            }
            mark => Ok(Some(mark)),
        }
    }

    /// Why the branch is marked as damaged, if it is.
    pub fn dirty_mark(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.read_mark(branch)?.map(|mark| mark.reason))
    }

    /// An earlier mark stays, unless this one has evidence and that has none.
    pub fn mark_dirty(&self, branch: &str, reason: &str, evidence: Option<Evidence>) -> Result<()> {
        if self.read_mark(branch)?.is_some_and(|mark| mark.evidence.is_some() || evidence.is_none())
        {
            return Ok(());
        }
        let mark = DirtyMark { format: FORMAT, reason: reason.into(), evidence };
        let (folder, bytes) = (self.layout.dirty_marks(), serde_json::to_vec(&mark));
        durable::create_private_dir(&folder)?;
        durable::write(&folder.join(branch), &bytes.map_err(Error::internal)?, durable::PRIVATE)
    }

    /// Removes the mark if it is still the one that a passing check started from.
    pub fn clear_mark(&self, branch: &str, checked: &DirtyMark) -> Result<bool> {
        let is_same = self.read_mark(branch)?.as_ref() == Some(checked);
        if is_same {
            durable::remove_synced(&self.layout.dirty_marks().join(branch))?;
        }
        Ok(is_same)
    }

    /// The database states that marks refer to, which `gc` must keep.
    pub fn marked_images(&self) -> Result<Vec<ImageId>> {
        let mut images = Vec::new();
        for branch in self.metadata()?.branches()? {
            let write = self.read_mark(&branch.name)?.and_then(|mark| mark.evidence?.database);
            images
                .extend(write.iter().flat_map(|write| [write.before, write.expected, write.found]));
        }
        Ok(images)
    }

    pub fn refuse_dirty(&self, branch: &str) -> Result<()> {
        let Some(reason) = self.dirty_mark(branch)? else { return Ok(()) };
        let message = format!("{branch} is marked as damaged: {reason}");
        Err(Error::new(ErrorKind::Damaged, Code::BranchDirty, message).hint(format!(
            "run `forkpress integrity repair`, or mend it and run `forkpress integrity check {branch} --full`"
        )))
    }
}
