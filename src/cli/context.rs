//! Where a command runs, and as whom.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use forkpress::error::IoContext;
use forkpress::project::Layout;
use forkpress::{Error, Result};
use rustix::process::{Gid, Uid, geteuid};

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
}

/// Root becomes the owner of `path`, so that it leaves nothing that the site cannot use and follows
/// no planted link with root's rights. Anyone else must be the owner.
///
/// Credentials are per thread here, so this must run before any thread is started.
pub fn become_owner_of(path: &Path) -> Result<()> {
    let metadata = path.metadata().at("inspect", path)?;
    let (owner, group) = (Uid::from_raw(metadata.uid()), Gid::from_raw(metadata.gid()));
    if owner == geteuid() {
        return Ok(());
    }
    if !geteuid().is_root() {
        let (path, owner) = (path.display(), owner.as_raw());
        return Err(Error::failed("WRONG_OWNER", format!("{path} belongs to user {owner}"))
            .hint("run forkpress as that user, or as root"));
    }
    rustix::thread::set_thread_groups(&[group])
        .and_then(|()| rustix::thread::set_thread_res_gid(group, group, group))
        .and_then(|()| rustix::thread::set_thread_res_uid(owner, owner, owner))
        .at("become the owner of", path)
}
