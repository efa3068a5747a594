//! Puts a merge's result before its validators, and adds what drivers do about it to the plan.
//!
//! No program runs while the target's write lock is held. A plan that is made there keeps the last
//! verdict, for as long as it brings the same things under the same IDs.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::candidate::Candidate;
use super::discovery::{self, Program, Validator};
use super::protocol::{self, Finding, Repair};
use super::{Environment, run};
use crate::durable::failpoint;
use crate::merge::{self, Mode, Outcome, Request, Setting, State};
use crate::plan::{Alias, Choice, Conflict, Decision, Place, Sides};
use crate::project::{Project, Run};
use crate::wordpress::Core;
use crate::workflow::planning::{Planning, needs_unlocking};
use crate::{Code, Error, Result};

pub struct Validation<'a> {
    project: &'a Project,
    setting: Setting<'a>,
    run: Run,
    rounds: usize,
    verdict: Option<Verdict<'a>>,
}

struct Verdict<'a> {
    /// It holds the bytes of media that drivers wrote.
    candidate: Candidate<'a>,
    aliases: Vec<Alias>,
    /// The candidate before and after each driver.
    edits: Vec<[State; 2]>,
    open: Vec<Conflict>,
    accepted: Vec<(Conflict, Choice)>,
    decisions: Vec<Decision>,
}

/// The findings about one thing.
struct Case {
    conflict: Conflict,
    finding: Finding,
    driver: Option<Program>,
}

impl<'a> Validation<'a> {
    pub fn new(project: &'a Project, setting: Setting<'a>, run: &Run) -> Self {
        Self { project, setting, run: run.clone(), rounds: 0, verdict: None }
    }

    /// `states` are the base, the source and the target that `outcome` was made from.
    pub fn judge(
        &mut self,
        mut outcome: Outcome,
        [base, source, target]: [&State; 3],
        planning: &Planning<'_>,
    ) -> Result<Outcome> {
        if !outcome.conflicts.is_empty() || !outcome.has_work {
            return Ok(outcome);
        }
        if planning.is_locked {
            let Some(verdict) = &self.verdict else { return Ok(outcome) };
            if verdict.aliases != outcome.aliases
                || self.add(verdict, &mut outcome, target)?.is_some()
            {
                return Err(needs_unlocking());
            }
            return Ok(Outcome { validations: self.rounds, ..outcome });
        }

        self.verdict = None;
        let validators = discovery::find(self.project, &self.run.target, target, &outcome.result)?;
        if validators.is_empty() {
            return Ok(outcome);
        }
        self.rounds += 1;
        // A driver's new rows get IDs that the live site will not hand out meanwhile.
        let step = merge::fresh_bands(
            &Core,
            &outcome.result.database,
            &mut outcome.bands.for_a_copy(),
            |_, _| true,
        )?;
        let database = merge::rehearse_exactly(&outcome.result.database, &step)?;
        let states = [base, source, target, &State { database, ..outcome.result.clone() }];
        let mut verdict = Verdict {
            candidate: Candidate::make(self.project, &self.run.target, states)?,
            aliases: outcome.aliases.clone(),
            edits: Vec::new(),
            open: Vec::new(),
            accepted: Vec::new(),
            decisions: Vec::new(),
        };
        self.hear(&validators, &mut verdict, planning)?;
        if let Some(Conflict { subject, reason, .. }) = self.add(&verdict, &mut outcome, target)? {
            return Err(driver_failed(format!(
                "a driver's edit cannot be merged: {subject}: {reason}"
            )));
        }
        self.verdict = Some(verdict);
        Ok(Outcome { validations: self.rounds, ..outcome })
    }

    /// Adds a verdict to a plan. Returns what stands in the way of a driver's edit, if anything does.
    fn add(
        &self,
        verdict: &Verdict<'_>,
        outcome: &mut Outcome,
        target: &State,
    ) -> Result<Option<Conflict>> {
        outcome.conflicts.clone_from(&verdict.open);
        outcome.settled.extend_from_slice(&verdict.accepted);
        outcome.decisions.extend_from_slice(&verdict.decisions);
        for [before, after] in verdict.edits.iter().filter(|_| verdict.open.is_empty()) {
            let request = Request::new(self.setting, Mode::Undo, [before, after, &outcome.result]);
            let names = Sides { source: "the driver", target: self.run.target.as_str() };
            let mut edit = Request { names, bands: outcome.bands.clone(), ..request }.run()?;
            if !edit.conflicts.is_empty() {
                return Ok(edit.conflicts.pop());
            }
            outcome.plan.steps.append(&mut edit.plan.steps);
            outcome.plan.files =
                self.project.trees.diff(Some(target.tree), Some(edit.result.tree))?;
            (outcome.result, outcome.bands) = (edit.result, edit.bands);
        }
        Ok(None)
    }

