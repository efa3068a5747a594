use forkpress::project::MAIN;
use forkpress::workflow::Engine;
use forkpress::{Result, workflow};

use crate::cli::text::{DIM, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// 1 to 63 of A-Z, a-z, 0-9, _ and -
    name: String,
    /// The branch to copy
    #[arg(long, default_value = MAIN, value_name = "BRANCH")]
    from: String,
    /// Bring back the state that this run left its target in, or the branch that it deleted
    #[arg(long, value_name = "RUN", conflicts_with = "from")]
    at: Option<i64>,
    /// What its database runs on; `mysql` needs a site on MySQL, and `[mysql.branches]` in the config
    #[arg(long, value_parser = ["sqlite", "mysql"], default_value = "sqlite")]
    engine: String,
    /// Leave out orders and other live-only data, people's contact details, and keys
    #[arg(long)]
    without_personal_data: bool,
    /// Go on even if its database is a backup or another's, or if files of a past state are lost
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let project = context.project_to_change(false)?;
        let options = workflow::CreateOptions {
            force: self.force,
            engine: if self.engine == "mysql" { Engine::Mysql } else { Engine::Sqlite },
            without_personal_data: self.without_personal_data,
        };
        let (created, origin) = match self.at {
            Some(run) => {
                (workflow::create_at(&project, &self.name, run, options)?, format!("run {run}"))
            }
            None => (workflow::create(&project, &self.name, &self.from, options)?, self.from),
        };
        let (name, path) = (&self.name, &created.branch.path);
        let mut text = Text::of(format_args!("Created {name} from {origin} at {path}"));
        if created.branch.without_personal_data {
            text.line(format_args!(
                "It has no personal data or passwords. To log in: wp --path={path} user update LOGIN --user_pass=NEW"
            ));
        }
        text.styled(DIM, "Edit it with any tool; `forkpress serve` shows it in a browser.");
        Report::new(created, text)
    }
}
