//! One parallel pass over a site's folder that snapshots it, and can copy it on the way.
//!
//! Any error ends the walk: a folder that cannot be read must never look empty.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use bstr::BString;
use rayon::prelude::*;
use rustix::fs::{FileType, Stat};

use super::cache::{self, StatCache, UNKNOWN};
use super::entry::Item;
use super::scope::{SIDE_FILES, is_database_file};
use super::{Content, Entry, Keeping, Root, Trees, copy_contents, hash_file, is_database, path};
use crate::durable::{Folder, Ownership};
use crate::error::IoContext;
use crate::progress::Task;
use crate::{Code, Error, Result, lock};

const MAX_DEPTH: usize = 200;

/// Which links that lead out of the site are read as if they were what is behind them.
/// Any other link is recorded as a link.
#[derive(Clone, Copy)]
pub enum Links<'a> {
    /// All of them, for a site that is being adopted or copied.
    Adopt,
    Known(&'a BTreeSet<BString>),
}

/// How much of a file or a folder a copy gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Portion {
    Whole,
    /// A file of the right size and time, with no bytes stored in it.
    Placeholder,
    Nothing,
}

pub struct Walk<'a> {
    pub trees: &'a Trees,
    pub root: &'a Root,
    pub cache: Option<&'a StatCache>,
    pub links: Links<'a>,
    /// An empty folder, which nobody else can reach yet, to copy everything but the database to.
    pub copy_to: Option<&'a Path>,
    pub portion: &'a (dyn Fn(&[u8]) -> Portion + Sync),
}

pub struct Scan {
    /// Describes the copy, if one was made.
    pub cache: StatCache,
    /// The links that were read through.
    pub followed: BTreeSet<BString>,
    /// The `.git` folders that were passed over.
    pub repositories: BTreeSet<BString>,
}

type Inode = (u64, u64);

fn inode_at(path: &Path) -> Option<Inode> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn inode(stat: &Stat) -> Inode {
    (stat.st_dev, stat.st_ino)
}

struct Walker<'a> {
    walk: Walk<'a>,
    started: SystemTime,
    /// The database's real folder and name, and its locked files. Opening one of those under any
    /// name would drop this process's locks.
    database: (Option<Inode>, BString),
    locked: Vec<Inode>,
    followed: Mutex<BTreeSet<BString>>,
    repositories: Mutex<BTreeSet<BString>>,
    task: Task,
}

/// A folder that is being read.
struct Place<'a> {
    folder: Folder,
    copy: Option<Folder>,
    path: &'a [u8],
    /// How much of a path below it names the last link that was followed.
    anchor: usize,
    /// The folders that it is in. A link to one of them would never end.
    enclosing: Vec<Inode>,
    cache: Option<&'a StatCache>,
    tracked: bool,
}

struct Found {
    name: BString,
    path: BString,
    stat: Stat,
    /// Set if it is recorded as a link.
    target: Option<BString>,
    followed: bool,
    tracked: bool,
    stamp: u64,
}

impl Found {
    fn is_folder(&self) -> bool {
        FileType::from_raw_mode(self.stat.st_mode).is_dir()
    }
}

impl<'a> Walk<'a> {
    /// A walk that copies nothing.
    pub fn of(
        trees: &'a Trees,
        root: &'a Root,
        cache: Option<&'a StatCache>,
        links: Links<'a>,
    ) -> Self {
        Self { trees, root, cache, links, copy_to: None, portion: &|_| Portion::Whole }
    }

