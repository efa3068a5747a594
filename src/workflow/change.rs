//! From a plan to a changed branch, for merge, undo and reset.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::capture::{Capture, Recorder, leads_outside};
use super::locking::{Found, Locking, outage};
use super::part::{Additions, Part};
use super::planning::Planning;
use super::reading::Reading;
use super::safeguards::Safeguards;
use crate::merge::live::LeftBehind;
use crate::merge::{Application, Outcome, Setting, State};
use crate::operation::{self, Preparation};
use crate::plan::{Choice, Conflict, ConflictKind, Decision, Place, Side, Totals};
use crate::project::{
    Branch, BranchChange, Operation, Project, Record, Run, Settled, StoredConflict, Vacated,
};
use crate::sqlite::Database;
use crate::tree::{Entry, FileChange, path};
use crate::wordpress::Core;
use crate::{Code, Error, ErrorKind, Result};

/// How often to plan again when files keep changing underfoot.
const MAX_PLANS: usize = 5;
const MAX_RUNS: usize = 3;
/// A plan that takes longer is made again outside the target's lock, unless that has been in vain
/// for `PATIENT_PLANS`.
const QUICK_PLAN: Duration = Duration::from_millis(250);
const PATIENT_PLANS: usize = 3;
/// How often validators judge a result, if the target is written every time.
const MAX_VALIDATIONS: usize = 2;
const MAX_WARNINGS: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    pub dry_run: bool,
    /// The side that wins each conflict that has no recorded choice.
    pub on_conflict: Option<Side>,
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeStatus {
    Completed,
    UpToDate,
    Conflicts,
    DryRun,
}

#[derive(Debug, Serialize)]
pub struct MergeReport {
    /// `None` if nothing was recorded.
    pub run: Option<i64>,
    pub status: MergeStatus,
    pub source: Option<String>,
    pub target: String,
    /// The merge that an undo takes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<i64>,
    pub changes: Totals,
    pub conflicts: Vec<StoredConflict>,
    /// How many conflicts a choice settled.
    pub resolved: usize,
    /// In a dry run, what comes of each of those choices.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<Settled>,
    /// The side of `--on-conflict`, if it was given.
    #[serde(skip)]
    pub(super) blanket: Option<Side>,
    /// How many things were settled without a person. `merge-audit` lists them.
    pub decisions: usize,
    /// In a dry run of a merge, for `--expect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// For a merge of part of the source.
    #[serde(flatten)]
    pub additions: Option<Additions>,
    /// The source's changes that rules keep from the target.
    pub left_behind: LeftBehind,
    pub warnings: Vec<String>,
}

impl MergeReport {
    /// The error that its conflicts amount to, if it has any.
    pub fn error(&self) -> Option<Error> {
        let message = match self.conflicts.len() {
            0 => return None,
            1 => format!("1 conflict; {} is unchanged", self.target),
            count => format!("{count} conflicts; {} is unchanged", self.target),
        };
        let review = match self.run {
            Some(_) => "see the values and the choices with `forkpress branch conflicts`",
            None => "run it without `--dry-run` to record them for review",
        };
        let guarded = [ConflictKind::Migration, ConflictKind::Credential].map(|it| it.to_string());
        let needs_person =
            |it: &StoredConflict| it.choices.len() == 1 || guarded.contains(&it.kind);
        let hint = match self.blanket {
            None if self.conflicts.iter().all(needs_person) => review.into(),
            None => format!("{review}, or settle them all with `--on-conflict source|target`"),
            Some(_) => format!(
                "{review}; `--on-conflict` never removes what only {} made, takes a credential, settles a migration, or overrules a validator",
                self.target
            ),
        };
        Some(Error::new(ErrorKind::Conflicts, Code::MergeConflicts, message).hint(hint))
    }
}

pub struct Change<'a> {
    pub project: &'a Project,
    pub setting: Setting<'a>,
    pub run: Run,
    pub options: MergeOptions,
    /// The branch that the changes come from, which becomes an ancestor of the result.
    pub source: Option<&'a Capture>,
    /// What is merged in place of all of the source.
    pub part: Option<&'a Part>,
    /// See [`Snapshot::vacated`](crate::project::Snapshot::vacated).
    pub vacated: Vec<Vacated>,
}

/// A blanket choice is about disagreements. It never gives up one of two unrelated things, nor
/// removes a thing that only the target made, nor takes a credential, nor overrules a check.
fn blanket(side: Side, conflict: &Conflict) -> Option<Choice> {
    if !conflict.both.is_empty() {
        return Some(Choice::Both);
    }
    let needs_person = conflict.finding_type().is_some()
        || conflict.removes_new_thing(side)
        || conflict.kind == ConflictKind::Migration
        || conflict.kind == ConflictKind::Credential && side == Side::Source;
    (!needs_person).then_some(Choice::Side(side))
}

