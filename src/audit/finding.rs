//! What an audit reports.

use std::fmt::Display;

use serde::Serialize;

use super::Depth;
use crate::{Code, Error, ErrorKind};

pub(super) const REPAIR: &str = "run `forkpress integrity repair`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: &'static str,
    pub subject: String,
    /// The branch that it is about, if it is about one.
    pub branch: Option<String>,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn error(
        kind: &'static str,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) -> Self {
        let (subject, message, remedy) =
            (subject.to_string(), message.to_string(), remedy.to_string());
        Self { severity: Severity::Error, kind, subject, branch: None, message, remedy }
    }

    pub fn warning(
        kind: &'static str,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) -> Self {
        Self { severity: Severity::Warning, ..Self::error(kind, subject, message, remedy) }
    }

    /// Something kept a check from being made. A lock that is held is no fault, and nor is a
    /// definition that needs one of the site's own SQL functions or collations.
    pub fn unchecked(subject: impl Display, error: &Error) -> Self {
        let is_foreign =
            ["no such collation", "no such function", "unknown function", "no such module"]
                .iter()
                .any(|words| error.code == Code::Sqlite && error.message.contains(words));
        let remedy =
            error.hint.as_deref().unwrap_or("run `PRAGMA integrity_check` from the site itself");
        let make =
            if is_foreign || error.kind == ErrorKind::Locked { Self::warning } else { Self::error };
        make("unchecked", subject, error, remedy)
    }

    #[must_use]
    pub fn of_branch(self, branch: &str) -> Self {
        Self { branch: Some(branch.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// How much was read, so that a check of nothing cannot pass for a check.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Checked {
    pub branches: u64,
    /// In live databases.
    pub rows: u64,
    pub files: u64,
    pub events: u64,
    pub snapshots: u64,
    pub pages: u64,
    pub objects: u64,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub full: bool,
    /// Errors first.
    pub findings: Vec<Finding>,
    pub checked: Checked,
    /// The branches that are marked as damaged now, and those whose mark this check removed.
    pub dirty: Vec<String>,
    pub cleared: Vec<String>,
}

impl Report {
    pub(super) fn new(depth: Depth) -> Self {
        let (findings, checked, dirty, cleared) = Default::default();
        Self { full: depth == Depth::Full, findings, checked, dirty, cleared }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.findings.sort_by_key(|finding| finding.severity);
        self
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// The error that its findings amount to, if they do.
    pub fn error(&self) -> Option<Error> {
        let first = self.findings.iter().find(|finding| finding.is_error())?;
        let message = match self.count(Severity::Error) {
            1 => format!("{}: {}", first.subject, first.message),
            count => format!("{count} errors, the first in {}: {}", first.subject, first.message),
        };
        Some(Error::new(ErrorKind::Damaged, Code::IntegrityFailed, message).hint(&first.remedy))
    }
}
