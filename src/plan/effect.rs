//! One thing that a choice would do, as a conflict lists it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Remove,
    Change,
    Add,
    Rename,
    /// The target's stays, although the source changed or deleted it.
    Keep,
    /// The source has it, and the target does not get it.
    LeaveOut,
}

/// What the target has done to a thing since the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Made,
    Changed,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub action: Verb,
    pub subject: String,
    /// The target's work that this takes away, if any.
    pub loses: Option<Work>,
}

impl Effect {
    pub fn new(action: Verb, subject: impl Into<String>) -> Self {
        Self { action, subject: subject.into(), loses: None }
    }

    /// `removes comment 3 by Ann (made in main)`
    pub fn sentence(&self, target: &str) -> String {
        let Self { action, subject, loses } = self;
        let work = match loses {
            None => return format!("{action} {subject}"),
            Some(Work::Made) => "made",
            Some(Work::Changed) => "changed",
            Some(Work::Deleted) => "deleted",
        };
        format!("{action} {subject} ({work} in {target})")
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Remove => "removes",
            Self::Change => "changes",
            Self::Add => "adds",
            Self::Rename => "renames",
            Self::Keep => "keeps",
            Self::LeaveOut => "leaves out",
        })
    }
}
