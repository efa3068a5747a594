//! What the metadata holds. An operation's whole effect on it is one [`Record`].

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Band, DatabaseFile, Growth};
use crate::plan::{Alias, Decision, Place, Side, Totals};
use crate::sqlite::pages::ImageId;
use crate::tree::{ObjectId, TreeId};

/// An immutable state of one branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Higher than the ids of all its ancestors.
    pub id: i64,
    /// First the one on its own line, which for a merge is the target's.
    pub parents: Vec<i64>,
    pub image: ImageId,
    pub tree: TreeId,
    pub commit: ObjectId,
    /// The links out of the branch that count as part of it.
    pub followed: BTreeSet<BString>,
    /// How the merge or undo that made it renamed things, and whose they were.
    pub aliases: Vec<Alias>,
    pub yielder: Side,
    /// Where a recovery kept later writes, instead of merging this snapshot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Place>,
    /// Only the first counts, which is about its first parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vacated: Vec<Vacated>,
    /// Where the merge that made it settled conflicts by taking a side or a value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<Place>,
    /// What the partial merge that made it took, by the names of its source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shipped: Vec<Place>,
}

/// By table name in lower case: IDs that no longer stand for the rows that had them, although a
/// comparison of the two states may not show it.
pub type Vacated = BTreeMap<String, IdRanges>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdRanges {
    /// The first and the last ID of each.
    pub vacated: Vec<(i64, i64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// Its latest snapshot. The folder may have moved on since.
    pub head: i64,
    /// The branch that it was last created or reset from.
    pub parent: Option<String>,
    pub created_at: Timestamp,
    /// The last run that wrote its database.
    pub witness: Option<i64>,
    /// That run's token, unless release 0.1.0 recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<i64>,
    pub bands: BTreeMap<String, Band>,
    /// The file that its latest snapshot was read from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<DatabaseFile>,
    /// It lacks main's live-only data, contact details and keys, and never gets them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_personal_data: bool,
    /// Only for main.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Init,
    Create,
    Merge,
    Undo,
    Reset,
    Delete,
    /// A Git push to a branch that exists. It writes only files.
    Push,
    Repair,
}

impl Operation {
    /// Whether it changes what visitors of a branch see.
    pub fn changes_a_site(self) -> bool {
        !matches!(self, Self::Init | Self::Create | Self::Delete | Self::Repair)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Completed,
    Conflicts,
    /// Recovery took it back.
    RolledBack,
    /// It met an error, and took itself back.
    Failed,
}

/// The name that a unit variant has in JSON.
pub fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|name| name.as_str().map(String::from))
        .unwrap_or_default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: i64,
    pub operation: Operation,
    pub status: Status,
    pub source: Option<String>,
    pub target: String,
    pub started_at: Timestamp,
    pub changes: Totals,
    /// The target's snapshots around it, and the source's. A delete has the branch's last as `after`.
    pub before: Option<i64>,
    pub after: Option<i64>,
    pub merged: Option<i64>,
    /// The merge or the undo that an undo takes back.
    pub undoes: Option<i64>,
    /// The run whose state a create brings back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
    /// A create made such a branch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_personal_data: bool,
    /// The fingerprint of the source's ChangeSet, which completing the run commits.
    pub changeset: Option<String>,
    #[serde(default, skip_serializing_if = "Selection::is_empty")]
    pub selection: Selection,
    /// The commit that a Git client pushed.
    pub commit: Option<ObjectId>,
    pub error: Option<String>,
}

/// What a merge was asked to ship, beyond the name of its source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub only: Vec<String>,
    pub except: Vec<String>,
    /// The fingerprint of the dry run that was reviewed.
    pub expect: Option<String>,
}

impl Selection {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_partial(&self) -> bool {
        !self.only.is_empty() || !self.except.is_empty()
    }
}

impl Run {
    /// What its conflicts and their choices are filed under, along with the target.
    pub fn origin(&self) -> String {
        self.undoes
            .map_or_else(|| self.source.clone().unwrap_or_default(), |run| format!("undo:{run}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchChange {
    pub before: Option<Branch>,
    pub after: Option<Branch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub run: Run,
    pub snapshots: Vec<Snapshot>,
    pub branches: Vec<BranchChange>,
    /// Kept even if the run is taken back, since counters are never lowered.
    pub band_tops: BTreeMap<String, i64>,
    pub decisions: Vec<Decision>,
    #[serde(default)]
    pub rebuilds: Vec<crate::plan::Rebuild>,
}

impl Record {
    pub fn of(run: Run) -> Self {
        Self {
            run,
            snapshots: Vec::new(),
            branches: Vec::new(),
            band_tops: BTreeMap::new(),
            decisions: Vec::new(),
            rebuilds: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollbackFailure {
    pub run: i64,
    pub at: Timestamp,
    /// What made the run fail, and what then stopped it from going back.
    pub cause: String,
    pub error: String,
}
