//! The last step of a run that changed a site: emptying its caches.
//!
//! The run's journal stays until this step has been tried, so a kill only postpones it. What could
//! not be flushed is then written down as due, and is tried again until it is done.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Journal;
use super::journal::{read_json, write_json};
use crate::durable::{self, failpoint};
use crate::plan::Rebuild;
use crate::project::{MAIN, Project, Record};
use crate::site::caches::{Cache, is_script};
use crate::{Code, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DueFlush {
    pub branch: String,
    pub cache: Cache,
    pub reason: String,
}

impl std::fmt::Display for DueFlush {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a flush of {} of {} is due: {}", self.cache.name(), self.branch, self.reason)
    }
}

impl DueFlush {
    pub fn warning(&self) -> String {
        format!("{self}; {}", self.cache.remedy())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Debt {
    flushes: Vec<DueFlush>,
    /// The PHP files of which OPcache may have an old version.
    scripts: BTreeSet<String>,
    #[serde(default)]
    rebuilds: BTreeSet<Rebuild>,
}

fn debt_path(project: &Project, branch: &str) -> PathBuf {
    project.layout.due_flushes().join(branch)
}

pub fn due_flushes(project: &Project) -> Result<Vec<DueFlush>> {
    let mut due = Vec::new();
    for path in durable::list(&project.layout.due_flushes())? {
        let is_whole = !path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        due.extend(is_whole.then(|| read_json::<Debt>(&path)).transpose()?.flatten());
    }
    Ok(due.into_iter().flat_map(|debt| debt.flushes).collect())
}

/// Flushes a branch's caches, with all that was due. Returns what is due now.
pub fn flush(project: &Project, branch: &str, scripts: BTreeSet<String>) -> Result<Vec<DueFlush>> {
    pay(project, branch, scripts, &[])
}

fn pay(
    project: &Project,
    branch: &str,
    scripts: BTreeSet<String>,
    rebuilds: &[Rebuild],
) -> Result<Vec<DueFlush>> {
    let path = debt_path(project, branch);
    let mut debt: Debt = read_json(&path)?.unwrap_or_default();
    debt.scripts.extend(scripts);
    debt.rebuilds.extend(rebuilds.iter().cloned());
    let failures = match project.refuse_lost() {
        Err(lost) if branch == MAIN => vec![(Cache::Objects, lost.message)],
        _ => super::files(project, branch).flush(&debt.scripts, &debt.rebuilds),
    };
    let due = |(cache, reason)| DueFlush { branch: branch.into(), cache, reason };
    debt.flushes = failures.into_iter().map(due).collect();
    if debt.flushes.is_empty() {
        return forget(project, branch).map(|()| Vec::new());
    }
    durable::create_private_dir(&project.layout.due_flushes())?;
    write_json(&path, &debt).map(|()| debt.flushes)
}

pub(super) fn forget(project: &Project, branch: &str) -> Result<()> {
    durable::remove(&debt_path(project, branch))
}

/// Tries again whatever is due. Returns a warning for each flush that still is.
pub fn retry_flushes(project: &Project) -> Result<Vec<String>> {
    let branches: BTreeSet<_> = due_flushes(project)?.into_iter().map(|due| due.branch).collect();
    let mut warnings = Vec::new();
    for branch in branches {
        warnings.extend(flush(project, &branch, BTreeSet::new())?.iter().map(DueFlush::warning));
    }
    Ok(warnings)
}

/// Returns warnings.
pub(super) fn after(project: &Project, journal: &Journal) -> Result<Vec<String>> {
    if !project.config.caches.flush {
        return Ok(Vec::new());
    }
    let paths = journal.files.iter().map(|change| &change.path);
    let scripts = paths.filter(|path| is_script(path)).map(ToString::to_string).collect();
    let Record { run, rebuilds, .. } = &journal.record;
    let due = failpoint::around("cache-flush", || pay(project, &run.target, scripts, rebuilds))?;
    Ok(due.iter().map(DueFlush::warning).collect())
}

/// An object cache that comes back later would have the old rows, and the next save would store them.
pub fn refuse_unreachable_cache(project: &Project, branch: &str) -> Result<()> {
    if !project.config.caches.flush {
        return Ok(());
    }
    super::files(project, branch).reach_caches().map_err(|why| {
        Error::failed(Code::CacheUnreachable, format!("the object cache of {branch} cannot be reached: {why}"))
            .hint("start its server or mend its drop-in; or pass `--force`, and run `forkpress flush` once it is back")
    })
}
