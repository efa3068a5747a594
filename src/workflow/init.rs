use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::fs::{Access as AccessMode, access};
use rustix::io::Errno;

use super::Done;
use super::capture::{Recorder, database_link, save_cache};
use super::create::{export_database, refuse_taken_folder};
use super::scratch::isolate;
use crate::durable::{self, Folder, Lock};
use crate::merge::State;
use crate::operation::{self, Preparation};
use crate::project::{
    Access, Branch, BranchChange, Config, Layout, MAIN, Operation, Project, Record, beside,
};
use crate::site::{Driver, Finder, Site, real_path, sandbox};
use crate::sqlite::Live;
use crate::tree::{Links, Walk};
use crate::verify::{self, Depth};
use crate::{Code, Error, Result};

#[derive(Debug, Default)]
pub struct InitOptions {
    /// A site to copy to `main`. Without this or `live`, the `main` that is there is adopted.
    pub from: Option<PathBuf>,
    /// A site to link to as `main`.
    pub live: Option<PathBuf>,
    /// The database's path in the site, if it is not the usual one.
    pub database: Option<PathBuf>,
    /// For a site on MySQL: the SQLite plugin's folder or zip, if not the site's own copy.
    pub sqlite_plugin: Option<PathBuf>,
}

/// Makes a project in `root`. If that fails, nothing is left of it.
pub fn init(root: &Path, options: &InitOptions) -> Result<Done> {
    let layout = Layout::new(root);
    if Project::exists(&layout)? {
        let finished =
            operation::clear_way(&Project::open(layout, Access::Write)?, Operation::Init, MAIN)?;
        return finished
            .map(|run| Done { run, branch: MAIN.into(), warnings: Vec::new() })
            .ok_or_else(|| already_a_project(root));
    }
    let (config, new_config) = configure(&layout, options)?;
    let site = check_site(&layout, &config, options)?;
    let driver = find_driver(&site, &config, options)?;

    let is_new = !layout.state().exists();
    durable::create_private_dir(layout.state())?;
    let lock = Lock::exclusive(&layout.project_lock(), config.queue_timeout)?;
    if Project::exists(&layout)? {
        return Err(already_a_project(root));
    }
    let had_config = layout.config().exists() && !layout.unfinished_mark().exists();
    let main = layout.branch(MAIN);
    let link = options.live.as_ref().filter(|_| main.symlink_metadata().is_err());
    let build = || {
        durable::make_private(layout.state())?;
        start_over(&layout)?;
        new_config.iter().try_for_each(|text| {
            durable::write(&layout.config(), text.as_bytes(), durable::PRIVATE)
        })?;
        let (cache, mysql) = (layout.site_facts(), layout.mysql());
        if let Some(driver) = driver {
            durable::create_private_dir(&mysql)?;
            driver.put_in(&Folder::open(&mysql)?)?;
        }
        let finder = |cache| Finder { mysql_folder: Some(&mysql), ..config.finder(cache) };
        let site = match &options.from {
            Some(folder) if site.server().is_some() => finder(None).find(folder)?,
            Some(_) => site,
            None => {
                let target = link.map(|site| site.components().collect::<PathBuf>());
                target.iter().try_for_each(|target| durable::create_symlink(target, &main))?;
                finder(Some(&cache)).find(&main)?
            }
        };
        populate(&Project::create(layout.clone(), config, site, lock)?, options.from.is_some())
    };
    build().inspect_err(|error| {
        // Failing that, the mark keeps what is left from counting, and the next `init` clears it.
        if error.kind != crate::ErrorKind::Pending && start_over(&layout).is_ok() {
            let _ = link.filter(|_| main.is_symlink()).map(|_| durable::remove(&main));
            let _ = durable::remove(&if is_new {
                layout.state().into()
            } else {
                layout.unfinished_mark()
            });
            let _ =
                (!had_config && new_config.is_some()).then(|| durable::remove(&layout.config()));
        }
    })
}

