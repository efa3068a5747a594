//! The result of the latest check of a whole project, kept for the review page.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Finding, Report};
use crate::durable::{self, Format};
use crate::project::Layout;
use crate::{Result, clock};

const FORMAT: Format = Format { magic: *b"fp-audt", version: 1 };

#[derive(Serialize, Deserialize)]
pub struct LastAudit {
    pub at: Timestamp,
    pub is_full: bool,
    pub rows: u64,
    pub files: u64,
    pub findings: Vec<SavedFinding>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedFinding {
    pub is_error: bool,
    pub subject: String,
    pub message: String,
    pub remedy: String,
}

impl LastAudit {
    /// One that is torn counts as none.
    pub fn load(layout: &Layout) -> Option<Self> {
        let path = layout.state().join("last-audit");
        FORMAT.decode(&std::fs::read(&path).ok()?, &path).ok()
    }

    pub fn save(layout: &Layout, report: &Report) -> Result<()> {
        let saved = |finding: &Finding| SavedFinding {
            is_error: finding.is_error(),
            subject: finding.subject.clone(),
            message: finding.message.clone(),
            remedy: finding.remedy.clone(),
        };
        let last = Self {
            at: clock::now(),
            is_full: report.full,
            rows: report.checked.rows,
            files: report.checked.files,
            findings: report.findings.iter().map(saved).collect(),
        };
        durable::write_unsynced(&layout.state().join("last-audit"), &FORMAT.encode(&last)?)
    }
}
