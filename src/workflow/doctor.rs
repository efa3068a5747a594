//! What forkpress has found out about the site, and what to do about each gap.

use std::path::Path;

use serde::Serialize;

use super::packs::Coverage;
use crate::operation::{self, DueFlush};
use crate::project::{MAIN, Project};
use crate::site::caches::Cache;
use crate::site::{Kind, Site, real_path, sandbox};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// `live`, `sandbox`, or `plain` for a folder in which no WordPress can run.
    pub kind: &'static str,
    pub php: Option<String>,
    pub layout: SiteLayout,
    pub database: String,
    pub caches: Vec<FoundCache>,
    pub plugins: Vec<String>,
    #[serde(flatten)]
    pub coverage: Coverage,
    pub sandboxes: Vec<Sandbox>,
    pub gaps: Vec<Gap>,
}

/// Absolute paths.
#[derive(Debug, Serialize)]
pub struct SiteLayout {
    pub folder: String,
    pub wordpress: String,
    pub content: String,
    pub plugins: String,
    pub uploads: String,
    pub config: Vec<String>,
    /// What the config names outside the site. Each branch has its own, and it is never merged.
    pub outside: Vec<String>,
    pub address: Option<String>,
    pub network: bool,
}

#[derive(Debug, Serialize)]
pub struct FoundCache {
    pub cache: Cache,
    pub found: String,
}

#[derive(Debug, Serialize)]
pub struct Sandbox {
    pub branch: String,
    /// It has the kept mail and the log of blocked calls.
    pub folder: String,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub message: String,
    pub remedy: String,
}

impl From<Error> for Gap {
    fn from(error: Error) -> Self {
        Self { message: error.message, remedy: error.hint.unwrap_or_default() }
    }
}

impl From<DueFlush> for Gap {
    fn from(due: DueFlush) -> Self {
        Self { message: due.to_string(), remedy: due.cache.remedy().into() }
    }
}

fn shown(path: &Path) -> String {
    real_path(path).to_string_lossy().into()
}

/// Also renews the sandboxes, so the caller holds the project lock.
pub fn doctor(project: &Project) -> Result<Diagnosis> {
    let (site, php) = (&project.sites.main, project.config.php().locate());
    let mut gaps = Vec::from_iter(project.sites.doubt.clone().map(Gap::from));
    if let (Err(missing), false) = (&php, matches!(site.kind, Kind::Plain)) {
        gaps.push(missing.clone().about("merges cannot be tried out, nor caches flushed").into());
    }
    let coverage = Coverage::of_main(project).map_err(|error| gaps.push(error.into()));
    let coverage = coverage.unwrap_or_default();
    if !coverage.plugins_without_pack.is_empty() {
        let slugs = Vec::from_iter(coverage.plugins_without_pack.iter().cloned()).join(", ");
        gaps.push(Gap {
            message: format!(
                "No pack has rules for {slugs}: all that they store is merged, test data too"
            ),
            remedy:
                "read `forkpress diff BRANCH --rows` before a merge; if one keeps orders, entries, \
                     logs or caches, write a pack for it, and name that in `packs.add`"
                    .into(),
        });
    }
    let weaknesses = site.server().and_then(|it| it.weaknesses(project.config.lock_timeout).ok());
    gaps.extend(weaknesses.into_iter().flatten().map(Gap::from));
    let remedy = || "mend that, or delete the branch".to_owned();
    let unsafe_branches = operation::renew_sandboxes(project)?.into_iter();
    gaps.extend(unsafe_branches.map(|message| Gap { message, remedy: remedy() }));
    gaps.extend(operation::due_flushes(project)?.into_iter().map(Gap::from));
    let caches = caches(project, site, php.is_ok(), &mut gaps);

    let branches = project.metadata()?.branches()?.into_iter().map(|branch| branch.name);
    let sandboxes = branches.filter(|name| project.site(name).is_sandbox()).map(|branch| Sandbox {
        folder: shown(&project.layout.branch(&branch).join(sandbox::FOLDER)),
        branch,
    });
    Ok(Diagnosis {
        kind: match site.kind {
            Kind::Plain => "plain",
            Kind::Sandbox => "sandbox",
            Kind::Live(_) => "live",
        },
        php: php.ok().map(|php| php.to_string_lossy().into()),
        layout: layout(site),
        database: site.server().map_or_else(|| shown(&site.root.database), ToString::to_string),
        caches,
        plugins: site.runtime().map(|runtime| runtime.plugins.clone()).unwrap_or_default(),
        coverage,
        sandboxes: sandboxes.collect(),
        gaps,
    })
}

fn layout(site: &Site) -> SiteLayout {
    let (folders, runtime) = (&site.plan.folders, site.runtime());
    let place = |place: &String| shown(&site.path_of(place));
    let config = runtime.map_or_else(|| place(&site.plan.config), |it| shown(&it.config));
    SiteLayout {
        folder: shown(&site.root.folder),
        wordpress: place(&folders.wordpress),
        content: place(&folders.content),
        plugins: place(&folders.plugins),
        uploads: place(&folders.uploads),
        config: [config].into_iter().chain(site.plan.config_parts.iter().map(place)).collect(),
        outside: site.plan.outside().map(|(real, _)| real.clone()).collect(),
        address: runtime.and_then(|runtime| runtime.home.clone()),
        network: runtime.is_some_and(|runtime| runtime.is_network),
    }
}

/// Tries to reach each cache, and flushes none.
fn caches(project: &Project, site: &Site, has_php: bool, gaps: &mut Vec<Gap>) -> Vec<FoundCache> {
    let (caches, settings) = (operation::caches(project, site, MAIN), &project.config.caches);
    let pages = caches.page_caches().into_iter().map(|found| (Cache::Pages, found, Ok(())));
    let mut all = Vec::from_iter(pages);
    if has_php && caches.has_object_cache() {
        all.push((Cache::Objects, "object-cache.php".into(), caches.reach_objects()));
    }
    if has_php && settings.opcache && site.runtime().is_some() {
        all.push((Cache::Opcache, "the web server's PHP".into(), caches.reach_web_server()));
    }
    if !settings.flush && !all.is_empty() {
        let message = "no cache is flushed after a merge".into();
        gaps.push(Gap { message, remedy: "remove `caches.flush = false` from the config".into() });
    }
    let note = |(cache, found, reached): (Cache, _, Result<(), String>)| {
        gaps.extend(reached.err().map(|why| Gap {
            message: format!("{} cannot be reached: {why}", cache.name()),
            remedy: cache.remedy().into(),
        }));
        FoundCache { cache, found }
    };
    all.into_iter().map(note).collect()
}
