use forkpress::Result;
use forkpress::workflow::{self, BranchInfo};
use serde_json::json;

use crate::cli::text::{Text, time};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let branches = workflow::branches(&context.project_to_read()?)?;
        let mut text = Text::default();
        table(&mut text, &branches);
        Report::new(json!({"branches": branches}), text)
    }
}

pub fn table(text: &mut Text, branches: &[BranchInfo]) {
    let row = |branch: &BranchInfo| {
        let state = if branch.dirty.is_some() { "damaged" } else { "" };
        [
            branch.name.clone(),
            branch.parent.clone().unwrap_or("-".into()),
            time(branch.created_at),
            state.into(),
        ]
    };
    text.table(["BRANCH", "FROM", "CREATED", ""], branches.iter().map(row));
}
