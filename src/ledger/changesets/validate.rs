//! Runs a check against a ChangeSet. The result counts only if the work did not move meanwhile.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ChangeSet, ChangeSetStatus, UNACCEPTED};
use crate::ledger::store::new_id;
use crate::ledger::{Ledger, input};
use crate::{Code, Error, Result, child, clock};

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const KEPT_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct ValidateChangeSet {
    pub changeset_id: String,
    pub agent_id: Option<String>,
    pub command: Vec<String>,
    pub worktree: Option<PathBuf>,
    pub timeout_seconds: Option<u64>,
    /// Set it to kill the command. Nothing is recorded then.
    pub stop: Arc<AtomicBool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub id: String,
    pub changeset_id: String,
    pub command: Vec<String>,
    pub passed: bool,
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
    pub duration_ms: u64,
    pub fingerprint: String,
    pub run_at: Timestamp,
}

impl Validation {
    pub fn error(&self) -> Option<Error> {
        let how = match self.exit_code {
            _ if self.passed => return None,
            _ if self.timed_out => "ran out of time".into(),
            Some(code) => format!("exited with {code}"),
            None => "was killed by a signal".into(),
        };
        Some(
            Error::failed(Code::CheckFailed, format!("the check {how}"))
                .hint("fix the work, publish the ChangeSet again, and validate that"),
        )
    }
}

impl Ledger {
    /// A check that fails is recorded and returned, not an error.
    pub fn validate(&self, request: &ValidateChangeSet) -> Result<Validation> {
        let agent_id = request.agent_id.as_deref();
        self.greet(agent_id)?;
        let seconds = request.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let limit = Duration::from_secs(input::within("timeout in seconds", seconds, 1..=86_400)?);
        let changeset: ChangeSet = self.get(&request.changeset_id)?;
        changeset.require("validate", UNACCEPTED)?;
        let worktree = match &request.worktree {
            Some(path) => self.home.worktree_name(Some(path))?,
            None => changeset.worktree_name.clone(),
        };
        let folder = self.check_current(&changeset, worktree.as_deref())?;
        let run_at = clock::now();
        let [program, arguments @ ..] = &request.command[..] else {
            return Err(input::invalid("there is no command to run", "give it after `--`"));
        };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder);
        let outcome = child::run(&mut command, limit, KEPT_BYTES, &request.stop)?;
        let passed = outcome.exit_code == Some(0) && !outcome.timed_out;
        if passed {
            self.check_current(&changeset, worktree.as_deref()).map_err(|error| {
                error.hint("it changed while the check ran: ignore what the check writes, or publish again")
            })?;
        }
        let validation = Validation {
            id: new_id("val")?,
            changeset_id: changeset.id,
            command: request.command.clone(),
            passed,
            exit_code: outcome.exit_code,
            timed_out: outcome.timed_out,
            stdout: String::from_utf8_lossy(&outcome.stdout).into(),
            stderr: String::from_utf8_lossy(&outcome.stderr).into(),
            duration_ms: outcome.duration.as_millis() as u64,
            fingerprint: changeset.fingerprint,
            run_at,
        };
        self.act_if_named(agent_id, || {
            let mut changeset: ChangeSet = self.get(&request.changeset_id)?;
            changeset.require("validate", UNACCEPTED)?;
            changeset.last_validation = Some(validation.clone());
            let to = if passed { ChangeSetStatus::Validated } else { ChangeSetStatus::Provisional };
            let payload =
                json!({"id": validation.id, "command": validation.command, "passed": passed});
            self.advance(&mut changeset, to, agent_id, payload)
        })?;
        Ok(validation)
    }
}
