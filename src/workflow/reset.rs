use super::Done;
use super::base::History;
use super::capture::{destination, setting};
use super::change::{Change, MergeOptions};
use super::merge::capture_both;
use crate::merge::{Mode, Request};
use crate::plan::Side;
use crate::project::{MAIN, Operation, Project};
use crate::{Code, Error, Result, operation};

/// Makes `name` as `from` is now, except for what belongs to its environment.
pub fn reset(project: &Project, name: &str, from: &str, force: bool) -> Result<Done> {
    operation::clear_way(project, Operation::Reset, name)?;
    if force {
        super::restored::accept_one(project, from)?;
    }
    let [source, target] = capture_both(project, [from, name])?;
    source.refuse_restored(project, force)?;
    let [is_sifted, must_be] = [&source, &target].map(|it| it.branch.without_personal_data);
    if is_sifted && !must_be {
        let message = format!("{from} has no personal data, so {name} would lose its own");
        return Err(Error::usage(message)
            .hint(format!("merge {from} into it, or create a branch from {from}")));
    }
    let mut wanted = source.state.clone();
    if must_be && !is_sifted {
        wanted.database = super::sifted::sift(project, &wanted.database)?;
    }
    let home = destination(project, &target.branch.name, &[&source, &target])?;
    super::password::keep_in_main(
        project,
        &source.branch.name,
        source.state.tree,
        Some(target.state.tree),
    )?;
    let setting = setting(project, &home);
    if !force && target.branch.name == MAIN {
        return Err(Error::failed(
            Code::ProtectedBranch,
            "resetting main discards everything that the live site has written",
        )
        .hint("take one merge back with `forkpress branch undo`, or pass `--force`"));
    } else if !force {
        History::load(project, setting)?.refuse_unmerged(&target, "reset")?;
    }
    let run = project.metadata()?.new_run(
        Operation::Reset,
        Some(&source.branch.name),
        &target.branch.name,
    )?;
    let (id, options) = (
        run.id,
        MergeOptions { on_conflict: Some(Side::Source), force, ..MergeOptions::default() },
    );
    let report = Change {
        project,
        setting,
        run,
        options,
        source: Some(&source),
        part: None,
        vacated: Vec::new(),
    }
    .carry_out(target, &|target, planning| {
        let request = Request::new(setting, Mode::Reset, [target, &wanted, target]);
        let outcome = Request {
            bands: planning.bands,
            choose: planning.choose,
            engine: planning.engine,
            ..request
        }
        .run()?;
        match outcome.conflicts.first() {
            None => Ok(outcome),
            Some(conflict) => Err(Error::failed(
                Code::Constraint,
                format!("{}: {}", conflict.subject, conflict.reason),
            )
            .hint("correct that, or delete the branch and create it again")),
        }
    })?;
    Ok(Done { run: id, branch: report.target, warnings: report.warnings })
}
