//! The stored snapshots: their pages, their Git objects, and their rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::{Depth, Finding, Report};
use crate::plan::Step;
use crate::project::{Project, Snapshot, Status};
use crate::sqlite::Database;
use crate::sqlite::pages::{Image, ImageId, PageSurvey, Store};
use crate::sqlite::sql::{quote, quote_all};
use crate::tree::ObjectSurvey;
use crate::{Code, Result, verify};

pub(super) const REMEDY: &str = "`forkpress integrity repair` restores what a live site still has; \
    for the rest, restore .forkpress/snapshots and .forkpress/git from a backup";

#[tracing::instrument(level = "debug", name = "check_snapshots", skip_all)]
pub(super) fn check(project: &Project, only: Option<&str>, depth: Depth, report: &mut Report) {
    // Metadata that cannot be read has a finding of its own.
    let Ok(snapshots) = kept(project, only) else { return };
    report.checked.snapshots = snapshots.len() as u64;
    let mut broken = survey(project, &snapshots, depth, report);
    if !broken.is_empty() {
        broken = survey(project, &snapshots, depth, report);
    }
    for (message, ids) in broken {
        let subject =
            format!("snapshot{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(", "));
        report.findings.push(Finding::error("snapshot_damaged", subject, message, REMEDY));
    }
}

/// All that are kept, or those that one branch descends from.
pub fn kept(project: &Project, only: Option<&str>) -> Result<Vec<Snapshot>> {
    let metadata = project.metadata()?;
    let mut snapshots = metadata.snapshots()?;
    if let Some(name) = only {
        let line = metadata.ancestry()?.ancestors(&[project.branch(name)?.head]);
        snapshots.retain(|snapshot| line.contains(&snapshot.id));
    }
    Ok(snapshots)
}

/// Each fault, with the snapshots that it spoils.
fn survey(
    project: &Project,
    snapshots: &[Snapshot],
    depth: Depth,
    report: &mut Report,
) -> BTreeMap<String, Vec<String>> {
    let mut images: Vec<_> = snapshots.iter().map(|snapshot| snapshot.image).collect();
    let mut seen = HashSet::new();
    images.retain(|image| seen.insert(*image));
    let mut faults = HashMap::new();
    if depth == Depth::Full {
        let pages = PageSurvey::of(&project.pages, &images);
        report.checked.pages = pages.pages;
        faults.extend(pages.broken);
        images.retain(|image| !faults.contains_key(image));
        faults.extend(read_rows(project, snapshots, &images));
    } else {
        let fault = |id: &ImageId| Some((*id, project.pages.expect_present(*id).err()?));
        faults.extend(images.iter().filter_map(fault));
    }
    let (mut objects, mut broken) =
        (ObjectSurvey::new(&project.trees), BTreeMap::<_, Vec<_>>::new());
    for snapshot in snapshots {
        let files = objects.read([snapshot.commit]).and_then(|()| match depth {
            Depth::Full => objects.read_tree(snapshot.tree),
            Depth::Quick => Ok(()),
        });
        for error in faults.get(&snapshot.image).cloned().into_iter().chain(files.err()) {
            broken.entry(error.message).or_default().push(snapshot.id.to_string());
        }
    }
    report.checked.objects = objects.objects();
    broken
}

/// Reads every row of every image by SQL. Where a run led from one to another, the rows that differ
/// must be those that the page diff finds, which is what the run's own reconciliation relied on.
fn read_rows(
    project: &Project,
    snapshots: &[Snapshot],
    images: &[ImageId],
) -> Vec<(ImageId, crate::Error)> {
    let image = |id: Option<i64>| {
        let found = snapshots.binary_search_by_key(&id?, |snapshot| snapshot.id).ok()?;
        Some(snapshots[found].image).filter(|image| images.contains(image))
    };
    let runs = project.metadata().and_then(|metadata| metadata.runs()).unwrap_or_default();
    let completed = runs.iter().filter(|run| run.status == Status::Completed);
    let mut jobs: Vec<_> =
        completed.filter_map(|run| Some((Some(image(run.before)?), image(run.after)?))).collect();
    let paired: HashSet<_> =
        jobs.iter().flat_map(|(before, after)| [*before, Some(*after)]).collect();
    jobs.extend(images.iter().filter(|id| !paired.contains(&Some(**id))).map(|id| (None, *id)));
    let store = &project.pages;
    let fault = |(before, id)| {
        Some((id, read(store, before, id).err().filter(|error| error.code != Code::Sqlite)?))
    };
    jobs.into_par_iter().filter_map(fault).collect()
}

fn read(store: &Arc<Store>, before: Option<ImageId>, id: ImageId) -> Result<()> {
    let open = |id| Database::open(Image::load(store, id)?);
    let database = open(id)?;
    if let Some(before) = before.map(open).transpose()? {
        return verify::reconcile_by_scan(&before, &database, &Step::between(&before, &database)?);
    }
    for table in database.schema.tables.values() {
        let columns = quote_all(table.layout().names());
        let select = format!("SELECT {columns} FROM {} NOT INDEXED", quote(&table.name));
        let mut statement = database.connection.prepare(&select)?;
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
    }
    Ok(())
}