    #[tracing::instrument(level = "debug", name = "snapshot_files", skip_all)]
    pub fn run(self) -> Result<Scan> {
        let (given, database) = (&self.root.folder, &self.root.database);
        let database = database.canonicalize().unwrap_or_else(|_| database.clone());
        let mut shared_memory = database.clone().into_os_string();
        shared_memory.push("-shm");
        let root = given.canonicalize().at("open", given)?;
        let outer = [Some(&*root), Some(given), self.copy_to].into_iter().flatten();
        let place = Place {
            folder: Folder::open(given)?,
            copy: self.copy_to.map(Folder::open).transpose()?,
            path: b"",
            anchor: 0,
            enclosing: outer.flat_map(Path::ancestors).filter_map(inode_at).collect(),
            cache: self.cache,
            tracked: true,
        };
        let walker = Walker {
            started: SystemTime::now(),
            database: (
                database.parent().and_then(inode_at),
                path::from_path(database.file_name().unwrap_or_default().as_ref()),
            ),
            locked: [&database, Path::new(&shared_memory)]
                .into_iter()
                .filter_map(inode_at)
                .collect(),
            followed: Mutex::default(),
            repositories: Mutex::default(),
            task: Task::begin(
                if self.copy_to.is_some() { "Copying files" } else { "Reading files" },
                0,
            ),
            walk: self,
        };
        let cache = walker.read_folder(&place)?.ok_or_else(|| Error::internal("untracked root"))?;
        if place.copy.is_some() {
            // From now on, an edit to the copy has a later time than anything in its cache.
            std::thread::sleep(cache::TICK);
        }
        let [followed, repositories] =
            [&walker.followed, &walker.repositories].map(|paths| lock(paths).clone());
        Ok(Scan { cache, followed, repositories })
    }
}

