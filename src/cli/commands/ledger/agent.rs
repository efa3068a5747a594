use forkpress::Result;

use super::profile::Profile;
use super::{Actor, Limit, agent_run, open, show};
use crate::cli::text::{Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add an agent to the ledger, and print its id
    Register {
        /// What others see it as
        #[arg(long)]
        name: String,
        #[command(flatten)]
        profile: Profile,
    },
    /// List agents, the most recently seen first
    List(Limit),
    /// Give a sign of life, and renew the agent's leases
    Heartbeat(Actor),
    /// Run a command as an agent that stays alive, with its leases, until the command ends
    ///
    /// The command finds the agent's id in FORKPRESS_AGENT, and forkpress exits with the command's
    /// code. With `--json`, the command's output goes to stderr.
    Run(agent_run::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Register { name, profile } => {
                let view = open(context)?.register(&profile.named(name))?;
                Report::new(&view, Text::of(&view.agent.id))
            }
            Self::List(Limit { limit }) => {
                show::list(open(context)?.agents(limit)?, "agents", show::agents)
            }
            Self::Heartbeat(Actor { agent }) => {
                let beat = open(context)?.heartbeat(&agent)?;
                let renewed = count(beat.renewed.len(), "lease");
                Report::new(beat, Text::of(format_args!("{agent} is alive; {renewed} renewed")))
            }
            Self::Run(args) => args.run(context),
        }
    }
}
