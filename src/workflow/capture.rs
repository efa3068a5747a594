//! Takes a branch's state as it is now, and turns states into snapshots.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::BString;

use crate::durable::Batch;
use crate::error::IoContext;
use crate::merge::{Destination, Setting, State};
use crate::plan::Side;
use crate::project::{
    Access, Bands, Branch, DatabaseFile, Growth, MAIN, Project, Record, Restore, Run, Snapshot,
};
use crate::site::LiveDatabase;
use crate::sqlite::Database;
use crate::tree::{Links, ObjectId, Root, Scan, StatCache, TreeId, path};
use crate::wordpress::{Core, home_url, id_ceilings};
use crate::{Code, Error, Result, operation, verify};

pub struct Capture {
    pub branch: Branch,
    pub head: Snapshot,
    /// The database of `head`.
    pub recorded: Database,
    pub state: State,
    pub scan: Scan,
    pub live: Box<dyn LiveDatabase>,
    /// The database's version from before it was read.
    pub version: i64,
}

impl Capture {
    pub fn of(project: &Project, name: &str) -> Result<Self> {
        Self::copying(project, name, None)
    }

    /// Also copies the branch's files to `copy_to`. Then `scan` describes the copy.
    pub fn copying(project: &Project, name: &str, copy_to: Option<&Path>) -> Result<Self> {
        let branch = project.branch(name)?;
        project.refuse_doubt()?;
        let (head, root) = (project.metadata()?.snapshot(branch.head)?, project.root(&branch.name));
        let live = project
            .live_database(&branch.name)
            .map_err(|error| verify::blame(project, &[&branch.name], error))?;
        let linked_database = database_link(&root, &*live)?;
        if let Some(link) = linked_database.iter().find(|link| {
            !head.followed.contains(*link) && !project.trees.scope.linked.contains(link)
        }) && copy_to.is_none()
        {
            return Err(leads_outside(&branch.name, link));
        }
        let version = live.version()?;
        let recorded = project.stored_database(&head)?;
        let database = sound_snapshot(project, &branch.name, &*live, &recorded)?;
        let links = if copy_to.is_some() { Links::Adopt } else { Links::Known(&head.followed) };
        let cache = StatCache::load(&project.cache_path(&branch.name));
        let mut scan =
            operation::files(project, &branch.name).scan(cache.as_ref(), links, copy_to)?;
        scan.followed.extend(linked_database);
        let state = State { database, tree: scan.cache.tree, folder: Some(root) };
        Ok(Self { branch, head, recorded, state, scan, live, version })
    }

    /// Why its database is not the one that its head was taken of, if it is not.
    pub fn restore(&self, project: &Project) -> Result<Option<Restore>> {
        project.find_restore(&self.branch, &self.recorded, &self.state.database)
    }

    pub fn refuse_restored(&self, project: &Project, force: bool) -> Result<()> {
        let restore = if force { None } else { self.restore(project)? };
        restore.map_or(Ok(()), |restore| Err(restore.error(&self.branch.name)))
    }

    fn growth(&self) -> Result<Option<Growth>> {
        let measure = || {
            Growth::of(
                self.branch.growth.as_ref(),
                &self.branch.bands,
                &self.recorded,
                &self.state.database,
            )
        };
        (self.branch.name == MAIN).then(measure).transpose()
    }

    /// Adds what the capture shows to the bands of the branch `owner`.
    pub fn inform(&self, bands: &mut Bands, owner: &str) -> Result<()> {
        if let Some(growth) = self.growth()? {
            bands.growth = growth.ids;
        }
        bands.ceilings.extend(id_ceilings(&self.state.database));
        if self.branch.name == owner {
            bands.recorded = self.recorded.counters()?;
        } else {
            let counters = self.state.database.counters()?;
            if self.branch.name != MAIN {
                bands.note_pace(&self.branch, &counters);
            }
            bands.note_counters(&self.branch, counters);
        }
        Ok(())
    }

