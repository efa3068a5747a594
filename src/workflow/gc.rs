//! Drops what no merge, undo or recovery can need. A pointer always goes before its data.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::base::History;
use super::capture::setting;
use crate::durable::{self, Lock, failpoint};
use crate::error::IoContext;
use crate::history::Sites;
use crate::merge::Destination;
use crate::project::{Project, Run, Status};
use crate::sqlite::pages::Garbage;
use crate::tree::StatCache;
use crate::{Result, clock, mirror, operation};

#[derive(Debug, Serialize)]
pub struct GcReport {
    pub dry_run: bool,
    pub snapshots_dropped: usize,
    pub snapshots_kept: usize,
    pub bytes_freed: u64,
}

pub fn gc(project: &Project, dry_run: bool) -> Result<GcReport> {
    if !dry_run {
        operation::tidy(project)?;
        let left = operation::drop_unused_databases(project, true)?;
        left.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    let mirror_garbage = super::push::mirror_garbage(project, dry_run)?;
    let (layout, metadata) = (&project.layout, project.metadata()?);
    let _no_readers = (!dry_run)
        .then(|| Lock::exclusive(&layout.store_lock(), project.config.queue_timeout))
        .transpose()?;
    let age = |run: &Run| clock::now().duration_since(run.started_at);
    let (recent, expired): (Vec<_>, Vec<_>) = metadata.runs()?.into_iter().partition(|run| {
        age(run).is_negative() || age(run).unsigned_abs() < project.config.retention
    });

    let history = History::load(project, setting(project, Destination::none()))?;
    let [needed, logged] = needed_snapshots(project, &history, &recent)?;
    let (mut kept, dropped): (Vec<_>, Vec<_>) =
        metadata.snapshots()?.into_iter().partition(|snapshot| needed.contains(&snapshot.id));
    let snapshots_kept = kept.len();
    kept.extend(
        operation::unsettled(project)?.into_iter().flat_map(|journal| journal.record.snapshots),
    );

    let (branches, mut files) = (metadata.branches()?, durable::list(&layout.caches())?);
    files.retain(|cache| branches.iter().all(|branch| project.cache_path(&branch.name) != *cache));
    let caches =
        branches.iter().filter_map(|branch| StatCache::load(&project.cache_path(&branch.name)));
    let mut objects = project.trees.reachable(
        kept.iter().map(|snapshot| snapshot.tree).chain(caches.map(|cache| cache.tree)),
    )?;
    objects.extend(kept.iter().map(|snapshot| snapshot.commit));
    files.extend(project.trees.garbage(&objects)?);
    files.extend(super::past::garbage(project, &recent)?);
    files.extend(mirror_garbage.iter().flatten().cloned());
    files.extend(
        expired
            .iter()
            .map(|run| layout.displaced().join(run.id.to_string()))
            .filter(|folder| folder.exists()),
    );
    let pages = Garbage::find(
        &project.pages,
        &kept
            .iter()
            .map(|snapshot| snapshot.image)
            .chain(project.marked_images()?)
            .collect::<Vec<_>>(),
    )?;
    let bytes_freed = pages.bytes + files.iter().map(|path| size(path)).sum::<Result<u64>>()?;

    if !dry_run {
        let ids: Vec<_> = dropped.iter().map(|snapshot| snapshot.id).collect();
        let is_dropped = |id: &i64| ids.binary_search(id).is_ok();
        let loses_data = |id: &&i64| {
            is_dropped(id) || history.ancestry.parents(**id).first().is_some_and(is_dropped)
        };
        metadata.keep_logs(
            &logged,
            logged.iter().filter(loses_data).map(|id| Ok((*id, history.sites.log(*id)?))),
        )?;
        failpoint::around("prune", || {
            metadata.prune(&ids, &expired.iter().map(|run| run.id).collect::<Vec<_>>())
        })?;
        files.iter().try_for_each(|path| failpoint::around("prune", || durable::remove(path)))?;
        pages.collect()?;
        mirror_garbage.map_or(Ok(()), |_| mirror::repack(&layout.mirror()))?;
    }
    Ok(GcReport { dry_run, snapshots_dropped: dropped.len(), snapshots_kept, bytes_freed })
}

fn needed_snapshots(
    project: &Project,
    history: &History<'_>,
    recent: &[Run],
) -> Result<[BTreeSet<i64>; 2]> {
    let heads = Vec::from_iter(project.metadata()?.branches()?.iter().map(|branch| branch.head));
    let runs = recent.iter().filter(|run| run.status == Status::Completed);
    let recent = Vec::from_iter(runs.flat_map(|run| [run.before, run.after, run.merged]).flatten());
    Ok(history.needed(&heads, &recent))
}

fn size(path: &Path) -> Result<u64> {
    let metadata = path.symlink_metadata().at("inspect", path)?;
    let inside: Vec<PathBuf> =
        if metadata.is_dir() { durable::list(path)? } else { return Ok(metadata.len()) };
    inside.iter().map(|path| size(path)).sum()
}
