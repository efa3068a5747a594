//! Runs a command with one fault.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::push;
use crate::support::{Answer, Project};

#[derive(Clone, Debug)]
pub enum Fault {
    None,
    /// None either, but each failpoint that is passed is logged.
    Verbose,
    /// `NAME@N`, and the action.
    Failpoint(String, &'static str),
    /// strace's own arguments.
    Strace(Vec<String>),
}

/// Where strace writes what it saw in `project`. It is not on the disk under test.
pub fn trace_path(project: &Project) -> PathBuf {
    std::env::temp_dir().join(project.root.file_name().unwrap()).with_extension("strace")
}

impl Fault {
    pub fn run(&self, project: &Project, arguments: &str) -> Answer {
        match arguments.strip_prefix("git push ") {
            Some(refspecs) => push::through(self.command(project, push::SERVE), project, refspecs),
            None => Answer::of(&mut self.command(project, arguments)),
        }
    }

    fn command(&self, project: &Project, arguments: &str) -> Command {
        let mut command = project.command(arguments);
        match self {
            Self::None => {}
            Self::Verbose => drop(command.arg("-vvv")),
            Self::Failpoint(name, action) => {
                command.env("FORKPRESS_TEST_FAILPOINT", name);
                command.env("FORKPRESS_TEST_FAILPOINT_ACTION", action);
            }
            Self::Strace(options) => command = traced(&command, options, &trace_path(project)),
        }
        // strace counts calls by thread, so they must fall to the same threads each time.
        command.current_dir(&project.root).env("RAYON_NUM_THREADS", "1");
        command
    }
}

fn traced(inner: &Command, options: &[String], output: &Path) -> Command {
    let mut strace = Command::new("strace");
    strace.args(["-qq", "-y", "-s0", "-o"]).arg(output).args(options);
    strace.arg(inner.get_program()).args(inner.get_args());
    strace
}
