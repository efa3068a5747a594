//! Makes a copy of a site a sandbox for any PHP that runs in it. `docs/sandbox.md` says what that means.
//!
//! The copy's config loads a prelude first. The prelude and its settings are in a folder of the
//! copy that is never merged, and do not depend on where the copy is.

mod keys;
mod outside;
pub mod password;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::facts::Question;
use super::{Driver, FloorPlan, Kind, Owner, Php, Site, config_text, database, parent, places};
use crate::durable::{self, Folder};
use crate::error::IoContext;
use crate::mysql::Login;
use crate::tree::{Root, is_config_name};
use crate::{Code, Error, Result, content};

pub use super::SANDBOX_FOLDER as FOLDER;

const SETTINGS: &str = "settings.json";
const REMARK: &str = "/* Keeps this copy from the live site. See `forkpress doctor`. */";

pub const FILES: &[(&str, &str)] = &[
    ("prelude.php", include_str!("php/prelude.php")),
    ("sandbox.php", include_str!("php/sandbox.php")),
    ("early.php", include_str!("php/early.php")),
    ("branch.php", include_str!("php/branch.php")),
    ("paths.php", include_str!("php/paths.php")),
    ("bands.php", include_str!("php/bands.php")),
    ("caches.php", include_str!("php/caches.php")),
    ("database.php", include_str!("php/database.php")),
    ("watched-database.php", include_str!("php/watched-database.php")),
    ("mail.php", include_str!("php/mail.php")),
    ("http.php", include_str!("php/http.php")),
    ("shop.php", include_str!("php/shop.php")),
    ("streams.php", include_str!("php/streams.php")),
];

static VERSION: LazyLock<String> =
    LazyLock::new(|| blake3::hash(format!("{FILES:?}").as_bytes()).to_hex()[..16].into());

/// The `[sandbox]` section of the config.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The hosts that a branch may call, besides itself and wordpress.org.
    pub allow_hosts: Vec<String>,
}

/// What the prelude reads.
#[derive(PartialEq, Serialize, Deserialize)]
struct Settings {
    branch: String,
    /// The copy's folder, as its `.env` and the like name it.
    #[serde(default)]
    home: PathBuf,
    /// Of the PHP files beside it.
    version: String,
    #[serde(flatten)]
    plan: FloorPlan,
    allow_hosts: Vec<String>,
    /// For a branch that has a MySQL database of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    login: Option<Login>,
}

impl Settings {
    /// Whoever works in a branch can edit this file, so it counts only if it leads nowhere else.
    fn load(folder: &Path) -> Option<Self> {
        let bytes = std::fs::read(folder.join(FOLDER).join(SETTINGS)).ok()?;
        let settings: Self = serde_json::from_slice(&bytes).ok()?;
        let FloorPlan { folders, database, config, config_parts, .. } = &settings.plan;
        let places = [database, config, &folders.wordpress, &folders.content, &folders.uploads];
        let stays = |it: &String| !it.starts_with('/') && it.split('/').all(|part| part != "..");
        let is_inside = places
            .into_iter()
            .chain(config_parts)
            .chain(settings.plan.originals.values())
            .all(stays);
        is_inside.then_some(settings)
    }
}

/// The copy in `folder`, if it has been made a sandbox.
pub(super) fn read(folder: &Path) -> Option<Site> {
    let mut plan = Settings::load(folder)?.plan;
    if !folder.join(&plan.database).exists() {
        plan.database = database::after_move(folder, &plan.database);
    }
    Some(Site::on_sqlite(folder.into(), plan, Kind::Sandbox))
}

fn statement(config: &str) -> Vec<u8> {
    let prelude = config_text::relative_to(config, &format!("{FOLDER}/prelude.php"));
    [b"\nrequire_once ", &prelude[..], b"; ", REMARK.as_bytes()].concat()
}

/// Whether the config still loads the prelude. Removing that line puts a copy into service.
pub(super) fn is_loaded(site: &Site) -> bool {
    let source = std::fs::read(site.path_of(&site.plan.config)).unwrap_or_default();
    config_text::mentions(&source, FOLDER)
}

/// `source` with the prelude as its first statement, and only there.
fn with_prelude(source: &[u8], config: &str) -> Option<Vec<u8>> {
    let statement = statement(config);
    let mut source = source.replace(&statement, "");
    let start = config_text::start_of_code(&source)?;
    let is_line_end = matches!(source.get(start), Some(b'\n' | b'\r'));
    source.splice(start..start, statement.into_iter().chain((!is_line_end).then_some(b'\n')));
    Some(source)
}

