//! Other people's programs: validators judge a merge's result, drivers mend it, and `after_merge`
//! hears that it is done. `docs/validators.md` has the protocol.

mod candidate;
mod discovery;
mod protocol;
mod validation;

use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;

pub(super) use validation::Validation;

use crate::project::Project;
use crate::{Error, Result, child};

const MAX_OUTPUT_BYTES: usize = 16 << 20;
const SHOWN_ERROR_CHARS: usize = 500;

/// Variables, by their names after `FORKPRESS_MERGE_`.
type Environment = Vec<(&'static str, std::ffi::OsString)>;

/// Runs a command with nothing in its environment but `PATH` and `environment`.
/// Returns what it printed, or what went wrong with it.
fn run(
    project: &Project,
    command: &mut Command,
    folder: &Path,
    environment: &Environment,
) -> Result<Vec<u8>, String> {
    let hooks = &project.config.hooks;
    let named = environment.iter().map(|(name, value)| (format!("FORKPRESS_MERGE_{name}"), value));
    command.current_dir(folder).env_clear().env("PATH", &hooks.path).envs(named);
    let outcome = child::run(command, hooks.timeout, MAX_OUTPUT_BYTES, &AtomicBool::new(false))
        .map_err(|error: Error| {
            format!("did not start ({error}; `hooks.path` is {})", hooks.path)
        })?;
    let trouble = match outcome.exit_code {
        _ if outcome.timed_out => {
            format!("did not end within {}", humantime::format_duration(hooks.timeout))
        }
        _ if outcome.stdout.len() >= MAX_OUTPUT_BYTES => {
            format!("printed over {} MiB", MAX_OUTPUT_BYTES >> 20)
        }
        Some(0) => return Ok(outcome.stdout),
        Some(code) => format!("exited with {code}"),
        None => "was killed by a signal".into(),
    };
    // PHP prints its fatal errors on stdout.
    let said =
        [outcome.stderr, outcome.stdout].into_iter().find(|text| !text.trim_ascii().is_empty());
    Err(said.map_or(trouble.clone(), |said| format!("{trouble}: {}", excerpt(&said))))
}

fn excerpt(output: &[u8]) -> String {
    String::from_utf8_lossy(output.trim_ascii()).chars().take(SHOWN_ERROR_CHARS).collect()
}

/// Runs `hooks.after_merge` in a branch that a run has just changed. Returns a warning if it fails.
pub fn after_merge(project: &Project, run: i64, target: &str) -> Option<String> {
    let [program, arguments @ ..] = &project.config.hooks.after_merge[..] else { return None };
    // A relative path is the project's, since the branch's files may have come with the merge.
    let program =
        if program.contains('/') { project.layout.root().join(program) } else { program.into() };
    let root = project.layout.branch(target);
    let environment = vec![
        ("RUN", run.to_string().into()),
        ("TARGET_BRANCH", target.into()),
        ("TARGET_ROOT", root.clone().into()),
        ("TARGET_DB", project.database_path(target).into()),
    ];
    let trouble = self::run(project, Command::new(program).args(arguments), &root, &environment);
    trouble.err().map(|trouble| format!("run {run} is settled, but `hooks.after_merge` {trouble}"))
}
