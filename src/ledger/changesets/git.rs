//! What a ChangeSet needs from a Git repository.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use git2::{Delta, DiffFile, DiffOptions, FileMode, ObjectType, Oid, Repository, Tree};
use sha2::{Digest, Sha256};

use super::{ChangeSet, Changes};
use crate::Result;
use crate::error::IoContext;
use crate::ledger::input::invalid;
use crate::ledger::{Scope, ScopeKind};

/// Work done on one of these has nowhere further to be merged.
const TRUNKS: &[&str] = &["main", "master", "trunk", "develop"];

pub fn head(repository: &Repository) -> Option<Oid> {
    repository.head().ok()?.target()
}

pub fn branch(repository: &Repository) -> Option<String> {
    let head = repository.head().ok().filter(git2::Reference::is_branch)?;
    Some(String::from_utf8_lossy(head.shorthand_bytes()).into())
}

pub fn resolve(repository: &Repository, name: &str) -> Result<Oid> {
    let commit = repository.revparse_single(name).and_then(|object| object.peel_to_commit());
    commit.map(|commit| commit.id()).map_err(|_| {
        invalid(
            format!("`{name}` is not a commit in this repository"),
            "give a branch, tag or commit",
        )
    })
}

pub fn stored(id: Option<&String>) -> Result<Option<Oid>> {
    Ok(id.map(|id| Oid::from_str(id)).transpose()?)
}

pub fn base_of(changeset: &ChangeSet) -> Result<Option<Oid>> {
    stored(changeset.base_ref.as_ref())
}

/// Where the work at `tip` began: where it left the main worktree's line, or else where its
/// worktree stood when the intent was published.
pub fn fork_point(repository: &Repository, tip: Oid, start: Option<Oid>) -> Option<Oid> {
    let main = Repository::open(repository.commondir()).ok();
    let common = |other: Oid| repository.merge_base(tip, other).ok();
    let forked = main.as_ref().and_then(head).and_then(common).filter(|base| *base != tip);
    forked.or_else(|| start.and_then(common))
}

fn tree(repository: &Repository, commit: Option<Oid>) -> Result<Option<Tree<'_>>> {
    Ok(commit.map(|id| repository.find_commit(id)?.tree()).transpose()?)
}

/// From `base` to `commit`, or to the worktree's files. The fingerprint is of content alone, so
/// committing the work, or rewording its commit, does not change it.
pub fn changes(repository: &Repository, base: Option<Oid>, commit: Option<Oid>) -> Result<Changes> {
    let base = tree(repository, base)?;
    let mut options = DiffOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).include_typechange(true);
    let diff = match tree(repository, commit)? {
        Some(tip) => repository.diff_tree_to_tree(base.as_ref(), Some(&tip), Some(&mut options))?,
        None => repository.diff_tree_to_workdir_with_index(base.as_ref(), Some(&mut options))?,
    };
    let mut files = BTreeMap::new();
    for delta in diff.deltas() {
        let (old, new) = (delta.old_file(), delta.new_file());
        let content = match delta.status() {
            Delta::Deleted => None,
            _ => Some((u32::from(new.mode()), content_id(repository, &new)?)),
        };
        if content != Some((u32::from(old.mode()), old.id())) {
            files.insert(new.path_bytes().unwrap_or_default().to_vec(), content);
        }
    }
    let mut hash =
        Sha256::new_with_prefix(base.map(|tree| tree.id().to_string()).unwrap_or_default());
    for (path, content) in &files {
        let content = content.map(|(mode, id)| format!("{mode:o} {id}")).unwrap_or_default();
        hash.update([b"\0", &path[..], b"\0", content.as_bytes()].concat());
    }
    let touched =
        files.keys().map(|path| Scope::new(ScopeKind::File, String::from_utf8_lossy(path)));
    Ok(Changes { touched: touched.collect(), fingerprint: hex::encode(hash.finalize()) })
}

/// libgit2 leaves the id of an uncommitted file zero, unless it had to read the file anyway.
fn content_id(repository: &Repository, file: &DiffFile) -> Result<Oid> {
    let root = repository.workdir().unwrap_or(Path::new(""));
    let path = root.join(file.path().unwrap_or(Path::new("")));
    Ok(match file.mode() {
        _ if !file.id().is_zero() => file.id(),
        FileMode::Link => {
            let target = path.read_link().at("read", &path)?;
            Oid::hash_object(ObjectType::Blob, target.as_os_str().as_bytes())?
        }
        FileMode::Tree | FileMode::Commit => file.id(),
        _ => Oid::hash_file(ObjectType::Blob, &path)?,
    })
}

fn descends(repository: &Repository, commit: Oid, ancestor: Oid) -> Result<bool> {
    Ok(commit == ancestor || repository.graph_descendant_of(commit, ancestor)?)
}

/// Whether `commit` has the accepted work: by ancestry, or by content after a squash or a rebase.
pub fn contains(repository: &Repository, commit: Oid, changeset: &ChangeSet) -> Result<bool> {
    let accepted = stored(changeset.accepted_commit.as_ref())?;
    for landed in accepted.into_iter().chain(stored(changeset.integration_commit.as_ref())?) {
        if descends(repository, commit, landed)? {
            return Ok(true);
        }
    }
    let base = tree(repository, base_of(changeset)?)?;
    let (Some(base), Some(theirs)) = (base, tree(repository, accepted)?) else { return Ok(false) };
    let ours = repository.find_commit(commit)?.tree()?;
    let merged = repository.merge_trees(&base, &ours, &theirs, None)?;
    Ok(!merged.has_conflicts()
        && repository.diff_tree_to_index(Some(&ours), Some(&merged), None)?.deltas().len() == 0)
}

/// Whether `commit` is on some branch other than `own`, the one where the work was done.
pub fn has_left_branch(repository: &Repository, commit: Oid, own: &str) -> Result<bool> {
    let mut has_others = false;
    for entry in repository.branches(None)? {
        let (branch, kind) = entry?;
        let name = String::from_utf8_lossy(branch.name_bytes()?);
        let name = match kind {
            git2::BranchType::Local => &name,
            git2::BranchType::Remote => name.split_once('/').map_or("", |(_, name)| name),
        };
        if let Some(tip) = branch.get().target().filter(|_| name != own) {
            if descends(repository, tip, commit)? {
                return Ok(true);
            }
            has_others = true;
        }
    }
    Ok(!has_others || TRUNKS.contains(&own))
}
