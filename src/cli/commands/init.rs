use std::path::PathBuf;

use forkpress::Result;
use forkpress::project::{Layout, MAIN};
use forkpress::workflow::{self, InitOptions};
use serde_json::json;

use crate::cli::context::become_owner_if_root;
use crate::cli::text::{DIM, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The site to copy to `main`
    #[arg(long, value_name = "SITE")]
    from: Option<PathBuf>,
    /// The live site that `main` is to be, so that merges change it
    #[arg(long, value_name = "SITE", conflicts_with = "from")]
    live: Option<PathBuf>,
    /// The database's path inside the site, if the site's own config does not say
    #[arg(long, value_name = "PATH")]
    database: Option<PathBuf>,
    /// For a site on MySQL: the SQLite Database Integration plugin, on which its branches run
    #[arg(long, value_name = "DIR_OR_ZIP")]
    sqlite_plugin: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        crate::cli::signals::stop_at_safe_point()?;
        let root = &context.directory;
        let layout = Layout::new(root);
        become_owner_if_root(if layout.state().exists() { layout.state() } else { root })?;
        let [from, live, sqlite_plugin] =
            [self.from, self.live, self.sqlite_plugin].map(|path| path.map(|it| root.join(it)));
        let options = InitOptions { from, live, database: self.database, sqlite_plugin };
        let done = workflow::init(root, &options)?;
        let path = layout.branch(MAIN);
        let mut text = Text::of(format_args!("Made a project with main at {}", path.display()));
        text.styled(DIM, "Next: forkpress branch create NAME");
        let data = json!({"run": done.run, "branch": done.branch, "path": path.to_string_lossy(), "warnings": done.warnings});
        Report::new(data, text)
    }
}
