//! The work ledger: agents announce work, see whom they would collide with, and are cleaned up
//! after when they die.
//!
//! Every change is one transaction that saves records and appends an event for each. Conflicts are
//! derived from scopes when asked for, so ending an intent costs the same however contested it is.

#[macro_use]
mod words;

mod agents;
mod changesets;
mod claims;
mod conflicts;
mod home;
mod input;
mod intents;
mod life;
mod lifecycle;
mod query;
mod reap;
mod scope;
mod status;
mod store;

pub use agents::{Agent, AgentView, Heartbeat, RegisterAgent};
pub use changesets::{
    AcceptChangeSet, BranchChanges, ChangeSet, ChangeSetStatus, Changes, Decision,
    MergedChangeSets, PublishChangeSet, ReportedTest, ValidateChangeSet, Validation,
};
pub use claims::{
    Claim, ClaimStatus, ClaimWork, Claimed, DEFAULT_LEASE_SECONDS, ReleaseWork, Released,
};
pub use conflicts::{
    CheckConflicts, Conflict, ConflictCheck, ConflictStatus, Party, ResolveConflict, Severity,
};
pub use home::Home;
pub use input::Page;
pub use intents::{Intent, IntentDetail, IntentStatus, PublishIntent, Published, Reaping};
pub use life::{Gate, KeepAlive};
pub use query::{QueryWork, WorkItem};
pub use reap::{ReapOptions, ReapReport, Reaped, Retained};
pub use scope::{DeclaredScope, Operation, Scope, ScopeKind, ScopeSpec};
pub use status::Status;
pub use store::{Audit, Event, Finding, Ledger};

/// How many entries a list has when the caller names no limit.
pub const DEFAULT_LIMIT: usize = 200;
