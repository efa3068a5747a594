//! What there is, for commands that only look.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::durable::{self, Lock};
use crate::project::{Access, Band, Branch, Layout, Project, Run};
use crate::{Result, operation};

/// What a branch's database runs on.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Sqlite,
    Mysql,
}

#[derive(Debug, Serialize)]
pub struct BranchInfo {
    pub name: String,
    pub parent: Option<String>,
    pub path: String,
    pub engine: Engine,
    pub database: String,
    pub created_at: Timestamp,
    pub snapshot: i64,
    pub git_ref: String,
    /// Why it is marked as damaged, if it is.
    pub dirty: Option<String>,
    pub without_personal_data: bool,
    pub bands: BTreeMap<String, Band>,
}

/// Opens a project for reading. If no one is at work in it, first finishes what a killed process
/// had left of a completed run, so that what is read is whole.
pub fn open_for_reading(layout: Layout) -> Result<Project> {
    let project = Project::open(layout.clone(), Access::Read)?;
    let has_leftovers = !durable::list(&layout.operations())?.is_empty()
        || operation::is_stale(&project).unwrap_or(false)
        || operation::has_outdated_sandbox(&project).unwrap_or(false);
    if !has_leftovers || Lock::exclusive(&layout.project_lock(), Duration::ZERO).is_err() {
        return Ok(project);
    }
    drop(project);
    if let Err(error) =
        Project::open(layout.clone(), Access::Write).and_then(|project| operation::tidy(&project))
    {
        tracing::warn!("cannot tidy up after an earlier run: {error}");
    }
    Project::open(layout, Access::Read)
}

pub fn branch_info(
    project: &Project,
    Branch { name, head, parent, created_at, bands, without_personal_data, .. }: Branch,
) -> Result<BranchInfo> {
    let site = project.site(&name);
    Ok(BranchInfo {
        path: project.layout.branch(&name).to_string_lossy().into(),
        engine: if site.server().is_some() { Engine::Mysql } else { Engine::Sqlite },
        database: site.database_name(),
        git_ref: format!("refs/heads/{name}"),
        dirty: project.dirty_mark(&name)?,
        name,
        parent,
        created_at,
        snapshot: head,
        without_personal_data,
        bands,
    })
}

/// `main` first. A branch whose folder is on its way in or out is not listed.
pub fn branches(project: &Project) -> Result<Vec<BranchInfo>> {
    let is_quiet = durable::list(&project.layout.operations())?.is_empty();
    let all = project.metadata()?.branches()?.into_iter();
    all.filter(|branch| is_quiet || project.layout.branch(&branch.name).exists())
        .map(|branch| branch_info(project, branch))
        .collect()
}

/// Newest first, with those that are pending or under way.
pub fn runs(project: &Project) -> Result<Vec<Run>> {
    let unsettled: Vec<_> = operation::unsettled(project)?
        .into_iter()
        .rev()
        .map(|journal| journal.record.run)
        .collect();
    let mut recorded = project.metadata()?.runs()?;
    recorded.retain(|run| unsettled.iter().all(|other| other.id != run.id));
    Ok([unsettled, recorded].concat())
}
