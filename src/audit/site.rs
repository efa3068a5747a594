//! What stands between the branches and the PHP that runs in them.

use super::Finding;
use crate::operation;
use crate::project::{MAIN, Project};

pub(super) fn check(project: &Project, names: &[String]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(project.sites.doubt.iter().map(|doubt| {
        let remedy = doubt.hint.as_deref().unwrap_or("run `forkpress doctor`");
        Finding::error("site_unknown", MAIN, doubt, remedy).of_branch(MAIN)
    }));
    findings.extend(project.outdated_sandboxes(names).iter().map(|copy| {
        let message = "its sandbox is missing or out of date, so its PHP may reach the live site";
        Finding::warning("sandbox_missing", copy.name, message, "run `forkpress doctor`")
            .of_branch(copy.name)
    }));
    match operation::due_flushes(project) {
        Ok(all) => {
            findings.extend(all.iter().filter(|due| names.contains(&due.branch)).map(|due| {
                Finding::warning("cache_flush_due", &due.branch, due, due.cache.remedy())
                    .of_branch(&due.branch)
            }))
        }
        Err(error) => findings.push(Finding::unchecked("caches", &error)),
    }
    findings
}
