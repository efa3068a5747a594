//! Takes a merge, or an undo, back out of its target.

use super::base::History;
use super::capture::{Capture, destination, setting, stored_state};
use super::change::{Change, MergeOptions, MergeReport, despite_races};
use super::safeguards::Questions;
use crate::merge::{Mode, Request};
use crate::plan::Sides;
use crate::project::{MAIN, Operation, Project, Run, Status};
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
    despite_races(project, || undo_once(project, branch, run, options))
}

fn undo_once(
    project: &Project,
    branch: Option<&str>,
    run: Option<i64>,
    options: MergeOptions,
) -> Result<MergeReport> {
    operation::make_way_for_merge(project, options.dry_run)?;
    let metadata = project.metadata()?;
    let (undone, (before, after)) = find(project, branch, run)?;
    project.refuse_dirty(&undone.target)?;
    let target = match options.force && !options.dry_run {
        true => super::restored::accept_one(project, &undone.target)?,
        false => Capture::of(project, &undone.target)?,
    };
    target.refuse_restored(project, options.force)?;
    let home = destination(project, &undone.target, &[&target])?;
    let setting = setting(project, &home);
    let mut history = History::load(project, setting)?;
    if !history.ancestry.own_line(target.branch.head).any(|id| id == after) {
        let why = format!("{} has been reset or made anew since", undone.target);
        return Err(cannot_undo(&undone, &why));
    }
    let now = history.tip_of(&target);
    let (base, old) = (history.base_of_undo(after, now)?, stored_state(project, before)?);
    for change in project.trees.diff(Some(base.state.tree), Some(old.tree))? {
        if let Some(content) = change.after.as_ref().and_then(Entry::content) {
            let folder = project.layout.displaced().join(undone.id.to_string());
            project.trees.note_location(content, folder.join(content.hex()));
        }
    }

    let run = Run {
        undoes: Some(undone.id),
        ..metadata.new_run(Operation::Undo, undone.source.as_deref(), &undone.target)?
    };
    let change =
        Change { project, setting, run, options, source: None, part: None, vacated: Vec::new() };
    let names = Sides { source: "the undo", target: undone.target.as_str() };
    let questions = Questions { setting, mode: Mode::Undo, names, source_lacks_live_data: false };
    change.carry_out(target, &|target, planning| {
        let request = Request {
            names,
            bands: planning.bands.clone(),
            racing: planning.racing.clone(),
            choose: planning.choose,
            engine: planning.engine,
            ..Request::on(setting, Mode::Undo, &base, Sides { source: &old, target })
        };
        questions.ask(request.run()?, [&base.state, &old, target], &planning)
    })
}

fn cannot_undo(run: &Run, why: &str) -> Error {
    Error::failed(Code::CannotUndo, format!("run {} cannot be undone: {why}", run.id))
        .hint(SEE_HISTORY)
}

/// The run, and its target's snapshots before and after it.
fn find(project: &Project, branch: Option<&str>, id: Option<i64>) -> Result<(Run, (i64, i64))> {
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
    Ok((run, (before, after)))
}
