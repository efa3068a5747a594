use forkpress::Result;
use forkpress::ledger::{IntentDetail, PublishIntent};

use super::{Actor, json_argument, open, scopes, show};
use crate::cli::text::{NOTICE, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Announce work, and see what it collides with
    Publish(Publish),
    /// Show an intent, its owner and its claims
    Show { id: String },
}

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    actor: Actor,
    /// The task or ticket that it belongs to
    #[arg(long)]
    task: String,
    /// What will be done
    #[arg(long)]
    summary: String,
    /// Why
    #[arg(long)]
    rationale: Option<String>,
    /// What it touches and how, as in file:src/**=modify or post:42=replace; repeatable
    #[arg(long = "scope", value_name = "KIND:KEY[=OP]")]
    scopes: Vec<String>,
    /// An intent that must be accepted first; repeatable
    #[arg(long, value_name = "ID")]
    depends_on: Vec<String>,
    /// A JSON object to keep with it
    #[arg(long, value_name = "JSON")]
    metadata_json: Option<String>,
    /// The site branch where the work is done
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Publish(args) => args.run(context),
            Self::Show { id } => {
                let detail = open(context)?.intent(&id)?;
                Report::new(&detail, describe(&detail))
            }
        }
    }
}

impl Publish {
    fn run(self, context: &Context) -> Result<Report> {
        let published = open(context)?.publish(&PublishIntent {
            agent_id: self.actor.agent,
            task: self.task,
            summary: self.summary,
            rationale: self.rationale,
            scopes: scopes(self.scopes),
            depends_on: self.depends_on,
            metadata: json_argument("--metadata-json", self.metadata_json)?,
            branch: self.branch,
        })?;
        let mut text = show::state(&published.intent);
        show::conflicts(&mut text, &published.conflicts);
        show::omitted(&mut text, published.conflicts.len(), published.conflict_count);
        Report::new(published, text)
    }
}

fn describe(
    IntentDetail { intent, agent, claims, latest_changeset_id, open_conflicts }: &IntentDetail,
) -> Text {
    let mut text = show::state(intent);
    if let Some(notice) = intent.reaped_notice() {
        text.styled(NOTICE, notice);
    }
    let (owner, seen) = (&agent.agent, show::time(agent.last_seen_at));
    text.line(format_args!(
        "  owner: {} ({}), {}, last seen {seen}",
        owner.name, owner.id, agent.status
    ));
    text.line(format_args!("  task: {}", intent.task));
    for (label, value) in
        [("why", &intent.rationale), ("branch", &intent.branch), ("ChangeSet", latest_changeset_id)]
    {
        if let Some(value) = value {
            text.line(format_args!("  {label}: {value}"));
        }
    }
    for scope in &intent.scopes {
        text.line(format_args!("  scope: {scope}"));
    }
    show::claims(&mut text, claims);
    text.line(format_args!("  {}", count(open_conflicts.count, "open conflict")));
    text
}