type Planner<'a> = dyn Fn(&State, Planning<'_>) -> Result<Outcome> + 'a;

/// On a server, DDL lets go of a plan's rows for a moment. If the site writes to one just then,
/// the run is taken back, and `run` starts another.
pub(super) fn despite_races(
    project: &Project,
    run: impl Fn() -> Result<MergeReport>,
) -> Result<MergeReport> {
    let is_race = |error: &Error| error.code == Code::StateRace && error.kind == ErrorKind::Failed;
    let retries = if project.sites.main.plan.collation.is_some() { MAX_RUNS - 1 } else { 0 };
    let mut runs = std::iter::repeat_with(&run).take(retries);
    runs.find(|it| !it.as_ref().is_err_and(is_race)).unwrap_or_else(run)
}

impl Change<'_> {
    pub fn carry_out(&self, target: Capture, planner: &Planner<'_>) -> Result<MergeReport> {
        let source = self.source.map(|source| source.branch.name.as_str());
        let branches: Vec<_> = source.into_iter().chain([self.run.target.as_str()]).collect();
        self.plan_and_write(target, planner, self.run.operation == Operation::Merge)
            .map_err(|error| crate::verify::blame(self.project, &branches, error))
    }

    fn plan_and_write(
        &self,
        mut target: Capture,
        planner: &Planner<'_>,
        may_move_source: bool,
    ) -> Result<MergeReport> {
        let (project, metadata) = (self.project, self.project.metadata()?);
        let choices = metadata.choices(&self.run)?;
        let choose = &|conflict: &Conflict| {
            choices.get(conflict).or_else(|| blanket(self.options.on_conflict?, conflict))
        };
        let mut bands = project.bands(&target.branch.name, &[])?;
        for capture in self.source.into_iter().chain([&target]) {
            capture.inform(&mut bands, &target.branch.name)?;
        }
        let mut moves = Default::default();
        if let Some(source) = self.source.filter(|_| may_move_source) {
            let [theirs, ours] = [source, &target].map(|it| it.state.database.counters());
            moves = bands.move_aside(&source.branch, &theirs?, &ours?, &|it| Core.band_twin(it));
        }
        let mut safeguards = Safeguards::new(project, &self.run, self.source);
        let plan_time = Cell::default();
        let mut plan = |target: &Capture, racing: &BTreeSet<String>, is_locked| {
            let is_going_back = self.run.operation != Operation::Merge;
            let engine = &|result: &Database| {
                target.live.rehearse([&target.state.database, result], is_going_back)
            };
            let planning = || Planning { bands: bands.clone(), choose, engine, is_locked, racing };
            let start = Instant::now();
            let outcome = planner(&target.state, planning())?;
            plan_time.set(start.elapsed());
            refuse_unsafe_links(project, target, &outcome.plan.files)?;
            operation::files(project, &target.branch.name).refuse_read_only(&outcome.plan.files)?;
            safeguards.judge(outcome, target, &planning())
        };

        let mut racing = BTreeSet::new();
        let (mut outcome, mut plans) = (plan(&target, &racing, false)?, 1);
        let (mut has_reached_cache, mut marked) = (false, None);
        loop {
            if let Some(report) = self.without_writing(&outcome)? {
                return Ok(report);
            }
            self.outage(&outcome, Duration::ZERO).map_or(Ok(()), Err)?;
            if self.run.operation == Operation::Merge
                && !self.options.force
                && !std::mem::replace(&mut has_reached_cache, true)
            {
                operation::refuse_unreachable_cache(project, &self.run.target)?;
            }
            let mut preparation = Preparation::begin(project, &self.run)?;
            match preparation.stage(&target.branch.name, &outcome.plan.files) {
                Err(error) if error.code == Code::StateRace && plans < MAX_PLANS => {
                    target = Capture::of(project, &target.branch.name)?;
                    (outcome, plans) = (plan(&target, &racing, false)?, plans + 1);
                    continue;
                }
                staged => staged?,
            }
            if let Some(source) = self.source.filter(|_| marked.is_none()) {
                marked = Some(match Reading::mark(project, source, &moves) {
                    Ok(reading) => reading,
                    Err(error) if moves.is_empty() => Reading::failed(source, &error),
                    Err(error) => {
                        tracing::warn!("{} stays in its ID bands: {error}", source.branch.name);
                        drop(preparation);
                        return self.plan_and_write(target, planner, false);
                    }
                });
            }
            let reading = &*marked.get_or_insert_default();
            let mut record = self.record(&target, &outcome, reading)?;
            self.source
                .into_iter()
                .chain([&target])
                .for_each(|capture| capture.save_cache(project));

            let needs_validating = (1..MAX_VALIDATIONS).contains(&outcome.validations);
            // A reset is to take away whatever the target has written.
            let may_catch_up = !needs_validating && self.run.operation != Operation::Reset;
            let locking = Locking { project, setting: self.setting, choose };
            let found = locking.lock(&mut target, &mut outcome, may_catch_up)?;
            if let Found::Moved(growing) = &found {
                racing.extend(growing.iter().cloned());
                let is_due = plans >= PATIENT_PLANS;
                let mut replanned = None;
                if !needs_validating && (is_due || plan_time.get() <= QUICK_PLAN) {
                    // The time of a plan with validators is mostly theirs, and they do not run here.
                    let planning =
                        if outcome.validations > 0 { outcome.write_time } else { plan_time.get() };
                    self.outage(&outcome, planning).map_or(Ok(()), Err)?;
                    tracing::info!(
                        "the target's writes bear on the plan; planning again under its lock"
                    );
                    replanned = match plan(&target, &racing, true) {
                        Err(error) if error.code == Code::NeedsUnlocking => None,
                        replanned => Some(replanned?),
                    };
                }
                let is_ready = replanned.as_ref().is_some_and(|new| {
                    new.plan.files == outcome.plan.files
                        && new.conflicts.is_empty()
                        && self.has_something_to_do(new)
                });
                if !is_ready {
                    target.live.unlock()?;
                    plans += 1;
                    if plans > 2 * MAX_PLANS {
                        let message = "the plan keeps changing with the target";
                        return Err(Error::failed(Code::StateRace, message).hint("try again"));
                    }
                }
                drop(outcome);
                outcome = replanned.map_or_else(|| plan(&target, &racing, false), Ok)?;
                if !is_ready {
                    continue;
                }
            }
            if found != Found::Unchanged {
                let why = "it was too busy to hold still; the validators did not see its very last writes";
                let decision = Decision::new("validated", &self.run.target, why);
                outcome.decisions.extend((outcome.validations > 0).then_some(decision));
                record = self.record(&target, &outcome, reading)?;
            }
            let mut report = self.report(MergeStatus::Completed, &outcome);
            report.run = Some(self.run.id);
            report.warnings.extend(preparation.write(
                target.live,
                &outcome.plan,
                &outcome.result.database,
                record,
            )?);
            report.warnings.extend(reading.warning.clone());
            report.warnings.extend(super::past::keep_uploads(project, &self.run.target));
            report.warnings.extend(super::after_merge(project, self.run.id, &self.run.target));
            return Ok(report);
        }
    }

    fn outage(&self, outcome: &Outcome, planning: Duration) -> Option<Error> {
        outage(self.project, &self.run.target, outcome, planning).filter(|_| !self.options.force)
    }

    fn has_something_to_do(&self, outcome: &Outcome) -> bool {
        outcome.has_work || self.run.operation != Operation::Merge
    }

    /// The report, if there is to be no write.
    fn without_writing(&self, outcome: &Outcome) -> Result<Option<MergeReport>> {
        let (metadata, dry_run) = (self.project.metadata()?, self.options.dry_run);
        let report = if !outcome.conflicts.is_empty() {
            let mut report = self.report(MergeStatus::Conflicts, outcome);
            report.conflicts = if dry_run {
                metadata.preview_conflicts(&self.run, &outcome.conflicts)?
            } else {
                report.run = Some(self.run.id);
                metadata.record_conflicts(&self.run, &outcome.conflicts)?
            };
            report
        } else if !self.has_something_to_do(outcome) {
            if !dry_run {
                metadata.close_conflicts(&self.run)?;
            }
            let mut report = self.report(MergeStatus::UpToDate, outcome);
            if !dry_run {
                report.warnings.extend(operation::retry_flushes(self.project)?);
            }
            report
        } else if dry_run {
            let mut report = self.report(MergeStatus::DryRun, outcome);
            let outage = self.outage(outcome, Duration::ZERO);
            report
                .warnings
                .extend(outage.map(|it| format!("{}; that needs `--force`", it.message)));
            report
        } else {
            return Ok(None);
        };
        Ok(Some(report))
    }

    fn report(&self, status: MergeStatus, outcome: &Outcome) -> MergeReport {
        let has_plan = matches!(status, MergeStatus::Completed | MergeStatus::DryRun);
        let renamings =
            outcome.decisions.iter().filter(|decision| has_plan && decision.needs_attention);
        let mut warnings: Vec<_> = renamings
            .map(|decision| format!("{}: {}", decision.subject, decision.explanation))
            .collect();
        if let more @ 1.. = warnings.drain(warnings.len().min(MAX_WARNINGS)..).count() {
            warnings.push(format!(
                "and {more} more; see `forkpress branch merge-audit --records decisions`"
            ));
        }
        MergeReport {
            run: None,
            status,
            source: self.run.source.clone(),
            target: self.run.target.clone(),
            undoes: self.run.undoes,
            changes: outcome.plan.totals(),
            conflicts: Vec::new(),
            resolved: outcome.settled.len(),
            settled: outcome
                .settled
                .iter()
                .filter(|_| self.options.dry_run)
                .map(Settled::new)
                .collect(),
            blanket: self.options.on_conflict,
            fingerprint: None,
            additions: self.part.map(|part| part.additions.clone()),
            decisions: if has_plan { outcome.decisions.len() } else { 0 },
            left_behind: outcome.left_behind.clone(),
            warnings,
        }
    }

    /// Stores the snapshots of both sides and of the result.
    fn record(&self, target: &Capture, outcome: &Outcome, reading: &Reading) -> Result<Record> {
        let mut recorder = Recorder::new(self.project, Record::of(self.run.clone()))?;
        let source = self.source.map(|it| recorder.advance(it, &it.scan.followed)).transpose()?;
        let merged = source.as_ref().map(|source| source.head);
        let before = recorder.advance(target, &target.scan.followed)?;
        let is_reset = self.run.operation == Operation::Reset;
        // What a partial merge leaves out must stay new to its target.
        let whole = merged.filter(|_| self.part.is_none());
        let parents = (!is_reset).then_some(before.head).into_iter().chain(whole).collect();
        let result = recorder.add(&before.name, &outcome.result, parents, &target.scan.followed)?;
        if !is_reset {
            (result.aliases, result.yielder) = (outcome.aliases.clone(), outcome.yielder);
            result.vacated.clone_from(&self.vacated);
            result.shipped = self.part.map_or_else(Vec::new, |part| part.shipped.clone());
            let decided = outcome.settled.iter().filter(|(_, choice)| *choice != Choice::Both);
            let settled = decided.flat_map(|(conflict, _)| conflict.all_places().map(Place::whole));
            result.settled = BTreeSet::from_iter(settled).into_iter().collect();
        }
        let head = result.id;

        let record = &mut recorder.record;
        record.run = Run {
            before: Some(before.head),
            after: Some(head),
            merged,
            changes: outcome.plan.totals(),
            ..self.run.clone()
        };
        let parent = if is_reset { self.run.source.clone() } else { before.parent.clone() };
        let after = Branch {
            head,
            parent,
            witness: Some(self.run.id),
            bands: outcome.bands.own.clone(),
            ..before
        };
        record
            .branches
            .push(BranchChange { before: Some(target.branch.clone()), after: Some(after) });
        record.branches.extend(self.source.map(|captured| BranchChange {
            before: Some(captured.branch.clone()),
            after: source.map(|source| reading.apply_to(source)),
        }));
        record.rebuilds.clone_from(&outcome.rebuilds);
        record.band_tops.clone_from(&outcome.bands.tops);
        let chosen = |(conflict, choice): &(Conflict, Choice)| {
            Decision::new(
                "choice",
                &conflict.subject,
                format!("{}; the choice was {}", conflict.reason, choice.name()),
            )
        };
        record.decisions =
            outcome.settled.iter().map(chosen).chain(outcome.decisions.iter().cloned()).collect();
        recorder.finish()
    }
}

