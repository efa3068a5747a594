use super::Done;
use super::base::History;
use super::capture::{Capture, main_url, setting};
use crate::operation::{self, Preparation};
use crate::project::{BranchChange, MAIN, Operation, Project, Record};
use crate::{Error, Result};

pub fn delete(project: &Project, name: &str, force: bool) -> Result<Done> {
    if let Some(run) = operation::clear_way(project, Operation::Delete, name)? {
        return Ok(Done { run, branch: name.into(), warnings: Vec::new() });
    }
    let branch = project.branch(name)?;
    let name = branch.name.clone();
    if name == MAIN {
        return Err(Error::failed("PROTECTED_BRANCH", "main cannot be deleted")
            .hint("name another branch; see `forkpress branch list`"));
    }
    if !force {
        let unreadable = |error: Error| {
            error.hint(format!("delete it unseen with `forkpress branch delete {name} --force`"))
        };
        let (capture, home) =
            (Capture::of(project, &name).map_err(unreadable)?, main_url(project, &[])?);
        History::load(project, setting(project, &home))?.refuse_unmerged(&capture, "delete")?;
    }
    let mut record = Record::of(project.metadata()?.new_run(Operation::Delete, None, &name)?);
    record.branches.push(BranchChange { before: Some(branch), after: None });
    let run = record.run.id;
    Ok(Done { run, warnings: Preparation::begin(project, run)?.delete(record)?, branch: name })
}
