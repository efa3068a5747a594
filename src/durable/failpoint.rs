//! Named places where a test can make the process fail. All are inert until [`arm`] is called.

use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Signal, getpid, kill_process};

use crate::{Code, Error, Result};

/// Every step that has a `before-` and an `after-` failpoint.
pub const STEPS: &[&str] = &[
    "journal-write",
    "early-file-op",
    "target-db-commit",
    "file-op",
    "metadata-commit",
    "cache-flush",
    "git-ref-update",
    "branch-list-update",
    "changeset-commit",
    "cleanup",
    "crash-recovery-restore",
    "branch-birth",
    "branch-publish",
    "branch-reset",
    "branch-update",
    "branch-delete",
    "init-publish",
    "driver-resolution",
    "prune",
];

const EXIT_CODE: i32 = 86;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Error,
    Exit,
    Kill,
    /// Sends SIGTERM, and carries on for as long as that allows.
    Term,
}

impl FromStr for Action {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "error" => Ok(Self::Error),
            "exit" => Ok(Self::Exit),
            "kill" => Ok(Self::Kill),
            "term" => Ok(Self::Term),
            _ => Err(Error::usage(format!("unknown failpoint action `{text}`"))
                .hint("use error, exit, kill or term")),
        }
    }
}

struct Armed {
    name: String,
    nth: u64,
    hits: AtomicU64,
    action: Action,
}

static ARMED: OnceLock<Vec<Armed>> = OnceLock::new();

pub fn names() -> impl Iterator<Item = String> {
    STEPS.iter().flat_map(|step| [format!("before-{step}"), format!("after-{step}")])
}

/// Arms a comma-separated list of `NAME` or `NAME@N` for this process. Each fires once, at its
/// Nth hit.
pub fn arm(specs: &str, action: Action) -> Result<()> {
    let parse = |spec: &str| {
        let (name, nth) = spec.split_once('@').unwrap_or((spec, "1"));
        let nth = nth.parse().ok().filter(|nth| *nth > 0 && names().any(|known| known == name));
        nth.map(|nth| Armed { name: name.into(), nth, hits: AtomicU64::new(0), action }).ok_or_else(
            || {
                let known = names().collect::<Vec<_>>().join(", ");
                Error::usage(format!("unknown failpoint `{spec}`"))
                    .hint(format!("use NAME or NAME@N, with N from 1 and one of: {known}"))
            },
        )
    };
    let armed = specs.split(',').map(parse).collect::<Result<_>>()?;
    ARMED.get_or_init(|| armed);
    Ok(())
}

/// Runs `work` between the failpoints `before-STEP` and `after-STEP`.
pub fn around<T>(step: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    before(step)?;
    let value = work()?;
    after(step)?;
    Ok(value)
}

pub fn before(step: &str) -> Result<()> {
    hit("before-", step)
}

pub fn after(step: &str) -> Result<()> {
    hit("after-", step)
}

fn hit(prefix: &str, step: &str) -> Result<()> {
    debug_assert!(STEPS.contains(&step), "{step} is not listed in STEPS");
    tracing::trace!("passing the failpoint {prefix}{step}");
    let named = ARMED
        .get()
        .into_iter()
        .flatten()
        .filter(|armed| armed.name.strip_prefix(prefix) == Some(step));
    let Some(armed) =
        named.filter(|armed| armed.hits.fetch_add(1, Ordering::Relaxed) + 1 == armed.nth).last()
    else {
        return Ok(());
    };
    match armed.action {
        Action::Error => {
            Err(Error::failed(Code::Failpoint, format!("failpoint {} fired", armed.name))
                .hint("unset FORKPRESS_TEST_FAILPOINT"))
        }
        Action::Exit => std::process::exit(EXIT_CODE),
        Action::Term => {
            let _ = kill_process(getpid(), Signal::TERM);
            // Gives the thread that acts on the signal its turn.
            std::thread::sleep(std::time::Duration::from_millis(50));
            Ok(())
        }
        Action::Kill => {
            let _ = kill_process(getpid(), Signal::KILL);
            std::process::abort()
        }
    }
}
