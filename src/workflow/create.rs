use std::collections::BTreeSet;
use std::path::Path;

use super::capture::{Capture, Recorder, Unrecorded, save_cache};
use super::past::{Past, keep_uploads};
use super::reading::Reading;
use super::scratch::{isolate, put_database};
use super::{BranchInfo, Done, Engine, branch_info, sifted};
use crate::durable;
use crate::merge::{self, State};
use crate::mysql::{self, OwnDatabase, Server};
use crate::operation::{self, Preparation};
use crate::project::{
    Branch, BranchChange, MAIN, Operation, Project, Record, Run, band_limits, check_branch_name,
};
use crate::site::{Site, sandbox};
use crate::sqlite::{Database, Live, Scratch, witness};
use crate::tree::{FileChange, StatCache};
use crate::wordpress::Core;
use crate::{Code, Error, Result, verify};

#[derive(Debug, serde::Serialize)]
pub struct Created {
    pub run: i64,
    #[serde(flatten)]
    pub branch: BranchInfo,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct CreateOptions {
    pub force: bool,
    pub engine: Engine,
    pub without_personal_data: bool,
}

/// Copies `from` to a new branch with ID bands of its own.
pub fn create(
    project: &Project,
    name: &str,
    from: &str,
    options: CreateOptions,
) -> Result<Created> {
    created(project, copy(project, name, from, None, options)?)
}

/// Makes a branch of the state that a run left its target in, or of the branch that it deleted.
pub fn create_at(
    project: &Project,
    name: &str,
    run: i64,
    options: CreateOptions,
) -> Result<Created> {
    let past = Past::at(project, run)?;
    created(project, copy(project, name, &past.parent, Some(&past), options)?)
}

fn created(project: &Project, Done { run, branch, warnings }: Done) -> Result<Created> {
    Ok(Created { run, branch: branch_info(project, project.branch(&branch)?)?, warnings })
}

fn copy(
    project: &Project,
    name: &str,
    from: &str,
    past: Option<&Past>,
    options: CreateOptions,
) -> Result<Done> {
    let CreateOptions { force, engine, without_personal_data } = options;
    check_branch_name(name)?;
    if let Some(run) = operation::clear_way(project, Operation::Create, name)?
        && project.branch(name)?.parent.is_some_and(|parent| parent.eq_ignore_ascii_case(from))
        && (project.branch(name)?.without_personal_data || !without_personal_data)
        && project.server(name).is_some() == (engine == Engine::Mysql)
    {
        return Ok(Done { run, branch: name.into(), warnings: Vec::new() });
    }
    let (metadata, from) = (project.metadata()?, project.branch(from)?.name);
    if let Some(existing) = metadata.branch(name)? {
        return Err(Error::failed(
            Code::AlreadyExists,
            format!("there is already a branch called {}", existing.name),
        )
        .hint(format!(
            "pick another name, or start it over with `forkpress branch reset {} --from {from}`",
            existing.name
        )));
    }
    refuse_taken_folder(&project.layout.branch(name))?;
    if force && past.is_none() {
        super::restored::accept_one(project, &from)?;
    }
    let at = past.map(|past| past.run);
    let run = Run {
        at,
        without_personal_data,
        ..metadata.new_run(Operation::Create, Some(&from), name)?
    };
    let Birth { preparation, record, cache, mut warnings } =
        prepare(project, run, &from, past, &Unrecorded::default(), options, &|_| Ok(Vec::new()))
            // Failing that, the next command drops it.
            .inspect_err(|_| drop(operation::drop_unused_databases(project, false)))?;
    let run = record.run.id;
    warnings.extend(preparation.create(record)?);
    save_cache(project, name, &cache);
    warnings.extend(keep_uploads(project, name));
    Ok(Done { run, branch: name.into(), warnings })
}

/// A new branch that is whole, and neither recorded nor visible.
pub(super) struct Birth<'a> {
    pub preparation: Preparation<'a>,
    pub record: Record,
    pub cache: StatCache,
    pub warnings: Vec<String>,
}

