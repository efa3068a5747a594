use super::Done;
use super::base::History;
use super::capture::{Capture, destination, setting};
use crate::operation::{self, Preparation};
use crate::project::{BranchChange, MAIN, Operation, Project, Record};
use crate::tree::path;
use crate::{Code, Error, Result};

pub fn delete(project: &Project, name: &str, force: bool) -> Result<Done> {
    // A run on a branch that is being thrown away need not be recovered first.
    for run in operation::unsettled(project)?.into_iter().map(|journal| journal.record.run) {
        if force
            && run.before.is_some()
            && run.target != MAIN
            && run.target.eq_ignore_ascii_case(name)
        {
            operation::abandon(project, run.id)?;
        }
    }
    if let Some(run) = operation::clear_way(project, Operation::Delete, name)? {
        return Ok(Done { run, branch: name.into(), warnings: Vec::new() });
    }
    let branch = project.branch(name)?;
    let name = branch.name.clone();
    if name == MAIN {
        return Err(Error::failed(Code::ProtectedBranch, "main cannot be deleted")
            .hint("name another branch; see `forkpress branch list`"));
    }
    if !force {
        let unreadable = |error: Error| {
            error.hint(format!("delete it unseen with `forkpress branch delete {name} --force`"))
        };
        let (capture, home) =
            (Capture::of(project, &name).map_err(unreadable)?, destination(project, MAIN, &[])?);
        History::load(project, setting(project, &home))?.refuse_unmerged(&capture, "delete")?;
        refuse_own_commits(project, &capture)?;
    }
    let mut record = Record::of(project.metadata()?.new_run(Operation::Delete, None, &name)?);
    record.branches.push(BranchChange { before: Some(branch), after: None });
    let (run, preparation) = (record.run.id, Preparation::begin(project, &record.run)?);
    Ok(Done { run, warnings: preparation.delete(record)?, branch: name })
}

/// Merges carry a repository's files, but not its commits. Its log of `HEAD` shows whether it has
/// been used since it was copied.
fn refuse_own_commits(project: &Project, capture: &Capture) -> Result<()> {
    let (name, branches) = (&capture.branch.name, project.metadata()?.branches()?);
    for repository in &capture.scan.repositories {
        let log = |branch: &str| {
            std::fs::read(path::below(&project.layout.branch(branch), repository).join("logs/HEAD"))
                .unwrap_or_default()
        };
        let own = log(name);
        if !branches.iter().any(|other| other.name != *name && log(&other.name).starts_with(&own)) {
            return Err(Error::failed(
                Code::UnmergedWork,
                format!("{name}/{repository} has Git history that is in no other branch"),
            )
            .hint("push its commits, then delete the branch with `--force`"));
        }
    }
    Ok(())
}
