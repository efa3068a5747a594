//! What an agent says about itself.

use std::path::PathBuf;

use forkpress::ledger::RegisterAgent;

#[derive(clap::Args)]
pub struct Profile {
    /// The model behind it
    #[arg(long)]
    model: Option<String>,
    /// Something that it can do; repeatable
    #[arg(long = "capability", value_name = "WHAT")]
    capabilities: Vec<String>,
    /// The Git worktree that it works in [default: the current one]
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
    /// Tie it to no worktree
    #[arg(long, conflicts_with = "worktree")]
    no_worktree: bool,
}

impl Profile {
    pub fn named(self, name: String) -> RegisterAgent {
        let Self { model, capabilities, worktree, no_worktree } = self;
        RegisterAgent { name, model, capabilities, worktree, no_worktree }
    }
}
