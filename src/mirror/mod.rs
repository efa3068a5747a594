//! The repository that Git clients see. It shares no tree and no commit with the private store, so
//! nothing internal can be fetched from it, not even by its id.
//!
//! It is made on first use, and written only under the project lock. Objects are synced first,
//! then the state file names them, and the refs follow from that file.

mod dump;
mod export;
mod import;
mod prune;
mod visibility;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use git2::{ObjectType, Oid, Repository};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use export::Revision;
pub use import::Tally;
pub use prune::{garbage, repack};
pub use visibility::is_confidential;

use crate::durable::{self, Format};
use crate::git_program::GIT_PROGRAM;
use crate::project::{Layout, Project};
use crate::sqlite::pages::ImageId;
use crate::tree::{Keeping, ObjectId, TreeId, Trees};
use crate::{Code, Error, Result};

/// The two things at the top of a checkout.
pub const FOLDER: &str = "wordpress";
pub const DUMP: &str = "database.sql";

const FORMAT: Format = Format { magic: *b"fp-mirr", version: 1 };
const EMAIL: &str = "forkpress@localhost";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// The history covers the runs up to this one.
    pub last_run: i64,
    /// The rules under which each tip's `files` and `dump` were exported.
    scope: String,
    pub tips: BTreeMap<String, Tip>,
}

/// A branch's newest commit, and its latest exports, which that commit's history holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tip {
    pub commit: ObjectId,
    files: Option<(TreeId, ObjectId)>,
    dump: Option<(ImageId, ObjectId)>,
}

impl Tip {
    pub fn at(commit: ObjectId) -> Self {
        Self { commit, files: None, dump: None }
    }

    /// For a commit whose history may lack the exports.
    #[must_use]
    pub fn moved_to(self, commit: ObjectId, repository: &Repository) -> Self {
        let (old, new) = (self.commit.oid(), commit.oid());
        if old == new || repository.graph_descendant_of(new, old).unwrap_or(false) {
            return Self { commit, ..self };
        }
        // They are still of use if the two lines parted with these same files.
        let folder =
            |id| Some(repository.find_commit(id).ok()?.tree().ok()?.get_name(FOLDER)?.id());
        let shared = repository.merge_base(old, new).ok().and_then(folder);
        Self { commit, files: self.files.filter(|(_, id)| Some(id.oid()) == shared), dump: None }
    }
}

impl Published {
    /// `None` until the mirror is first used.
    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        let path = state_path(layout);
        let bytes = durable::read(&path)?;
        let remedy = format!("remove {}; Git history then starts anew", layout.mirror().display());
        let decode = |bytes: Vec<u8>| match FORMAT.decode(&bytes, &path) {
            Err(error) if error.code == Code::CorruptStore => Err(error.hint(remedy)),
            decoded => decoded,
        };
        bytes.map(decode).transpose()
    }
}

fn state_path(layout: &Layout) -> PathBuf {
    layout.mirror().join("forkpress-state")
}

pub struct Mirror<'a> {
    project: &'a Project,
    /// For reading.
    pub repository: Repository,
    /// For writing, since it syncs what it wrote and replaces torn objects.
    objects: Trees,
    pub state: Published,
    saved: Option<Published>,
}

impl<'a> Mirror<'a> {
    /// `project` holds the project lock.
    pub fn open(project: &'a Project) -> Result<Self> {
        let (path, saved) = (project.layout.mirror(), Published::load(&project.layout)?);
        if saved.is_none() {
            durable::remove(&path)?;
            Trees::create(&path)?;
            durable::sync_filesystem(&path)?;
        }
        let (mut state, scope) = (saved.clone().unwrap_or_default(), project.trees.scope.clone());
        let dumped =
            format!("{:?}", (project.config.serve.show_personal_data, project.config.rulebook()));
        let dumped = blake3::hash(dumped.as_bytes());
        let rules = format!("{} {scope:?} {dumped}", env!("CARGO_PKG_VERSION"));
        if state.scope != rules {
            state.scope = rules;
            state.tips.values_mut().for_each(|tip| *tip = Tip::at(tip.commit));
        }
        let objects = Trees::new(&path, scope, Keeping::New);
        Ok(Self { project, repository: Repository::open_bare(&path)?, objects, state, saved })
    }

    pub fn save(&mut self) -> Result<()> {
        if self.saved.as_ref() != Some(&self.state) {
            self.objects.unsynced.sync()?;
            let path = state_path(&self.project.layout);
            durable::write(&path, &FORMAT.encode(&self.state)?, durable::PRIVATE)?;
            self.saved = Some(self.state.clone());
        }
        let tips = self.state.tips.iter().map(|(name, tip)| (name.clone(), tip.commit));
        for (path, text) in self.objects.stale_refs(&tips.collect::<Vec<_>>())? {
            // Git would take a temporary file among the refs for a ref, were it not for its dot.
            match text {
                Some(text) => durable::write_unsynced(&path, text.as_bytes())?,
                None => durable::remove(&path)?,
            }
        }
        Ok(())
    }

    pub fn tip(&self, branch: &str) -> Option<Oid> {
        self.state.tips.get(branch).map(|tip| tip.commit.oid())
    }

    /// The id of [`FOLDER`] or [`DUMP`] in a commit.
    pub fn part(&self, commit: Oid, name: &str) -> Result<Option<Oid>> {
        Ok(self.repository.find_commit(commit)?.tree()?.get_name(name).map(|entry| entry.id()))
    }

    /// Whether forkpress made the commit, and not a client.
    pub fn is_own(commit: &git2::Commit<'_>) -> bool {
        commit.committer().email_bytes() == EMAIL.as_bytes()
    }

    fn put_commit(
        &self,
        tree: ObjectId,
        parents: &[Oid],
        message: &str,
        time: Timestamp,
    ) -> Result<ObjectId> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let by = format!("forkpress <{EMAIL}> {} +0000", time.as_second().max(0));
        let text = format!("tree {tree}\n{parents}author {by}\ncommitter {by}\n\n{message}\n");
        self.objects.put(ObjectType::Commit, text.as_bytes())
    }
}

/// `git` in the mirror, with none of the user's or the system's settings.
pub fn git(mirror: &Path) -> Command {
    let mut command = Command::new(GIT_PROGRAM);
    for name in ["WORK_TREE", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "NAMESPACE"] {
        command.env_remove(format!("GIT_{name}"));
    }
    command
        .env_remove("NOTIFY_SOCKET")
        .env("GIT_DIR", mirror)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .args(["-c", "core.fsync=all", "-c", "core.fsyncMethod=batch"])
        .current_dir(mirror)
        .stdin(Stdio::null());
    command
}

pub fn cannot_run_git(error: &std::io::Error) -> Error {
    Error::failed(Code::GitMissing, format!("cannot run {GIT_PROGRAM}: {error}"))
        .hint("install Git")
}

/// What a [`git`] command prints, if it succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| cannot_run_git(&error))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let message = format!("Git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Err(Error::failed(Code::GitError, message).hint("check the disk's space, then try again"))
}
