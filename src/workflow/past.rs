//! A past state of a branch, for `create --at`, and the files that are kept for it.
//!
//! Snapshots know uploads only by their hashes. Those bytes are looked for in the branches, among
//! what runs displaced, and in `kept`, which has a hard link to each that a run left in its target.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::capture::{Capture, stored_state};
use crate::merge::State;
use crate::project::{MAIN, Operation, Project, Run, Status};
use crate::tree::{Content, Entry, FileChange, TreeId, hash_file, path};
use crate::wording::{count, some_of};
use crate::{Code, Error, Result, durable};

const EXAMPLES: usize = 5;

pub(super) struct Past {
    pub run: i64,
    pub snapshot: i64,
    pub state: State,
    /// The living branch that gives the new one its environment, and becomes its parent.
    pub parent: String,
    pub without_personal_data: bool,
}

impl Past {
    pub fn at(project: &Project, id: i64) -> Result<Self> {
        let metadata = project.metadata()?;
        let see_log = "see `forkpress log`";
        let run = metadata.run(id)?.ok_or_else(|| {
            Error::failed(Code::NotFound, format!("there is no run {id}")).hint(see_log)
        })?;
        let no_state = |why: &str| {
            Error::failed(Code::StateGone, format!("run {id} has no state to bring back: {why}"))
                .hint(format!("name another run; {see_log}"))
        };
        let snapshot = match run.after {
            _ if run.status != Status::Completed => return Err(no_state("it did not complete")),
            None => return Err(no_state("it took no snapshot")),
            Some(id) if metadata.find_snapshot(id)?.is_none() => {
                return Err(no_state("it is older than `retention`, and `gc` has dropped it"));
            }
            Some(id) => id,
        };
        let parent = living_relative(project, &run)?;
        let is_birth = |it: &Run| {
            let is_done = it.operation == Operation::Create && it.status == Status::Completed;
            is_done && it.target == run.target && it.id <= id
        };
        let birth = metadata.runs()?.into_iter().filter(is_birth).max_by_key(|it| it.id);
        let without_personal_data = birth.is_some_and(|it| it.without_personal_data);
        let state = stored_state(project, snapshot)?;
        Ok(Self { run: id, snapshot, state, parent, without_personal_data })
    }

    /// From the files of a copy of the parent to those of the past. Also returns warnings.
    pub fn files(
        &self,
        project: &Project,
        copy: TreeId,
        force: bool,
    ) -> Result<(Vec<FileChange>, Vec<String>)> {
        let (layout, trees) = (&project.layout, &project.trees);
        let mut changes = trees.diff(Some(copy), Some(self.state.tree))?;
        // A path may have become private since that state was taken. The copy has its parent's.
        changes.retain(|change| !trees.scope.is_private(&change.path));
        // A link that leads out may lead to something live, so the parent's copy stays in its place.
        let leads_out = |change: &&FileChange| matches!(&change.after, Some(Entry::Link { target }) if !trees.scope.is_safe_link(&change.path, target));
        let links: Vec<_> =
            changes.iter().filter(leads_out).map(|link| link.path.clone()).collect();
        changes.retain(|change| !links.iter().any(|link| path::is_within(&change.path, link)));
        let left_out =
            |link| format!("the link {link} was not brought back, since it led out of the site");
        let mut warnings: Vec<_> = links.iter().map(left_out).collect();
        let stores = [durable::list(&layout.displaced())?, vec![layout.kept()]].concat();
        let (parent, branches) = (project.root(&self.parent), project.metadata()?.branches()?);
        let roots: Vec<_> = branches.iter().map(|it| project.root(&it.name)).collect();
        for change in &changes {
            if let Some(content) = unstored(&change.before) {
                trees.note_location(content, parent.path_of(&change.path));
            }
        }
        let mut lost = Vec::new();
        for change in &mut changes {
            let Some(content) = unstored(&change.after).copied() else { continue };
            let twins = roots.iter().map(|root| root.path_of(&change.path));
            let places = stores.iter().map(|store| store.join(content.hex())).chain(twins);
            places.filter(|it| it.is_file()).for_each(|it| trees.note_location(&content, it));
            let is_right = |file| hash_file(&file, "".as_ref()).is_ok_and(|found| found == content);
            if !trees.open_locations(&content).any(is_right) {
                lost.push(change.path.to_string());
                change.after = None;
            }
        }
        changes.retain(|change| change.before != change.after);
        if lost.is_empty() {
            return Ok((changes, warnings));
        }
        let message = format!(
            "no copy is left of {} that run {} left: {}",
            count(lost.len(), "file"),
            self.run,
            some_of(&lost[..lost.len().min(EXAMPLES)], ", ", lost.len())
        );
        if force {
            warnings.push(message);
            return Ok((changes, warnings));
        }
        Err(Error::failed(Code::StateGone, message)
            .hint("put them back in any branch, or pass `--force` to do without them"))
    }
}

