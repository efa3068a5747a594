//! Finds a site from its folder, its config and its `upload_path` option.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::OptionalExtension;

use super::facts::{Facts, Known, Question};
use super::places::{Survey, front, written_folder};
use super::{
    FloorPlan, Kind, Owner, Php, Runtime, SANDBOX_FOLDER, Site, config_text, database,
    is_wordpress, sandbox,
};
use crate::error::IoContext;
use crate::mysql::{self, Server};
use crate::sqlite::Live;
use crate::sqlite::sql::quote;
use crate::tree::Root;
use crate::{Code, Error, Result, durable};

/// WordPress is looked for in every folder at the top, and one level further down in these.
const DOCROOTS: [&str; 8] =
    ["web", "www", "public", "public_html", "html", "htdocs", "httpdocs", "docroot"];

/// Of the first site.
const OPTIONS: [&str; 4] = ["upload_path", "home", "siteurl", "active_plugins"];
type Options = [Option<String>; 4];

#[derive(Clone, Copy)]
pub struct Finder<'a> {
    pub php: Php<'a>,
    /// The config's `database`, for a site whose own config does not say.
    pub database: &'a str,
    pub lock_timeout: Duration,
    /// Where PHP's answer is kept.
    pub cache: Option<&'a Path>,
    pub mysql: &'a mysql::Settings,
    /// The folder that a project has if its site is on MySQL. `None` before there is a project.
    pub mysql_folder: Option<&'a Path>,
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
        let why_mysql = why_mysql(&survey, &plan);
        let is_mysql = self.mysql_folder.map_or(why_mysql.is_some(), Path::exists);
        if is_mysql != why_mysql.is_some() && !from_memory {
            return Err(changed_engine(folder, why_mysql));
        }
        let server = is_mysql.then(|| Server {
            credentials: question.credentials(&self.php),
            prefix: survey.facts.prefix.clone(),
            settings: self.mysql.clone(),
            folder: self.mysql_folder.map(Into::into).unwrap_or_default(),
            own: None,
        });
        let (database, [upload_path, home, site_url, plugins]) = if let Some(server) = &server {
            plan.database = database::usual_in(&plan.folders.content);
            let (options, collation) = self.server_options(server, from_memory)?;
            plan.collation = Some(collation);
            // A SQLite file that is left over in the site is not its database.
            (survey.real.join(SANDBOX_FOLDER).join("on-mysql"), options)
        } else {
            let database = survey.place_database(&mut plan, self.database)?;
            match self.options(&database, &survey.facts.prefix) {
                // What is wrong with the database is for the command to report, or to repair.
                Err(error) if error.code != Code::Locked => (database, Default::default()),
                options => (database, options?),
            }
        };
        let own_data = |survey: &Survey, plan: &FloorPlan| match is_mysql {
            true => written_folder(
                [&plan.folders.uploads, &plan.folders.content].map(|it| survey.path_of(it)),
            ),
            false => database.clone(),
        };
        survey.owner = Owner::of(&own_data(&survey, &plan)).or(survey.owner);
        survey.place_uploads(&mut plan, upload_path)?;
        let reaches_outside = survey.place_config(&mut plan, &config, &question.config);
        let own_data = own_data(&survey, &plan);
        survey.note_paths(&mut plan, folder, &own_data);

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
        // Within the site, a path goes through the branch's folder, so that links on it are seen.
        let database =
            database.strip_prefix(&survey.real).map_or(database.clone(), |it| folder.join(it));
        let root = Root { folder: folder.into(), database, mounts: survey.mounts };
        Ok(Site { root, plan, kind: Kind::Live(runtime), server })
    }

    /// With the collation. The last answer stands in for a server that cannot be asked, so that
    /// work on branches goes on; whatever reads main then fails by itself.
    fn server_options(&self, server: &Server, from_memory: bool) -> Result<(Options, String)> {
        let file = self.mysql_folder.map(|it| it.join("options.json"));
        let read = |file| serde_json::from_slice(&std::fs::read(file).ok()?).ok();
        let known: Option<(Options, String)> = file.as_ref().and_then(read);
        if let Some(known) = known.clone().filter(|_| from_memory) {
            return Ok(known);
        }
        let found = match server.options(OPTIONS, self.lock_timeout) {
            Ok((values, collation)) => (values.map(as_text), collation),
            Err(error) => return known.ok_or(error),
        };
        if let Some(file) = file.filter(|_| known.as_ref() != Some(&found)) {
            let text = serde_json::to_vec(&found).map_err(Error::internal)?;
            durable::write(&file, &text, durable::PRIVATE)
                .unwrap_or_else(|error| tracing::info!("{error}"));
        }
        Ok(found)
    }

    fn options(&self, database: &Path, prefix: &str) -> Result<Options> {
        let live = Live::open(database, self.lock_timeout)?;
        let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%options' \
                      ORDER BY name != ?1 || 'options', length(name) LIMIT 1";
        let table: String = live.connection().query_row(tables, [prefix], |row| row.get(0))?;
        let table = quote(&table);
        let select =
            format!("SELECT CAST(option_value AS BLOB) FROM {table} WHERE option_name = ?");
        let read = |name| -> Result<_> {
            let value = live.connection().query_row(&select, [name], |row| row.get(0));
            Ok(as_text(value.optional()?.flatten()))
        };
        let [a, b, c, d] = OPTIONS.map(read);
        Ok([a?, b?, c?, d?])
    }
}

fn as_text(value: Option<Vec<u8>>) -> Option<String> {
    value
        .map(|it| String::from_utf8_lossy(it.trim_ascii()).into_owned())
        .filter(|it| !it.is_empty())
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

/// `None` if the site runs on SQLite.
fn why_mysql(survey: &Survey, plan: &FloorPlan) -> Option<String> {
    let drop_in = plan.folders.in_content("db.php").to_string();
    let source = std::fs::read(survey.path_of(&drop_in)).unwrap_or_default();
    let named =
        ["DB_ENGINE", "DATABASE_TYPE"].iter().filter_map(|it| survey.facts.constants.get(*it));
    match named.into_iter().find(|it| !it.is_empty()).filter(|engine| *engine != "sqlite") {
        Some(engine) => Some(format!("its config sets the engine to {engine}")),
        None if config_text::mentions(&source, "sqlite") => None,
        None => Some(format!("{drop_in} is not the SQLite drop-in")),
    }
}

/// The other database has another history, so to a merge all that it lacks would look deleted.
fn changed_engine(folder: &Path, why_mysql: Option<String>) -> Error {
    let change = match why_mysql {
        Some(why) => format!("runs on MySQL, since {why}, but the project was made for SQLite"),
        None => "runs on SQLite, but the project was made for MySQL".into(),
    };
    Error::failed(Code::UnsupportedDatabase, format!("{} {change}", folder.display())).hint(
        "if the site has moved for good, make a new project with `forkpress init --live SITE`",
    )
}
