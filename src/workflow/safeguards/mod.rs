//! What a plan must pass, and what it gains, before it may change a site that WordPress runs.

mod boot;
mod databases;
mod permalinks;
mod questions;

use super::capture::Capture;
use super::planning::Planning;
use crate::Result;
use crate::merge::Outcome;
use crate::project::{MAIN, Operation, Project, Run};
use crate::site::{Kind, Site};
use boot::BootCheck;
pub use questions::Questions;

pub struct Safeguards<'a> {
    project: &'a Project,
    run: &'a Run,
    source: Option<&'a Capture>,
    site: Site,
    boot: BootCheck,
}

impl<'a> Safeguards<'a> {
    pub fn new(project: &'a Project, run: &'a Run, source: Option<&'a Capture>) -> Self {
        Self { project, run, source, site: project.site(&run.target), boot: BootCheck::default() }
    }

    pub fn judge(
        &mut self,
        mut outcome: Outcome,
        target: &Capture,
        planning: &Planning<'_>,
    ) -> Result<Outcome> {
        let Self { project, run, site, .. } = self;
        if !outcome.conflicts.is_empty() {
            return Ok(outcome);
        }
        self.source
            .iter()
            .try_for_each(|it| databases::refuse_unfinished(it, &outcome.plan.files))?;
        if run.target != MAIN || matches!(site.kind, Kind::Plain) {
            return Ok(outcome);
        }
        if !site.is_sandbox() {
            databases::refuse_older_driver(project, site, &outcome)?;
        }
        permalinks::add_rules(project, site, &target.state, &mut outcome)?;
        // A reset of main is forced, and has no way to ask.
        if project.config.hooks.boot_check && run.operation != Operation::Reset {
            self.boot.judge(project, site, &target.state, &mut outcome, planning)?;
        }
        Ok(outcome)
    }
}
