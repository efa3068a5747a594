//! Makes the metadata anew from the journals, and the refs and the list from the metadata.

use std::collections::BTreeSet;

use super::{RepairReport, START_OVER, keep_folder};
use crate::audit::history::History;
use crate::audit::{Finding, records};
use crate::project::{MAIN, Metadata, Project, Snapshot};
use crate::tree::ObjectSurvey;
use crate::{Error, ErrorKind, Result, operation};

pub fn mend(project: &mut Project, report: &mut RepairReport) -> Result<()> {
    let mut stale = [records::leftovers(project)?, records::derived(project)?].concat();
    // The journal of a run that only lacks its clean-up must be in the history first.
    if !report.dry_run
        && records::is_in_flux(project)?
        && let Err(error) = operation::tidy(project)
        && error.kind != ErrorKind::Damaged
    {
        return Err(error);
    }
    if let Some(cause) = records::metadata(project)?.iter().find(|finding| finding.is_error())
        && rebuild(project, cause, report)?
    {
        stale.retain(|finding| !finding.is_error());
        stale.extend(records::derived(project)?);
    }
    if !report.dry_run {
        operation::tidy(project)?;
    }
    for finding in stale {
        match finding.kind {
            "leftover" => report.add("leftover_removed", finding.subject, "remove it"),
            _ => report.add("derived_rewritten", finding.subject, "make it follow the metadata"),
        };
    }
    Ok(())
}

/// False if the journals can do no better than the metadata that is there.
fn rebuild(project: &mut Project, cause: &Finding, report: &mut RepairReport) -> Result<bool> {
    let history = History::load(project)?;
    let rebuilt = history.replay()?;
    if rebuilt.branch(MAIN)?.is_none() {
        let message = format!("{}, and there are no journals to rebuild it from", cause.message);
        return Err(Error::damaged_store(message).hint(START_OVER));
    }
    forget_dropped(project, &rebuilt)?;
    if let (Ok(old), false) = (project.metadata(), cause.kind == "metadata_damaged") {
        let kept = |metadata: &Metadata| -> Result<BTreeSet<_>> {
            Ok(metadata.snapshots()?.iter().map(|snapshot| snapshot.id).collect())
        };
        let is_same = old.facts()? == rebuilt.facts()? && kept(&rebuilt)?.is_subset(&kept(old)?);
        if is_same || !history.gaps(old)?.is_empty() {
            return Ok(false);
        }
    }
    let has_reviews = project.metadata().is_ok_and(|old| rebuilt.adopt_reviews(old));
    let (journals, last) =
        (history.records.len(), history.records.last().map_or(0, |it| it.run.id));
    let kept = (!report.dry_run).then(|| keep_folder(project, last)).transpose()?;
    match &kept {
        Some(folder) => project.replace_metadata(&rebuilt, folder)?,
        None => project.assume_metadata(rebuilt),
    }
    let repair = report.add(
        "metadata_rebuilt",
        "metadata.sqlite",
        format!("make it anew from {journals} journals"),
    );
    repair.original = kept.map(|folder| folder.to_string_lossy().into());
    let reviews = "recorded conflicts and the choices for them; merging again finds the conflicts";
    repair.lost.extend((!has_reviews).then(|| reviews.into()));
    repair.lost.extend(history.illegible.iter().map(|(_, error)| format!("a run: {error}")));
    Ok(true)
}

/// The journals still name the snapshots that `gc` has dropped since.
fn forget_dropped(project: &Project, metadata: &Metadata) -> Result<()> {
    let heads = metadata.branches()?.iter().map(|branch| branch.head).collect();
    let (needed, mut objects) =
        (metadata.ancestry()?.with_bases(heads), ObjectSurvey::new(&project.trees));
    let mut is_there = |snapshot: &Snapshot| {
        objects.read([snapshot.commit]).is_ok()
            && project.pages.expect_present(snapshot.image).is_ok()
            && objects.read_tree(snapshot.tree).is_ok()
    };
    let mut dropped = metadata.snapshots()?;
    dropped.retain(|snapshot| !needed.contains(&snapshot.id) && !is_there(snapshot));
    metadata.prune(&dropped.iter().map(|snapshot| snapshot.id).collect::<Vec<_>>(), &[])
}
