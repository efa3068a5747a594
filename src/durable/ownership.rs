//! What decides who can read a file: its owner, group, mode, access list and SELinux label.

use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self as sys, Gid, Mode, Stat, Uid, XattrFlags};
use rustix::io::Errno;

use crate::Result;
use crate::error::IoContext;

const ACCESS_LIST: &str = "system.posix_acl_access";
const DEFAULT_LIST: &str = "system.posix_acl_default";
const LABEL: &str = "security.selinux";
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Ownership {
    user: u32,
    group: u32,
    mode: u32,
    attributes: Vec<(&'static str, Vec<u8>)>,
}

impl Ownership {
    /// Of what is at `path`, whose `stat` is known. Nothing is opened, so no lock is dropped.
    pub fn of(stat: &Stat, path: &Path) -> Self {
        // Most files have no attributes, and one call tells.
        let has_any = sys::listxattr(path, &mut [0u8; 1]) == Err(Errno::RANGE);
        let read = |name: &'static str| {
            let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
            let size = sys::getxattr(path, name, &mut value[..]).ok()?;
            Some((name, value[..size].into()))
        };
        let attributes = [ACCESS_LIST, DEFAULT_LIST, LABEL]
            .into_iter()
            .filter(|_| has_any)
            .filter_map(read)
            .collect();
        Self { user: stat.st_uid, group: stat.st_gid, mode: stat.st_mode & 0o7777, attributes }
    }

    /// What something made in this folder would get.
    #[must_use]
    pub fn inherited(&self) -> Self {
        let mut attributes: Vec<_> =
            self.attributes.iter().filter(|(name, _)| *name != ACCESS_LIST).cloned().collect();
        let default = attributes.iter().find(|(name, _)| *name == DEFAULT_LIST);
        attributes.extend(default.map(|(_, list)| (ACCESS_LIST, list.clone())));
        Self { attributes, ..*self }
    }

    #[must_use]
    pub fn with_mode(&self, mode: u32) -> Self {
        Self { mode, ..self.clone() }
    }

    /// As far as this user and this filesystem allow. Only root can give a file away; anyone else
    /// sets the group, if a member of it. Only a folder takes a default list.
    pub fn apply(&self, file: impl AsFd, path: &Path) -> Result<()> {
        let if_allowed = |result| match result {
            Err(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) => Ok(()),
            result => result.at("set the owner of", path),
        };
        let (user, group) = (Uid::from_raw(self.user), Gid::from_raw(self.group));
        if_allowed(
            sys::fchown(&file, Some(user), Some(group))
                .or_else(|_| sys::fchown(&file, None, Some(group))),
        )?;
        for (name, value) in &self.attributes {
            if_allowed(sys::fsetxattr(&file, *name, value, XattrFlags::empty()))?;
        }
        sys::fchmod(&file, Mode::from_raw_mode(self.mode)).at("set the mode of", path)
    }
}
