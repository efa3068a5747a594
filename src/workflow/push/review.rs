//! Decides what a pushed ref means, before anything is copied or written.

use std::collections::HashSet;

use git2::Oid;

use super::RefUpdate;
use crate::mirror::{DUMP, FOLDER, Mirror, Tally};
use crate::project::{MAIN, Project, check_branch_name};
use crate::workflow::create::refuse_taken_folder;
use crate::{Code, Error, Result};

const MAX_COMMITS: usize = 10_000;

/// In the order in which a push carries them out: a source is copied before it changes or goes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    Create { source: String, commit: Oid },
    Update { commit: Oid },
    Delete,
}

pub fn stale(branch: &str, why: &str) -> Error {
    Error::failed(Code::StalePush, format!("{branch} {why}"))
        .hint(format!("run `git pull --rebase origin {branch}`, then push again"))
}

pub struct Review<'a> {
    pub project: &'a Project,
    pub mirror: &'a Mirror<'a>,
    pub tally: Tally,
    pub warnings: Vec<String>,
}

impl Review<'_> {
    /// The branch that the ref names, and what is to become of it.
    pub fn of(&mut self, update: &RefUpdate) -> Result<(Intent, String)> {
        let name = update.name.strip_prefix("refs/heads/").ok_or_else(|| {
            Error::failed(Code::UnsupportedRef, format!("{} is not a branch", update.name))
                .hint("push branches only, without tags or notes")
        })?;
        check_branch_name(name)?;
        let (existing, tip) = (self.project.metadata()?.branch(name)?, self.mirror.tip(name));
        if let Some(other) = existing.filter(|branch| branch.name != name) {
            let message = format!("there is already a branch called {}", other.name);
            return Err(Error::failed(Code::AlreadyExists, message).hint("pick another name"));
        }
        if name == MAIN && (update.new.is_none() || !self.project.config.serve.push_to_main) {
            let verb = if update.new.is_none() { "deleted" } else { "pushed to" };
            return Err(Error::failed(Code::ProtectedBranch, format!("main cannot be {verb}")).hint(
                "push to a new branch and merge it; `serve.push_to_main = true` in the config allows updates",
            ));
        }
        let intent = match (tip, update.new) {
            (None, None) => {
                return self.project.branch(name).map(|_| (Intent::Delete, name.into()));
            }
            _ if tip != update.old => return Err(stale(name, "has moved since you fetched it")),
            (_, None) => Intent::Delete,
            (Some(tip), Some(commit)) => {
                self.new_commits(commit)?;
                if commit != tip && !self.mirror.repository.graph_descendant_of(commit, tip)? {
                    return Err(stale(
                        name,
                        "has commits or direct edits that this push would discard",
                    ));
                }
                Intent::Update { commit }
            }
            (None, Some(commit)) => {
                refuse_taken_folder(&self.project.layout.branch(name))?;
                let new = self.new_commits(commit)?;
                Intent::Create { source: self.source(commit, &new)?, commit }
            }
        };
        Ok((intent, name.into()))
    }

    /// Checks each commit that no branch has yet, since all of them become history.
    fn new_commits(&mut self, head: Oid) -> Result<HashSet<Oid>> {
        let (mirror, mut new) = (self.mirror, HashSet::new());
        mirror.repository.find_commit(head).map_err(|_| {
            Error::failed(Code::UnsupportedRef, format!("{head} is not a commit"))
                .hint("push a commit")
        })?;
        let mut walk = mirror.repository.revwalk()?;
        walk.push(head)?;
        mirror.state.tips.values().try_for_each(|tip| walk.hide(tip.commit.oid()))?;
        for id in walk {
            let commit = mirror.repository.find_commit(id?)?;
            new.insert(commit.id());
            if new.len() > MAX_COMMITS {
                let message = format!("the push has over {MAX_COMMITS} new commits");
                return Err(Error::failed(Code::ResourceLimit, message).hint("push it in parts"));
            } else if commit.parent_count() == 0 {
                let message = "the pushed history does not start from a branch of this site";
                return Err(Error::failed(Code::UnrelatedHistory, message).hint(
                    "clone the site, and commit your changes on top of one of its branches",
                ));
            }
            mirror.check_commit(&commit, &mut self.tally)?;
            self.check_dump(&commit)?;
        }
        Ok(new)
    }

    /// Git may merge or replay forkpress's own changes to the dump. Anyone else's are refused.
    fn check_dump(&mut self, commit: &git2::Commit<'_>) -> Result<()> {
        let dump = self.mirror.part(commit.id(), DUMP)?;
        for parent in commit.parent_ids() {
            if self.mirror.part(parent, DUMP)? == dump {
                return Ok(());
            }
        }
        if commit.parent_count() == 1 && !Mirror::is_own(commit) {
            let message = format!(
                "commit {:.10} changes {DUMP}, which is read-only",
                commit.id().to_string()
            );
            return Err(Error::failed(Code::ReadOnlyPath, message)
                .hint("take that change out of the commit; edit content in the branch's preview"));
        }
        self.warnings.push(format!("{DUMP} is read-only; a push brings files, never rows"));
        Ok(())
    }

    /// The branch that the commits were made on. Its files must not have changed since.
    fn source(&self, head: Oid, new: &HashSet<Oid>) -> Result<String> {
        let repository = &self.mirror.repository;
        let mut base = head;
        while new.contains(&base) {
            base = repository.find_commit(base)?.parent_id(0)?;
        }
        // A commit is in the history of later branches too, so the oldest one that has it is asked.
        let mut branches = self.project.metadata()?.branches()?;
        branches.sort_by_key(|branch| (branch.name != MAIN, branch.created_at));
        for is_direct in [true, false] {
            for branch in &branches {
                let Some(tip) = self.mirror.tip(&branch.name) else { continue };
                if !self.has(tip, base, is_direct)? {
                    continue;
                }
                let common = repository.merge_base(head, tip)?;
                if self.mirror.part(common, FOLDER)? != self.mirror.part(tip, FOLDER)? {
                    return Err(stale(
                        &branch.name,
                        "has changed since these commits were based on it",
                    ));
                }
                return Ok(branch.name.clone());
            }
        }
        Err(stale(MAIN, "does not have the commit that this push is based on"))
    }

    /// With `is_direct`, what merges brought in does not count.
    fn has(&self, tip: Oid, commit: Oid, is_direct: bool) -> Result<bool> {
        let mut walk = self.mirror.repository.revwalk()?;
        walk.push(tip)?;
        if is_direct {
            walk.simplify_first_parent()?;
        }
        for id in walk {
            if id? == commit {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
