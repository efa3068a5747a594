//! Takes a merge, or an undo, back out of its target.

use std::collections::BTreeSet;

use super::base::{Base, History};
use super::capture::{Capture, destination, setting, stored_state};
use super::change::{Change, MergeOptions, MergeReport};
use crate::history::{Fate, Renamed, Reversal, Sites};
use crate::merge::{self, Mode, Outcome, Request};
use crate::plan::{Alias, Side, Sides};
use crate::project::{MAIN, Operation, Project, Run, Snapshot, Status};
use crate::tree::Entry;
use crate::{Code, Error, Result, operation};

const SEE_HISTORY: &str = "see `forkpress branch history`";

/// Without `run`, it is the latest merge into `branch`, or else into `main`. What was written since
/// stays: this is a merge from the state after the run to the state before it.
pub fn undo(
    project: &Project,
    branch: Option<&str>,
    run: Option<i64>,
    options: MergeOptions,
) -> Result<MergeReport> {
    operation::make_way_for_merge(project, options.dry_run)?;
    let metadata = project.metadata()?;
    let (undone, (before, after)) = find(project, branch, run)?;
    project.refuse_dirty(&undone.target)?;
    if options.force && !options.dry_run {
        super::restored::accept(project, &[&undone.target])?;
    }
    let target = Capture::of(project, &undone.target)?;
    target.refuse_restored(project, options.force)?;
    let home = destination(project, &undone.target, &[&target])?;
    let setting = setting(project, &home);
    let history = History::load(project, setting)?;
    if !history.ancestry.own_line(target.branch.head).any(|id| id == after.id) {
        let why = format!("{} has been reset or made anew since", undone.target);
        return Err(cannot_undo(&undone, &why));
    }
    let (mut base, _) =
        history.common(Sides { source: &[after.id], target: &[target.branch.head] })?;
    note_newcomers(&history, &mut base, &after)?;
    // A renaming is made once, so what made room for the run's things stays where it is.
    let old = stored_state(project, before)?;
    let (old, _) = merge::rename(setting, &old, &[&base.state], &own_aliases(&after))?;
    for change in project.trees.diff(Some(base.state.tree), Some(old.tree))? {
        if let Some(content) = change.after.as_ref().and_then(Entry::content) {
            let folder = project.layout.displaced().join(undone.id.to_string());
            project.trees.note_location(content, folder.join(content.hex()));
        }
    }

    let (mains, branches) = (metadata.snapshots_of(MAIN)?, metadata.branches()?);
    let others = branches.iter().filter(|other| other.name != undone.target);
    let source = undone.merged.map(|id| metadata.source_of(&undone).map(|claimant| (claimant, id)));
    let reversal = Reversal {
        before,
        after: after.id,
        source: source.transpose()?,
        settled: &after.settled,
        others: &Vec::from_iter(others.map(|other| (other.line(), other.head))),
        is_mains: &|id| mains.contains(&id),
        main: &project.branch(MAIN)?.line(),
    };
    let annotate = &|result: &mut Snapshot, target: &Capture, outcome: &Outcome| {
        let (now, ids) =
            (history.tip_of(&target.branch, &target.state)?, [result.parents[0], result.id]);
        let (undo, claims) = history.record_undo(&reversal, &now, &outcome.result, ids)?;
        (result.undo, result.claims) = (Some(undo), Some(claims));
        Ok(())
    };
    let run = Run {
        undoes: Some(undone.id),
        ..metadata.new_run(Operation::Undo, undone.source.as_deref(), &undone.target)?
    };
    Change { project, run, options, source: None, part: None, annotate }.carry_out(
        target,
        &|target, planning| {
            let mut outcome = Request {
                names: Sides { source: "the undo", target: &undone.target },
                bands: planning.bands,
                choose: planning.choose,
                ..Request::on(setting, Mode::Undo, &base, Sides { source: &old, target })
            }
            .run()?;
            // The state before the run, whose things yielded, is no parent of the result.
            outcome.aliases.retain(|alias| alias.names().is_none());
            Ok(outcome)
        },
    )
}

/// How the run that made a snapshot renamed the things of its target.
fn own_aliases(snapshot: &Snapshot) -> Vec<Alias> {
    let is_own = |alias: &&Alias| snapshot.yielder == Side::Target || alias.names().is_none();
    snapshot.aliases.iter().filter(is_own).cloned().collect()
}

/// Notes which rows of `after` the state before it lacks, whatever that has under their IDs.
fn note_newcomers(history: &History<'_>, base: &mut Base, after: &Snapshot) -> Result<()> {
    let Some(vacated) = after.vacated.first() else { return Ok(()) };
    let mut rows = BTreeSet::from_iter(history.sites.holders(&base.state, vacated)?);
    Alias::by_name(&own_aliases(after)).values().for_each(|moved| _ = rows.remove(moved));
    for thing in base.earlier.iter_mut().filter(|thing| rows.remove(&thing.base)) {
        thing.sides[0] = Fate::Gone(thing.base.clone());
    }
    base.earlier.extend(rows.into_iter().map(|base| Renamed {
        sides: [Fate::Gone(base.clone()), Fate::Called(base.clone())],
        base,
    }));
    Ok(())
}

fn cannot_undo(run: &Run, why: &str) -> Error {
    Error::failed(Code::CannotUndo, format!("run {} cannot be undone: {why}", run.id))
        .hint(SEE_HISTORY)
}

/// The run, and its target's snapshots before and after it.
fn find(
    project: &Project,
    branch: Option<&str>,
    id: Option<i64>,
) -> Result<(Run, (i64, Snapshot))> {
    let (metadata, target) = (project.metadata()?, project.branch(branch.unwrap_or(MAIN))?.name);
    let undone = metadata.undone()?;
    let is_done =
        |run: &Run, operation| run.operation == operation && run.status == Status::Completed;
    let stands = |run: &Run| is_done(run, Operation::Merge) && !undone.contains_key(&run.id);
    let run = match id {
        Some(id) => metadata.run(id)?,
        None => metadata.runs()?.into_iter().find(|run| run.target == target && stands(run)),
    };
    let missing = id.map_or(format!("there is no merge into {target} to undo"), |id| {
        format!("there is no run {id}")
    });
    let run = run.ok_or_else(|| Error::failed(Code::NotFound, missing).hint(SEE_HISTORY))?;
    let can_be = is_done(&run, Operation::Merge) || is_done(&run, Operation::Undo);
    let Some((before, after)) = run.before.zip(run.after).filter(|_| can_be) else {
        return Err(cannot_undo(&run, "it is not a completed merge or undo"));
    };
    if branch.is_some() && run.target != target {
        return Err(cannot_undo(&run, &format!("it changed {}, not {target}", run.target)));
    }
    if let Some(undo) = undone.get(&run.id) {
        let hint = format!("to bring it back, run `forkpress branch undo --run {}`", undo.id);
        return Err(cannot_undo(&run, "it has been undone already").hint(hint));
    }
    let mut is_kept = true;
    for id in run.merged.into_iter().chain([before, after]) {
        is_kept &= metadata.find_snapshot(id)?.is_some();
    }
    if !is_kept {
        return Err(cannot_undo(
            &run,
            "it is older than `retention`, and `gc` has dropped its snapshots",
        ));
    }
    let after = metadata.snapshot(after)?;
    Ok((run, (before, after)))
}
