//! The bare Git repository. Bytes go in and out as they are: no filter or ignore rule applies.
//!
//! Loose objects are written without a sync; the caller syncs [`Trees::unsynced`] once
//! before it records a tree. A crash can so leave a torn object that nothing refers to, which is
//! why an object that already exists is read back before it is trusted.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{ObjectType, Odb, Oid, Repository};

use super::entry::Item;
use super::{Content, Entry, ObjectId, Scope, TreeId};
use crate::durable::{self, Batch, Format};
use crate::error::IoContext;
use crate::{Error, Result, lock};

const LISTING_FORMAT: Format = Format { magic: *b"fp-list", version: 1 };
const LISTING_NAME: &[u8] = b".forkpress-listing";

/// Snapshots outlive the refs that once named them, so only forkpress can tell what is garbage.
const GIT_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\
                          [gc]\n\tauto = 0\n\tpruneExpire = never\n";

thread_local! {
    /// Making one for each object would cost more than most objects do, and fragment the heap.
    static DEFLATER: RefCell<ZlibEncoder<Vec<u8>>> =
        RefCell::new(ZlibEncoder::new(Vec::new(), Compression::fast()));
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keeping {
    /// New listings stay in memory, and files are only hashed. For commands that just look.
    Nothing,
    New,
}

pub struct Trees {
    path: PathBuf,
    pub scope: Scope,
    pub(super) keeping: Keeping,
    pub unsynced: Batch,
    /// A repository serves one thread at a time.
    idle: Mutex<Vec<Repository>>,
    in_memory: Mutex<HashMap<ObjectId, Vec<u8>>>,
    /// The folders that single paths were looked up in.
    pub(super) searched: Mutex<HashMap<TreeId, Vec<Item>>>,
    locations: Mutex<HashMap<[u8; 32], Vec<PathBuf>>>,
}

impl ObjectId {
    pub(super) fn of_blob(bytes: &[u8]) -> Result<Self> {
        Self::of(Oid::hash_object(ObjectType::Blob, bytes)?)
    }

    pub fn of(oid: Oid) -> Result<Self> {
        Ok(Self(oid.as_bytes().try_into().map_err(Error::internal)?))
    }

    pub fn oid(self) -> Oid {
        Oid::from_bytes(&self.0).expect("an id has 20 bytes")
    }
}

impl Trees {
    /// Not synced. libgit2's own way needs to read `$HOME`, which may still be root's.
    pub fn create(path: &Path) -> Result<()> {
        for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags"] {
            durable::create_dirs(&path.join(folder))?;
        }
        durable::write_unsynced(&path.join("HEAD"), b"ref: refs/heads/main\n")?;
        durable::write_unsynced(&path.join("config"), GIT_CONFIG.as_bytes())
    }

    pub fn new(path: &Path, scope: Scope, keeping: Keeping) -> Self {
        Self {
            path: path.into(),
            scope,
            keeping,
            unsynced: Batch::default(),
            idle: Mutex::default(),
            in_memory: Mutex::default(),
            searched: Mutex::default(),
            locations: Mutex::default(),
        }
    }

    fn with_objects<T>(&self, work: impl FnOnce(&Odb<'_>) -> Result<T>) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let repository = idle.map_or_else(|| Repository::open_bare(&self.path), Ok)?;
        let result = work(&repository.odb()?);
        lock(&self.idle).push(repository);
        result
    }

    fn object_path(&self, id: ObjectId) -> PathBuf {
        let name = id.to_string();
        self.path.join("objects").join(&name[..2]).join(&name[2..])
    }

    pub(crate) fn put(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId> {
        let id = ObjectId::of(Oid::hash_object(kind, bytes)?)?;
        if self.keeping == Keeping::Nothing {
            lock(&self.in_memory).insert(id, bytes.into());
            return Ok(id);
        }
        let path = self.object_path(id);
        if !path.exists() || self.get(id).is_err() {
            // libgit2 would write the same file, with a compressor that takes five times as long.
            let header = format!("{kind} {}\0", bytes.len());
            let object = DEFLATER.with_borrow_mut(|deflater| {
                deflater.write_all(header.as_bytes())?;
                deflater.write_all(bytes)?;
                deflater.reset(Vec::new())
            });
            durable::create_dirs(path.parent().unwrap_or(&self.path))?;
            durable::write_unsynced(&path, &object.at("write", &path)?)?;
        }
        path.ancestors().take(3).for_each(|path| self.unsynced.add(path));
        Ok(id)
    }

    /// libgit2 checks the bytes against the name.
    pub(super) fn get(&self, id: ObjectId) -> Result<Vec<u8>> {
        if let Some(bytes) = lock(&self.in_memory).get(&id) {
            return Ok(bytes.clone());
        }
        self.with_objects(|objects| match objects.read(Oid::from_bytes(&id.0)?) {
            Ok(object) => Ok(object.data().into()),
            Err(error) => {
                Err(Error::damaged_store(format!("Git object {id}: {}", error.message())))
            }
        })
    }

    pub fn put_content(&self, bytes: &[u8]) -> Result<Content> {
        let blob = Some(self.put(ObjectType::Blob, bytes)?);
        Ok(Content { size: bytes.len() as u64, hash: blake3::hash(bytes).into(), blob })
    }

    pub(crate) fn listing(&self, tree: TreeId) -> Result<Vec<Item>> {
        LISTING_FORMAT.decode(&self.get(tree.listing)?, &self.object_path(tree.listing))
    }

    pub(super) fn put_listing(&self, items: &[Item]) -> Result<TreeId> {
        let listing = self.put(ObjectType::Blob, &LISTING_FORMAT.encode(&items)?)?;
        let mut rows = vec![(LISTING_NAME, "100644", listing)];
        for item in items.iter().filter(|item| item.name != LISTING_NAME) {
            let id = match &item.entry {
                Entry::File { content, .. } => content.blob,
                Entry::Link { target } => Some(self.put(ObjectType::Blob, target)?),
                Entry::Folder { .. } => item.subtree.map(|tree| tree.git),
            };
            rows.extend(id.map(|id| (item.name.as_slice(), item.entry.git_mode(), id)));
        }
        Ok(TreeId { git: self.put_tree(rows)?, listing })
    }

    /// Each row is a name, a mode and an object.
    pub(crate) fn put_tree(&self, mut rows: Vec<(&[u8], &str, ObjectId)>) -> Result<ObjectId> {
        // Git sorts a folder as if its name ended in a slash.
        rows.sort_by_cached_key(|(name, mode, _)| {
            [name, &b"/"[..usize::from(*mode == "40000")]].concat()
        });
        let row = |(name, mode, id): &(&[u8], &str, ObjectId)| {
            [mode.as_bytes(), b" ", name, b"\0", &id.0].concat()
        };
        self.put(ObjectType::Tree, &rows.iter().flat_map(row).collect::<Vec<_>>())
    }

    /// Puts a stored file into another repository, by a hard link where that works.
    pub(crate) fn share(&self, content: &Content, other: &Self) -> Result<Option<ObjectId>> {
        let Some(id) = content.blob else { return Ok(None) };
        let path = other.object_path(id);
        if durable::link(&self.object_path(id), &path) {
            path.ancestors().take(3).for_each(|path| other.unsynced.add(path));
            return Ok(Some(id));
        }
        other.put(ObjectType::Blob, &self.get(id)?).map(Some)
    }

    /// A commit for a ref to name. It has no parents, so that old snapshots can be dropped.
    pub fn put_commit(
        &self,
        tree: TreeId,
        message: &str,
        time: jiff::Timestamp,
    ) -> Result<ObjectId> {
        let signature =
            format!("forkpress <forkpress@localhost> {} +0000", time.as_second().max(0));
        let text =
            format!("tree {}\nauthor {signature}\ncommitter {signature}\n\n{message}\n", tree.git);
        self.put(ObjectType::Commit, text.as_bytes())
    }

    /// Notes that a file with these bytes was seen at `path`.
    pub fn note_location(&self, content: &Content, path: PathBuf) {
        lock(&self.locations).entry(content.hash).or_default().push(path);
    }

    /// Files that had these bytes when they were seen. Whoever reads one must check it.
    pub fn open_locations(&self, content: &Content) -> impl Iterator<Item = File> {
        let paths = lock(&self.locations).get(&content.hash).cloned().unwrap_or_default();
        paths.into_iter().filter(|path| path.is_file()).filter_map(|path| File::open(path).ok())
    }

    /// The bytes, if Git has them.
    pub fn stored(&self, content: &Content) -> Result<Option<Vec<u8>>> {
        content.blob.map(|blob| self.get(blob)).transpose()
    }

    /// The bytes, unless they are too many to hold or are nowhere to be had.
    pub fn read(&self, content: &Content) -> Result<Option<Vec<u8>>> {
        if content.blob.is_some() || content.size > self.scope.large_bytes {
            return self.stored(content);
        }
        Ok(self.open_locations(content).find_map(|file| {
            let mut bytes = Vec::new();
            file.take(content.size + 1).read_to_end(&mut bytes).ok()?;
            (blake3::hash(&bytes) == content.hash).then_some(bytes)
        }))
    }

    /// As [`Self::read`], if the entry is a file.
    pub fn read_file(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>> {
        entry.and_then(Entry::content).map_or(Ok(None), |content| self.read(content))
    }

    fn refs(&self) -> PathBuf {
        self.path.join("refs/heads")
    }

    /// The files to write (`Some`) or remove for the refs to be `heads`. They are written
    /// directly, since libgit2's ref updates are not synced and leave lock files when killed.
    pub fn stale_refs(
        &self,
        heads: &[(String, ObjectId)],
    ) -> Result<Vec<(PathBuf, Option<String>)>> {
        let mut stale: HashMap<_, _> =
            durable::list(&self.refs())?.into_iter().map(|path| (path, None)).collect();
        for (branch, commit) in heads {
            let (path, text) = (self.refs().join(branch), format!("{commit}\n"));
            let current = durable::read(&path)?;
            if current.as_deref() == Some(text.as_bytes()) {
                stale.remove(&path);
            } else {
                stale.insert(path, Some(text));
            }
        }
        Ok(stale.into_iter().collect())
    }

    /// Every object that these trees need.
    pub fn reachable(&self, trees: impl IntoIterator<Item = TreeId>) -> Result<HashSet<ObjectId>> {
        let (mut found, mut waiting) = (HashSet::new(), Vec::from_iter(trees));
        let mut seen = HashSet::new();
        while let Some(tree) = waiting.pop() {
            if !seen.insert(tree) {
                continue;
            }
            found.extend([tree.git, tree.listing]);
            for item in self.listing(tree)? {
                waiting.extend(item.subtree);
                found.extend(match &item.entry {
                    Entry::File { content, .. } => content.blob,
                    Entry::Link { target } => Some(ObjectId::of_blob(target)?),
                    Entry::Folder { .. } => None,
                });
            }
        }
        Ok(found)
    }

    /// The loose objects that are not in `kept`, and what killed writers left among them.
    pub fn garbage(&self, kept: &HashSet<ObjectId>) -> Result<Vec<PathBuf>> {
        let kept: HashSet<_> = kept.iter().map(|id| self.object_path(*id)).collect();
        let mut garbage = Vec::new();
        for path in durable::list(&self.path.join("objects"))? {
            if path.file_name().is_some_and(|name| name.len() == 2) {
                garbage.extend(durable::list(&path)?);
            }
        }
        garbage.retain(|path| !kept.contains(path));
        Ok(garbage)
    }
}
