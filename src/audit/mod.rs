//! Checks everything that is stored, beside whatever else is running.
//!
//! An audit waits for no writer and holds none up. It changes nothing but dirty marks: it sets one
//! where a site is damaged, and a full check of that branch that passes removes it.

pub mod bands;
pub mod branch;
mod finding;
pub mod history;
mod last;
pub mod metrics;
pub mod records;
mod site;
pub mod snapshots;
mod wordpress;

use std::time::Duration;

pub use finding::{Checked, Finding, Report, Severity};
pub use last::LastAudit;

use crate::ledger::{self, Home};
use crate::project::{Layout, Project};
pub use crate::verify::Depth;
use crate::{Code, Result, durable};

/// Audits a site project. With `only`, other branches' sites and snapshots are left out.
pub fn check_project(layout: Layout, only: Option<&str>, depth: Depth) -> Result<Report> {
    let (project, faults) = Project::open_wreck(layout)?;
    let names = branch_names(&project, only)?;
    let mut report = Report::new(depth);
    let has_config = faults.iter().all(|fault| fault.code == Code::CorruptStore);
    report.findings.extend(faults.iter().map(|fault| match fault.code {
        Code::CorruptStore => {
            Finding::error("store_damaged", "snapshots", fault, snapshots::REMEDY)
        }
        _ => Finding::error(
            "config_invalid",
            "config.toml",
            fault,
            "correct it, then run `forkpress config check`",
        ),
    }));
    report.findings.extend(confirmed(|| records::check(&project)));
    snapshots::check(&project, only.map(|_| &*names[0]), depth, &mut report);
    report.findings.extend(site::check(&project, &names));
    for name in &names {
        // Without either config, a database that is missing may just be somewhere else.
        if has_config && project.sites.doubt.is_none() || project.database_path(name).exists() {
            branch::check(&project, name, depth, &mut report);
        }
    }
    check_ledger(&Home::site(project.layout.clone(), project.config.clone()), &mut report);
    Ok(report.sorted())
}

/// Audits a repository that has only a ledger.
pub fn check_repository(home: &Home, depth: Depth) -> Report {
    let mut report = Report::new(depth);
    check_ledger(home, &mut report);
    report
}

fn check_ledger(home: &Home, report: &mut Report) {
    let mut events = 0;
    report.findings.extend(confirmed(|| match ledger::Audit::of(home, None) {
        Ok(audit) => {
            events = audit.events_verified;
            let own =
                |it: ledger::Finding| Finding::error(it.kind, it.subject, it.message, it.remedy);
            audit.findings.into_iter().map(own).collect()
        }
        Err(error) => vec![Finding::unchecked("ledger", &error)],
    }));
    report.checked.events = events;
}

/// What three readings in a row find. An operation that is under way gives each another picture.
fn confirmed(mut read: impl FnMut() -> Vec<Finding>) -> Vec<Finding> {
    let mut findings = read();
    for _ in 0..2 {
        if !findings.is_empty() {
            std::thread::sleep(Duration::from_millis(20));
            let again: std::collections::HashSet<_> = read().into_iter().collect();
            findings.retain(|finding| again.contains(finding));
        }
    }
    findings
}

/// Without the metadata, every folder that has a database counts as a branch.
fn branch_names(project: &Project, only: Option<&str>) -> Result<Vec<String>> {
    let known = project.metadata().and_then(|metadata| metadata.branches());
    let mut names: Vec<String> = match known {
        Ok(branches) => branches.into_iter().map(|branch| branch.name).collect(),
        Err(_) => (durable::list(project.layout.root())?.iter())
            .filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned()))
            .filter(|name| project.database_path(name).exists() || project.server(name).is_some())
            .collect(),
    };
    if let Some(only) = only {
        names.retain(|name| name.eq_ignore_ascii_case(only));
        if names.is_empty() {
            names.push(project.branch(only)?.name);
        }
    }
    Ok(names)
}
