//! Keeps the mirror current, and knows without reading any branch when it already is.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::watch::Watcher;
use crate::project::{Access, Branch, Layout, Project};
use crate::workflow::push;
use crate::{Result, operation};

#[derive(Default)]
pub struct Freshness {
    watcher: Watcher,
    /// The next run's id, and the rules, when the mirror was last written.
    seen: Option<(i64, String)>,
    /// The branches that are watched, and whose newest commit has at least their files.
    current: HashMap<String, Current>,
}

struct Current {
    head: i64,
    /// The device and inode of its folder, which may be a link that a deployment moves.
    root: Option<(u64, u64)>,
    has_database: bool,
}

fn root_of(layout: &Layout, branch: &str) -> Option<(u64, u64)> {
    layout.branch(branch).metadata().ok().map(|root| (root.dev(), root.ino()))
}

fn version(project: &Project) -> Result<Option<(i64, String)>> {
    Ok(Some((project.metadata()?.next_run_id()?, format!("{:?}", project.trees.scope))))
}

impl Freshness {
    /// With `files_only`, a change to a database alone makes no commit.
    pub fn refresh(&mut self, layout: &Layout, files_only: bool) -> Result<()> {
        let project = Project::open(layout.clone(), Access::Read)?;
        let is_behind = !self.behind(&project, files_only)?.is_empty();
        if !is_behind && self.seen == version(&project)? && layout.mirror().exists() {
            return Ok(());
        }
        drop(project);

        let project = Project::open(layout.clone(), Access::Write)?;
        push::settle_pushes(&project)?;
        let version = version(&project)?;
        let rules = |version: &Option<(i64, String)>| version.clone().map(|(_, rules)| rules);
        if !layout.mirror().exists() || rules(&self.seen) != rules(&version) {
            self.current.clear();
        }
        let (mut mirror, pending) = (push::replay(&project)?, operation::pending(&project)?);
        let mut caught_up = Vec::new();
        for Branch { name, head, .. } in self.behind(&project, files_only)? {
            self.current.remove(&name);
            // Half of an interrupted merge is no state of the site.
            if pending.iter().any(|pending| pending.target == name) {
                continue;
            }
            // The watch comes first, so that no edit falls between the reading and the watching.
            let (root, links) =
                (root_of(layout, &name), project.metadata()?.snapshot(head)?.followed);
            let is_watched =
                self.watcher.watch(&name, &project.root(&name), &project.trees.scope, &links);
            let is_quiet = no_commit_is_under_way(&project, &name);
            match push::commit_edits(&project, &mut mirror, &name, files_only) {
                Ok(has_all) if is_watched => {
                    caught_up
                        .push((name, Current { head, root, has_database: has_all && is_quiet }));
                }
                Ok(_) => {}
                // One broken branch must not keep the others from being fetched.
                Err(error) => tracing::warn!("{name} stays at its last commit: {error}"),
            }
        }
        mirror.save()?;
        self.current.extend(caught_up);
        self.seen = version;
        Ok(())
    }

    /// A watch misses writes through a memory map or an outside hard link. A push that finds one is
    /// told to pull, and that pull must see it.
    pub fn doubt(&mut self) {
        self.current.clear();
    }

    fn behind(&mut self, project: &Project, files_only: bool) -> Result<Vec<Branch>> {
        let mut branches = project.metadata()?.branches()?;
        let changes = self.watcher.changes();
        self.current.retain(|name, current| {
            current.has_database &= !changes.databases.contains(name);
            let is_same = |branch: &Branch| branch.name == *name && branch.head == current.head;
            !changes.are_unknown
                && !changes.files.contains(name)
                && branches.iter().any(is_same)
                && root_of(&project.layout, name) == current.root
        });
        branches.retain(|branch| {
            self.current
                .get(&branch.name)
                .is_none_or(|current| !files_only && !current.has_database)
        });
        Ok(branches)
    }
}

/// A commit in WAL mode becomes visible through shared memory, after the last write that a watch
/// reports. Once the write lock has been free, every write reported so far is visible.
fn no_commit_is_under_way(project: &Project, branch: &str) -> bool {
    project.live_database_within(branch, Duration::ZERO).and_then(|live| live.lock()).is_ok()
}
