//! Finds a site from its folder, its config and its `upload_path` option.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::OptionalExtension;

use super::facts::{Facts, Known, Question};
use super::places::{Survey, front};
use super::{
    FloorPlan, Kind, Owner, Php, Runtime, Site, config_text, database, is_wordpress, sandbox,
};
use crate::error::IoContext;
use crate::sqlite::Live;
use crate::sqlite::sql::quote;
use crate::tree::Root;
use crate::{Code, Error, Result, durable};

/// WordPress is looked for in every folder at the top, and one level further down in these.
const DOCROOTS: [&str; 8] =
    ["web", "www", "public", "public_html", "html", "htdocs", "httpdocs", "docroot"];

#[derive(Clone, Copy)]
pub struct Finder<'a> {
    pub php: Php<'a>,
    /// The config's `database`, for a site whose own config does not say.
    pub database: &'a str,
    pub lock_timeout: Duration,
    /// Where PHP's answer is kept.
    pub cache: Option<&'a Path>,
}

impl Finder<'_> {
    /// The site in `folder`, and why that is only the last that was known of it, if it is.
    /// Recovery and audits go on with that; nothing else may.
    pub fn find_or_recall(&self, folder: &Path) -> (Site, Option<Error>) {
        self.find(folder).map(|site| (site, None)).unwrap_or_else(|error| {
            let recalled = Self { lock_timeout: Duration::ZERO, ..*self }.survey(folder, true);
            (recalled.unwrap_or_else(|_| Site::plain(folder.into(), self.database)), Some(error))
        })
    }

    #[tracing::instrument(level = "debug", name = "find_site", skip_all)]
    pub fn find(&self, folder: &Path) -> Result<Site> {
        self.survey(folder, false)
    }

    fn survey(&self, folder: &Path, from_memory: bool) -> Result<Site> {
        if let Some(sandboxed) = sandbox::read(folder).filter(sandbox::is_loaded) {
            return Ok(sandboxed);
        }
        let plain = || Ok(Site::plain(folder.into(), self.database));
        let Some(wordpress) = find_wordpress(folder)? else { return plain() };
        let real = folder.canonicalize().at("resolve", folder)?;
        let Some(config) = find_config(&real.join(&wordpress)) else { return plain() };
        let question = Question {
            config: config.canonicalize().at("resolve", &config)?,
            wordpress: real.join(&wordpress).components().collect(),
            docroot: real.join(front(&real, &wordpress)).components().collect(),
        };
        let source = std::fs::read(&config).at("read", &config)?;
        let is_conventional = config_text::is_conventional(&source);
        let known = self.cache.and_then(|cache| Known::load(cache, &question));
        let facts = match (known, self.php.locate()) {
            (Some(known), _) if from_memory || known.is_current(&self.php) => known.facts,
            (_, Ok(_)) if !from_memory => Known::learn(&self.php, &question, self.cache)?,
            (_, Err(missing)) if !is_conventional => {
                let why = format!("only PHP can tell where {} puts things", config.display());
                return Err(missing.about(why));
            }
            _ if !is_conventional => return Err(Error::internal("nothing is known of the site")),
            _ => Facts::default(),
        };
        let mut survey = Survey { real, facts, owner: Owner::of(&config), mounts: Vec::new() };
        let mut plan = FloorPlan::usual(&wordpress, String::new());
        survey.place_code(&mut plan)?;
        let database = survey.place_database(&mut plan, self.database)?;
        let [upload_path, home, site_url, plugins] =
            match self.options(&database, &survey.facts.prefix) {
                // What is wrong with the database is for the command to report, or to repair.
                Err(error) if error.code != Code::Locked => Default::default(),
                options => options?,
            };
        survey.owner = Owner::of(&database).or(survey.owner);
        survey.place_uploads(&mut plan, upload_path)?;
        let reaches_outside = survey.place_config(&mut plan, &config, &question.config);
        survey.note_paths(&mut plan, folder, &database);

        let constant = |name: &str| survey.facts.constants.get(name).filter(|it| !it.is_empty());
        let url = |name, stored: Option<String>| {
            Some(constant(name).cloned().or(stored)?.trim_end_matches('/').to_owned())
        };
        let runtime = Runtime {
            config: question.config,
            reaches_outside,
            is_conventional,
            home: url("WP_HOME", home),
            site_url: url("WP_SITEURL", site_url),
            content_url: url("WP_CONTENT_URL", None),
            plugins: slugs(plugins.unwrap_or_default().as_bytes()),
            is_database_moved: database::is_moved(&survey.facts.constants, &database),
            is_network: constant("MULTISITE").is_some(),
            loads_page_cache: constant("WP_CACHE").is_some()
                || survey.facts.files.is_empty() && config_text::mentions(&source, "wp_cache"),
        };
        let engine = constant("DB_ENGINE").or(constant("DATABASE_TYPE")).cloned();
        // Within the site, a path goes through the branch's folder, so that links on it are seen.
        let database =
            database.strip_prefix(&survey.real).map_or(database.clone(), |it| folder.join(it));
        let root = Root { folder: folder.into(), database, mounts: survey.mounts };
        let site = Site { root, plan, kind: Kind::Live(runtime) };
        if from_memory { Ok(site) } else { refuse_mysql(&site, engine).map(|()| site) }
    }

    /// The options `upload_path`, `home`, `siteurl` and `active_plugins` of the first site.
    fn options(&self, database: &Path, prefix: &str) -> Result<[Option<String>; 4]> {
        let live = Live::open(database, self.lock_timeout)?;
        let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%options' \
                      ORDER BY name != ?1 || 'options', length(name) LIMIT 1";
        let table: String = live.connection().query_row(tables, [prefix], |row| row.get(0))?;
        let table = quote(&table);
        let select =
            format!("SELECT CAST(option_value AS BLOB) FROM {table} WHERE option_name = ?");
        let read = |name| -> Result<_> {
            let value = live.connection().query_row(&select, [name], |row| row.get(0));
            let value: Option<Vec<u8>> = value.optional()?.flatten();
            Ok(value
                .map(|it| String::from_utf8_lossy(it.trim_ascii()).into_owned())
                .filter(|it| !it.is_empty()))
        };
        Ok([read("upload_path")?, read("home")?, read("siteurl")?, read("active_plugins")?])
    }
}

