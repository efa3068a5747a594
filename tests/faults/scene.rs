//! A prepared project, the command to disturb in it, and the two states that it may end in.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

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
    mode: &'static str,
    prepared: OnceLock<Prepared>,
}

struct Prepared {
    project: Project,
    old: World,
    new: World,
}

/// Every operation and recovery in both journal modes, or those whose name has `FAULTS_ONLY` in it.
pub fn scenes() -> Vec<Scene> {
    let mut scenes = Vec::new();
    for (mode, label) in [("wal", "wal"), ("delete", "rollback")] {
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

    pub fn copy_in(&self, parent: &Path) -> Project {
        copy(&self.prepared().project, parent)
    }

    pub fn copy(&self) -> Project {
        self.copy_in(&std::env::temp_dir())
    }

    pub fn old_world(&self) -> &World {
        &self.prepared().old
    }

    pub fn new_world(&self) -> &World {
        &self.prepared().new
    }
}
