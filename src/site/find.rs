//! Works out a site's floor plan from its folder, its config and its `upload_path` option.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rusqlite::OptionalExtension;

use super::facts::{self, Facts, Known, Question};
use super::{
    FloorPlan, Kind, Owner, Php, Runtime, Site, USUAL_DATABASE, config_text, database,
    is_wordpress, join, parent, real_path, sandbox,
};
use crate::error::IoContext;
use crate::sqlite::Live;
use crate::sqlite::sql::quote;
use crate::tree::{Root, path};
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
        survey.note_paths(&mut plan, folder);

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

/// The outermost folder on the way to `folder` that has an `index.php`, or else `folder`.
fn front<'a>(root: &Path, folder: &'a str) -> &'a str {
    let ends = std::iter::once(0).chain(folder.match_indices('/').map(|(at, _)| at));
    let mut outer = ends.map(|end| &folder[..end]);
    outer.find(|outer| root.join(outer).join("index.php").is_file()).unwrap_or(folder)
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

/// Without `.`, `..` and doubled slashes.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !tidy.pop() {
            tidy.push(part);
        }
    }
    tidy
}

/// The place of an absolute path in the site whose real folder is `root`, however it is spelled.
pub(super) fn inside(
    root: &Path,
    mounts: &[(bstr::BString, PathBuf)],
    path: &Path,
) -> Option<String> {
    let within = |path: &Path| {
        let mounted = mounts.iter().map(|(place, real)| (place.to_string(), real.as_path()));
        let (place, rest) = (mounted.rev().chain([(String::new(), root)]))
            .find_map(|(place, real)| Some((place, path.strip_prefix(real).ok()?.to_str()?)))?;
        Some(join(&place, rest).trim_end_matches('/').to_owned())
    };
    let path = tidied(path);
    within(&path).or_else(|| within(&real_path(&path)))
}

struct Survey {
    /// The site's folder, without links.
    real: PathBuf,
    facts: Facts,
    /// Who can say where the folder that is being placed is.
    owner: Option<Owner>,
    mounts: Vec<(bstr::BString, PathBuf)>,
}

impl Survey {
    fn inside(&self, path: &Path) -> Option<String> {
        inside(&self.real, &self.mounts, path)
    }

    fn path_of(&self, place: &str) -> PathBuf {
        let (folder, mounts) = (self.real.clone(), self.mounts.clone());
        Root { folder, database: PathBuf::new(), mounts }.path_of(place.as_bytes())
    }

    /// The place of the folder that `what` names. One that is outside the site is mounted at `usual`.
    fn place(&mut self, what: &str, folder: &Path, usual: &str) -> Result<String> {
        if let Some(place) = self.inside(folder) {
            return Ok(place);
        }
        self.mount(what, folder, usual).map(|()| usual.into())
    }

    fn mount(&mut self, what: &str, folder: &Path, place: &str) -> Result<()> {
        let refusal = |why: &str| {
            let message = format!("{what} is {}, which {why}", folder.display());
            Error::failed(Code::SiteConfig, message)
        };
        let Some(real) = folder.canonicalize().ok().filter(|real| real.is_dir()) else {
            return Err(refusal("is not there").hint(format!("mount it, or correct {what}")));
        };
        if self.real.starts_with(&real) {
            return Err(refusal("has the site inside it").hint("take that folder as the site"));
        }
        // A site's owner must not be able to point root at a folder of someone else's.
        if self.owner.is_some_and(|owner| !owner.may_write(&real)) {
            return Err(refusal("does not belong to the site's owner")
                .hint("give it to that user, or run forkpress as a user who may write to both"));
        }
        self.mounts.push((place.into(), real));
        Ok(())
    }

    fn place_code(&mut self, plan: &mut FloorPlan) -> Result<()> {
        let mut placed = |name: &str, usual: String| match self.facts.constants.get(name).cloned() {
            Some(folder) => self.place(name, folder.as_ref(), &usual),
            None => Ok(usual),
        };
        let folders = &mut plan.folders;
        folders.content = placed("WP_CONTENT_DIR", folders.content.clone())?;
        folders.plugins = placed("WP_PLUGIN_DIR", join(&folders.content, "plugins"))?;
        folders.must_use = placed("WPMU_PLUGIN_DIR", join(&folders.content, "mu-plugins"))?;
        let mut common = folders.wordpress.as_str();
        while !common.is_empty() && !path::is_within(folders.content.as_bytes(), common.as_bytes())
        {
            common = parent(common);
        }
        folders.docroot = front(&self.real, common).into();
        Ok(())
    }

