//! A project on disk: its layout, config, metadata and ID bands.

mod band;
mod bands;
pub mod config;
mod database_file;
mod dirty;
mod growth;
mod history;
mod layout;
mod metadata;
mod records;
mod restores;
mod review;
mod rules;
mod serve;
mod sites;
mod wreck;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use band::{Band, Span, limits as band_limits};
pub use bands::{Bands, Claim};
pub use config::Config;
pub use config::OWN_PACK;
pub use database_file::DatabaseFile;
pub use dirty::{DirtyMark, Evidence, WrongWrite};
pub use growth::Growth;
pub use layout::Layout;
pub use metadata::Metadata;
pub use records::*;
pub use restores::{Restore, reused_ids};
pub use review::{Resolution, Settled, StoredConflict};
pub use sites::Sites;
pub use wreck::beside;

use crate::durable::{self, Lock};

use crate::site::LiveDatabase;
use crate::site::Site;
use crate::sqlite::pages::{Image, Store};
use crate::sqlite::{Database, Live};
use crate::tree::{Keeping, Trees};
use crate::{Code, Error, ErrorKind, Result};

pub const MAIN: &str = "main";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Runs beside anything but `gc`, and keeps nothing.
    Read,
    /// Keeps nothing, and waits until no operation is under way.
    Settled,
    /// One at a time.
    Write,
}

pub struct Project {
    pub layout: Layout,
    pub config: Config,
    pub sites: Sites,
    pub pages: Arc<Store>,
    pub trees: Trees,
    pub access: Access,
    /// Recovery and audits go on without it.
    metadata: Result<Metadata>,
    /// Last, so that it is released after all else is closed.
    _lock: Lock,
}

pub fn not_initialized() -> Error {
    Error::failed(Code::NotInitialized, "there is no forkpress project here")
        .hint("make one with `forkpress init --from SITE`, or point at one with `-C DIR`")
}

impl Project {
    pub fn open(layout: Layout, access: Access) -> Result<Self> {
        let config = Config::load(&layout.config())?;
        let timeout = config.queue_timeout;
        let (lock, keeping) = match access {
            Access::Read => (Lock::shared(&layout.store_lock(), timeout)?, Keeping::Nothing),
            Access::Settled => (Lock::shared(&layout.project_lock(), timeout)?, Keeping::Nothing),
            Access::Write => (Lock::exclusive(&layout.project_lock(), timeout)?, Keeping::New),
        };
        if !Self::exists(&layout)? {
            return Err(not_initialized());
        }
        let sites = Sites::find(&layout, &config);
        Self::assemble(layout, config, sites, lock, access, keeping)
    }

    pub fn exists(layout: &Layout) -> Result<bool> {
        let has_past =
            || Ok(layout.metadata().exists() || !durable::list(&layout.history())?.is_empty());
        if layout.unfinished_mark().exists() { Ok(false) } else { has_past() }
    }

    /// Makes the empty stores of a new project. `lock` is its project lock.
    pub fn create(layout: Layout, config: Config, main: Site, lock: Lock) -> Result<Self> {
        Store::create(&layout.snapshots())?;
        Trees::create(&layout.git())?;
        for folder in [layout.caches(), layout.operations(), layout.history()] {
            durable::create_private_dir(&folder)?;
        }
        Metadata::create(&layout.metadata())?;
        Self::assemble(
            layout,
            config,
            Sites { main, doubt: None },
            lock,
            Access::Write,
            Keeping::New,
        )
    }

    fn assemble(
        layout: Layout,
        config: Config,
        sites: Sites,
        lock: Lock,
        access: Access,
        keeping: Keeping,
    ) -> Result<Self> {
        let metadata = match Metadata::open(&layout.metadata(), config.lock_timeout) {
            Err(error) if error.code == Code::UnsupportedFormat => return Err(error),
            metadata => metadata,
        };
        let (pages, trees) = (
            Store::open(&layout.snapshots())?,
            Trees::new(&layout.git(), config.scope(&sites.main), keeping),
        );
        Ok(Self { layout, config, sites, pages, trees, access, metadata, _lock: lock })
    }

    pub fn metadata(&self) -> Result<&Metadata> {
        self.metadata.as_ref().map_err(Clone::clone)
    }

    /// Whether another process is changing the project right now.
    pub fn is_busy(&self) -> bool {
        self.access == Access::Read
            && Lock::shared(&self.layout.project_lock(), Duration::ZERO).is_err()
    }

    pub fn branch(&self, name: &str) -> Result<Branch> {
        check_branch_name(name)?;
        self.metadata()?.branch(name)?.ok_or_else(|| {
            Error::failed(Code::NotFound, format!("there is no branch called {name}"))
                .hint("see `forkpress branch list`")
        })
    }

    pub fn live_database(&self, branch: &str) -> Result<Box<dyn LiveDatabase>> {
        self.live_database_within(branch, self.config.lock_timeout)
    }

    /// The one place that says how a branch's database is reached.
    pub fn live_database_within(
        &self,
        branch: &str,
        lock_timeout: Duration,
    ) -> Result<Box<dyn LiveDatabase>> {
        Ok(match self.server(branch) {
            Some(server) => Box::new(crate::mysql::Live::open(&server, lock_timeout)?),
            None => Box::new(Live::open(&self.database_path(branch), lock_timeout)?),
        })
    }

    /// For a repair, which works on the file's pages.
    pub fn database_file(&self, branch: &str) -> Result<Live> {
        Live::open(&self.database_path(branch), self.config.lock_timeout)
    }

    pub fn stored_database(&self, snapshot: &Snapshot) -> Result<Database> {
        Database::open(Image::load(&self.pages, snapshot.image)?)
    }

    pub fn cache_path(&self, branch: &str) -> PathBuf {
        self.layout.caches().join(branch)
    }
}

pub fn check_branch_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Usage,
        Code::InvalidBranchName,
        format!("`{name}` is not a branch name"),
    )
    .hint("use 1 to 63 of A-Z, a-z, 0-9, _ and -"))
}
