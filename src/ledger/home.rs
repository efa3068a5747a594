//! Where a ledger lives: in a site project, or in a Git repository that all its worktrees share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use git2::{Oid, Repository};

use super::changesets::{BranchChanges, git};
use super::input::invalid;
use crate::error::IoContext;
use crate::project::{Config, Layout};
use crate::{Code, Error, Result};

/// The stored name of a repository's main worktree. Linked ones go by Git's own names for them,
/// which hold when a worktree moves.
pub(super) const MAIN_WORKTREE: &str = ".";
const STATE: &str = "forkpress";
const CONFIG: &str = "config.toml";

#[derive(Clone)]
pub struct Home {
    pub(super) place: Place,
    pub(super) config: Config,
    pub(super) branches: Option<Arc<dyn BranchChanges>>,
    /// The caller's folder, against which relative paths are resolved.
    directory: PathBuf,
    /// The caller's repository, kept because opening it again costs a tenth of a publish.
    here: Option<Arc<Mutex<Repository>>>,
    database: PathBuf,
}

#[derive(Clone)]
pub(super) enum Place {
    Site(Layout),
    Repository { common_dir: PathBuf, workdir: Option<PathBuf> },
}

impl Home {
    /// The site project around the absolute path `directory`, or else the Git repository.
    /// `enter` is given the folder that marks it, before anything in it is read.
    pub fn find(directory: &Path, enter: impl FnOnce(&Path) -> Result<()>) -> Result<Option<Self>> {
        if let Some(layout) = Layout::find(directory) {
            enter(layout.state())?;
            let config = Config::load(&layout.config())?;
            return Ok(Some(Self { directory: directory.into(), ..Self::site(layout, config) }));
        }
        let Some(git_dir) = git_dir_around(directory)? else { return Ok(None) };
        enter(&git_dir)?;
        let repository = Repository::open(&git_dir)?;
        let common_dir = common_dir(&repository)?;
        let state = common_dir.join(STATE);
        Ok(Some(Self {
            place: Place::Repository { common_dir, workdir: repository.workdir().map(tidy) },
            config: Config::load(&state.join(CONFIG))?,
            branches: None,
            directory: directory.into(),
            here: Some(Arc::new(Mutex::new(repository))),
            database: state.join("ledger.sqlite"),
        }))
    }

