//! What Git clients ask for: a history that is up to date, and pushes.

mod history;
mod review;

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use git2::Oid;

pub use history::{commit_edits, replay, settle_pushes};

use super::capture::{Capture, Recorder, Unrecorded, save_cache};
use super::change::refuse_unsafe_links;
use super::create;
use crate::error::IoContext;
use crate::merge::State;
use crate::mirror::{self, Mirror, Published, Tally};
use crate::operation::{self, Preparation};
use crate::project::{Branch, BranchChange, Operation, Project, Record, Run};
use crate::tree::{FileChange, ObjectId, StatCache};
use crate::{Error, Result};
use review::{Intent, Review, stale};

pub const MAX_REFS: usize = 100;
/// A pack with fewer objects is unpacked, so that small pushes do not each leave a pack.
const SMALL_PACK: u32 = 100;

/// `None` is a ref that does not exist.
pub struct RefUpdate {
    pub name: String,
    pub old: Option<Oid>,
    pub new: Option<Oid>,
}

#[derive(Default)]
pub struct Pushed {
    /// Those that were created or updated.
    pub branches: Vec<String>,
    pub warnings: Vec<String>,
}

/// Makes all of `updates`, or none. `pack` is a file and where its pack starts; it is read from there.
pub fn push(project: &Project, updates: &[RefUpdate], pack: Option<(File, u64)>) -> Result<Pushed> {
    let names: HashSet<_> = updates.iter().map(|update| update.name.to_lowercase()).collect();
    if names.len() < updates.len() {
        return Err(Error::usage("the push names one branch twice; case does not count")
            .hint("pick other names"));
    }
    settle_pushes(project)?;
    operation::refuse_pending(&operation::pending(project)?)?;
    let mirror = replay(project)?;
    take_in(project, updates, pack)?;

    let mut review =
        Review { project, mirror: &mirror, tally: Tally::default(), warnings: Vec::new() };
    let mut intents = updates.iter().map(|update| review.of(update)).collect::<Result<Vec<_>>>()?;
    intents.sort();
    let mut pushed = Pushed { warnings: review.warnings, ..Pushed::default() };
    let mut planner = Planner {
        project,
        mirror: &mirror,
        earlier: Unrecorded::default(),
        caches: Vec::new(),
        warnings: Vec::new(),
    };
    let mut parts = Vec::new();
    for (intent, name) in intents {
        let (preparation, mut record) = match &intent {
            Intent::Create { source, commit } => planner.create(&name, source, *commit)?,
            Intent::Update { commit } => planner.update(&name, *commit)?,
            Intent::Delete => planner.delete(&name)?,
        };
        // Going back leads to what is recorded, never to what an earlier part would have made.
        for before in record.branches.iter_mut().filter_map(|change| change.before.as_mut()) {
            *before = project.branch(&before.name)?;
        }
        planner.earlier.0.push(record.clone());
        parts.push((preparation, record));
        pushed.branches.extend((intent != Intent::Delete).then_some(name));
    }
    pushed.warnings.append(&mut planner.warnings);
    pushed.warnings.extend(operation::push(project, parts)?);
    planner.caches.iter().for_each(|(name, cache)| save_cache(project, name, cache));
    // The refs follow from the recorded runs, so the next request would move them just as well.
    pushed.warnings.extend(replay(project).err().map(|error| error.message));
    pushed.warnings.dedup();
    Ok(pushed)
}

/// Has Git check and store the pack, and prove that the new commits are complete.
fn take_in(project: &Project, updates: &[RefUpdate], pack: Option<(File, u64)>) -> Result<()> {
    let git = || mirror::git(&project.layout.mirror());
    let refused = |error: Error| {
        error.hint("check the commits with `git fsck --strict`, and the server's disk space")
    };
    if let Some((file, start)) = pack {
        let mut count = [0; 4];
        let is_small = file.read_exact_at(&mut count, start + 8).is_ok()
            && u32::from_be_bytes(count) < SMALL_PACK;
        let command: &[_] = if is_small {
            &["unpack-objects", "-q"]
        } else {
            &["index-pack", "--stdin", "--fix-thin"]
        };
        mirror::output_of(git().args(command).arg("--strict").stdin(file)).map_err(refused)?;
    }
    let heads: Vec<_> = updates.iter().filter_map(|update| Some(update.new?.to_string())).collect();
    if !heads.is_empty() {
        mirror::output_of(
            git().args(["rev-list", "--objects", "--quiet"]).args(heads).args(["--not", "--all"]),
        )
        .map_err(|error| {
            error.hint("run `git fetch`, with `--unshallow` in a shallow clone, and push again")
        })?;
    }
    Ok(())
}

