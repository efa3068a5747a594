//! What a user asks for, whole.

mod base;
mod capture;
mod change;
mod changeset;
mod configure;
mod create;
mod delete;
mod diff;
mod doctor;
mod fingerprint;
mod gc;
mod hooks;
mod init;
mod locking;
mod merge;
mod overview;
mod packs;
mod part;
mod password;
mod past;
pub mod people;
mod planning;
pub mod push;
mod reading;
mod repair;
mod reset;
mod resolve;
mod restored;
mod safeguards;
mod scratch;
pub mod secrets;
mod sifted;
mod undo;

pub use change::{MergeOptions, MergeReport, MergeStatus};
pub use changeset::with_branches;
pub use configure::NewConfig;
pub use create::{CreateOptions, Created, create, create_at};
pub use delete::delete;
pub use diff::{CellDiff, Diff, FileDiff, Listing, RowDiff, SchemaDiff, diff};
pub use doctor::{Diagnosis, doctor};
pub use gc::{GcReport, gc};
pub use hooks::after_merge;
pub use init::{InitOptions, init};
pub use merge::{merge, merge_selection};
pub use overview::{BranchInfo, Engine, branch_info, branches, open_for_reading, runs};
pub use repair::{Repair, RepairReport, repair};
pub use reset::reset;
pub use resolve::{resolve, retry};
pub use undo::undo;

/// A completed operation on one branch.
#[derive(Debug, serde::Serialize)]
pub struct Done {
    pub run: i64,
    pub branch: String,
    pub warnings: Vec<String>,
}
