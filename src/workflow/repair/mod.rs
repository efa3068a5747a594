//! Mends what an audit finds, from the ground up: the metadata, the store, then each site.
//!
//! Every part looks before it writes, so a repair that is run again does nothing.

mod database;
mod record;
mod records;
mod salvage;
mod site;
mod store;

use std::path::PathBuf;

use serde::Serialize;

use crate::audit::{self, Depth};
use crate::operation::{self, Recovery};
use crate::project::{Access, Layout, Operation, Project};
use crate::{Code, Error, ErrorKind, Result};

#[derive(Debug, Serialize)]
pub struct Repair {
    pub kind: &'static str,
    pub subject: String,
    pub message: String,
    /// The later writes that it cannot bring back.
    pub lost: Vec<String>,
    /// The run that wrote to a site, and where the damaged original is.
    pub run: Option<i64>,
    pub original: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct RepairReport {
    pub dry_run: bool,
    pub repairs: Vec<Repair>,
    /// What could not be mended, and what a person should look over.
    pub warnings: Vec<String>,
    /// The closing full check. A dry run makes none, since a check sets and clears dirty marks.
    #[serde(flatten)]
    pub check: Option<audit::Report>,
}

impl Repair {
    fn new(kind: &'static str, subject: impl ToString, message: impl ToString) -> Self {
        let (subject, message) = (subject.to_string(), message.to_string());
        Self { kind, subject, message, lost: Vec::new(), run: None, original: None }
    }
}

impl RepairReport {
    fn add(
        &mut self,
        kind: &'static str,
        subject: impl ToString,
        message: impl ToString,
    ) -> &mut Repair {
        self.repairs.push_mut(Repair::new(kind, subject, message))
    }

    /// A part that fails does not keep the others from being mended.
    fn attempt(&mut self, subject: &str, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match part(self) {
            Err(error) if error.kind == ErrorKind::Pending => return Err(error),
            Err(error) => self.warnings.push(format!("{subject} was not repaired: {error}")),
            Ok(()) => {}
        }
        Ok(())
    }
}

pub fn repair(layout: &Layout, dry_run: bool) -> Result<RepairReport> {
    let access = if dry_run { Access::Settled } else { Access::Write };
    let mut project = Project::open(layout.clone(), access).map_err(|error| match error.code {
        Code::CorruptStore => error.hint(START_OVER),
        _ => error,
    })?;
    let mut report =
        RepairReport { dry_run, repairs: Vec::new(), warnings: Vec::new(), check: None };
    store::repository(&project, &mut report)?;
    records::mend(&mut project, &mut report)?;
    settle_pending(&project, &mut report)?;
    report.attempt("the store", |report| store::mend(&project, report))?;
    for branch in project.metadata()?.branches()? {
        report.attempt(&branch.name, |report| site::mend(&project, &branch.name, report))?;
    }
    if !dry_run {
        report.warnings.extend(operation::retry_flushes(&project)?);
    }
    drop(project);
    report.check =
        (!dry_run).then(|| audit::check_project(layout.clone(), None, Depth::Full)).transpose()?;
    Ok(report)
}

const START_OVER: &str = "restore .forkpress from a backup; or move it away and run `forkpress init`, \
    which adopts main as it is and leaves the other folders alone";

/// Settles an earlier repair, and takes back a run on a damaged branch, which must never complete.
/// Any other pending run is for its operator to decide on.
fn settle_pending(project: &Project, report: &mut RepairReport) -> Result<()> {
    let (own, others): (Vec<_>, Vec<_>) =
        operation::pending(project)?.into_iter().partition(|run| {
            run.operation == Operation::Repair || project.refuse_dirty(&run.target).is_err()
        });
    operation::refuse_pending(&others)?;
    for pending in own {
        if pending.operation != Operation::Repair && !report.dry_run {
            database::unblock(project, &pending.target, pending.run, report)?;
        }
        if !report.dry_run {
            let recovery = Recovery {
                run: Some(pending.run),
                auto: true,
                keep_live: true,
                ..Recovery::default()
            };
            report.warnings.extend(
                operation::recover(project, &recovery)?.into_iter().flat_map(|it| it.warnings),
            );
        }
        report.add(
            "operation_settled",
            format!("run {}", pending.run),
            "settle it, keeping what the site wrote since",
        );
    }
    let left = if report.dry_run { Vec::new() } else { operation::pending(project)? };
    operation::refuse_pending(&left)
}

/// A new folder for damaged originals, which forkpress never deletes.
fn keep_folder(project: &Project, run: i64) -> Result<PathBuf> {
    let saved = project.layout.saved(run);
    let folder =
        (1..).map(|number| saved.join(format!("damaged-{number}"))).find(|path| !path.exists());
    let folder = folder.ok_or_else(|| Error::internal("no name is free"))?;
    crate::durable::create_private_dir(&folder).map(|()| folder)
}
