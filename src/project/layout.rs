//! Where everything lives. Nothing here is stored, so a project can be moved or copied.

use std::path::{Path, PathBuf};

pub const STATE_DIR: &str = ".forkpress";

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
    state: PathBuf,
}

impl Layout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), state: root.join(STATE_DIR) }
    }

    /// The project that `start`, an absolute path, is in.
    pub fn find(start: &Path) -> Option<Self> {
        start.ancestors().map(Self::new).find(|layout| layout.state.is_dir())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn branch(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn config(&self) -> PathBuf {
        self.state.join("config.toml")
    }

    pub fn branch_list(&self) -> PathBuf {
        self.state.join("branches.txt")
    }

    pub fn metadata(&self) -> PathBuf {
        self.state.join("metadata.sqlite")
    }

    pub fn git(&self) -> PathBuf {
        self.state.join("git")
    }

    /// The repository that Git clients see.
    pub fn mirror(&self) -> PathBuf {
        self.state.join("site.git")
    }

    /// The access token, and what a running `serve` keeps.
    pub fn serve(&self) -> PathBuf {
        self.state.join("serve")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.state.join("snapshots")
    }

    /// A stat cache for each branch.
    pub fn caches(&self) -> PathBuf {
        self.state.join("cache")
    }

    /// What PHP last made of main's config.
    pub fn site_facts(&self) -> PathBuf {
        self.state.join("site")
    }

    /// Only the project of a MySQL site has it: the SQLite driver, and what names the project's witness.
    pub fn mysql(&self) -> PathBuf {
        self.state.join("mysql")
    }

    /// A file for each branch whose caches could not be flushed.
    pub fn due_flushes(&self) -> PathBuf {
        self.state.join("due")
    }

    /// A folder for each run that is under way, with its journal and staged files.
    pub fn operations(&self) -> PathBuf {
        self.state.join("operations")
    }

    /// Scratch sites for validators. Without the project lock's holder, all are litter.
    pub fn candidates(&self) -> PathBuf {
        self.state.join("candidates")
    }

    /// The journals of settled runs, from which the metadata can be rebuilt.
    pub fn history(&self) -> PathBuf {
        self.state.join("history")
    }

    /// A folder for each run, with the files it replaced that Git has no copy of.
    pub fn displaced(&self) -> PathBuf {
        self.state.join("displaced")
    }

    /// The files of past states that Git has no copy of, by hash.
    pub fn kept(&self) -> PathBuf {
        self.state.join("kept")
    }

    /// What a run set aside for a person. Nothing here is ever deleted by forkpress.
    pub fn saved(&self, run: i64) -> PathBuf {
        self.state.join("saved").join(run.to_string())
    }

    /// A file for each branch in which damage was found.
    pub fn dirty_marks(&self) -> PathBuf {
        self.state.join("dirty")
    }

    pub fn rollback_failures(&self) -> PathBuf {
        self.state.join("rollback-failures.jsonl")
    }

    /// While this exists, `init` has not finished and the rest counts for nothing.
    pub fn unfinished_mark(&self) -> PathBuf {
        self.state.join("initializing")
    }

    /// Held exclusively by whatever changes a branch or the metadata.
    pub fn project_lock(&self) -> PathBuf {
        self.state.join("project.lock")
    }

    /// Shared by readers of snapshots, and held exclusively to delete any.
    pub fn store_lock(&self) -> PathBuf {
        self.state.join("store.lock")
    }

    pub fn ledger(&self) -> PathBuf {
        self.state.join("ledger.sqlite")
    }
}
