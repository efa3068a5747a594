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

    pub fn ledger(&self) -> PathBuf {
        self.state.join("ledger.sqlite")
    }
}
