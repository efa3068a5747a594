//! A prepared project, the command to disturb in it, and the two states that it may end in.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::fault::Fault;
use crate::operations::{BACK, OPERATIONS, Operation};
use crate::oracle::World;
use crate::support::Project;

pub struct Scene {
    pub name: String,
    pub operation: &'static Operation,
    /// The operation's command, or a recovery from it.
    pub command: &'static str,
    /// Where the operation was killed, if `command` is a recovery.
    pub crash: Option<&'static str>,
    /// Whether the sites have their databases open meanwhile.
    is_running: bool,
    mode: &'static str,
    prepared: OnceLock<Prepared>,
}

struct Prepared {
    project: Project,
    old: World,
    new: World,
}

/// Every operation and recovery in each journal mode, or those whose name has `FAULTS_ONLY` in it.
pub fn scenes() -> Vec<Scene> {
    let mut scenes = Vec::new();
    for (mode, label) in [("wal", "wal"), ("wal", "running"), ("delete", "rollback")] {
        for operation in OPERATIONS {
            let recoveries = operation.recoveries.iter().map(|&(at, command)| (Some(at), command));
            for (crash, command) in [(None, operation.command)].into_iter().chain(recoveries) {
                let way =
                    if command == BACK { "back" } else { command.rsplit('-').next().unwrap() };
                let way = crash.map(|_| format!("-{way}")).unwrap_or_default();
                let name = format!("{}{way}/{label}", operation.name);
                scenes.push(Scene {
                    name,
                    operation,
                    command,
                    crash,
                    is_running: label == "running",
                    mode,
                    prepared: OnceLock::new(),
                });
            }
        }
    }
    let only = std::env::var("FAULTS_ONLY").unwrap_or_default();
    scenes.retain(|scene| only.split(',').any(|part| scene.name.contains(part)));
    assert!(!scenes.is_empty(), "no scene matches {only}");
    scenes
}

fn copy(project: &Project, parent: &Path) -> Project {
    let copy = Project::empty_in(parent);
    assert!(
        Command::new("cp").arg("-aT").args([&project.root, &copy.root]).status().unwrap().success()
    );
    copy
}

/// A copy of a prepared project, for one run.
pub struct Stage {
    sites: RefCell<Vec<Connection>>,
    project: Project,
    /// The folder on another filesystem that `main` was moved to.
    pub elsewhere: Option<Project>,
}

impl std::ops::Deref for Stage {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Stage {
    /// Whoever opens a database next rebuilds its state from the log.
    pub fn kill_sites(&self) {
        self.sites.take();
    }

    /// Opens the databases as a running site does, which keeps forkpress from checkpointing them.
    /// Dropping the connections is that site's sudden death, so they do not checkpoint either.
    fn running_sites(&self) -> Vec<Connection> {
        let open = |branch| {
            let connection = self.connect(branch);
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
            connection.execute_batch("PRAGMA user_version").unwrap();
            connection
        };
        ["main", "work"].into_iter().filter(|branch| self.has(branch)).map(open).collect()
    }
}

fn move_main(project: &Project) -> Project {
    let device = |path: &Path| path.metadata().unwrap().dev();
    let mut places = ["/dev/shm", env!("CARGO_TARGET_TMPDIR")].map(Path::new).into_iter();
    let place = places.find(|place| device(place) != device(&project.root));
    let elsewhere = Project::empty_in(place.expect("there is no second filesystem"));
    let (link, site) = (project.path("main"), elsewhere.path("site"));
    assert!(Command::new("mv").args([&link, &site]).status().unwrap().success());
    std::os::unix::fs::symlink(site, link).unwrap();
    elsewhere
}

impl Scene {
    fn prepared(&self) -> &Prepared {
        self.prepared.get_or_init(|| {
            let project = (self.operation.prepare)(self.mode);
            let undisturbed = copy(&project, &std::env::temp_dir());
            let old = World::of(&undisturbed);
            let answer = Fault::None.run(&undisturbed, self.operation.command);
            assert_eq!(answer.code, 0, "{}: {answer:#?}", self.name);
            if let Some(at) = self.crash {
                let kill = Fault::Failpoint(at.into(), "kill");
                assert_eq!(kill.run(&project, self.operation.command).code, 137, "{}", self.name);
            }
            Prepared { project, old, new: World::of(&undisturbed) }
        })
    }

    pub fn copy_in(&self, parent: &Path) -> Stage {
        let project = copy(&self.prepared().project, parent);
        let elsewhere = (self.operation.name == "elsewhere").then(|| move_main(&project));
        let mut stage = Stage { sites: RefCell::default(), project, elsewhere };
        if self.is_running {
            stage.sites = stage.running_sites().into();
        }
        stage
    }

    pub fn copy(&self) -> Stage {
        self.copy_in(&std::env::temp_dir())
    }

    pub fn old_world(&self) -> &World {
        &self.prepared().old
    }

    pub fn new_world(&self) -> &World {
        &self.prepared().new
    }
}
