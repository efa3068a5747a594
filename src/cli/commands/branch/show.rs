use forkpress::project::MAIN;
use forkpress::server::Urls;
use forkpress::{Result, workflow};

use crate::cli::text::{BAD, BOLD, Text, time};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = MAIN)]
    name: String,
}

#[derive(serde::Serialize)]
struct Data {
    #[serde(flatten)]
    branch: workflow::BranchInfo,
    #[serde(flatten)]
    urls: Option<Urls>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let project = context.project_to_read()?;
        let branch = workflow::branch_info(&project, project.branch(&self.name)?)?;
        let urls = Urls::while_serving(&project, &branch.name)?;
        let mut text = Text::default();
        let created = time(branch.created_at);
        let facts = [
            ("Branch", Some(&branch.name)),
            ("From", branch.parent.as_ref()),
            ("Created", Some(&created)),
            ("Path", Some(&branch.path)),
            ("Database", Some(&branch.database)),
            ("Git ref", Some(&branch.git_ref)),
            ("Git", urls.as_ref().map(|urls| &urls.git_url)),
            ("Preview", urls.as_ref().map(|urls| &urls.preview_url)),
            ("Review", urls.as_ref().map(|urls| &urls.review_url)),
        ];
        for (label, value) in facts {
            value.map(|value| text.labelled(BOLD, format_args!("{label:10}"), value));
        }
        branch.dirty.as_ref().map(|reason| text.labelled(BAD, "Damaged   ", reason));
        Report::new(Data { branch, urls }, text)
    }
}
