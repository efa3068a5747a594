//! Keeps every branch's sandbox as this release and the config would make it.

use crate::Result;
use crate::project::Project;

fn branch_names(project: &Project) -> Result<Vec<String>> {
    Ok(project.metadata()?.branches()?.into_iter().map(|branch| branch.name).collect())
}

pub fn has_outdated_sandbox(project: &Project) -> Result<bool> {
    Ok(!project.outdated_sandboxes(&branch_names(project)?).is_empty())
}

/// Returns a warning for each branch that cannot be made a sandbox. The caller holds the project lock.
pub fn renew_sandboxes(project: &Project) -> Result<Vec<String>> {
    let names = branch_names(project)?;
    let copies = project.outdated_sandboxes(&names);
    let failures = copies.iter().filter_map(|copy| Some((copy.name, copy.install().err()?)));
    Ok(failures
        .map(|(name, error)| format!("{name} is no sandbox, so run no PHP in it: {error}"))
        .collect())
}
