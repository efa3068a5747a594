//! Empties what a site remembers of its rows and its code, so that the next request sees a change.

mod web;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::php::quote;
use super::{Php, Site, config_text, openers, real_path};
use crate::durable::Folder;
use crate::plan::Rebuild;
use crate::sqlite::{Live, sql};
use crate::{Code, Error, Result, child, durable};

const PATTERNS: &str = "wp_theme_files_patterns-";
const SCRIPT: &str = include_str!("flush.php");
/// How long to wait for the requests that began before the flush.
const REQUEST_TIME: Duration = Duration::from_secs(3);
/// They keep visitors out of a cache folder, and are not made again.
const GUARDS: [&str; 3] = [".htaccess", "index.php", "web.config"];
/// Parts of the names of plugins that cache pages, or that purge a web server's cache.
const PAGE_PLUGINS: [&str; 7] =
    ["cache", "cachify", "nginx-helper", "wp-rocket", "breeze", "hummingbird", "wp-optimize"];

/// The `[caches]` section of the config.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub flush: bool,
    /// Off for a web server whose PHP notices changed files by itself.
    pub opcache: bool,
    /// Where this machine reaches WordPress's folder, if not at the site's own address.
    pub url: Option<String>,
    /// The Unix socket of the site's php-fpm pool, to be used in place of a web request.
    pub php_fpm: Option<PathBuf>,
    /// More folders to empty, such as nginx's `fastcgi_cache_path`.
    pub folders: Vec<PathBuf>,
    /// A command and its arguments, for a cache that only it can empty.
    pub command: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let (url, php_fpm, folders, command) = Default::default();
        Self { flush: true, opcache: true, url, php_fpm, folders, command }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    Opcache,
    Objects,
    Pages,
    /// What only a plugin can work out.
    Derived,
}

impl Cache {
    pub fn name(self) -> &'static str {
        match self {
            Self::Opcache => "OPcache",
            Self::Objects => "the object cache",
            Self::Pages => "the page cache",
            Self::Derived => "the plugins' derived data",
        }
    }

    /// What to do when it cannot be flushed.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Opcache => {
                "set `caches.url` or `caches.php_fpm` in the config, or `caches.opcache = false` if no web server keeps this site's code; then run `forkpress flush`"
            }
            Self::Objects => "start its server or mend its drop-in, then run `forkpress flush`",
            Self::Derived => "mend that, then run `forkpress flush`",
            Self::Pages => {
                "mend that, or say how to empty it in `caches.folders` or `caches.command`; then run `forkpress flush`"
            }
        }
    }
}

pub fn is_script(path: &[u8]) -> bool {
    [".php", ".phtml", ".inc"].iter().any(|ending| path.ends_with_str(ending))
}

pub struct Caches<'a> {
    pub site: &'a Site,
    pub php: Php<'a>,
    pub settings: &'a Settings,
    /// The folder that relative paths in `settings` start from.
    pub project: &'a Path,
    /// Only `main` is behind the caches that `settings` names.
    pub is_main: bool,
    pub lock_timeout: Duration,
}

#[derive(Deserialize)]
struct Answer {
    purged: bool,
    /// The PHP files that plugins wrote.
    written: Vec<String>,
}

