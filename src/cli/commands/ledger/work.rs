use forkpress::Result;
use forkpress::ledger::{
    ClaimWork, DEFAULT_LEASE_SECONDS, QueryWork, ReleaseWork, ScopeSpec, WorkItem,
};

use super::{Actor, OptionalActor, open, reap, scopes, show};
use crate::cli::text::{Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Take or renew advisory leases on an intent's scopes
    Claim {
        #[command(flatten)]
        claims: Claims,
        /// How long a lease lasts without a heartbeat, up to a day
        #[arg(long, value_name = "N", default_value_t = DEFAULT_LEASE_SECONDS)]
        lease_seconds: u64,
    },
    /// Give claims up, and keep the intent
    Release(Claims),
    /// Mark claimed work as in progress
    Start {
        #[command(flatten)]
        intent: Target,
        #[command(flatten)]
        actor: Actor,
    },
    /// Take over work whose owner is gone
    Adopt(Reasoned),
    /// Give up one's own intent
    Discard(Reasoned),
    /// Find work, the newest first
    Query {
        /// Only this agent's; naming it counts as a sign of its life
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Only work in this state
        #[arg(long, value_name = "STATE")]
        status: Option<String>,
        /// Only work that overlaps this scope
        #[arg(long, value_name = "KIND:KEY")]
        scope: Option<String>,
        /// The most entries to show [default: 50]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// End the intents of agents that are gone
    ///
    /// An intent is reaped when its owner has been silent for longer than the threshold, it holds no
    /// live lease, and it has no open ChangeSet. Nothing is deleted, and `work restore` undoes it.
    Reap(reap::Args),
    /// Give a reaped intent back to its owner
    Restore {
        #[command(flatten)]
        intent: Target,
        #[command(flatten)]
        actor: OptionalActor,
    },
}

// Every verb takes its intent in either form.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    /// The intent
    id: Option<String>,
    /// The intent, as an option
    #[arg(long, alias = "intent-id", value_name = "ID")]
    intent: Option<String>,
}

impl Target {
    fn id(self) -> String {
        self.id.or(self.intent).unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Claims {
    #[command(flatten)]
    intent: Target,
    #[command(flatten)]
    actor: Actor,
    /// Repeatable [default: all of the intent's]
    #[arg(long = "scope", value_name = "KIND:KEY")]
    scopes: Vec<String>,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Reasoned {
    #[command(flatten)]
    intent: Target,
    #[command(flatten)]
    actor: Actor,
    /// Why, for the record
    #[arg(long)]
    reason: String,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        let intent = match self {
            Self::Claim { claims, lease_seconds } => return claims.take(context, lease_seconds),
            Self::Release(claims) => return claims.release(context),
            Self::Reap(args) => return args.run(context),
            Self::Query { agent, status, scope, limit } => {
                let request =
                    QueryWork { agent_id: agent, status, scope: scope.map(ScopeSpec::Text), limit };
                return show::list(open(context)?.query(&request)?, "intents", table);
            }
            Self::Start { intent, actor } => open(context)?.start(&actor.agent, &intent.id()),
            Self::Adopt(Reasoned { intent, actor, reason }) => {
                open(context)?.adopt(&actor.agent, &intent.id(), &reason)
            }
            Self::Discard(Reasoned { intent, actor, reason }) => {
                open(context)?.discard(&actor.agent, &intent.id(), &reason)
            }
            Self::Restore { intent, actor } => {
                open(context)?.restore(actor.agent.as_deref(), &intent.id())
            }
        }?;
        Report::new(&intent, show::state(&intent))
    }
}

impl Claims {
    fn take(self, context: &Context, lease_seconds: u64) -> Result<Report> {
        let claimed = open(context)?.claim(&ClaimWork {
            agent_id: self.actor.agent,
            intent_id: self.intent.id(),
            scopes: scopes(self.scopes),
            reason: self.reason,
            lease_seconds: Some(lease_seconds),
        })?;
        let mut text = Text::of(format_args!("Claimed {}", count(claimed.claims.len(), "scope")));
        show::claims(&mut text, &claimed.claims);
        show::conflicts(&mut text, &claimed.warnings);
        Report::new(claimed, text)
    }

    fn release(self, context: &Context) -> Result<Report> {
        let (agent_id, intent_id) = (self.actor.agent, self.intent.id());
        let request =
            ReleaseWork { agent_id, intent_id, scopes: scopes(self.scopes), reason: self.reason };
        let released = open(context)?.release(&request)?;
        let mut text = show::state(&released.intent);
        text.line(format_args!("Released {}", count(released.released_claims.len(), "claim")));
        Report::new(released, text)
    }
}

fn table(text: &mut Text, items: &[WorkItem]) {
    let rows = items.iter().map(|WorkItem { intent, agent, open_conflicts, .. }| {
        let owner = show::cell(&agent.agent.name) + if agent.stale { " (silent)" } else { "" };
        [
            intent.id.clone(),
            intent.status.to_string(),
            owner,
            open_conflicts.to_string(),
            show::cell(&intent.summary),
        ]
    });
    text.table(["INTENT", "STATE", "OWNER", "CONFLICTS", "SUMMARY"], rows);
}