    /// Returns the file that the site opens. A copy has it in the same place, if that is inside.
    fn place_database(&self, plan: &mut FloorPlan, configured: &str) -> Result<PathBuf> {
        let folders = &plan.folders;
        let fallback = (configured != USUAL_DATABASE)
            .then(|| self.real.join(database::after_move(&self.real, configured)));
        let [content, plugins] = [&folders.content, &folders.plugins].map(|it| self.path_of(it));
        let file = database::declared(&self.facts.constants, &content, &plugins, fallback)?;
        let file = tidied(&self.real.join(&folders.wordpress).join(file));
        let usual = || join(&folders.content, &join("database", database::USUAL_NAME));
        plan.database = self.inside(&file).unwrap_or_else(usual);
        Ok(file)
    }

    fn place_uploads(&mut self, plan: &mut FloorPlan, option: Option<String>) -> Result<()> {
        let folders = &mut plan.folders;
        let usual = join(&folders.content, "uploads");
        let option = option.filter(|option| option != super::USUAL_UPLOADS);
        let constant =
            self.facts.constants.get("UPLOADS").map(|it| it.trim_start_matches('/').into());
        let named = constant.map(|it| ("UPLOADS", it)).or(option.map(|it| ("`upload_path`", it)));
        folders.uploads = match named {
            Some((what, folder)) => self.place(
                what,
                &self.real.join(&folders.wordpress).join::<String>(folder),
                &usual,
            )?,
            None => usual,
        };
        // Deployments share the uploads between releases through a link.
        let link = self.path_of(&folders.uploads);
        let behind = link.is_symlink().then(|| link.canonicalize().ok()).flatten();
        match behind.filter(|real| self.inside(real).is_none()) {
            Some(real) => self.mount("the uploads folder", &real, &folders.uploads),
            None => Ok(()),
        }
    }

    /// Returns whether any of the config is outside the site.
    fn place_config(&self, plan: &mut FloorPlan, config: &Path, real_config: &Path) -> bool {
        plan.config = self.inside(config).unwrap_or_else(|| plan.config.clone());
        let parts = self.facts.files.iter().chain(&self.facts.data).map(PathBuf::as_path);
        let places: Vec<_> = parts.chain([real_config]).map(|part| self.inside(part)).collect();
        let folders = &plan.folders;
        // Libraries and plugins that the config loads are code, and merge like any other.
        let is_code = |place: &String| {
            let place = place.as_bytes();
            path::prefixes(place).any(|prefix| path::split(prefix).1 == b"vendor")
                || folders.extension(place).is_some()
                || path::is_within(place, folders.must_use.as_bytes())
                || path::is_within(place, &folders.in_wordpress("wp-includes"))
        };
        let own = places.iter().flatten().filter(|it| !is_code(it) && **it != plan.config);
        plan.config_parts = own.cloned().collect();
        places.contains(&None) || places.last() != Some(&Some(plan.config.clone()))
    }

    fn note_paths(&self, plan: &mut FloorPlan, given: &Path) {
        let is_placed = |name: &str| {
            name == "ABSPATH"
                || facts::FOLDERS.contains(&name)
                || database::CONSTANTS.contains(&name)
        };
        for (name, value) in self.facts.constants.iter().filter(|(name, _)| !is_placed(name)) {
            if let Some(place) =
                value.starts_with('/').then(|| self.inside(value.as_ref())).flatten()
            {
                let slash = if value.ends_with('/') && !place.is_empty() { "/" } else { "" };
                plan.constants.insert(name.clone(), place + slash);
            }
        }
        let mounts = self.mounts.iter().map(|(place, real)| (real.as_path(), place.to_string()));
        let roots = [given, &self.real].map(|root| (root, String::new()));
        let all = roots.into_iter().chain(mounts);
        plan.originals =
            all.filter_map(|(real, place)| Some((real.to_str()?.into(), place))).collect();
    }
}
