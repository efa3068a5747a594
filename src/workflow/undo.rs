use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::base::History;
use super::capture::{Capture, destination, setting, stored_state};
use super::change::{Change, MergeOptions, MergeReport};
use crate::merge::{self, Fate, Mode, Outcome, Renamed, Request, State};
use crate::plan::{Alias, Name, Side, Sides};
use crate::project::{Operation, Project, Run, Status};
use crate::tree::Entry;
use crate::{Code, Error, Result, operation};

/// Takes a completed merge, by default the latest, back out of its target. What was written since
/// stays: this is a merge from the state after it to the state before it.
pub fn undo(project: &Project, run: Option<i64>, options: MergeOptions) -> Result<MergeReport> {
    operation::make_way_for_merge(project, options.dry_run)?;
    let metadata = project.metadata()?;
    let (merge, [before, after]) = find_merge(project, run)?;
    project.refuse_dirty(&merge.target)?;
    if options.force && !options.dry_run {
        super::restored::accept(project, &[&merge.target])?;
    }
    let target = Capture::of(project, &merge.target)?;
    target.refuse_restored(project, options.force)?;
    if !metadata.ancestry()?.ancestors(&[target.branch.head]).contains(&after) {
        return Err(cannot_undo(
            &merge,
            &format!("{} has been reset or made anew since", merge.target),
        ));
    }
    let home = destination(project, &target.branch.name, &[&target])?;
    let setting = setting(project, &home);
    let history = History::load(project, setting)?;
    let mut earlier = history.renamed_since(after, target.branch.head)?;
    let merged = metadata.snapshot(after)?;
    let renamed = if merged.yielder == Side::Target { &merged.aliases[..] } else { &[] };
    let (before, after) = (stored_state(project, before)?, stored_state(project, after)?);
    if let Some(vacated) = merged.vacated.first() {
        add_newcomers(&mut earlier, vacated.rows_in(&after.database)?);
    }
    let earlier = &earlier;
    for change in project.trees.diff(Some(after.tree), Some(before.tree))? {
        if let Some(content) = change.after.as_ref().and_then(Entry::content) {
            project.trees.note_location(
                content,
                project.layout.displaced().join(merge.id.to_string()).join(content.hex()),
            );
        }
    }
    let run = Run {
        undoes: Some(merge.id),
        ..metadata.new_run(Operation::Undo, merge.source.as_deref(), &merge.target)?
    };
    Change { project, run, options, source: None }.carry_out(target, &|target, planning| {
        let (deleted, back) = sort_renamed(project, renamed, earlier, [&after, target])?;
        // What has been deleted since must not come back under the name that it had before.
        let (before, _) = merge::rename(setting, &before, &[&after], &deleted)?;
        let request = Request::new(setting, Mode::Undo, [&after, &before, target]);
        let outcome = Request {
            names: Sides { source: "the undo", target: &merge.target },
            earlier,
            bands: planning.bands,
            choose: planning.choose,
            ..request
        }
        .run()?;
        // To later merges, a thing that has its old name again must be the same thing.
        let (old_names, mut aliases) = (HashSet::<&Name>::from_iter(back.values()), Vec::new());
        for (now, old) in &back {
            if old_names.contains(now) || !merge::has_thing(&project.trees, &outcome.result, now)? {
                aliases.push((now.clone(), old.clone()));
            }
        }
        Ok(Outcome { aliases: Alias::all(aliases), yielder: Side::Target, ..outcome })
    })
}

/// Notes that the state before a merge lacks `rows`, whatever it has under their IDs.
fn add_newcomers(earlier: &mut Vec<Renamed>, rows: Vec<Name>) {
    let mut rows = BTreeSet::from_iter(rows);
    for thing in earlier.iter_mut().filter(|thing| rows.remove(&thing.base)) {
        thing.sides[0] = Fate::Gone(thing.base.clone());
    }
    earlier.extend(rows.into_iter().map(|base| Renamed {
        sides: [Fate::Gone(base.clone()), Fate::Called(base.clone())],
        base,
    }));
}

/// Of a merge's `aliases`: those whose thing has been deleted since, and for each other thing,
/// what the target calls it and what it was called before the merge.
fn sort_renamed(
    project: &Project,
    aliases: &[Alias],
    earlier: &[Renamed],
    [after, target]: [&State; 2],
) -> Result<(Vec<Alias>, BTreeMap<Name, Name>)> {
    let later: HashMap<_, _> = earlier.iter().map(|it| (&it.base, it.on(Side::Target))).collect();
    let has = |state, name: &Name| merge::has_thing(&project.trees, state, name);
    let (mut deleted, mut back) = (Vec::new(), BTreeMap::new());
    for (old, new) in Alias::by_name(aliases) {
        match later.get(&new).copied().unwrap_or(Some(&new)) {
            _ if !has(after, &new)? => {}
            Some(now) if has(target, now)? => drop(back.insert(now.clone(), old)),
            _ => deleted.push((old, new)),
        }
    }
    Ok((Alias::all(deleted), back))
}

fn cannot_undo(run: &Run, why: &str) -> Error {
    Error::failed(Code::CannotUndo, format!("run {} cannot be undone: {why}", run.id))
        .hint("see `forkpress branch history`")
}

/// The merge, and its target's snapshots before and after it.
fn find_merge(project: &Project, id: Option<i64>) -> Result<(Run, [i64; 2])> {
    let metadata = project.metadata()?;
    let undone: Vec<_> = metadata.undone()?.iter().map(|(_, merge)| merge.id).collect();
    let is_merge = |run: &Run| run.operation == Operation::Merge && run.status == Status::Completed;
    let run = match id {
        Some(id) => metadata.run(id)?,
        None => metadata.runs()?.into_iter().find(|run| is_merge(run) && !undone.contains(&run.id)),
    };
    let missing =
        id.map_or("there is no merge to undo".into(), |id| format!("there is no run {id}"));
    let run = run.ok_or_else(|| {
        Error::failed(Code::NotFound, missing).hint("see `forkpress branch history`")
    })?;
    let Some((before, after)) = run.before.zip(run.after).filter(|_| is_merge(&run)) else {
        return Err(cannot_undo(&run, "it is not a completed merge"));
    };
    if undone.contains(&run.id) {
        return Err(cannot_undo(&run, "it has been undone already"));
    }
    if metadata.find_snapshot(before)?.is_none() || metadata.find_snapshot(after)?.is_none() {
        return Err(cannot_undo(
            &run,
            "it is older than `retention`, and `gc` has dropped its snapshots",
        ));
    }
    Ok((run, [before, after]))
}
