//! What a planner is told, and how it asks for more time.

use std::collections::BTreeSet;

use crate::plan::{Choice, Conflict, Judge};
use crate::project::Bands;
use crate::{Code, Error};

/// What a plan depends on, besides the target's state.
pub struct Planning<'a> {
    pub bands: Bands,
    pub choose: &'a dyn Fn(&Conflict) -> Option<Choice>,
    /// See [`Request::engine`](crate::merge::Request::engine).
    pub engine: Judge<'a>,
    /// The target's write lock is held, so nothing slow may be done.
    pub is_locked: bool,
    /// See [`Request::racing`](crate::merge::Request::racing).
    pub racing: &'a BTreeSet<String>,
}

/// A planner's answer when it cannot plan while the target is locked. It is then asked again.
pub fn needs_unlocking() -> Error {
    Error::failed(Code::NeedsUnlocking, "the plan cannot be made while the target is locked")
}
