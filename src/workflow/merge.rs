use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;

use super::base::History;
use super::capture::{Capture, destination, setting};
use super::change::{Change, MergeOptions, MergeReport, despite_races};
use super::fingerprint::Review;
use super::hooks::Validation;
use super::part::Things;
use super::safeguards::Questions;
use super::{changeset, sifted};
use crate::merge::{Mode, Request, State};
use crate::plan::{Action, Plan, Side, Sides, TableChange};
use crate::project::{Branch, MAIN, Operation, Project, Selection};
use crate::{Code, Error, ErrorKind, Result, operation};

/// A source that lost more than this many files or rows, and over half, is probably broken.
const SUSPICIOUS_LOSS: usize = 1000;

pub fn merge(
    project: &Project,
    source: &str,
    target: &str,
    options: MergeOptions,
) -> Result<MergeReport> {
    merge_selection(project, source, Some(target), Selection::default(), options)
}

/// The target is by default the source's parent.
pub fn merge_selection(
    project: &Project,
    source: &str,
    target: Option<&str>,
    selection: Selection,
    options: MergeOptions,
) -> Result<MergeReport> {
    despite_races(project, || merge_once(project, source, target, &selection, options))
}

fn merge_once(
    project: &Project,
    source: &str,
    target: Option<&str>,
    selection: &Selection,
    options: MergeOptions,
) -> Result<MergeReport> {
    let things = Things::of(selection)?;
    operation::make_way_for_merge(project, options.dry_run)?;
    let target = &*target.map_or_else(|| parent_of(project, source), |name| Ok(name.into()))?;
    let capture = || capture_both(project, [source, target]);
    let [source, target] = match options.force && !options.dry_run {
        true => super::restored::accept(project, capture)?,
        false => capture()?,
    };
    source.refuse_restored(project, options.force)?;
    target.refuse_restored(project, options.force)?;
    super::password::keep_in_main(
        project,
        &source.branch.name,
        source.state.tree,
        Some(target.state.tree),
    )?;
    let home = destination(project, &target.branch.name, &[&source, &target])?;
    let setting = setting(project, &home);
    let mut history = History::load(project, setting)?;
    let tips = Sides { source: history.tip_of(&source), target: history.tip_of(&target) };
    let mut base = history.base(tips)?;
    let name = &source.branch.name;
    let found = (options.dry_run || selection.expect.is_some()).then(|| {
        let sides = Sides { source: &source, target: &target };
        let digest = things.as_ref().map(Things::digest);
        Review {
            project,
            setting,
            history: &mut history,
            source: tips.source,
            sides,
            selection: digest,
        }
        .fingerprint(&base.state, selection.expect.as_deref())
    });
    let found = found.transpose()?;
    let (offered, left_out) = sifted::align(project, &mut base.state, [&source, &target])?;
    let lacks_live_data =
        source.branch.without_personal_data && !target.branch.without_personal_data;
    let part = things.map(|things| things.part(setting, name, &mut base, &offered));
    let part = part.transpose()?;
    let (base, shipped) = (&base, part.as_ref().map_or(&offered, |part| &part.state));
    if lacks_live_data && !options.force {
        sifted::refuse_placeholders(project, [&base.state, shipped], name)?;
    }
    let mut run = project.metadata()?.new_run(
        Operation::Merge,
        Some(&source.branch.name),
        &target.branch.name,
    )?;
    run.selection = selection.clone();
    let mut warnings = Vec::from_iter(left_out);
    match changeset::check(project, &source) {
        // Trying the work out in some other branch does not land it.
        Ok(fingerprint) => {
            let lands = run.target == MAIN || source.branch.parent.as_ref() == Some(&run.target);
            run.changeset = fingerprint.filter(|_| lands && part.is_none());
        }
        // The ledger is advice among agents. Its damage must not keep a site from being merged.
        Err(error) if error.kind == ErrorKind::Damaged => {
            warnings.push(format!("the ledger was not consulted: {error}"))
        }
        Err(error) => return Err(error),
    }
    let target_name = run.target.clone();
    // What is live keeps its IDs, slugs and file names, whichever way the merge goes.
    let is_upstream = source.branch.name == MAIN || target.branch.parent == run.source;
    let yielder = if is_upstream && target_name != MAIN { Side::Target } else { Side::Source };
    let names = Sides { source: name.as_str(), target: target_name.as_str() };
    let questions =
        Questions { setting, mode: Mode::Merge, names, source_lacks_live_data: lacks_live_data };
    let validation = RefCell::new(Validation::new(project, setting, &run));
    let mut report = Change {
        project,
        setting,
        run,
        options,
        source: Some(&source),
        part: part.as_ref(),
        vacated: Vec::new(),
    }
    .carry_out(target, &|target, planning| {
        let request = |has_work| Request {
            names: Sides { source: &source.branch.name, target: &target_name },
            yielder,
            has_work,
            is_partial: part.is_some(),
            bands: planning.bands.clone(),
            racing: planning.racing.clone(),
            choose: planning.choose,
            engine: planning.engine,
            ..Request::on(setting, Mode::Merge, base, Sides { source: shipped, target })
        };
        let mut outcome = request(false).run()?;
        if !outcome.has_work
            && part.is_none()
            && (!base.skipped.is_empty() || history.brings_news(tips)?)
        {
            outcome = request(true).run()?;
        }
        if !options.force {
            refuse_mass_loss(project, &outcome.plan, [&base.state, shipped], name)?;
        }
        let states = [&base.state, shipped, target];
        validation.borrow_mut().judge(questions.ask(outcome, states, &planning)?, states, &planning)
    })?;
    report.warnings.extend(warnings);
    Ok(MergeReport { fingerprint: found.filter(|_| options.dry_run), ..report })
}

