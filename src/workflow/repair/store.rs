//! Restores damaged pages and Git objects from the live sites that still have the same bytes.

use super::RepairReport;
use crate::audit::history::History;
use crate::project::{Project, Snapshot};
use crate::sqlite::pages::PageSurvey;
use crate::tree::{Links, ObjectSurvey, StatCache, Trees};
use crate::workflow::capture::put_commit;
use crate::{Result, durable};

/// Refs and objects need a repository to go in.
pub fn repository(project: &Project, report: &mut RepairReport) -> Result<()> {
    let path = project.layout.git();
    if git2::Repository::open_bare(&path).is_err() {
        if !report.dry_run {
            ["HEAD", "config"].iter().try_for_each(|name| durable::remove(&path.join(name)))?;
            Trees::create(&path)?;
            durable::sync_filesystem(&path)?;
        }
        report.add("derived_rewritten", "git", "make it a repository again");
    }
    Ok(())
}

pub fn mend(project: &Project, report: &mut RepairReport) -> Result<()> {
    let snapshots = project.metadata()?.snapshots()?;
    pages(project, &snapshots, report)?;
    objects(project, &snapshots, report)
}

fn pages(project: &Project, snapshots: &[Snapshot], report: &mut RepairReport) -> Result<()> {
    let images: Vec<_> = snapshots.iter().map(|snapshot| snapshot.image).collect();
    let (mut survey, mut healed) = (PageSurvey::of(&project.pages, &images), 0);
    for branch in project.metadata()?.branches()? {
        let read = || project.live_database(&branch.name)?.snapshot(&project.pages, None);
        if survey.has_damaged_pages()
            && let Ok(donor) = read()
        {
            healed += survey.heal_from(&donor.image, !report.dry_run)?;
        }
    }
    if healed > 0 {
        report.add(
            "store_restored",
            "snapshots",
            format!("restore {healed} of its pages from live databases"),
        );
    }
    Ok(())
}

/// Storing an object replaces a damaged one of that name, so storing everything again heals.
fn objects(project: &Project, snapshots: &[Snapshot], report: &mut RepairReport) -> Result<()> {
    let branches = project.metadata()?.branches()?;
    let caches = || {
        let paths = branches.iter().map(|branch| project.cache_path(&branch.name));
        paths.filter_map(|path| Some((StatCache::load(&path)?.tree, path)))
    };
    let look = || {
        let mut survey = ObjectSurvey::new(&project.trees);
        let spoiled = snapshots.iter().filter(|snapshot| {
            survey.read([snapshot.commit]).and(survey.read_tree(snapshot.tree)).is_err()
        });
        let spoiled: Vec<_> = spoiled.map(|snapshot| snapshot.id).collect();
        let caches = caches().filter(|(tree, _)| survey.read_tree(*tree).is_err());
        (spoiled, caches.map(|(_, path)| path).collect::<Vec<_>>(), survey.objects())
    };
    let (spoiled, spoiled_caches, sound_before) = look();
    if spoiled.is_empty() && spoiled_caches.is_empty() {
        return Ok(());
    } else if report.dry_run {
        report.add(
            "store_restored",
            "git",
            "restore the objects whose bytes a live site still has",
        );
        return Ok(());
    }
    for branch in branches.iter().filter(|branch| project.layout.branch(&branch.name).exists()) {
        let head = project.metadata()?.snapshot(branch.head)?;
        let links = Links::Known(&head.followed);
        crate::operation::files(project, &branch.name).scan(None, links, None)?;
    }
    // A run's snapshots are of its two branches. The commit with the wrong one is garbage.
    for record in History::load(project)?.records {
        for snapshot in record.snapshots.iter().filter(|snapshot| spoiled.contains(&snapshot.id)) {
            for branch in record.run.source.iter().chain([&record.run.target]) {
                put_commit(project, snapshot.tree, snapshot.id, branch, &record.run)?;
            }
        }
    }
    project.trees.unsynced.sync()?;
    let (_, spoiled_caches, sound) = look();
    if sound > sound_before {
        report.add(
            "store_restored",
            "git",
            "restore the objects whose bytes a live site still has",
        );
    }
    for cache in spoiled_caches {
        durable::remove(&cache)?;
        report.add(
            "leftover_removed",
            cache.display(),
            "remove it, since it names damaged objects",
        );
    }
    Ok(())
}