/// `edits` says how the new branch's files are to differ from those of its parent.
pub(super) fn prepare<'a>(
    project: &'a Project,
    mut run: Run,
    from: &str,
    past: Option<&Past>,
    earlier: &Unrecorded,
    CreateOptions { force, engine, .. }: CreateOptions,
    edits: &dyn Fn(&Capture) -> Result<Vec<FileChange>>,
) -> Result<Birth<'a>> {
    project.refuse_dirty(from)?;
    // What is a copy of a branch without personal data has none to take out, and is such a branch too.
    let is_sifted = match past {
        Some(past) => past.without_personal_data,
        None => project.branch(from)?.without_personal_data,
    };
    let must_sift = run.without_personal_data && !is_sifted;
    run.without_personal_data |= is_sifted;
    let name = &run.target.clone();
    let mut preparation = Preparation::begin(project, &run)?;
    let site = preparation.new_site();
    durable::create_private_dir(&site)?;
    let parent = earlier.apply_to(Capture::copying(project, from, Some(&site))?);
    let (database, (files, mut warnings)) = match past {
        Some(past) => (&past.state.database, past.files(project, parent.state.tree, force)?),
        None => {
            parent.refuse_restored(project, force)?;
            (&parent.state.database, (edits(&parent)?, Vec::new()))
        }
    };
    super::password::keep_in_main(project, from, parent.state.tree, None)?;
    let database = &if must_sift { sifted::sift(project, database)? } else { database.clone() };
    preparation.edit_new_site(name, &files)?;
    let mut bands = project.bands(name, &earlier.0)?;
    parent.inform(&mut bands, name)?;
    let step = merge::fresh_bands(&Core, database, &mut bands, |_, _| true)?;
    let scratch = Scratch::of(&merge::rehearse_exactly(database, &step)?)?;
    preparation.witness.bands = band_limits(&bands.own);
    witness::write(&scratch.connection, Some(&preparation.witness))?;
    let tree = project.trees.edit(parent.state.tree, &files)?;
    let mut state = State { database: scratch.finish()?, tree, folder: None };
    let original = project.site(from);
    let mut copy = sandbox::Copy {
        home: project.layout.branch(name),
        ..sandbox::Copy::of(&original, site.clone(), name, &project.config.sandbox)
    };
    if must_sift || engine == Engine::Sqlite {
        export_database(project, &state.database, &original.own_data(), &copy.site)?;
    }
    if must_sift {
        state.database = sifted::wipe(project, &copy.site.root.database)?;
    }
    if engine == Engine::Mysql {
        durable::remove(&copy.site.root.database)?;
        state.database = put_on_server(project, &state.database, &mut copy)?;
    }
    isolate(project, from, &copy)?;
    if run.without_personal_data && !parent.branch.without_personal_data {
        sifted::sift_files(project, &copy)?;
    }

    let mut recorder = Recorder::new(project, Record::of(run.clone()))?.after(earlier);
    // Links out of main are the operator's. A link out of any other branch is not to be trusted.
    let followed = if from == MAIN { &parent.scan.followed } else { &parent.head.followed };
    let mut advanced = past.is_none().then(|| recorder.advance(&parent, followed)).transpose()?;
    // The earlier runs of a push have not yet recorded the parent's token.
    if let Some(read) = advanced.take_if(|_| earlier.0.is_empty()) {
        let reading = Reading::mark(project, &parent, &Default::default())
            .unwrap_or_else(|error| Reading::failed(&parent, &error));
        advanced = Some(reading.apply_to(read));
        warnings.extend(reading.warning);
    }
    let merged = advanced.as_ref().map(|parent| parent.head);
    let origin = Vec::from_iter(merged.or(past.map(|past| past.snapshot)));
    let head = recorder.add(name, &state, origin, &BTreeSet::new())?.id;
    let branch = Branch {
        name: name.into(),
        head,
        parent: Some(from.into()),
        created_at: run.started_at,
        witness: Some(run.id),
        bands: bands.own,
        token: Some(preparation.witness.token),
        file: None,
        growth: None,
        without_personal_data: run.without_personal_data,
    };
    let record = &mut recorder.record;
    record.run = Run { merged, after: Some(head), ..run };
    let before = Some(parent.branch.clone());
    record.branches.extend(advanced.map(|it| BranchChange { before, after: Some(it) }));
    record.branches.push(BranchChange { before: None, after: Some(branch) });
    record.run.changes.files = files.len();
    record.band_tops = bands.tops;
    durable::sync_filesystem(&site)?;
    Ok(Birth { preparation, record: recorder.finish()?, cache: parent.scan.cache, warnings })
}

/// Gives a new copy a MySQL database of its own, and returns `database` as it is read back from there.
fn put_on_server(
    project: &Project,
    database: &Database,
    copy: &mut sandbox::Copy<'_>,
) -> Result<Database> {
    let (main, patience) = (&project.sites.main, project.config.lock_timeout);
    let collation = main.plan.collation.as_deref().ok_or_else(|| {
        Error::usage("`--engine mysql` is for a site on MySQL, and this one is not")
            .hint("leave it out")
    })?;
    let models = Vec::from_iter([copy.original, main].into_iter().filter_map(Site::server));
    let charset = models.first().map(|it| it.charset(patience)).transpose()?;
    let texts = [charset.as_deref().unwrap_or("utf8mb4"), collation];
    let (folder, settings) = (project.layout.mysql(), &project.config.mysql);
    let own = OwnDatabase::create(&folder, copy.name, settings.branches.as_ref(), texts, patience)?;
    let server = copy.site.server.insert(Server::of_own(Ok(own), &folder, settings));
    let stored = mysql::fill(server, database, &models, &project.pages, patience)?;
    verify::same(database, &stored).map(|()| stored).map_err(|error| {
        let message = format!("{server} cannot hold the copy exactly: {}", error.message);
        Error::failed(Code::ServerRefused, message)
            .hint("use a server like the live site's, or correct that value in the branch to copy")
    })
}

pub(super) fn refuse_taken_folder(folder: &Path) -> Result<()> {
    if folder.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(Error::failed(Code::AlreadyExists, format!("{} already exists", folder.display()))
        .hint("move it away first"))
}

/// Writes `database` into a new site, and reads it back. It is not synced.
pub(super) fn export_database(
    project: &Project,
    database: &Database,
    original: &Path,
    copy: &Site,
) -> Result<()> {
    let path = put_database(database, original, copy)?;
    let written = Live::open(&path, project.config.lock_timeout)?
        .snapshot(&project.pages, Some(&database.image))?;
    if written.image.is_identical_to(&database.image) {
        Ok(())
    } else {
        Err(verify::mismatch("the copy of the database differs from it"))
    }
}
