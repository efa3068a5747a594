use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use forkpress::error::IoContext;
use forkpress::ledger::{KeepAlive, Ledger};
use forkpress::{Code, Error, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::profile::Profile;
use super::{AGENT_VARIABLE, OptionalActor, home};
use crate::cli::report::Output;
use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Register a new agent of this name [default, without an agent: the command's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    actor: OptionalActor,
    #[command(flatten)]
    profile: Profile,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let home = home(context)?;
        let program = Path::new(&self.command[0]);
        let agent_id = match (self.name, self.actor.agent) {
            (None, Some(id)) => id,
            (name, _) => {
                let name = name.unwrap_or_else(|| {
                    program.file_name().unwrap_or_default().display().to_string()
                });
                Ledger::open(&home)?.register(&self.profile.named(name))?.agent.id
            }
        };
        let (keep_alive, first_beat) = KeepAlive::start(&home, &agent_id)?;
        for notice in &first_beat.warnings {
            tracing::warn!("{notice}; `forkpress work restore` gives it back");
        }
        let mut command = Command::new(program);
        command
            .args(&self.command[1..])
            .current_dir(&context.directory)
            .env(AGENT_VARIABLE, &agent_id);
        if context.output == Output::Json {
            command.stdout(io::stderr());
        }
        let status = supervise(&mut command).at("run", program)?;
        drop(keep_alive);

        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        let error = (code != 0 && context.output == Output::Json).then(|| {
            Error::failed(Code::CommandFailed, format!("{} exited with {code}", program.display()))
                .hint("its output is on stderr")
        });
        let report =
            Report::new(json!({"agent_id": agent_id, "exit_code": code}), Text::default())?;
        context.output.print(Ok(report.with_error(error)));
        std::process::exit(code)
    }
}

/// Outlives the command and passes signals on, so that it never runs unvouched for.
fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for number in signals.wait().filter(|number| *number != SIGCHLD) {
            // A terminal has sent these to the command already.
            let typed = matches!(number, SIGINT | SIGQUIT) && io::stdin().is_terminal();
            if let Some(signal) = Signal::from_named_raw(number).filter(|_| !typed) {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