pub fn cannot_isolate(why: impl std::fmt::Display) -> Error {
    Error::failed(Code::NotIsolated, format!("the copy cannot be kept from the live site: {why}"))
}

/// A copy of `original`, and what it is to be called.
pub struct Copy<'a> {
    pub original: &'a Site,
    pub site: Site,
    /// Where its folder is, or will be once it is published.
    pub home: PathBuf,
    pub name: &'a str,
    pub policy: &'a Policy,
}

impl<'a> Copy<'a> {
    /// A new copy in `folder`, which has the original's floor plan.
    pub fn of(original: &'a Site, folder: PathBuf, name: &'a str, policy: &'a Policy) -> Self {
        let site = Site::on_sqlite(folder.clone(), original.plan.clone(), Kind::Plain);
        Self { original, site, home: folder, name, policy }
    }

    fn settings(&self) -> Settings {
        let mut plan = self.site.plan.clone();
        plan.originals.extend(self.original.plan.originals.clone());
        let parent = Some(&self.original.root.folder).filter(|it| **it != self.site.root.folder);
        plan.originals.extend(parent.map(|it| (it.to_string_lossy().into(), String::new())));
        Settings {
            branch: self.name.into(),
            home: self.home.clone(),
            version: VERSION.clone(),
            plan,
            allow_hosts: self.policy.allow_hosts.clone(),
            login: self.site.server().and_then(|it| Some(it.own.as_ref()?.login.clone())),
        }
    }

    /// Whether [`Self::install`] has anything to do.
    pub fn is_outdated(&self) -> bool {
        let Site { root, plan, .. } = &self.site;
        if matches!(self.original.kind, Kind::Plain) || !self.has_wordpress() {
            return false;
        }
        let source = std::fs::read(self.site.path_of(&plan.config)).unwrap_or_default();
        let has_all = FILES.iter().all(|(name, _)| root.folder.join(FOLDER).join(name).exists());
        let has_driver = plan.collation.is_none() || Driver::is_in(&root.folder.join(FOLDER));
        Settings::load(&root.folder) != Some(self.settings())
            || !has_all
            || !has_driver
            || with_prelude(&source, &plan.config) != Some(source)
    }

    fn has_wordpress(&self) -> bool {
        super::is_wordpress(&self.site.path_of(&self.site.plan.folders.wordpress))
    }

    /// The config is written last, so a kill leaves either no prelude or a whole one.
    pub fn install(&self) -> Result<()> {
        if matches!(self.original.kind, Kind::Plain) {
            return Ok(());
        }
        let Site { root, plan, .. } = &self.site;
        let config = self.config_source()?;
        let config = with_prelude(&config, &plan.config).ok_or_else(|| {
            cannot_isolate(format_args!("{} does not begin with `<?php`", plan.config))
                .hint("make that its first line, and save it as UTF-8")
        })?;
        let in_content = durable::list(&self.site.path_of(&plan.folders.content))?;
        let in_content =
            in_content.iter().filter_map(|it| it.strip_prefix(&root.folder).ok()?.to_str());
        let drop_ins = in_content.filter(|file| super::own_files::is_of_one_copy(file));
        let tools = super::own_files::settings_of_tools(&plan.folders);
        let (password, beside) = (self.password()?, self.files_beside_config()?);
        let parts = plan.config_parts.iter().chain(&tools).chain(&beside);
        let mut files: Vec<_> = drop_ins.chain(parts.map(String::as_str)).collect();
        files.sort_unstable();
        files.dedup();
        for file in files {
            let Ok(source) = std::fs::read(self.site.path_of(file)) else { continue };
            self.refuse_live_database(file, &source)?;
            let relocated = if file.ends_with(".php") {
                self.relocate(&source, file)
            } else {
                self.respell(&source, file)
            };
            let relocated = password::remove(&relocated, password);
            if relocated != source {
                self.replace(file, &relocated, &self.site.path_of(file))?;
            }
        }
        let folder = self.write_prelude()?;
        for (real, place) in &plan.originals {
            if let Ok(within) = Path::new(place).strip_prefix(FOLDER) {
                let from = if self.original.is_sandbox() {
                    self.original.path_of(place)
                } else {
                    real.into()
                };
                outside::bring_in(&folder, within, &from, &self.original.root)?;
            }
        }
        let own = self.site.path_of(&plan.config);
        let like = self.original.runtime().filter(|_| !own.exists()).map_or(&own, |it| &it.config);
        if plan.collation.is_some() {
            self.add_driver(&folder, like)?;
        }
        self.replace(&plan.config, &password::remove(&config, password), like)
    }

