use std::path::PathBuf;

use forkpress::error::IoContext;
use forkpress::project::Config;
use forkpress::{Code, Error, Result};
use serde_json::json;

use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The file to check [default: the project's]
    file: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let path = match self.file {
            Some(file) => {
                let path = context.directory.join(file);
                path.metadata().at("read", &path)?;
                path
            }
            None => context.find_layout()?.map(|layout| layout.config()).ok_or_else(|| {
                Error::failed(Code::NotInitialized, "there is no project here, and so no config")
                    .hint("name the file: `forkpress config check FILE`")
            })?,
        };
        let config = Config::load(&path)?;
        let mut text = Text::of(format_args!("# {} is valid", path.display()));
        for line in toml::to_string(&config).unwrap_or_default().lines() {
            text.line(line);
        }
        Report::new(json!({"path": path.to_string_lossy(), "config": config}), text)
    }
}