    /// For once the objects that the cache names are on disk. Without a cache, files are just read again.
    pub fn save_cache(&self, project: &Project) {
        save_cache(project, &self.branch.name, &self.scan.cache);
    }
}

/// The state of a branch's database. If it may come to be recorded, it is first shown to be as sound
/// as `earlier`, so that no snapshot certifies damage that came from elsewhere.
pub fn sound_snapshot(
    project: &Project,
    branch: &str,
    live: &dyn LiveDatabase,
    earlier: &Database,
) -> Result<Database> {
    let now = live.snapshot(&project.pages, Some(&earlier.image));
    if project.access == Access::Read {
        return now;
    }
    let checked = now.and_then(|now| verify::still_sound(earlier, &now).map(|()| now));
    checked.map_err(|error| verify::blame(project, &[branch], error))
}

pub fn save_cache(project: &Project, branch: &str, cache: &StatCache) {
    if project.access == Access::Write
        && let Err(error) = cache.save(&project.cache_path(branch))
    {
        tracing::info!("{error}");
    }
}

/// The link through which a branch's database lies outside it, if it does. One that the site's own
/// config puts elsewhere needs none.
pub fn database_link(root: &Root, live: &dyn LiveDatabase) -> Result<Option<BString>> {
    let real_root = root.folder.canonicalize().at("resolve", &root.folder)?;
    let place = root.database.strip_prefix(&root.folder).map(path::from_path);
    let Some(place) =
        place.ok().filter(|_| live.file().is_some_and(|it| !it.starts_with(&real_root)))
    else {
        return Ok(None);
    };
    let is_outside = |prefix: &&[u8]| {
        root.path_of(prefix).canonicalize().is_ok_and(|real| !real.starts_with(&real_root))
    };
    Ok(path::prefixes(&place).find(is_outside).map(BString::from))
}

pub fn leads_outside(branch: &str, link: &BString) -> Error {
    Error::failed(Code::UnsafeSymlink, format!("{branch}/{link} is a link that leads out of the branch"))
        .hint(format!("replace it with a copy; or, if forkpress may write through it, add \"{link}\" to `files.linked` in the config"))
}

pub fn stored_state(project: &Project, id: i64) -> Result<State> {
    state_of(project, &project.metadata()?.snapshot(id)?)
}

pub fn state_of(project: &Project, snapshot: &Snapshot) -> Result<State> {
    Ok(State { database: project.stored_database(snapshot)?, tree: snapshot.tree, folder: None })
}

/// What other branches' addresses and folders become in `target`. `captures` spare reading a
/// branch's last snapshot.
pub fn destination(project: &Project, target: &str, captures: &[&Capture]) -> Result<Destination> {
    let stored_home = |name: &str| match captures.iter().find(|it| it.branch.name == name) {
        Some(capture) => home_url(&capture.state.database),
        None => home_url(&stored_state(project, project.branch(name)?.head)?.database),
    };
    // `WP_HOME` overrules the option.
    let fixed = project.sites.main.runtime().and_then(|runtime| runtime.home.as_deref());
    let live_homes: Vec<_> =
        fixed.map(BString::from).into_iter().chain(stored_home(MAIN)?).collect();
    let own = if target == MAIN { None } else { stored_home(target)? };
    let home = own.filter(|own| !live_homes.contains(own)).or(live_homes.first().cloned());

    let root = project.root(target);
    let real = root.folder.canonicalize().unwrap_or(root.folder);
    let outside = project
        .sites
        .main
        .plan
        .outside()
        .filter(|_| target == MAIN && !project.sites.main.is_sandbox());
    let outside = outside.map(|(real, place)| (place.as_str().into(), real.into()));
    let places: Vec<_> =
        root.mounts.into_iter().chain(outside).chain([(BString::default(), real)]).collect();
    let mut folders = Vec::new();
    for other in
        project.metadata()?.branches()?.iter().filter(|it| it.name != MAIN && it.name != target)
    {
        let folder = path::from_path(&project.layout.branch(&other.name));
        folders.extend(places.iter().map(|(place, own)| {
            [
                if place.is_empty() { folder.clone() } else { path::join(&folder, place) },
                path::from_path(own),
            ]
        }));
    }
    let project = path::from_path(project.layout.root());
    Ok(Destination { is_main: target == MAIN, home, live_homes, project, folders })
}