    /// For the files that the project's config sets apart.
    pub fn remove_password(&self, files: &[PathBuf]) -> Result<()> {
        let password = self.password()?;
        for (file, path) in
            files.iter().filter_map(|it| it.to_str()).map(|file| (file, self.site.path_of(file)))
        {
            let source = (!password.is_empty()).then(|| std::fs::read(&path).ok()).flatten();
            if let Some(source) = source.filter(|it| password::is_in(it, password)) {
                self.replace(file, &password::remove(&source, password), &path)?;
            }
        }
        Ok(())
    }

    /// That of the original's database. It is empty if there is none.
    fn password(&self) -> Result<&str> {
        let credentials =
            self.original.server().map(|it| it.credentials.as_ref().map_err(Clone::clone));
        Ok(credentials.transpose()?.map_or("", |it| it.password()))
    }

    /// Spare configs, such as `.env.production`, which no merge carries either.
    fn files_beside_config(&self) -> Result<Vec<String>> {
        let (plan, mut files) = (&self.site.plan, Vec::new());
        for folder in ["", parent(&plan.config), &plan.folders.docroot]
            .into_iter()
            .filter(|_| self.original.server().is_some())
        {
            let listed = durable::list(&self.site.path_of(folder))?;
            let names = listed.iter().filter_map(|it| it.file_name()?.to_str());
            files.extend(
                names
                    .filter(|it| is_config_name(it.as_bytes()))
                    .map(|name| super::join(folder, name)),
            );
        }
        files.retain(|file| *file != plan.config);
        Ok(files)
    }

    /// Its `db.php` takes the place of any that the site has.
    fn add_driver(&self, sandbox: &Folder, like: &Path) -> Result<()> {
        let from = self
            .original
            .server()
            .map_or_else(|| self.original.path_of(FOLDER), |it| it.folder.clone());
        if !Driver::is_in(sandbox.path()) {
            Driver::kept_in(&from)?.put_in(sandbox)?;
        }
        let file = self.site.plan.folders.in_content("db.php").to_string();
        let loader = config_text::relative_to(&file, &format!("{FOLDER}/database.php"));
        let remark =
            b"<?php\n// Written by forkpress. It keeps this copy from the live database.\nrequire ";
        self.replace(&file, &[&remark[..], &loader, b";\n"].concat(), like)
    }

    /// The prelude overrules constants, but not a drop-in that opens the file by itself.
    fn refuse_live_database(&self, file: &str, source: &[u8]) -> Result<()> {
        let live = &self.original.root.database;
        let is_outside = !live.starts_with(&self.original.root.folder);
        let is_named = source.contains_str(live.as_os_str().as_encoded_bytes());
        if is_outside && is_named && file.ends_with("/db.php") && !source.contains_str("FQDB") {
            return Err(cannot_isolate(format_args!("{file} opens {} by itself", live.display()))
                .hint("give that path as `DB_DIR` and `DB_FILE` in wp-config.php instead"));
        }
        Ok(())
    }

    fn relocate(&self, source: &[u8], file: &str) -> Vec<u8> {
        let Root { folder, mounts, .. } = &self.original.root;
        let real = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        config_text::relocate(source, file, |path| places::inside(&real, mounts, path))
    }

    /// Puts the copy's folders in the place of the originals', in a file such as `.env` that can
    /// hold only absolute paths.
    fn respell(&self, source: &[u8], file: &str) -> Vec<u8> {
        let mut folders = self.settings().plan.originals;
        let earlier = Settings::load(&self.site.root.folder)
            .and_then(|it| Some(it.home.to_str()?.to_owned()));
        folders.extend(earlier.filter(|home| !home.is_empty()).map(|home| (home, String::new())));
        let mut text = source.to_vec();
        // A folder's name is longer than that of the one that it is in, and so comes first.
        for (from, place) in folders.iter().rev().filter(|(from, _)| !self.home.starts_with(from)) {
            let to = self.home.join(place).components().collect::<PathBuf>();
            text = content::replace_url(&text, from.as_bytes(), to.as_os_str().as_encoded_bytes())
                .into_owned();
        }
        if !file.ends_with(".yml") {
            return text;
        }
        // With either of these at its top, WP-CLI runs every command on another machine.
        let is_remote = |line: &[u8]| line.starts_with(b"ssh:") || line.starts_with(b"http:");
        let lines = text.lines_with_terminator();
        lines
            .flat_map(|line| [if is_remote(line) { &b"# "[..] } else { b"" }, line].concat())
            .collect()
    }

