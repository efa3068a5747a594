//! Holds journals, metadata, ancestry, refs, the branch list and the folders against each other.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::finding::REPAIR;
use super::history::History;
use super::{Finding, bands};
use crate::project::{Branch, MAIN, Metadata, Project, name_of};
use crate::verify::summary;
use crate::{ErrorKind, Result, durable, operation};

pub(super) fn check(project: &Project) -> Vec<Finding> {
    type Part = fn(&Project) -> Result<Vec<Finding>>;
    let parts: [(&str, Part); 4] = [
        ("operations", operations),
        ("metadata.sqlite", metadata),
        ("refs and branches.txt", derived),
        (".forkpress", leftovers),
    ];
    let run = |(subject, part): (&str, Part)| {
        part(project).unwrap_or_else(|error| vec![Finding::unchecked(subject, &error)])
    };
    parts.into_iter().flat_map(run).collect()
}

/// Whether a run has been started and not cleaned up after. Until then, what is derived lags.
pub fn is_in_flux(project: &Project) -> Result<bool> {
    let runs = durable::list(&project.layout.operations())?;
    Ok(runs.iter().any(|run| run.join("journal.json").exists()))
}

fn operations(project: &Project) -> Result<Vec<Finding>> {
    let pending = match operation::pending(project) {
        Err(error) if error.kind == ErrorKind::Damaged => {
            let remedy = "move that run's folder out of .forkpress/operations, then look over its \
                          target with `forkpress branch diff`: the run may be half done";
            return Ok(vec![Finding::error("journal_damaged", "operations", error, remedy)]);
        }
        pending => pending?,
    };
    let finding = |run: operation::Pending| {
        let (operation, target) = (name_of(run.operation), run.target);
        let message = format!("the {operation} on {target} was interrupted at {}", run.checkpoint);
        let remedy = "run `forkpress recover-crash --auto`";
        Finding::error("operation_pending", format!("run {}", run.run), message, remedy)
            .of_branch(&target)
    };
    Ok(pending.into_iter().map(finding).collect())
}

/// Any error among these findings is mended by making the metadata anew.
pub fn metadata(project: &Project) -> Result<Vec<Finding>> {
    let history = History::load(project)?;
    let mut findings =
        match project.metadata().and_then(|metadata| compare(project, metadata, &history)) {
            Err(error) if error.kind == ErrorKind::Damaged => {
                vec![Finding::error("metadata_damaged", "metadata.sqlite", error, REPAIR)]
            }
            findings => findings?,
        };
    findings.extend(history.illegible.iter().map(|(path, error)| {
        let name = path.file_name().unwrap_or_default().display();
        Finding::warning("history_incomplete", format!("history/{name}"), error, HISTORY_REMEDY)
    }));
    Ok(findings)
}

const HISTORY_REMEDY: &str =
    "restore .forkpress/history from a backup: lost metadata is rebuilt from it";

fn compare(project: &Project, metadata: &Metadata, history: &History) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut report = |kind, problems: Vec<String>| {
        if !problems.is_empty() {
            findings.push(Finding::error(kind, "metadata.sqlite", summary(&problems), REPAIR));
        }
    };
    report("metadata_damaged", metadata.problems()?);
    let branches = metadata.branches()?;
    report("ancestry_broken", ancestry(metadata, &branches)?);
    report("bands_overlap", bands::overlaps(&branches));
    metadata.open_conflicts()?;
    let gaps = history.gaps(metadata)?;
    if is_in_flux(project)? {
        return Ok(findings);
    }
    if gaps.is_empty() {
        let (stored, journaled) = (metadata.facts()?, history.replay()?.facts()?);
        let lacking = journaled.difference(&stored).map(|fact| format!("it lacks {fact}"));
        let surplus = stored.difference(&journaled).map(|fact| format!("no journal has {fact}"));
        let differences = lacking.chain(surplus).filter(|_| history.illegible.is_empty());
        report("metadata_diverged", differences.collect());
    } else {
        let runs: Vec<_> = gaps.iter().map(|run| format!("run {run} has no journal")).collect();
        findings.push(Finding::warning(
            "history_incomplete",
            "history",
            summary(&runs),
            HISTORY_REMEDY,
        ));
    }
    Ok(findings)
}

fn ancestry(metadata: &Metadata, branches: &[Branch]) -> Result<Vec<String>> {
    let (ancestry, mut problems) = (metadata.ancestry()?, Vec::new());
    let kept: BTreeSet<_> = metadata.snapshots()?.iter().map(|snapshot| snapshot.id).collect();
    let Some(main) = branches.iter().find(|branch| branch.name == MAIN) else {
        return Ok(vec!["there is no branch main".into()]);
    };
    let heads: Vec<_> = branches.iter().map(|branch| branch.head).collect();
    for id in ancestry.ancestors(&heads) {
        if ancestry.parents(id).iter().any(|parent| *parent >= id) {
            problems.push(format!("snapshot {id} is older than its parent"));
        }
    }
    for Branch { name, head, .. } in branches {
        let bases = ancestry.nearest_common(&[*head], &[main.head]);
        if bases.is_empty() {
            problems.push(format!("{name} has no ancestor in common with main"));
        }
        let needed: BTreeSet<_> = bases.into_iter().chain([*head]).collect();
        let missing = needed.difference(&kept);
        problems.extend(missing.map(|id| format!("{name} needs snapshot {id}, which is gone")));
    }
    Ok(problems)
}

/// Refs and the list, where they are not what the metadata implies.
pub fn derived(project: &Project) -> Result<Vec<Finding>> {
    let stale = match operation::stale_files(project) {
        // That is the metadata's own finding.
        Err(error) if error.kind == ErrorKind::Damaged => Vec::new(),
        stale => stale?,
    };
    let finding = |(path, text): (PathBuf, Option<String>)| {
        let kind =
            if path == project.layout.branch_list() { "branch_list_stale" } else { "ref_stale" };
        let message = text.map_or("it belongs to no branch".into(), |text| {
            format!("it should say: {}", text.trim_end().replace('\n', ", "))
        });
        Finding::error(kind, shown(project, &path), message, REPAIR)
    };
    let mut findings: Vec<_> = stale.into_iter().map(finding).collect();
    findings.sort_by(|a, b| a.subject.cmp(&b.subject));
    Ok(if is_in_flux(project)? { Vec::new() } else { findings })
}

fn shown(project: &Project, path: &std::path::Path) -> String {
    path.strip_prefix(project.layout.state()).unwrap_or(path).display().to_string()
}

/// What killed processes left. Temporary packs are not listed: any reader may be using one.
pub fn leftovers(project: &Project) -> Result<Vec<Finding>> {
    let layout = &project.layout;
    let pending: Vec<_> = operation::unsettled(project).unwrap_or_default();
    let is_pending = |path: &PathBuf| {
        pending.iter().any(|journal| path.ends_with(journal.record.run.id.to_string()))
    };
    let mut paths = [
        durable::list(&layout.operations())?,
        durable::list_temps(layout.state())?,
        durable::list_temps(&layout.caches())?,
    ]
    .concat();
    let is_busy = !paths.is_empty() && project.is_busy();
    paths.retain(|path| !is_busy && !is_pending(path));
    let finding = |path: &PathBuf| {
        Finding::warning(
            "leftover",
            shown(project, path),
            "a command that was killed left it",
            REPAIR,
        )
    };
    Ok(paths.iter().map(finding).collect())
}
