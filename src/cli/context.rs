//! Where a command runs, and as whom.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use forkpress::error::IoContext;
use forkpress::project::{Access, Layout, Project, not_initialized};
use forkpress::{Code, Error, Result, workflow};
use nix::unistd::{self, Gid, Uid, User};

use super::report::Output;

pub struct Context {
    /// Absolute: `-C`, or the current folder.
    pub directory: PathBuf,
    pub output: Output,
}

impl Context {
    pub fn new(directory: Option<PathBuf>, output: Output) -> Result<Self> {
        let given = directory.unwrap_or_else(|| ".".into());
        Ok(Self { directory: given.canonicalize().at("enter", &given)?, output })
    }

    /// The site project around the current folder, if any, after becoming its owner.
    pub fn find_layout(&self) -> Result<Option<Layout>> {
        let layout = Layout::find(&self.directory);
        if let Some(layout) = &layout {
            become_owner_of(layout.state())?;
        }
        Ok(layout)
    }

    fn layout(&self) -> Result<Layout> {
        self.find_layout()?.ok_or_else(not_initialized)
    }

    pub fn project_to_read(&self) -> Result<Project> {
        workflow::open_for_reading(self.layout()?)
    }

    pub fn project_to_change(&self, dry_run: bool) -> Result<Project> {
        super::signals::stop_at_safe_point()?;
        Project::open(self.layout()?, if dry_run { Access::Settled } else { Access::Write })
    }
}

/// Root becomes the owner of `path`, so that it leaves nothing that the site cannot use and follows
/// no planted link with root's rights. Anyone else must be the owner.
pub fn become_owner_of(path: &Path) -> Result<()> {
    become_owner_if_root(path)?;
    let owner = path.metadata().at("inspect", path)?.uid();
    if owner == Uid::effective().as_raw() {
        return Ok(());
    }
    Err(Error::failed(Code::WrongOwner, format!("{} belongs to user {owner}", path.display()))
        .hint("run forkpress as that user, or as root"))
}

pub fn become_owner_if_root(path: &Path) -> Result<()> {
    let metadata = path.metadata().at("inspect", path)?;
    let owner = Uid::from_raw(metadata.uid());
    if !Uid::effective().is_root() || owner.is_root() {
        return Ok(());
    }
    let switch = || {
        // The owner's other groups often include the web server's.
        let account = User::from_uid(owner)?;
        let group = account.as_ref().map_or(Gid::from_raw(metadata.gid()), |account| account.gid);
        match account.and_then(|account| CString::new(account.name).ok()) {
            Some(name) => unistd::initgroups(&name, group)?,
            None => unistd::setgroups(&[group])?,
        }
        unistd::setgid(group).and_then(|()| unistd::setuid(owner))
    };
    switch().at("become the owner of", path)
}
