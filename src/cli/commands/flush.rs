use forkpress::project::MAIN;
use forkpress::{Code, Error, Result, operation};
use serde_json::json;

use crate::cli::text::Text;
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = MAIN)]
    branch: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let project = context.project_to_change(false)?;
        let branch = project.branch(&self.branch)?.name;
        operation::tidy(&project)?;
        let due = operation::flush(&project, &branch, Default::default())?;
        let error = due
            .first()
            .map(|it| Error::failed(Code::CacheDue, it.to_string()).hint(it.cache.remedy()));
        let mut text = Text::default();
        if due.is_empty() {
            text.line(format_args!("Flushed the caches of {branch}."));
        }
        Ok(Report::new(json!({"branch": branch, "flushes_due": due}), text)?.with_error(error))
    }
}