    /// The config file that [`Self::find`] would read. It may be missing, or invalid.
    pub fn config_path(
        directory: &Path,
        enter: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Option<PathBuf>> {
        if let Some(layout) = Layout::find(directory) {
            return enter(layout.state()).map(|()| Some(layout.config()));
        }
        let Some(git_dir) = git_dir_around(directory)? else { return Ok(None) };
        enter(&git_dir)?;
        Ok(Some(common_dir(&Repository::open(&git_dir)?)?.join(STATE).join(CONFIG)))
    }

    pub fn site(layout: Layout, config: Config) -> Self {
        let (directory, database) = (layout.root().into(), layout.ledger());
        Self { place: Place::Site(layout), config, branches: None, directory, here: None, database }
    }

    /// Lets ChangeSets be made from a site's branches.
    #[must_use]
    pub fn with_branches(self, branches: Arc<dyn BranchChanges>) -> Self {
        Self { branches: Some(branches), ..self }
    }

    pub fn layout(&self) -> Option<&Layout> {
        match &self.place {
            Place::Site(layout) => Some(layout),
            Place::Repository { .. } => None,
        }
    }

    /// The ledger's file, which may not exist yet.
    pub fn database(&self) -> &Path {
        &self.database
    }

    /// A file or folder beside the ledger.
    pub(super) fn state(&self, name: &str) -> PathBuf {
        self.database.with_file_name(name)
    }

    /// foremerge's ledger for the caller's folder, if it has one.
    pub fn foremerge_ledger(&self) -> Option<PathBuf> {
        let in_repository = |common_dir: &Path| common_dir.join("foremerge/state.sqlite3");
        let candidates = match &self.place {
            Place::Repository { common_dir, .. } => vec![in_repository(common_dir)],
            Place::Site(layout) => (Repository::discover(&self.directory).ok().iter())
                .map(|repository| in_repository(repository.commondir()))
                .chain([layout.root().join(".foremerge/state.sqlite3")])
                .collect(),
        };
        candidates.into_iter().find(|path| path.is_file())
    }

    /// The folder of the site's branch `name`.
    pub(super) fn branch_folder(&self, name: &str) -> Result<PathBuf> {
        let layout = self.layout().ok_or_else(|| {
            invalid("only a site project has forkpress branches", "leave out `--branch`")
        })?;
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let folder = layout.branch(name);
        if name.is_empty() || !name.chars().all(plain) || !folder.is_dir() {
            return Err(no_branch(name));
        }
        Ok(folder)
    }

    /// The branch that `name` means, in its own spelling. Not every folder of a project is one.
    pub(super) fn branch_name(&self, name: &str) -> Result<String> {
        let list =
            self.layout().and_then(|layout| std::fs::read_to_string(layout.branch_list()).ok());
        let listed = list
            .as_deref()
            .map_or(Some(name), |list| list.lines().find(|it| it.eq_ignore_ascii_case(name)));
        let name = listed.ok_or_else(|| no_branch(name))?;
        self.branch_folder(name).map(|_| name.into())
    }

    /// The stored name of the worktree at `path`, or of the caller's own.
    pub(super) fn worktree_name(&self, path: Option<&Path>) -> Result<Option<String>> {
        let here = match &self.place {
            Place::Repository { workdir, .. } => workdir.as_deref(),
            Place::Site(_) => None,
        };
        let Some(path) = path.or(here) else { return Ok(None) };
        let repository = self.own_repository_at(&self.directory.join(path)).ok_or_else(|| {
            let message =
                format!("{} is not a worktree of this ledger's repository", path.display());
            invalid(message, "see `git worktree list`; in a site, name a branch on the intent")
        })?;
        Ok(Some(name_of(&repository)))
    }

    pub(super) fn worktree_head(&self, name: &str) -> Option<Oid> {
        let here = crate::lock(self.here.as_ref()?);
        if name_of(&here) == name { git::head(&here) } else { git::head(&self.worktree(name)?) }
    }

    /// The worktree stored as `name`, unless it has been removed.
    pub(super) fn worktree(&self, name: &str) -> Option<Repository> {
        let main = self.repository()?.ok()?;
        let repository = match name {
            MAIN_WORKTREE => main,
            _ => Repository::open_from_worktree(&main.find_worktree(name).ok()?).ok()?,
        };
        repository.workdir().is_some_and(Path::is_dir).then_some(repository)
    }

    pub(super) fn worktree_folder(&self, name: &str) -> Option<PathBuf> {
        self.worktree(name)?.workdir().map(tidy)
    }

    /// None in a site project.
    pub(super) fn repository(&self) -> Option<Result<Repository>> {
        match &self.place {
            Place::Repository { common_dir, .. } => {
                Some(Repository::open(common_dir).map_err(Error::from))
            }
            Place::Site(_) => None,
        }
    }

    fn own_repository_at(&self, path: &Path) -> Option<Repository> {
        let Place::Repository { common_dir: own, .. } = &self.place else { return None };
        let repository = Repository::discover(path).ok()?;
        (repository.workdir().is_some() && common_dir(&repository).ok()? == *own)
            .then_some(repository)
    }

    /// The folder that file scopes are relative to.
    pub(super) fn file_root(&self) -> Option<PathBuf> {
        match &self.place {
            Place::Site(layout) => Some(layout.branch("main")),
            Place::Repository { workdir, .. } => workdir.clone(),
        }
    }

    /// The absolute `path`, which need not exist, relative to the worktree or branch that it is in.
    pub(super) fn relative_path(&self, path: &Path) -> Option<PathBuf> {
        let existing = path.ancestors().find(|folder| folder.is_dir())?;
        let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
        match &self.place {
            Place::Site(layout) => {
                let in_branch = [path, &real].into_iter().find_map(|path| {
                    let mut parts = path.strip_prefix(layout.root()).ok()?.components();
                    self.branch_folder(parts.next()?.as_os_str().to_str()?).ok()?;
                    Some(parts.as_path().to_owned())
                });
                // `main` may be a link to a docroot elsewhere.
                in_branch.or_else(|| {
                    real.strip_prefix(self.file_root()?.canonicalize().ok()?).ok().map(Into::into)
                })
            }
            Place::Repository { .. } => {
                let repository = existing.ancestors().find_map(|at| self.own_repository_at(at))?;
                real.strip_prefix(repository.workdir()?).ok().map(Into::into)
            }
        }
    }
}

fn no_branch(name: &str) -> Error {
    Error::failed(Code::NotFound, format!("there is no branch `{name}`"))
        .hint("`forkpress branch list` shows the branches")
}

fn name_of(worktree: &Repository) -> String {
    let linked = worktree.path().file_name().filter(|_| worktree.is_worktree());
    linked.map_or(MAIN_WORKTREE.into(), |name| name.to_string_lossy().into())
}

fn git_dir_around(directory: &Path) -> Result<Option<PathBuf>> {
    match Repository::discover_path(directory, [] as [&Path; 0]) {
        Ok(git_dir) => Ok(Some(git_dir)),
        Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn common_dir(repository: &Repository) -> Result<PathBuf> {
    repository.commondir().canonicalize().at("enter", repository.commondir())
}

/// Drops the slash that libgit2 leaves at the end of a folder.
fn tidy(path: &Path) -> PathBuf {
    path.components().collect()
}
