use std::path::{Path, PathBuf};

use clap::CommandFactory;
use forkpress::error::IoContext;
use forkpress::{Result, durable};
use serde_json::json;

use crate::cli::text::{Text, count};
use crate::cli::{Cli, Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Where to put them; it is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let folder = context.directory.join(self.folder);
        durable::create_dirs(&folder)?;
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        let mut pages = Vec::new();
        write(&command, &folder, &mut pages)?;
        let text = format!("Wrote {} to {}.", count(pages.len(), "page"), folder.display());
        Report::new(json!({"pages": pages}), Text::of(text))
    }
}

fn write(command: &clap::Command, folder: &Path, pages: &mut Vec<String>) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone())
        .source(concat!("forkpress ", env!("CARGO_PKG_VERSION")));
    let (path, mut roff) = (folder.join(page.get_filename()), Vec::new());
    page.render(&mut roff).at("render", &path)?;
    durable::write(&path, &roff, 0o644)?;
    pages.push(page.get_filename());
    let mut shown = command.get_subcommands().filter(|child| !child.is_hide_set());
    shown.try_for_each(|child| write(child, folder, pages))
}
