use forkpress::Result;
use forkpress::ledger::{CheckConflicts, ResolveConflict};

use super::{Actor, Limit, OptionalActor, open, scopes, show};
use crate::cli::text::{Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// See what an intent collides with, or what planned work would
    Check {
        #[command(flatten)]
        actor: OptionalActor,
        /// A published intent
        #[arg(long, value_name = "ID", conflicts_with = "intent")]
        intent_id: Option<String>,
        /// The summary of work that is not published yet
        #[arg(long, value_name = "TEXT")]
        intent: Option<String>,
        /// A scope to try out; repeatable
        #[arg(long = "scope", value_name = "KIND:KEY[=OP]")]
        scopes: Vec<String>,
    },
    /// List conflicts, the newest first
    List {
        /// OPEN, RESOLVED, OVERRIDDEN or DISMISSED [default: all]
        #[arg(long, value_name = "STATE")]
        status: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Record how a conflict was settled, so that it blocks no more
    Resolve {
        id: String,
        #[command(flatten)]
        actor: Actor,
        /// What was agreed
        #[arg(long)]
        resolution: String,
        /// Why
        #[arg(long)]
        rationale: String,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        let ledger = open(context)?;
        match self {
            Self::Check { actor, intent_id, intent, scopes: written } => {
                let request = CheckConflicts {
                    agent_id: actor.agent,
                    intent_id,
                    intent,
                    scopes: scopes(written),
                };
                let check = ledger.check_conflicts(&request)?;
                let verdict = if check.blocking {
                    "acceptance is blocked"
                } else {
                    "nothing blocks acceptance"
                };
                let mut text = Text::of(format_args!(
                    "{}; {verdict}",
                    count(check.conflict_count, "conflict")
                ));
                show::conflicts(&mut text, &check.conflicts);
                show::omitted(&mut text, check.conflicts.len(), check.conflict_count);
                Report::new(check, text)
            }
            Self::List { status, limit } => show::list(
                ledger.conflicts(status.as_deref(), limit.limit)?,
                "conflicts",
                show::conflicts,
            ),
            Self::Resolve { id, actor, resolution, rationale } => {
                let text = Text::of(format_args!("{id} is RESOLVED"));
                let request = ResolveConflict {
                    conflict_id: id,
                    agent_id: actor.agent,
                    resolution,
                    rationale,
                    as_arbiter: true,
                };
                Report::new(ledger.resolve(&request)?, text)
            }
        }
    }
}