fn already_a_project(root: &Path) -> Error {
    Error::failed(Code::AlreadyExists, format!("{} is already a forkpress project", root.display()))
        .hint("see `forkpress status`")
}

/// The config, and the text to save it as if it is not on disk yet.
fn configure(layout: &Layout, options: &InitOptions) -> Result<(Config, Option<String>)> {
    if layout.config().exists()
        && (options.database.is_none() || !layout.unfinished_mark().exists())
    {
        let config = Config::load(&layout.config())?;
        if options.database.as_ref().is_some_and(|database| *database != config.database) {
            return Err(Error::usage(
                "`--database` disagrees with the config that is already here",
            )
            .hint("leave it out, or edit `database` there"));
        }
        return Ok((config, None));
    }
    let mut text = String::from(
        "# `forkpress config check` shows every key, with the defaults filled in.\nformat = 1\n",
    );
    if let Some(database) = &options.database {
        let quoted = toml::Value::try_from(database)
            .map_err(|_| Error::usage("`--database` must be UTF-8").hint("rename the file"))?;
        text += &format!("database = {quoted}\n");
    }
    Ok((Config::parse(text.as_bytes())?, Some(text)))
}

fn check_site(layout: &Layout, config: &Config, options: &InitOptions) -> Result<Site> {
    let main = layout.branch(MAIN);
    let site = options.from.as_ref().or(options.live.as_ref()).unwrap_or(&main);
    let is_docroot = |folder: &Path| {
        folder.join("wp-load.php").exists() || folder.join(&config.database).exists()
    };
    let real = site.canonicalize().ok();
    if let Some(docroot) = layout
        .root()
        .ancestors()
        .find(|folder| is_docroot(folder) || Some(*folder) == real.as_deref())
    {
        let message = format!(
            "{} is a site's own folder, where a web server could serve the project's data",
            docroot.display()
        );
        return Err(Error::failed(Code::InsideDocroot, message)
            .hint("run `forkpress init --live SITE` or `--from SITE` in a folder outside it"));
    }
    if !site.is_dir() {
        return Err(Error::failed(
            Code::NotFound,
            format!("there is no site at {}", site.display()),
        )
        .hint("name its folder on this machine with `--live SITE` or `--from SITE`"));
    }
    // An earlier try may have left the link.
    if options.from.is_some() || main.canonicalize().ok() != real {
        refuse_taken_folder(&main)?;
    }
    let site = config.finder(None).find(site)?;
    if site.server().is_some() {
        return Ok(site);
    }
    if options.from.is_none() {
        refuse_foreign(&site.root.database)?;
    }
    match Live::open(&site.root.database, config.lock_timeout) {
        Err(error) if error.code == Code::DatabaseMissing => {
            Err(error.hint("if it is elsewhere in the site, pass `--database PATH`"))
        }
        opened => opened.map(|_| site),
    }
}

fn find_driver(site: &Site, config: &Config, options: &InitOptions) -> Result<Option<Driver>> {
    match (site.server(), &options.sqlite_plugin) {
        (Some(_), Some(source)) => Driver::read(source).map(Some),
        (Some(_), None) => {
            let download =
                || Driver::download(&config.mysql.driver_url, &config.mysql.driver_sha256);
            Driver::of_site(site)?.map_or_else(download, Ok).map(Some)
        }
        (None, Some(_)) => {
            Err(Error::usage("`--sqlite-plugin` is for a site on MySQL, and this one is not")
                .hint("leave it out"))
        }
        (None, None) => Ok(None),
    }
}

/// SQLite writes a database's log beside it, so merges need its folder too.
fn refuse_foreign(database: &Path) -> Result<()> {
    let real = real_path(database);
    let is_denied = |path: &&Path| access(*path, AccessMode::WRITE_OK) == Err(Errno::ACCESS);
    let Some(path) = real.ancestors().take(2).find(is_denied) else { return Ok(()) };
    Err(Error::failed(Code::WrongOwner, format!("this user may not write to {}", path.display()))
        .hint("run forkpress as the site's owner, or as root in a folder that belongs to root or to that owner"))
}