impl Walker<'_> {
    fn read_folder(&self, place: &Place<'_>) -> Result<Option<StatCache>> {
        let own = place.folder.own_stat()?;
        let mut found = Vec::new();
        let mut names = place.folder.names()?;
        let mounts = self.walk.root.mounts.iter().map(|(mount, _)| path::split(mount));
        for (_, name) in mounts.filter(|(folder, _)| *folder == place.path) {
            if let Err(position) = names.binary_search_by(|known| known.as_slice().cmp(name)) {
                names.insert(position, name.into());
            }
        }
        for name in names {
            if Some(inode(&own)) != self.database.0 || !is_database_file(&name, &self.database.1) {
                found.extend(self.inspect(place, name)?);
            }
        }
        self.task.advance(found.len() as u64);
        let enter =
            |found: &Found| Ok(self.enter(place, found)?.map(|cache| (found.name.clone(), cache)));
        let subfolders = found.iter().filter(|found| found.is_folder()).collect();
        let folders = super::visit_level(path::prefixes(place.path).count(), subfolders, enter)?;
        let folders: Vec<_> = folders.into_iter().flatten().collect();

        if let Some(cache) = place.cache.filter(|_| place.copy.is_none())
            && cache.stamps.iter().eq(found.iter().map(|found| &found.stamp))
            && cache.folders.iter().map(|f| f.1.tree).eq(folders.iter().map(|f| f.1.tree))
        {
            return Ok(Some(StatCache { tree: cache.tree, stamps: cache.stamps.clone(), folders }));
        }

        let known =
            place.cache.map_or(Ok(Vec::new()), |cache| self.walk.trees.listing(cache.tree))?;
        let read = |found: &Found| {
            let (entry, stamp, subtree) = if found.is_folder() {
                let position = folders.binary_search_by(|(name, _)| name.cmp(&found.name));
                let Ok(position) = position else { return Ok(None) };
                (Entry::folder(found.stat.st_mode), found.stamp, Some(folders[position].1.tree))
            } else if let Some(target) = found.target.clone() {
                place.copy.iter().try_for_each(|copy| copy.create_link(&found.name, &target))?;
                (Entry::Link { target }, found.stamp, None)
            } else {
                let previous =
                    known.binary_search_by(|item| item.name.cmp(&found.name)).ok().and_then(|at| {
                        Some((*known[at].entry.content()?, *place.cache?.stamps.get(at)?))
                    });
                let Some((content, stamp)) = self.read_file(place, found, previous)? else {
                    return Ok(None);
                };
                (Entry::file(found.stat.st_mode, content), stamp, None)
            };
            Ok(found.tracked.then(|| (Item { name: found.name.clone(), entry, subtree }, stamp)))
        };
        let (items, stamps): (Vec<_>, _) =
            found.par_iter().map(read).filter_map(Result::transpose).collect::<Result<_>>()?;
        // Moving the whole copy into its place takes the right to write to it.
        let mode = own.st_mode & 0o7777 | if place.path.is_empty() { 0o700 } else { 0 };
        let ownership = || Ok::<_, Error>(place.folder.ownership()?.with_mode(mode));
        place.copy.iter().try_for_each(|copy| copy.set_ownership(&ownership()?))?;
        if !place.tracked {
            return Ok(None);
        }
        let tree = match place.cache {
            Some(cache) if known == items => cache.tree,
            _ => self.walk.trees.put_listing(&items)?,
        };
        Ok(Some(StatCache { tree, stamps, folders }))
    }

    /// `None` for what is of no concern, has just vanished, or is a socket, a FIFO or a device.
    fn inspect(&self, place: &Place<'_>, name: BString) -> Result<Option<Found>> {
        let (scope, path) = (&self.walk.trees.scope, path::join(place.path, &name));
        let tracked = place.tracked && !scope.is_untracked(&path) && !is_side_file(place, &name)?;
        if name == ".git" {
            lock(&self.repositories).insert(path.clone());
        }
        if scope.is_skipped(&path)
            || !tracked && place.copy.is_none()
            || (self.walk.portion)(&path) == Portion::Nothing
        {
            return Ok(None);
        }
        let stat = match self.walk.root.mount_at(&path) {
            Some(mount) => Some(Folder::open(mount)?.own_stat()?),
            None => place.folder.stat(&name, false)?,
        };
        let Some(mut stat) = stat else { return Ok(None) };
        let (mut target, mut followed) = (None, false);
        if FileType::from_raw_mode(stat.st_mode).is_symlink() {
            let Some(text) = place.folder.read_link(&name)? else { return Ok(None) };
            let leads_out = path::resolve_link(&path[place.anchor..], &text).is_none();
            let behind = place.folder.stat(&name, true);
            followed = match self.walk.links {
                _ if scope.linked.contains(&path) => true,
                Links::Known(links) => leads_out && links.contains(&path),
                Links::Adopt => leads_out && matches!(behind, Ok(Some(_))),
            };
            if followed {
                stat = behind?.ok_or_else(|| broken_link(&place.folder.path_of(&name)))?;
                lock(&self.followed).insert(path.clone());
            } else {
                target = Some(text);
            }
        }
        let stamp = match (FileType::from_raw_mode(stat.st_mode), &target) {
            (_, Some(target)) => cache::stamp(&name, &[b"link ", target.as_slice()].concat()),
            (FileType::Directory, _) => cache::stamp(&name, &stat.st_mode.to_le_bytes()),
            (FileType::RegularFile, _) if !self.locked.contains(&inode(&stat)) => {
                cache::file_stamp(&name, &stat)
            }
            _ => return Ok(None),
        };
        Ok(Some(Found { name, path, stat, target, followed, tracked, stamp }))
    }

    fn enter(&self, place: &Place<'_>, found: &Found) -> Result<Option<StatCache>> {
        let shown = || place.folder.path_of(&found.name).display().to_string();
        if found.followed && place.enclosing.contains(&inode(&found.stat)) {
            return Err(Error::failed(
                Code::UnsafeSymlink,
                format!("{} leads to a folder that it is in", shown()),
            )
            .hint("remove the link, or point it at a folder of its own"));
        }
        if path::prefixes(&found.path).count() > MAX_DEPTH {
            return Err(Error::failed(
                Code::ResourceLimit,
                format!("{} is over {MAX_DEPTH} folders deep", shown()),
            )
            .hint("flatten or remove that folder"));
        }
        let name = self.walk.root.name_of(&found.path);
        let Some(folder) = place.folder.child(name, found.followed)? else {
            return Ok(None);
        };
        self.read_folder(&Place {
            folder,
            copy: place.copy.as_ref().map(|copy| copy.create_folder(&found.name)).transpose()?,
            path: &found.path,
            anchor: if found.followed { found.path.len() + 1 } else { place.anchor },
            enclosing: [&place.enclosing[..], &[inode(&found.stat)]].concat(),
            cache: place.cache.and_then(|cache| cache.folder(&found.name)),
            tracked: found.tracked,
        })
    }

    /// The file's content and the stamp to remember it by, given those from the last walk.
    fn read_file(
        &self,
        place: &Place<'_>,
        found: &Found,
        previous: Option<(Content, u64)>,
    ) -> Result<Option<(Content, u64)>> {
        let unchanged = previous.filter(|(_, stamp)| *stamp == found.stamp);
        if unchanged.is_some() && place.copy.is_none() {
            return Ok(unchanged);
        }
        let Some(file) = place.folder.open_file(&found.name, found.followed)? else {
            return Ok(None);
        };
        let path = place.folder.path_of(&found.name);
        let held_still = || {
            let now = rustix::fs::fstat(&file).at("inspect", &path)?;
            Ok::<_, Error>(cache::file_stamp(&found.name, &now) == found.stamp)
        };
        let previous = previous.map(|(content, _)| content);
        let Some(folder) = &place.copy else {
            let content = self.take_in(&file, &path, found, previous)?;
            let reliable = held_still()? && cache::is_settled(&found.stat, self.started);
            return Ok(Some((content, if reliable { found.stamp } else { UNKNOWN })));
        };

        let (copy, copy_path) = (folder.create_file(&found.name)?, folder.path_of(&found.name));
        let is_whole = (self.walk.portion)(&found.path) == Portion::Whole;
        if is_whole {
            copy_contents(&file, &copy, &copy_path)?;
        } else {
            copy.set_len(found.stat.st_size.cast_unsigned()).at("write", &copy_path)?;
        }
        let content = match unchanged {
            Some((content, _)) if held_still()? => content,
            _ if !is_whole => self.take_in(&file, &path, found, previous)?,
            _ => self.take_in(&copy, &copy_path, found, previous)?,
        };
        Ownership::of(&found.stat, &path).apply(&copy, &copy_path)?;
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        modified.and_then(|time| copy.set_modified(time)).at("write", &copy_path)?;
        let stat = rustix::fs::fstat(&copy).at("inspect", &copy_path)?;
        let stamp = if cache::has_fine_times(&stat) {
            cache::file_stamp(&found.name, &stat)
        } else {
            UNKNOWN
        };
        Ok(Some((content, stamp)))
    }

    /// Hashes a file, and stores it if it is of a kind that is stored and Git lacks it.
    fn take_in(
        &self,
        mut file: &File,
        path: &Path,
        found: &Found,
        previous: Option<Content>,
    ) -> Result<Content> {
        let trees = self.walk.trees;
        let limit = trees.scope.large_bytes;
        if found.tracked
            && trees.keeping != Keeping::Nothing
            && !trees.scope.is_hash_only(&found.path)
            && found.stat.st_size.cast_unsigned() <= limit
        {
            let mut bytes = Vec::with_capacity(found.stat.st_size as usize + 1);
            file.rewind()
                .and_then(|()| file.take(limit + 1).read_to_end(&mut bytes))
                .at("read", path)?;
            if bytes.len() as u64 <= limit {
                let same = previous.filter(|previous| blake3::hash(&bytes) == previous.hash);
                return same.map_or_else(|| trees.put_content(&bytes), Ok);
            }
        }
        let content = hash_file(file, path)?;
        Ok(previous.filter(|previous| *previous == content).unwrap_or(content))
    }
}

/// Whether `name` is the log or the journal of a SQLite file, and so means nothing without it.
fn is_side_file(place: &Place<'_>, name: &[u8]) -> Result<bool> {
    let Some(stem) = SIDE_FILES.iter().find_map(|end| name.strip_suffix(end.as_bytes())) else {
        return Ok(false);
    };
    let stat = place.folder.stat(stem, false)?;
    let is_file = stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
    Ok(is_file && place.folder.open_file(stem, false)?.is_some_and(|file| is_database(&file)))
}

fn broken_link(path: &Path) -> Error {
    Error::failed(
        Code::BrokenSymlink,
        format!("{} leads nowhere, and its files are part of the site", path.display()),
    )
    .hint("restore or mount what it points at, or remove the link")
}
