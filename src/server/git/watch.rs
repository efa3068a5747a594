//! Learns from the kernel which branches were edited. An event is queued before the write that
//! caused it returns, so reading the queue sees every edit that was finished before.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use bstr::BString;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::tree::{Root, Scope, path};

const EVENTS: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF);

/// NFS, SMB, SMB2, CIFS, FUSE, 9P and Ceph: the kernel does not hear of others' writes there.
const SHARED_FILESYSTEMS: [u32; 7] =
    [0x6969, 0x517B, 0xFE53_4D42, 0xFF53_4D42, 0x6573_5546, 0x0102_1997, 0x00C3_6400];

pub struct Watcher {
    queue: Option<OwnedFd>,
    /// Links can put one folder into several branches.
    watches: HashMap<i32, Vec<Watch>>,
}

#[derive(PartialEq)]
struct Watch {
    branch: String,
    /// The database's name, if it is in this folder.
    database: Option<BString>,
}

#[derive(Default)]
pub struct Changes {
    pub files: HashSet<String>,
    pub databases: HashSet<String>,
    /// Events were lost.
    pub are_unknown: bool,
}

impl Default for Watcher {
    fn default() -> Self {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { queue, watches: HashMap::new() }
    }
}

impl Watcher {
    /// False if some edit could go unreported, as when the kernel has no watches left.
    pub fn watch(
        &mut self,
        branch: &str,
        root: &Root,
        scope: &Scope,
        links: &BTreeSet<BString>,
    ) -> bool {
        let watched = self.try_watch(branch, root, scope, links);
        watched
            .inspect_err(|error| tracing::info!("{branch} is read at every fetch: {error}"))
            .is_ok()
    }

    fn try_watch(
        &mut self,
        branch: &str,
        root: &Root,
        scope: &Scope,
        links: &BTreeSet<BString>,
    ) -> std::io::Result<()> {
        let queue = self.queue.as_ref().ok_or(Errno::NOSYS)?;
        let database = root.database.canonicalize()?;
        let database_folder = database.parent().unwrap_or(&root.folder);
        let mut add = |place: &Path, database| {
            let watches =
                self.watches.entry(inotify::add_watch(queue, place, EVENTS)?).or_default();
            match watches.iter_mut().find(|watch| watch.branch == branch) {
                Some(watch) => watch.database = watch.database.take().or(database),
                None => watches.push(Watch { branch: branch.into(), database }),
            }
            Ok::<_, std::io::Error>(())
        };
        add(database_folder, database.file_name().map(|name| path::from_path(name.as_ref())))?;
        let mut waiting = vec![(BString::default(), true)];
        let mounts = root.mounts.iter().filter(|(place, _)| !scope.is_hash_only(place));
        waiting.extend(mounts.map(|(place, _)| (place.clone(), true)));
        while let Some((folder, may_be_mount)) = waiting.pop() {
            let place = root.path_of(&folder);
            let place = place.components().as_path();
            if may_be_mount
                && SHARED_FILESYSTEMS.contains(&(rustix::fs::statfs(place)?.f_type as u32))
            {
                return Err(std::io::Error::other("it is on a network filesystem"));
            }
            add(place, None)?;
            if may_be_mount && !place.is_dir() {
                continue;
            }
            for entry in place.read_dir()? {
                let entry = entry?;
                let (kind, path) =
                    (entry.file_type()?, path::join(&folder, entry.file_name().as_encoded_bytes()));
                let is_followed =
                    kind.is_symlink() && (links.contains(&path) || scope.linked.contains(&path));
                if (kind.is_dir() || is_followed)
                    && root.mount_at(&path).is_none()
                    && !scope.is_private(&path)
                    && !scope.is_hash_only(&path)
                {
                    waiting.push((path, is_followed || folder.is_empty()));
                }
            }
        }
        Ok(())
    }

    /// What has happened since the last call.
    pub fn changes(&mut self) -> Changes {
        let mut changes = Changes::default();
        let Some(queue) = &self.queue else { return changes };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(queue, &mut buffer);
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => {
                    changes.are_unknown |= error != Errno::AGAIN;
                    return changes;
                }
            };
            let (flags, name) = (event.events(), event.file_name().unwrap_or_default().to_bytes());
            changes.are_unknown |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            for Watch { branch, database } in self.watches.get(&event.wd()).into_iter().flatten() {
                // Readers create and remove the files beside a database too.
                let changed = match database
                    .as_ref()
                    .and_then(|database| name.strip_prefix(database.as_slice()))
                {
                    Some(b"") => &mut changes.databases,
                    Some(b"-wal") if flags.contains(ReadFlags::MODIFY) => &mut changes.databases,
                    Some(b"-wal" | b"-shm" | b"-journal") => continue,
                    _ => &mut changes.files,
                };
                changed.insert(branch.clone());
            }
            if flags.contains(ReadFlags::IGNORED) {
                self.watches.remove(&event.wd());
            }
        }
    }
}
