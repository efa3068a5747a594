//! Where a site keeps its things, and all that runs the site's own PHP.
//!
//! A real site is what its `wp-config.php` says at run time, so PHP evaluates that file. No other
//! module knows the usual names of a site's folders.

pub mod boot;
pub mod caches;
mod config_text;
mod database;
mod driver;
mod facts;
mod find;
mod live;
mod openers;
mod own_files;
mod php;
mod places;
pub mod sandbox;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use database::{USUAL_DATABASE, follows_moves};
pub use driver::Driver;
pub use find::Finder;
pub use live::LiveDatabase;
pub use openers::openers;
pub use own_files::{USUAL_ENVIRONMENT, USUAL_UPLOADS};
pub use php::{Owner, Php};

use crate::mysql::Server;
use crate::tree::{Folders, Root};

/// It starts with `tree::STAGE_PREFIX`, so it is neither tracked nor copied.
pub const SANDBOX_FOLDER: &str = ".ht-forkpress-sandbox";

/// The `[site]` section of the config.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The environment variables that the web server gives the site's PHP.
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub root: Root,
    pub plan: FloorPlan,
    pub kind: Kind,
    /// If it runs on MySQL. Then there is no file at [`Root::database`].
    pub server: Option<Server>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Files and a database, with no WordPress that could run.
    Plain,
    /// A copy that can reach neither the live site nor the outside world.
    Sandbox,
    Live(Runtime),
}

/// Where every copy of a site has its things, as paths from that copy's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FloorPlan {
    #[serde(flatten)]
    pub folders: Folders,
    pub database: String,
    /// `wp-config.php`.
    pub config: String,
    /// The other files that the config is made of.
    pub config_parts: Vec<String>,
    /// The config's other constants that name a path in the site.
    pub constants: BTreeMap<String, String>,
    /// The absolute folders of the sites that a copy descends from, each with its place in the copy.
    pub originals: BTreeMap<String, String>,
    /// If the first of those sites runs on MySQL, the collation of its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
}

/// What only a site that is no sandbox has.
#[derive(Clone, Debug)]
pub struct Runtime {
    /// The real path of `wp-config.php`, which may be outside the site's folder.
    pub config: PathBuf,
    /// The config has parts outside the site's folder, or is there itself.
    pub reaches_outside: bool,
    /// The config does nothing but set values, and moves no folder.
    pub is_conventional: bool,
    /// The addresses of the front page and of WordPress's own folder.
    pub home: Option<String>,
    pub site_url: Option<String>,
    pub content_url: Option<String>,
    /// The slugs of the active plugins.
    pub plugins: Vec<String>,
    pub is_network: bool,
    /// The site finds its database through `db-path.php`.
    pub is_database_moved: bool,
    /// `WP_CACHE` is on, so WordPress loads `advanced-cache.php`.
    pub loads_page_cache: bool,
}

impl Site {
    /// Files and a database at `database`, with WordPress's usual folders.
    pub fn plain(folder: PathBuf, database: &str) -> Self {
        let database = database::after_move(&folder, database);
        let plan = FloorPlan::usual("", database);
        Self::on_sqlite(folder, plan, Kind::Plain)
    }

    fn on_sqlite(folder: PathBuf, plan: FloorPlan, kind: Kind) -> Self {
        Self { root: Root::whole(folder, plan.database.as_bytes()), plan, kind, server: None }
    }

    pub fn runtime(&self) -> Option<&Runtime> {
        if let Kind::Live(runtime) = &self.kind { Some(runtime) } else { None }
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    /// A file or a folder that belongs to the user whom the site's PHP runs as.
    pub fn own_data(&self) -> PathBuf {
        let folders = &self.plan.folders;
        match self.server() {
            Some(_) => places::written_folder(
                [&folders.uploads, &folders.content].map(|it| self.path_of(it)),
            ),
            None => self.root.database.clone(),
        }
    }

    /// Who runs its PHP, if not this process's user.
    pub fn owner(&self) -> Option<Owner> {
        let by_config = || Owner::of(&self.runtime().filter(|_| self.server.is_some())?.config);
        Owner::of(&self.own_data()).or_else(by_config)
    }

    pub fn database_name(&self) -> String {
        self.server().map_or_else(|| self.root.database.to_string_lossy().into(), Server::to_string)
    }

    pub fn is_sandbox(&self) -> bool {
        matches!(self.kind, Kind::Sandbox)
    }

    /// The copy of this site that is in `folder`. `configured` is the config's `database`, where a
    /// copy that has no sandbox yet may have it.
    pub fn copy_in(&self, folder: PathBuf, configured: &str) -> Self {
        if let Some(sandboxed) = sandbox::read(&folder) {
            return sandboxed;
        }
        let places = [configured, &self.plan.database].map(|it| database::after_move(&folder, it));
        let found = places.iter().find(|place| folder.join(place).exists());
        let database = found.unwrap_or(&places[0]).clone();
        Self::on_sqlite(folder, FloorPlan { database, ..self.plan.clone() }, Kind::Plain)
    }

    pub fn path_of(&self, path: impl AsRef<[u8]>) -> PathBuf {
        self.root.path_of(path.as_ref())
    }

    /// The text of a drop-in, if the site has one that is not blank.
    pub fn drop_in(&self, name: &str) -> Option<Vec<u8>> {
        let text = std::fs::read(self.path_of(self.plan.folders.in_content(name))).ok()?;
        (!text.trim_ascii().is_empty()).then_some(text)
    }

    /// The caches' drop-ins that WordPress loads, and whose code names the folder of `plugin`.
    pub fn cache_drop_ins_that_load(&self, plugin: &bstr::BStr) -> Vec<&'static str> {
        let Some(runtime) = self.runtime() else { return Vec::new() };
        let names =
            [Some("object-cache.php"), runtime.loads_page_cache.then_some("advanced-cache.php")];
        let names_it = |text: Vec<u8>| {
            ["/", "'", "\""]
                .iter()
                .any(|end| config_text::mentions(&text, &format!("/{plugin}{end}").to_lowercase()))
        };
        names
            .into_iter()
            .flatten()
            .filter(|name| self.drop_in(name).is_some_and(names_it))
            .collect()
    }
}

/// Whether `folder` is one that WordPress runs from.
pub fn is_wordpress(folder: &Path) -> bool {
    folder.join("wp-load.php").is_file() && folder.join("wp-settings.php").is_file()
}

/// `path` without links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve).map_or_else(|| path.into(), |it| it.components().collect())
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl FloorPlan {
    /// The files and folders outside the site of which each copy has its own, with their places there.
    pub fn outside(&self) -> impl Iterator<Item = (&String, &String)> {
        self.originals.iter().filter(|(_, place)| place.starts_with(SANDBOX_FOLDER))
    }

    fn usual(wordpress: &str, database: String) -> Self {
        let content = join(wordpress, "wp-content");
        let folders = Folders {
            wordpress: wordpress.into(),
            docroot: wordpress.into(),
            plugins: join(&content, "plugins"),
            must_use: join(&content, "mu-plugins"),
            uploads: join(&content, "uploads"),
            content,
        };
        let (config_parts, constants, originals) = Default::default();
        let config = join(wordpress, "wp-config.php");
        Self { folders, database, config, config_parts, constants, originals, collation: None }
    }
}