/// The run's target, or if that is gone, the branch that it came from, or else main.
fn living_relative(project: &Project, run: &Run) -> Result<String> {
    let (metadata, mut name) = (project.metadata()?, run.target.clone());
    if run.operation == Operation::Delete || metadata.branch(&name)?.is_none() {
        let is_birth = |other: &Run| {
            (other.id <= run.id && other.target == name && other.status == Status::Completed)
                && matches!(other.operation, Operation::Create | Operation::Reset)
        };
        name = metadata.runs()?.into_iter().find(is_birth).and_then(|it| it.source).unwrap_or(name);
    }
    Ok(metadata.branch(&name)?.map_or(MAIN.into(), |branch| branch.name))
}

/// A folder in `kept`. For each branch it names a snapshot whose uploads are all there already.
const NOTES: &str = "snapshots";

fn unstored(entry: &Option<Entry>) -> Option<&Content> {
    entry.as_ref()?.content().filter(|content| !content.is_stored())
}

/// Gives the uploads of a branch's head a second name, so that they outlive their deletion from the
/// site. That costs no space while they are there. Returns a warning if that failed.
pub(super) fn keep_uploads(project: &Project, branch: &str) -> Option<String> {
    let keep = || {
        let (root, kept) = (project.root(branch), project.layout.kept());
        let (metadata, note) = (project.metadata()?, kept.join(NOTES).join(branch));
        let head = metadata.snapshot(project.branch(branch)?.head)?;
        let noted = durable::read(&note)?.and_then(|id| str::from_utf8(&id).ok()?.parse().ok());
        let done = noted.map_or(Ok(None), |id| metadata.find_snapshot(id))?;
        durable::create_private_dir(&kept)?;
        for change in project.trees.diff(done.map(|it| it.tree), Some(head.tree))? {
            // There is no link to another filesystem. If such a file is missed, it is named then.
            if let Some(content) = unstored(&change.after) {
                durable::link(&root.path_of(&change.path), &kept.join(content.hex()));
            }
        }
        durable::create_private_dir(&kept.join(NOTES))?;
        durable::write_unsynced(&note, head.id.to_string().as_bytes())
    };
    let error = (!project.config.retention.is_zero()).then(keep)?.err()?;
    Some(format!("the uploads of {branch} were not kept for `branch create --at`: {error}"))
}

/// For a branch that is about to be deleted. A second name for each file costs no copy.
pub(super) fn keep_files(project: &Project, capture: &Capture) -> Result<()> {
    let (root, kept) = (project.root(&capture.branch.name), project.layout.kept());
    let mut done = HashSet::new();
    for change in project.trees.diff(None, Some(capture.state.tree))? {
        let Some(content) = unstored(&change.after) else { continue };
        if done.is_empty() {
            durable::create_private_dir(&kept)?;
        }
        if done.insert(content.hash) {
            let (file, name) = (root.path_of(&change.path), kept.join(content.hex()));
            // A delete that was taken back has left a name for a file that may have been edited since.
            durable::remove(&name)?;
            let is_shared =
                capture.scan.followed.iter().any(|link| path::is_within(&change.path, link));
            if is_shared || !durable::link(&file, &name) {
                durable::copy_unsynced(&file, &name)?;
            }
        }
    }
    if done.is_empty() { Ok(()) } else { durable::sync_filesystem(&kept) }
}

/// The kept files that none of the `recent` runs left in its target.
pub(super) fn garbage(project: &Project, recent: &[Run]) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::from_iter(durable::list(&project.layout.kept())?);
    let notes = files.take(&project.layout.kept().join(NOTES));
    let (metadata, mut previous) = (project.metadata()?, None);
    let pending =
        crate::operation::unsettled(project)?.into_iter().flat_map(|it| it.record.snapshots);
    let mut trees = Vec::from_iter(pending.map(|snapshot| snapshot.tree));
    for id in
        recent.iter().filter(|run| run.status == Status::Completed).filter_map(|run| run.after)
    {
        trees.extend(metadata.find_snapshot(id)?.map(|snapshot| snapshot.tree));
    }
    for tree in trees {
        if files.is_empty() {
            break;
        }
        for change in project.trees.diff(previous.replace(tree), Some(tree))? {
            unstored(&change.after).map(|it| files.remove(&project.layout.kept().join(it.hex())));
        }
    }
    if files.is_empty() {
        return durable::list_temps(&project.layout.kept().join(NOTES));
    }
    // They are no longer true once any file has gone, so they go first.
    Ok(notes.into_iter().chain(files).collect())
}