/// Marks the project as unfinished, and clears all that an earlier `init` may have made.
fn start_over(layout: &Layout) -> Result<()> {
    durable::write(&layout.unfinished_mark(), b"", durable::PRIVATE)?;
    let metadata =
        ["", "-wal", "-shm", "-journal"].map(|suffix| beside(&layout.metadata(), suffix));
    let stores = [
        layout.snapshots(),
        layout.git(),
        layout.caches(),
        layout.operations(),
        layout.history(),
        layout.branch_list(),
        layout.site_facts(),
        layout.mysql(),
    ];
    metadata.iter().chain(&stores).try_for_each(|path| durable::remove(path))
}

fn populate(project: &Project, copy: bool) -> Result<Done> {
    let site = &project.sites.main;
    let source = copy.then(|| site.root.folder.file_name().unwrap_or_default().to_string_lossy());
    let run = project.metadata()?.new_run(Operation::Init, source.as_deref(), MAIN)?;
    let preparation = Preparation::begin(project, &run)?;
    let copy_to = copy.then(|| preparation.new_site());
    copy_to.iter().try_for_each(|folder| durable::create_private_dir(folder))?;

    let live = project.live_database(MAIN)?;
    let database = live.snapshot(&project.pages, None)?;
    // Only pages that change are parsed later, so this is the one look at all of them.
    let image = &database.image;
    // An index may need a function or a collation that only the site has.
    let examine = || match verify::examine(image, Depth::Full) {
        Err(error) if error.code == Code::Sqlite => verify::examine(image, Depth::Quick),
        problems => problems,
    };
    let walk = Walk {
        copy_to: copy_to.as_deref(),
        ..Walk::of(&project.trees, &site.root, None, Links::Adopt)
    };
    // A mirror's pages are not the site's: SQLite has just made them from rows.
    let is_mirror = live.file().is_none();
    let (problems, scan) =
        rayon::join(|| if is_mirror { Ok(Vec::new()) } else { examine() }, || walk.run());
    let problems = problems.map_err(|error| error.about(site.database_name()))?;
    if !problems.is_empty() {
        return Err(Error::corrupt_database(verify::summary(&problems)).about(site.database_name()));
    }
    let mut scan = scan?;
    super::password::keep_in_main(project, MAIN, scan.cache.tree, None)?;
    if let Some(folder) = copy_to {
        let copy = sandbox::Copy {
            home: project.layout.branch(MAIN),
            ..sandbox::Copy::of(site, folder, MAIN, &project.config.sandbox)
        };
        export_database(project, &database, &site.own_data(), &copy.site)?;
        isolate(project, MAIN, &copy)?;
        scan.followed = BTreeSet::new();
    } else {
        scan.followed.extend(database_link(&site.root, &*live)?);
    }

    let mut recorder = Recorder::new(project, Record::of(run.clone()))?;
    let head = recorder
        .add(
            MAIN,
            &State { database, tree: scan.cache.tree, folder: None },
            Vec::new(),
            &scan.followed,
        )?
        .id;
    let main = Branch {
        name: MAIN.into(),
        head,
        parent: None,
        created_at: run.started_at,
        witness: None,
        bands: Default::default(),
        token: None,
        file: None,
        growth: None,
        without_personal_data: false,
    };
    recorder.record.run.after = Some(head);
    recorder.record.branches.push(BranchChange { before: None, after: Some(main) });
    durable::sync_filesystem(project.layout.state())?;
    let mut warnings = preparation.create(recorder.finish()?)?;
    save_cache(project, MAIN, &scan.cache);
    warnings.extend(super::past::keep_uploads(project, MAIN));
    Ok(Done { run: run.id, branch: MAIN.into(), warnings })
}