struct Planner<'a> {
    project: &'a Project,
    mirror: &'a Mirror<'a>,
    earlier: Unrecorded,
    /// Those of new branches.
    caches: Vec<(String, StatCache)>,
    warnings: Vec<String>,
}

type Part<'a> = (Preparation<'a>, Record);

impl<'a> Planner<'a> {
    fn run(
        &self,
        operation: Operation,
        source: Option<&str>,
        name: &str,
        commit: Option<Oid>,
    ) -> Result<Run> {
        let run = self.project.metadata()?.new_run(operation, source, name)?;
        let commit = commit.map(ObjectId::of).transpose()?;
        Ok(Run { id: run.id + self.earlier.0.len() as i64, commit, ..run })
    }

    /// The changes that lead from a captured branch to `commit`.
    fn changes(&self, capture: &Capture, commit: Oid) -> Result<Vec<FileChange>> {
        let name = &capture.branch.name;
        match self.mirror.tip(name) {
            Some(tip) if history::shows(self.mirror, capture)? => {
                let root = self.project.layout.branch(name);
                let mode = root.metadata().at("inspect", &root)?.mode();
                self.mirror.import(capture.state.tree, [tip, commit], mode)
            }
            _ => Err(stale(name, "was edited directly on the server")),
        }
    }

    fn create(&mut self, name: &str, source: &str, commit: Oid) -> Result<Part<'a>> {
        let run = self.run(Operation::Create, Some(source), name, Some(commit))?;
        let birth = create::prepare(
            self.project,
            run,
            source,
            None,
            &self.earlier,
            Default::default(),
            &|parent| self.changes(parent, commit),
        )?;
        self.caches.push((name.into(), birth.cache));
        self.warnings.extend(birth.warnings);
        Ok((birth.preparation, birth.record))
    }

    fn update(&self, name: &str, commit: Oid) -> Result<Part<'a>> {
        let project = self.project;
        project.refuse_dirty(name)?;
        let run = self.run(Operation::Push, None, name, Some(commit))?;
        let capture = self.earlier.apply_to(Capture::of(project, name)?);
        capture.refuse_restored(project, false)?;
        let files = self.changes(&capture, commit)?;
        refuse_unsafe_links(project, &capture, &files)?;
        let mut preparation = Preparation::begin(project, &run)?;
        preparation.stage(name, &files)?;

        let mut recorder = Recorder::new(project, Record::of(run))?.after(&self.earlier);
        let before = recorder.advance(&capture, &capture.scan.followed)?;
        let tree = project.trees.edit(capture.state.tree, &files)?;
        let state = State { database: capture.state.database.clone(), tree, folder: None };
        let head = recorder.add(name, &state, vec![before.head], &capture.scan.followed)?.id;
        let record = &mut recorder.record;
        (record.run.before, record.run.after) = (Some(before.head), Some(head));
        record.run.changes.files = files.len();
        let after = Some(Branch { head, ..before });
        record.branches.push(BranchChange { before: Some(capture.branch.clone()), after });
        let record = recorder.finish()?;
        capture.save_cache(project);
        Ok((preparation, record))
    }

    fn delete(&mut self, name: &str) -> Result<Part<'a>> {
        let run = self.run(Operation::Delete, None, name, None)?;
        let (record, warning) = super::delete::record(self.project, run, None, &self.earlier)?;
        self.warnings.extend(warning);
        Ok((Preparation::begin(self.project, &record.run)?, record))
    }
}

/// The mirror's garbage, for `gc`. `None` if there is no mirror, or a pending push may need it all.
pub(super) fn mirror_garbage(project: &Project, dry_run: bool) -> Result<Option<Vec<PathBuf>>> {
    if Published::load(&project.layout)?.is_none() || !operation::unsettled(project)?.is_empty() {
        return Ok(None);
    }
    if !dry_run {
        // This also gives each run its commits before its snapshots are dropped.
        replay(project)?;
    }
    mirror::garbage(&project.layout.mirror()).map(Some)
}
