//! The work ledger's commands.

mod agent;
mod agent_run;
mod changeset;
mod conflicts;
mod events;
mod intent;
mod mcp;
pub mod overview;
mod profile;
mod reap;
mod show;
mod work;

use clap::Subcommand;
use forkpress::ledger::{DEFAULT_LIMIT, Home, Ledger, ScopeSpec};
use forkpress::{Code, Error, Result};
use serde::Serialize;
use serde_json::Value;

use super::Group;
use crate::cli::context::become_owner_of;
use crate::cli::{Context, Report};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Register agents, and keep them alive
    Agent(Group<agent::Command>),
    /// Announce work before starting it
    Intent(Group<intent::Command>),
    /// Claim, start, hand over and reap announced work
    Work(Group<work::Command>),
    /// Publish, check and land finished work
    Changeset(Group<changeset::Command>),
    /// Find and settle collisions between intents (for merges: `branch conflicts`)
    Conflicts(Group<conflicts::Command>),
    /// Read and audit the ledger's history
    Events(Group<events::Command>),
    /// Serve the workers' commands as MCP tools on stdin and stdout
    ///
    /// Every agent that acts through the connection stays alive until it closes.
    Mcp(mcp::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Agent(group) => group.command.run(context),
            Self::Intent(group) => group.command.run(context),
            Self::Work(group) => group.command.run(context),
            Self::Changeset(group) => group.command.run(context),
            Self::Conflicts(group) => group.command.run(context),
            Self::Events(group) => group.command.run(context),
            Self::Mcp(args) => args.run(context),
        }
    }
}

const AGENT_VARIABLE: &str = "FORKPRESS_AGENT";

#[derive(clap::Args)]
pub struct Actor {
    /// The acting agent; `agent run` sets the variable
    #[arg(long, alias = "agent-id", env = AGENT_VARIABLE, value_name = "ID")]
    agent: String,
}

// For what an operator may do without being an agent.
#[derive(clap::Args)]
pub struct OptionalActor {
    /// The acting agent, if it is one
    #[arg(long, alias = "agent-id", env = AGENT_VARIABLE, value_name = "ID")]
    agent: Option<String>,
}

#[derive(clap::Args)]
pub struct Limit {
    /// The most entries to show in a list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
    pub limit: usize,
}

/// A result, with the warnings that go to stderr.
#[derive(Serialize)]
pub struct Warned<T> {
    #[serde(flatten)]
    pub result: T,
    pub warnings: Vec<String>,
}

fn find_home(context: &Context) -> Result<Option<Home>> {
    Ok(Home::find(&context.directory, become_owner_of)?.map(forkpress::workflow::with_branches))
}

pub fn home(context: &Context) -> Result<Home> {
    find_home(context)?.ok_or_else(|| {
        let directory = context.directory.display();
        Error::failed(
            Code::NotInitialized,
            format!("{directory} is in no site project or Git repository"),
        )
        .hint("change to one, name it with `-C`, or run `forkpress init`")
    })
}

pub fn open(context: &Context) -> Result<Ledger> {
    Ledger::open(&home(context)?)
}

fn scopes(written: Vec<String>) -> Vec<ScopeSpec> {
    written.into_iter().map(ScopeSpec::Text).collect()
}

fn json_argument(flag: &str, text: Option<String>) -> Result<Option<Value>> {
    text.map(|text| serde_json::from_str(&text)).transpose().map_err(|error| {
        Error::failed(Code::InvalidInput, format!("`{flag}` is not JSON: {error}"))
            .hint(r#"write an object, as in '{"key": 1}'"#)
    })
}