fn slugs(active_plugins: &[u8]) -> Vec<String> {
    let Some(list) = crate::content::php::parse(active_plugins) else { return Vec::new() };
    let files =
        list.entries().filter_map(|(_, file)| String::from_utf8(file.as_bytes()?.into()).ok());
    files.filter_map(|file| Some(file.split('/').next()?.trim_end_matches(".php").into())).collect()
}

/// WordPress's folder within `folder`.
fn find_wordpress(folder: &Path) -> Result<Option<String>> {
    if is_wordpress(folder) {
        return Ok(Some(String::new()));
    }
    let parents = std::iter::once("").chain(DOCROOTS);
    let inside = parents.flat_map(|name| durable::list(&folder.join(name)).unwrap_or_default());
    let found = inside.filter(|it| is_wordpress(it) && find_config(it).is_some());
    let found: Vec<_> =
        found.filter_map(|it| Some(it.strip_prefix(folder).ok()?.to_str()?.to_owned())).collect();
    if found.len() < 2 {
        return Ok(found.into_iter().next());
    }
    let message = format!("{} has several sites: {}", folder.display(), found.join(", "));
    Err(Error::failed(Code::SiteConfig, message).hint("name the folder of one of them"))
}

/// As `wp-load.php` looks for it: in its own folder, or one up unless that is another WordPress.
fn find_config(wordpress: &Path) -> Option<PathBuf> {
    let above = wordpress.parent().filter(|folder| !folder.join("wp-settings.php").exists());
    let mut places = [Some(wordpress), above].into_iter().flatten();
    places.find_map(|folder| Some(folder.join("wp-config.php")).filter(|file| file.is_file()))
}

fn refuse_mysql(site: &Site, engine: Option<String>) -> Result<()> {
    let has_driver = site.drop_in("db.php").is_some_and(|it| config_text::mentions(&it, "sqlite"));
    let why = match engine.filter(|engine| engine != "sqlite") {
        Some(engine) => format!("its config sets the engine to {engine}"),
        None if has_driver => return Ok(()),
        None => format!("{} is not the SQLite drop-in", site.plan.folders.in_content("db.php")),
    };
    let message = format!("{} runs on MySQL, since {why}", site.root.folder.display());
    Err(Error::failed(Code::UnsupportedDatabase, message).hint(
        "move it to the SQLite Database Integration plugin first; a SQLite file that is left over in it is not its database",
    ))
}