    fn config_source(&self) -> Result<Vec<u8>> {
        let (place, own) = (&self.site.plan.config, self.site.path_of(&self.site.plan.config));
        let runtime = self.original.runtime();
        let from = match runtime {
            _ if own.exists() => own,
            Some(runtime) => runtime.config.clone(),
            None => self.original.path_of(place),
        };
        let source = std::fs::read(&from).at("read", &from)?;
        Ok(match runtime {
            _ if source.contains_str(FOLDER) => source,
            Some(runtime) if runtime.reaches_outside => {
                config_text::anchor(&source, &runtime.config)
            }
            _ => self.relocate(&source, place),
        })
    }

    fn write_prelude(&self) -> Result<Folder> {
        let Site { root, plan, .. } = &self.site;
        // The site's PHP writes mail and logs here, as it writes to its database.
        let data = [self.original.own_data(), root.database.clone()];
        let like = data
            .each_ref()
            .map(|it| it.ancestors().take(2).find(|it| it.is_dir()).map(Folder::open));
        let like = like.into_iter().flatten().find_map(Result::ok);
        let like =
            like.map_or_else(|| Folder::open(&self.site.path_of(parent(&plan.config))), Ok)?;
        let (mode, ownership) = (like.own_stat()?.st_mode & 0o7777 | 0o700, like.ownership()?);
        let top = Folder::open(&root.folder)?;
        let folder = match top.child(FOLDER.as_bytes(), false)? {
            Some(folder) => folder,
            None => top.while_writable(|| top.create_folder(FOLDER.as_bytes()))?,
        };
        folder.set_ownership(&ownership.with_mode(mode))?;
        let settings = serde_json::to_string_pretty(&self.settings()).map_err(Error::internal)?;
        let ownership = ownership.inherited().with_mode(mode & 0o644);
        let mut files = FILES.iter().copied().chain([(SETTINGS, settings.as_str())]);
        files.try_for_each(|(name, text)| {
            folder.replace(name.as_bytes(), text.as_bytes(), &ownership)
        })?;
        Ok(folder)
    }

    /// Replaces a file of the copy with one that has the owner and the mode of `like`. No link is
    /// followed on the way, since one could lead to the live site.
    fn replace(&self, file: &str, bytes: &[u8], like: &Path) -> Result<()> {
        let ownership = durable::Ownership::of(&rustix::fs::stat(like).at("inspect", like)?, like);
        let mut names: Vec<_> = file.split('/').map(str::as_bytes).collect();
        let (name, mut folder) =
            (names.pop().unwrap_or_default(), Folder::open(&self.site.root.folder)?);
        for name in names {
            folder = folder.child(name, false)?.ok_or_else(|| {
                cannot_isolate(format_args!("{} is a link", folder.path_of(name).display()))
                    .hint("replace it with a copy of what it leads to")
            })?;
        }
        folder.while_writable(|| folder.replace(name, bytes, &ownership))
    }

    /// Has PHP evaluate the copy's config, which must end with all its things inside the copy.
    pub fn prove(&self, php: &Php<'_>, owner: Option<Owner>) -> Result<()> {
        let Site { root, plan, .. } = &self.site;
        let real = root.folder.canonicalize().at("resolve", &root.folder)?;
        let [config, wordpress, docroot] =
            [&plan.config, &plan.folders.wordpress, &plan.folders.docroot]
                .map(|place| real.join(place).components().collect());
        let facts = Question { config, wordpress, docroot }.evaluate_as(php, owner).map_err(|error| {
            cannot_isolate(error.message.replace(&*real.to_string_lossy(), self.name)).hint(
                "a copy defines the site's folders and database before the config runs; let the config skip constants that are defined already",
            )
        })?;
        let original = self.original.root.folder.canonicalize().unwrap_or_default();
        let is_shared_code = |file: &&PathBuf| {
            let place = file.strip_prefix(&original).ok().and_then(Path::to_str);
            place.is_some_and(|it| {
                it != plan.config && !plan.config_parts.iter().any(|part| part == it)
            })
        };
        if let Some(file) = facts.files.iter().find(is_shared_code) {
            return Err(cannot_isolate(format_args!("its config runs {}", file.display()))
                .hint("let the config load that file through ABSPATH, or take as the site a folder that has all of the config in it"));
        }
        for name in ["FQDB", "WP_CONTENT_DIR"] {
            if !facts.constants.get(name).is_some_and(|it| Path::new(it).starts_with(&real)) {
                return Err(cannot_isolate(format_args!("{name} leads out of it"))
                    .hint(format!("look for what defines {name} before wp-config.php runs, such as `auto_prepend_file`")));
            }
        }
        Ok(())
    }
}