pub fn setting<'a>(project: &'a Project, destination: &'a Destination) -> Setting<'a> {
    let (config, trees) = (&project.config, &project.trees);
    Setting { application: &Core, config, rules: config.rulebook(), trees, destination }
}

/// The records of a push's earlier runs, which the metadata does not have yet.
#[derive(Default)]
pub struct Unrecorded(pub Vec<Record>);

impl Unrecorded {
    /// Gives the captured branch the head that those runs leave it with.
    pub fn apply_to(&self, mut capture: Capture) -> Capture {
        let changes = self.0.iter().flat_map(|record| &record.branches);
        let mut later = changes.filter_map(|change| change.after.as_ref());
        if let Some(branch) = later.rfind(|branch| branch.name == capture.branch.name) {
            (capture.branch.head, capture.head.id) = (branch.head, branch.head);
        }
        capture
    }
}

/// The commit of snapshot `id`. The same arguments always give the same one.
pub fn put_commit(
    project: &Project,
    tree: TreeId,
    id: i64,
    branch: &str,
    run: &Run,
) -> Result<ObjectId> {
    let message = format!("Snapshot {id} of {branch}, by run {}", run.id);
    project.trees.put_commit(tree, &message, run.started_at)
}

/// Builds a run's record, and stores the snapshots that it names.
pub struct Recorder<'a> {
    project: &'a Project,
    pub record: Record,
    next_id: i64,
    batch: Batch,
}

impl<'a> Recorder<'a> {
    pub fn new(project: &'a Project, record: Record) -> Result<Self> {
        Ok(Self {
            project,
            record,
            next_id: project.metadata()?.next_snapshot_id()?,
            batch: Batch::default(),
        })
    }

    #[must_use]
    pub fn after(mut self, earlier: &Unrecorded) -> Self {
        self.next_id += earlier.0.iter().map(|record| record.snapshots.len() as i64).sum::<i64>();
        self
    }

    pub fn add(
        &mut self,
        branch: &str,
        state: &State,
        parents: Vec<i64>,
        followed: &BTreeSet<BString>,
    ) -> Result<&mut Snapshot> {
        let (id, run) = (self.next_id, &self.record.run);
        self.next_id += 1;
        let commit = put_commit(self.project, state.tree, id, branch, run)?;
        let image = state.database.image.save(&self.batch)?;
        let snapshot = Snapshot {
            id,
            parents,
            image,
            tree: state.tree,
            commit,
            followed: followed.clone(),
            aliases: Vec::new(),
            yielder: Side::Source,
            skipped: Vec::new(),
            vacated: Vec::new(),
            settled: Vec::new(),
            shipped: Vec::new(),
        };
        Ok(self.record.snapshots.push_mut(snapshot))
    }

    /// The branch, with the captured state as its head.
    pub fn advance(&mut self, capture: &Capture, followed: &BTreeSet<BString>) -> Result<Branch> {
        let (file, growth) = (
            capture.live.file().and_then(|it| DatabaseFile::at(&self.project.layout, it)),
            capture.growth()?,
        );
        let head =
            self.add(&capture.branch.name, &capture.state, vec![capture.head.id], followed)?;
        Ok(Branch { head: head.id, file, growth, ..capture.branch.clone() })
    }

    /// The record, once all that it names is on disk.
    #[tracing::instrument(level = "debug", name = "sync_snapshots", skip_all)]
    pub fn finish(self) -> Result<Record> {
        self.project.trees.unsynced.sync()?;
        self.batch.sync()?;
        Ok(self.record)
    }
}
