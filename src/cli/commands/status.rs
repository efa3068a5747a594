use forkpress::Result;
use forkpress::ledger::Status;
use forkpress::operation::{self, DueFlush, Pending};
use forkpress::project::Project;
use forkpress::workflow::{self, BranchInfo};
use serde::Serialize;

use super::{branch, ledger};
use crate::cli::text::{NOTICE, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    limit: ledger::Limit,
}

#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    site: Option<Site>,
    #[serde(flatten)]
    ledger: Status,
}

#[derive(Serialize)]
struct Site {
    project: String,
    branches: Vec<BranchInfo>,
    pending: Vec<Pending>,
    merge_conflicts: usize,
    flushes_due: Vec<DueFlush>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let ledger = ledger::open(context)?.status(self.limit.limit)?;
        let mut text = Text::default();
        let is_site =
            context.find_layout()?.map_or(Ok(false), |layout| Project::exists(&layout))?;
        let site = is_site.then(|| site(&context.project_to_read()?, &mut text)).transpose()?;
        ledger::overview::describe(&mut text, &ledger);
        Report::new(Data { site, ledger }, text)
    }
}

fn site(project: &Project, text: &mut Text) -> Result<Site> {
    let site = Site {
        project: project.layout.root().to_string_lossy().into(),
        branches: workflow::branches(project)?,
        pending: operation::pending(project)?,
        merge_conflicts: project.metadata()?.open_conflicts()?.len(),
        flushes_due: operation::due_flushes(project)?,
    };
    branch::list::table(text, &site.branches);
    if !site.pending.is_empty() {
        branch::recover_crash::table(text.line(""), &site.pending);
        text.styled(
            NOTICE,
            "Merges are blocked; settle that with `forkpress recover-crash --auto`.",
        );
    }
    if site.merge_conflicts > 0 {
        let conflicts = count(site.merge_conflicts, "open merge conflict");
        text.line("")
            .styled(NOTICE, format_args!("{conflicts}; see `forkpress branch conflicts`."));
    }
    for due in &site.flushes_due {
        text.line("")
            .styled(NOTICE, format_args!("Visitors may see old pages, as {}.", due.warning()));
    }
    if let Some(doubt) = &project.sites.doubt {
        text.line("").styled(NOTICE, format_args!("{doubt}; see `forkpress doctor`."));
    }
    text.line("");
    Ok(site)
}