impl Caches<'_> {
    /// Flushes them all, and returns those that failed, each with the cause. `scripts` are the PHP
    /// files that changed, and `rebuilds` what the changed rows call for.
    #[tracing::instrument(level = "debug", name = "flush_caches", skip_all)]
    pub fn flush(
        &self,
        scripts: &BTreeSet<String>,
        rebuilds: &BTreeSet<Rebuild>,
    ) -> Vec<(Cache, String)> {
        let opcache = self.flush_scripts(scripts);
        let mut objects = self.run_in_object_cache("objects");
        // A request that began earlier may still store what it read then.
        let outlast = || match self.site.server() {
            Some(server) => server.outlast_requests(REQUEST_TIME),
            None => openers::outlast(&self.site.root.database, REQUEST_TIME),
        };
        if self.keeps_answers() && outlast() {
            objects = self.run_in_object_cache("objects");
        }
        let objects = objects.and(self.forget_patterns(scripts).map_err(|error| error.message));
        let results = [
            (Cache::Opcache, opcache),
            (Cache::Objects, objects),
            // It reads through the object cache, and pages are made from it.
            (Cache::Derived, self.rebuild(rebuilds)),
            (Cache::Pages, self.flush_pages()),
        ];
        results.into_iter().filter_map(|(cache, result)| Some((cache, result.err()?))).collect()
    }

    /// Says why the object cache cannot be reached, if the site has one and it cannot.
    pub fn reach_objects(&self) -> Result<(), String> {
        self.run_in_object_cache("reach")
    }

    /// Says why the web server's PHP cannot be reached, if it cannot.
    pub fn reach_web_server(&self) -> Result<(), String> {
        self.ask_web_server::<Answer>(SCRIPT, &json!({"step": "scripts", "files": []})).map(drop)
    }

    pub fn has_object_cache(&self) -> bool {
        self.site.runtime().is_some() && self.site.drop_in("object-cache.php").is_some()
    }

    /// What caches pages inside the site: its drop-in, plugins, and folders that have something in them.
    pub fn page_caches(&self) -> Vec<String> {
        let drop_in = self.page_drop_in().map(|_| "advanced-cache.php".to_owned());
        let has_any = |folder: &PathBuf| durable::list(folder).is_ok_and(|all| !all.is_empty());
        let folders = self.folders().into_iter().filter(has_any);
        let folders = folders.map(|folder| folder.display().to_string());
        drop_in.into_iter().chain(self.page_plugins()).chain(folders).collect()
    }

    fn keeps_answers(&self) -> bool {
        let is_configured = !self.settings.folders.is_empty() || !self.settings.command.is_empty();
        self.site.runtime().is_some()
            && (self.has_object_cache() || is_configured || !self.page_caches().is_empty())
    }

    fn page_drop_in(&self) -> Option<Vec<u8>> {
        self.site.runtime().filter(|runtime| runtime.loads_page_cache)?;
        self.site.drop_in("advanced-cache.php")
    }

    fn page_plugins(&self) -> impl Iterator<Item = String> {
        let slugs = self.site.runtime().into_iter().flat_map(|runtime| &runtime.plugins);
        let is_object_cache = |slug: &str| ["redis", "object"].iter().any(|it| slug.contains(it));
        let caches = slugs.filter(move |slug| {
            PAGE_PLUGINS.iter().any(|part| slug.contains(part)) && !is_object_cache(slug)
        });
        caches.cloned()
    }

    fn flush_scripts(&self, scripts: &BTreeSet<String>) -> Result<(), String> {
        if scripts.is_empty() || !self.settings.opcache || self.site.runtime().is_none() {
            return Ok(());
        }
        // OPcache knows a file by its real path.
        let files = scripts.iter().map(|script| real_path(&self.site.path_of(script)));
        let files: Vec<_> = files.map(|file| file.display().to_string()).collect();
        self.ask_web_server::<Answer>(SCRIPT, &json!({"step": "scripts", "files": files})).map(drop)
    }

    /// Without an object cache, WordPress keeps the list of a theme's patterns in the database.
    fn forget_patterns(&self, scripts: &BTreeSet<String>) -> Result<()> {
        let folders = &self.site.plan.folders;
        let is_theme = |it: &String| matches!(folders.extension(it.as_bytes()), Some(("theme", _)));
        if self.site.runtime().is_none() || !scripts.iter().any(is_theme) {
            return Ok(());
        }
        if let Some(server) = self.site.server() {
            return server.forget_transients(PATTERNS, self.lock_timeout);
        }
        let live = Live::open(&self.site.root.database, self.lock_timeout)?;
        let stores = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c \
            WHERE t.type = 'table' AND (t.name LIKE '%options' AND c.name = 'option_name' \
            OR t.name LIKE '%sitemeta' AND c.name = 'meta_key')";
        let mut stores = live.connection().prepare(stores)?;
        let stores = stores.query_map([], |row| <(String, String)>::try_from(row))?;
        for (table, column) in stores.collect::<Result<Vec<_>, _>>()? {
            let [table, column] = [table, column].map(|name| sql::quote(&name));
            let stale = format!("'*_transient_*{PATTERNS}*'");
            live.connection()
                .execute(&format!("DELETE FROM {table} WHERE {column} GLOB {stale}"), [])?;
        }
        Ok(())
    }

    fn rebuild(&self, rebuilds: &BTreeSet<Rebuild>) -> Result<(), String> {
        let is_runnable = self.site.runtime().is_some() || self.site.is_sandbox();
        for rebuild in rebuilds {
            match rebuild {
                Rebuild::Function { name, home } if is_runnable => {
                    let call = json!({"step": "rebuild", "function": name});
                    self.run_in_wordpress(call, home.as_deref(), b"")?;
                }
                Rebuild::Function { .. } => {}
                Rebuild::Folder(path) => {
                    let folders = self.site.plan.spellings(&path.as_str().into());
                    // A rule is checked without the site, which may keep its uploads anywhere.
                    let folders = folders.iter().filter(|it| !self.site.plan.folders.is_shared(it));
                    let folders = folders.map(|folder| self.site.path_of(folder));
                    for folder in folders.filter(|it| it.is_dir() && self.is_own(it)) {
                        self.empty(&folder).map_err(|error| error.message)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// In a copy, a link could lead to the live site's folder.
    fn is_own(&self, folder: &Path) -> bool {
        self.site.runtime().is_some()
            || real_path(folder).starts_with(real_path(&self.site.root.folder))
    }

    fn run_in_object_cache(&self, step: &str) -> Result<(), String> {
        match self.site.drop_in("object-cache.php").filter(|_| self.has_object_cache()) {
            Some(drop_in) => self.run_in_wordpress(json!({"step": step}), None, &drop_in).map(drop),
            None => Ok(()),
        }
    }

    /// Runs a step where `drop_in` keeps its data: APCu is the web server's alone.
    fn run_in_wordpress(
        &self,
        mut input: serde_json::Value,
        home: Option<&str>,
        drop_in: &[u8],
    ) -> Result<Answer, String> {
        let (folders, runtime) = (&self.site.plan.folders, self.site.runtime());
        let real = self.site.root.folder.canonicalize().map_err(|error| error.to_string())?;
        let [wordpress, docroot] = [&folders.wordpress, &folders.docroot]
            .map(|place| real.join(place).components().as_path().display().to_string());
        let home = home.or(runtime.and_then(|it| it.home.as_deref())).unwrap_or("http://localhost");
        for (key, value) in
            [("wordpress", wordpress), ("docroot", docroot), ("home", format!("{home}/"))]
        {
            input[key] = value.into();
        }
        if config_text::mentions(drop_in, "apcu_") {
            self.ask_web_server::<Answer>(SCRIPT, &input)
        } else {
            let reply = self.php.ask(self.site.owner(), SCRIPT, &input);
            reply.map_err(|error| error.message)?.answer
        }
    }

    fn folders(&self) -> Vec<PathBuf> {
        let own = self.site.plan.cache_folders().into_iter().map(|it| self.site.path_of(it));
        let own = own.filter(|folder| self.is_own(folder));
        let named = self.settings.folders.iter().filter(|_| self.is_main);
        own.chain(named.map(|folder| self.site.root.folder.join(folder))).collect()
    }

    fn flush_pages(&self) -> Result<(), String> {
        let drop_in = self.page_drop_in();
        let asks_plugins = drop_in.is_some() || self.page_plugins().next().is_some();
        let drop_in = drop_in.unwrap_or_default();
        let purged = asks_plugins
            .then(|| self.run_in_wordpress(json!({"step": "pages"}), None, &drop_in))
            .transpose();
        for folder in self.folders().iter().filter(|folder| folder.is_dir()) {
            self.empty(folder).map_err(|error| error.message)?;
        }
        self.run_command()?;
        let is_understood = drop_in.is_empty()
            || !self.settings.folders.is_empty()
            || !self.settings.command.is_empty()
            || self.site.plan.cache_folders().iter().any(|it| self.site.path_of(it).is_dir())
            || ["/cache", "wp_cache_get"].iter().any(|it| config_text::mentions(&drop_in, it));
        let purged = purged?;
        // A web server that cannot be reached is reported when a run changes code.
        if let Err(why) =
            self.flush_scripts(&purged.iter().flat_map(|it| it.written.clone()).collect())
        {
            tracing::info!("{why}");
        }
        match purged.map(|answer| answer.purged) {
            Some(false) if !is_understood => {
                Err("advanced-cache.php keeps its pages in a place that forkpress does not know"
                    .into())
            }
            _ => Ok(()),
        }
    }

    fn empty(&self, folder: &Path) -> Result<()> {
        let real = real_path(folder);
        let root = &self.site.root;
        let precious = [&root.folder, &root.database, self.project].map(Path::canonicalize);
        let own = [&self.site.plan.folders.content, &self.site.plan.folders.uploads];
        let own = own.map(|place| self.site.path_of(place).canonicalize());
        let is_foreign =
            folder.is_symlink() && self.site.owner().is_some_and(|owner| !owner.may_write(&real));
        if is_foreign || precious.iter().chain(&own).flatten().any(|it| it.starts_with(&real)) {
            let message =
                format!("{} is not emptied, since more than a cache is in it", real.display());
            return Err(Error::failed(Code::InvalidConfig, message));
        }
        remove_files(&Folder::open(&real)?, true)
    }

    fn run_command(&self) -> Result<(), String> {
        let ([program, arguments @ ..], true) = (&self.settings.command[..], self.is_main) else {
            return Ok(());
        };
        let program =
            if program.contains('/') { self.project.join(program) } else { program.into() };
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(&self.site.root.folder).env("PATH", self.php.path);
        let outcome = child::run(&mut command, self.php.timeout, 4 << 10, &AtomicBool::new(false));
        let outcome = outcome.map_err(|error| error.message)?;
        if outcome.exit_code == Some(0) {
            return Ok(());
        }
        Err(format!(
            "{} failed: {}",
            program.display(),
            quote(&[outcome.stderr, outcome.stdout].concat())
        ))
    }
}

/// Folders stay, since visitors' requests may be about to write in them.
fn remove_files(folder: &Folder, is_top: bool) -> Result<()> {
    for name in folder.names()? {
        let is_guard = GUARDS.iter().any(|guard| name == *guard && (is_top || name == GUARDS[0]));
        match folder.child(&name, false)? {
            Some(inner) => remove_files(&inner, false)?,
            None if is_guard => {}
            None => folder.remove_file(&name)?,
        }
    }
    Ok(())
}