/// If the parent is gone, main is no guess to make: it is the live site.
fn parent_of(project: &Project, name: &str) -> Result<String> {
    let Branch { name, parent, .. } = project.branch(name)?;
    let message = match parent.filter(|_| name != MAIN) {
        Some(parent) if project.metadata()?.branch(&parent)?.is_some() => return Ok(parent),
        Some(parent) => format!("{name} came from {parent}, which has been deleted"),
        None => format!("{name} has no parent to merge into"),
    };
    Err(Error::usage(message).hint("name the target with `--into`"))
}

/// The source and the target, which must be two sound branches.
pub(super) fn capture_both(project: &Project, names: [&str; 2]) -> Result<[Capture; 2]> {
    let [source, target] = [project.branch(names[0])?.name, project.branch(names[1])?.name];
    if source == target {
        return Err(Error::usage(format!("{source} is both the source and the target"))
            .hint("name two different branches"));
    }
    project.refuse_dirty(&source)?;
    project.refuse_dirty(&target)?;
    let inode = |name: &str| {
        project.database_path(name).metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    };
    if inode(&source).is_some() && inode(&source) == inode(&target) {
        return Err(Error::failed(
            Code::UnsafeSymlink,
            format!("{source} and {target} share one database file, through a link"),
        )
        .hint("give each its own copy: `sqlite3 SHARED '.backup COPY'`"));
    }
    Ok([Capture::of(project, &source)?, Capture::of(project, &target)?])
}

fn refuse_mass_loss(project: &Project, plan: &Plan, states: [&State; 2], name: &str) -> Result<()> {
    let tables = || plan.steps.iter().flat_map(|step| &step.tables);
    let deleted_rows =
        tables().flat_map(|change| &change.rows).filter(|row| row.after.is_none()).count()
            + tables().flat_map(TableChange::spots).filter(|spot| !spot.present[1]).count();
    let rows_in_doubt = deleted_rows > SUSPICIOUS_LOSS
        || tables().any(|change| !matches!(change.action, Action::Edit(_)));
    let files_in_doubt =
        plan.files.iter().filter(|change| change.after.is_none()).count() > SUSPICIOUS_LOSS;
    let rows = |state: &State| state.database.count_rows();
    let files = |state: &State| -> Result<usize> {
        Ok(project
            .trees
            .diff(None, Some(state.tree))?
            .iter()
            .filter(|change| change.after.as_ref().is_some_and(|entry| !entry.is_folder()))
            .count())
    };
    let sizes = [
        ("rows", rows_in_doubt.then(|| states.map(rows))),
        ("files", files_in_doubt.then(|| states.map(files))),
    ];
    for (noun, sizes) in sizes {
        let Some([had, has]) = sizes else { continue };
        let (had, has) = (had?, has?);
        if had.saturating_sub(has) > SUSPICIOUS_LOSS.max(had / 2) {
            return Err(Error::failed(
                Code::MassDeletion,
                format!("{name} has lost {} of its {had} {noun}", had - has),
            )
            .hint(format!(
                "see `forkpress branch diff {name} --stat`; if that is meant, pass `--force`"
            )));
        }
    }
    Ok(())
}
