//! Runs the real commands, as child processes, on a small site made for the purpose.

mod site;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use forkpress::error::IoContext;
use forkpress::{Code, Error, Result, durable};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::report::Output;
use crate::cli::text::{BOLD, DIM, GOOD, NOTICE, Text};
use crate::cli::{Context, Report};
use site::Site;

#[derive(clap::Args)]
pub struct Args {
    /// An empty or new folder to leave the project in [default: a temporary one]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[derive(Serialize)]
struct Step {
    command: String,
    /// `None` if it was killed.
    exit: Option<i32>,
}

struct Demo<'a> {
    root: &'a Path,
    output: Output,
    steps: Vec<Step>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let temporary = self
            .folder
            .is_none()
            .then(tempfile::tempdir)
            .transpose()
            .at("create a folder in", &std::env::temp_dir())?;
        let root = temporary.as_ref().map_or_else(
            || context.directory.join(self.folder.clone().unwrap_or_default()),
            |folder| folder.path().into(),
        );
        if !durable::list(&root)?.is_empty() {
            return Err(Error::failed(
                Code::AlreadyExists,
                format!("{} is not empty", root.display()),
            )
            .hint("name a new folder, or none"));
        }
        durable::create_dirs(&root)?;
        let mut demo = Demo { root: &root, output: context.output, steps: Vec::new() };
        demo.play()?;
        let mut text = Text::default();
        match self.folder {
            Some(_) => text.line(format_args!("The project is in {}; try `forkpress status` there.", root.display())),
            None => text.line("Run `forkpress demo DIR` to keep the project, or `forkpress init --from SITE` for your own."),
        };
        Report::new(
            json!({"path": self.folder.map(|_| root.to_string_lossy()), "steps": demo.steps}),
            text,
        )
    }
}

impl Demo<'_> {
    fn play(&mut self) -> Result<()> {
        self.heading("A small site becomes a project with a branch.");
        Site::create(&self.root.join("site"))?;
        self.run("init --from site", 0)?;
        self.run("branch create promo", 0)?;
        let [main, promo] = ["main", "promo"].map(|branch| Site::at(&self.root.join(branch)));

        self.heading(
            "Both sides are edited: a post each, the same page, the same stylesheet, and a plugin.",
        );
        main.work_on_main()?;
        promo.work_on_promo()?;
        self.run("branch diff promo", 0)?;

        self.heading(
            "The merge is killed half way: its rows are committed, and only some of its files.",
        );
        let merge = "branch merge promo --into main";
        let failpoint = [
            ("FORKPRESS_TEST_FAILPOINT", "after-file-op"),
            ("FORKPRESS_TEST_FAILPOINT_ACTION", "kill"),
        ];
        self.spawn(merge, &failpoint, None)?;
        self.run(merge, 4)?;

        self.heading(
            "A visitor comments meanwhile. Going back takes out the merge, and keeps the comment.",
        );
        main.receive_comment()?;
        self.run("recover-crash --restore-target-db --restore-files", 0)?;
        self.describe(&main)?;

        self.heading("The merge is run again.");
        self.run(merge, 0)?;
        self.describe(&main)?;
        self.run("branch history", 0)?;

        self.heading(
            "A page of main's database is wiped. The check finds it, and repair restores its rows.",
        );
        main.lose_a_page()?;
        self.run("integrity check", 5)?;
        self.run("integrity repair", 0)?;
        self.describe(&main)?;

        self.heading(
            "An agent announces work and falls silent. Three hours later, the reaper clears it.",
        );
        let agent = self.ask("agent register --name doomed-agent")?["id"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        self.run(
            &format!(
                "intent publish --agent {agent} --task banner --summary Restyle --scope post:2"
            ),
            0,
        )?;
        let later = (forkpress::clock::now() + jiff::SignedDuration::from_hours(3)).to_string();
        self.spawn("work reap", &[("FORKPRESS_TEST_NOW", &later)], Some(0))?;
        self.show(Text::default().line(""));
        Ok(())
    }

    fn show(&self, text: &Text) {
        // The steps go on even if nobody reads them.
        let _ = self.output.show(text);
    }

    fn heading(&self, heading: &str) {
        self.show(Text::default().line("").styled(BOLD, heading));
    }

    fn describe(&self, site: &Site) -> Result<()> {
        let mut text = Text::default();
        for fact in site.facts()? {
            text.labelled(DIM, "main has ", fact);
        }
        self.show(&text);
        Ok(())
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe().at("find", Path::new("forkpress"))?);
        command.args(arguments.split(' ')).current_dir(self.root).stdin(Stdio::null());
        Ok(command)
    }

    fn run(&mut self, arguments: &str, exit: i32) -> Result<()> {
        self.spawn(arguments, &[], Some(exit))
    }

    fn spawn(
        &mut self,
        arguments: &str,
        variables: &[(&str, &str)],
        expected: Option<i32>,
    ) -> Result<()> {
        self.show(Text::default().labelled(GOOD, "$ forkpress ", arguments));
        let mut command = self.command(arguments)?;
        if self.output != Output::Text {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        let exit = command
            .envs(variables.iter().copied())
            .status()
            .at("run forkpress in", self.root)?
            .code();
        if exit != expected {
            return Err(Error::internal(format!(
                "`forkpress {arguments}` ended with {exit:?}, not {expected:?}"
            )));
        }
        if exit.is_none() {
            self.show(Text::default().styled(NOTICE, "(killed with SIGKILL)"));
        }
        self.steps.push(Step { command: format!("forkpress {arguments}"), exit });
        Ok(())
    }

    /// The `data` of a command's JSON answer.
    fn ask(&self, arguments: &str) -> Result<Value> {
        self.show(Text::default().labelled(GOOD, "$ forkpress ", arguments));
        let output =
            self.command(arguments)?.arg("--json").output().at("run forkpress in", self.root)?;
        Ok(serde_json::from_slice::<Value>(&output.stdout).map_err(Error::internal)?["data"].take())
    }
}