pub(super) fn refuse_unsafe_links(
    project: &Project,
    target: &Capture,
    files: &[FileChange],
) -> Result<()> {
    let scope = &project.trees.scope;
    for FileChange { path, before, after } in files {
        if let Some(Entry::Link { target: to }) = after
            && !scope.is_safe_link(path, to)
        {
            let message = format!(
                "{path} would be a link to {to}, which is outside the site or private to it"
            );
            return Err(Error::failed(Code::UnsafeSymlink, message)
                .hint("remove the link, or replace it with a copy of what it leads to"));
        }
        let stays_folder =
            [before, after].iter().all(|entry| entry.as_ref().is_some_and(Entry::is_folder));
        let root = target.state.folder.as_ref();
        if let Some(mount) = root.and_then(|root| root.mount_at(path)).filter(|_| !stays_folder) {
            let message =
                format!("{path} would be removed, but it is {}, outside the site", mount.display());
            return Err(
                Error::failed(Code::UnsafePath, message).hint("put that folder back in the source")
            );
        }
        let is_trusted = |link| scope.linked.contains(link) && (link != path || stays_folder);
        if let Some(link) = target
            .scan
            .followed
            .iter()
            .find(|link| path::is_within(path, link) && !is_trusted(*link))
        {
            return Err(
                leads_outside(&target.branch.name, link).about(format_args!("cannot write {path}"))
            );
        }
    }
    Ok(())
}