    /// Runs the validators, and a driver for each finding that has one, until nothing more can be done.
    fn hear(
        &self,
        validators: &[Validator],
        verdict: &mut Verdict<'_>,
        planning: &Planning<'_>,
    ) -> Result<()> {
        // What to say of each finding if it is still there after its driver has run.
        let mut tried = BTreeMap::<Place, (Conflict, String)>::new();
        let mut cases = self.validate(validators, &verdict.candidate)?;
        // Only first findings go to drivers, so two that undo each other cannot go on for ever.
        let places: Vec<_> = cases.keys().cloned().collect();
        for (id, place) in (1..).zip(places) {
            let Some(Case { conflict, finding, driver: Some(driver) }) =
                cases.get(&place).filter(|case| (planning.choose)(&case.conflict).is_none())
            else {
                continue;
            };
            let name = driver.name.display();
            let repair = failpoint::around("driver-resolution", || {
                self.drive(driver, validators, (id, finding), verdict)
            })?;
            let (remark, is_usable) = match repair {
                Repair::Applied(note) => {
                    let explanation = format!("{}; {name} mended it: {note}", conflict.reason);
                    verdict.decisions.push(Decision::new("driver", &conflict.subject, explanation));
                    (format!("{name} did not mend it"), true)
                }
                Repair::Validated => (format!("{name} saw nothing to change"), true),
                Repair::Declined(reason) => (format!("{name} could not mend it: {reason}"), false),
            };
            tried.insert(place, (conflict.clone(), remark));
            // A driver that gave up may have left half an edit, on which nothing can be built.
            if !is_usable {
                break;
            }
            cases = self.validate(validators, &verdict.candidate)?;
        }
        for (place, Case { conflict, .. }) in cases {
            // As it was before its driver, which is how the next run will meet it.
            let (mut conflict, remark) = tried.remove(&place).unwrap_or((conflict, String::new()));
            match (planning.choose)(&conflict) {
                Some(choice) => verdict.accepted.push((conflict, choice)),
                None if remark.is_empty() => verdict.open.push(conflict),
                None => {
                    conflict.reason += &format!("; {remark}");
                    verdict.open.push(conflict);
                }
            }
        }
        Ok(())
    }

    fn validate(
        &self,
        validators: &[Validator],
        candidate: &Candidate<'_>,
    ) -> Result<BTreeMap<Place, Case>> {
        let mut cases = BTreeMap::<Place, Case>::new();
        for Validator { program, driver } in validators {
            let output = self.execute(program, candidate, Vec::new());
            let findings = output.and_then(|output| protocol::findings(&output)).map_err(|trouble| {
                Error::failed(Code::ValidatorFailed, format!("the validator {} {trouble}", program.name.display()))
                    .hint(format!("{} is unchanged; mend or remove that validator, or see `[hooks]` in the config", self.run.target))
            })?;
            for finding in findings {
                let conflict = finding.conflict();
                if let Some(case) = cases.get_mut(&conflict.about) {
                    case.conflict.absorb(conflict);
                    continue;
                }
                let configured = self.project.config.hooks.drivers.get(&finding.plugin);
                let driver = configured.map(|name| Program::configured(name)).or(driver.clone());
                cases.insert(conflict.about.clone(), Case { conflict, finding, driver });
            }
        }
        Ok(cases)
    }

    fn drive(
        &self,
        driver: &Program,
        validators: &[Validator],
        (id, finding): (usize, &Finding),
        verdict: &mut Verdict<'_>,
    ) -> Result<Repair> {
        let failed = |trouble: String| {
            driver_failed(format!("the driver {} {trouble}", driver.name.display()))
        };
        let (site, candidate) = (verdict.candidate.before(), &mut verdict.candidate);
        candidate.fetch_media()?;
        let judges = || -> Vec<_> {
            validators
                .iter()
                .map(|v| std::fs::read(v.program.path(self.project, &site)).ok())
                .collect()
        };
        let context = finding.for_driver(id, self.run.id, &self.environment(candidate));
        let file = candidate.put("conflict.json", context.to_string().as_bytes())?;
        let environment = vec![
            ("CONFLICT_ID", id.to_string().into()),
            ("CONFLICT_KEY", finding.conflict().key().into()),
            ("CONFLICT_TYPE", finding.kind().into()),
            ("CONFLICT_JSON", file.into()),
            ("PLUGIN", finding.plugin.as_str().into()),
            ("PLUGIN_OBJECT", finding.object.as_str().into()),
        ];
        // Read again, since what validators have written is no part of the plan.
        let before = candidate
            .read()
            .map_err(|error| failed(format!("got a candidate that a validator broke: {error}")))?;
        let judges_before = judges();
        let output = self.execute(driver, candidate, environment).map_err(failed)?;
        let repair = protocol::repair(&output).map_err(failed)?;
        let after =
            candidate.read().map_err(|error| failed(format!("broke the candidate: {error}")))?;
        let changes = merge::changes(self.setting, &before, &after)?;
        if judges() != judges_before
            || changes.files.iter().any(|change| discovery::is_hook(&change.path))
        {
            return Err(failed("changed a validator or a driver".into()));
        }
        match repair {
            Repair::Validated if changes.has_work => {
                return Err(failed("answered `validated`, but changed the candidate".into()));
            }
            Repair::Applied(_) => verdict.edits.push([before, after]),
            _ => {}
        }
        Ok(repair)
    }

    /// What validators and drivers both get.
    fn environment(&self, candidate: &Candidate<'_>) -> Environment {
        let of_run = [
            ("RUN", self.run.id.to_string().into()),
            ("SOURCE_BRANCH", self.run.source.clone().unwrap_or_default().into()),
            ("TARGET_BRANCH", self.run.target.as_str().into()),
        ];
        [&candidate.environment[..], &of_run].concat()
    }

    fn execute(
        &self,
        program: &Program,
        candidate: &Candidate<'_>,
        mut environment: Environment,
    ) -> Result<Vec<u8>, String> {
        let path = program.path(self.project, &candidate.before());
        let is_php = path.extension().is_some_and(|extension| extension == "php");
        let mut command =
            Command::new(if is_php { Path::new(&self.project.config.hooks.php) } else { &path });
        command.args(is_php.then_some(&path));
        environment.extend(self.environment(candidate));
        let output = run(self.project, &mut command, &candidate.root(), &environment)?;
        Ok(candidate.without_own_name(&output))
    }
}

fn driver_failed(message: String) -> Error {
    Error::failed(Code::DriverFailed, message).hint(
        "the target is unchanged; mend that driver, or remove it and settle the finding by hand",
    )
}
