use std::path::PathBuf;

use forkpress::Result;
use forkpress::ledger::{
    AcceptChangeSet, ChangeSet, DEFAULT_LIMIT, Decision, Ledger, PublishChangeSet, ReportedTest,
    ValidateChangeSet,
};

use super::{Actor, OptionalActor, Warned, json_argument, open, show};
use crate::cli::signals::stop_on_signal;
use crate::cli::text::{GOOD, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Record an intent's diff, and report changes outside its scopes
    Publish(Box<Publish>),
    /// Show a ChangeSet
    Show { id: String },
    /// Run a check in the work's folder; exit 1 if it fails
    Validate(Validate),
    /// Approve a validated ChangeSet, and pin its content
    Accept {
        #[command(flatten)]
        target: Target,
        /// The commit that holds the work [default: its worktree's HEAD]
        #[arg(long, value_name = "REF")]
        git_ref: Option<String>,
        /// Override its open HIGH conflicts
        #[arg(long)]
        allow_high_conflicts: bool,
        /// Accept it without a passing check
        #[arg(long)]
        allow_unverified: bool,
        /// Why; either override needs one
        #[arg(long, value_name = "TEXT")]
        override_reason: Option<String>,
    },
    /// Record that an accepted ChangeSet has landed
    Commit {
        #[command(flatten)]
        target: Target,
        /// Where it landed, by a merge, a squash or a rebase
        #[arg(long, value_name = "REF")]
        git_ref: String,
    },
    /// Withdraw an open ChangeSet, so that its intent can go on or be reaped
    Release {
        #[command(flatten)]
        target: Target,
        /// Why, for the record
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The ChangeSet
    id: String,
    #[command(flatten)]
    actor: OptionalActor,
}

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    actor: Actor,
    /// The intent that it fulfils
    #[arg(long, alias = "intent-id", value_name = "ID")]
    intent: String,
    /// What was done
    #[arg(long)]
    summary: String,
    /// A file to list besides those in the diff; repeatable
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<String>,
    /// A symbol that it changes; repeatable
    #[arg(long = "symbol", value_name = "NAME")]
    symbols: Vec<String>,
    /// A contract that it changes; repeatable
    #[arg(long = "contract", value_name = "NAME")]
    contracts: Vec<String>,
    /// An intent that must be accepted first; repeatable
    #[arg(long = "dependency", value_name = "ID")]
    dependencies: Vec<String>,
    /// A test that the author ran, which does not count as a check; repeatable
    #[arg(long = "reported-test", value_name = "COMMAND[=STATUS]")]
    reported_tests: Vec<String>,
    /// A decision that was made on the way
    #[arg(long, value_name = "TITLE")]
    decision: Option<String>,
    /// Why it was made
    #[arg(long, value_name = "TEXT", requires = "decision")]
    decision_rationale: Option<String>,
    /// A JSON object to keep with it
    #[arg(long, value_name = "JSON")]
    provenance_json: Option<String>,
    /// The commit that holds the work [default: the worktree's files, committed or not]
    #[arg(long, value_name = "REF")]
    git_ref: Option<String>,
    /// The commit to compare with [default: where the work began]
    #[arg(long, value_name = "REF")]
    base_ref: Option<String>,
    /// The worktree that holds the work [default: the agent's]
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Validate {
    #[command(flatten)]
    target: Target,
    /// Another worktree that holds the same changes
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
    /// Kill the check after this long [default: 300]
    #[arg(long, value_name = "N")]
    timeout_seconds: Option<u64>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        let ledger = open(context)?;
        let changeset = match self {
            Self::Validate(args) => return args.run(&ledger),
            Self::Publish(args) => ledger.publish_changeset(&args.request()?),
            Self::Show { id } => ledger.changeset(&id),
            Self::Accept {
                target,
                git_ref,
                allow_high_conflicts,
                allow_unverified,
                override_reason,
            } => ledger.accept(&AcceptChangeSet {
                changeset_id: target.id,
                agent_id: target.actor.agent,
                git_ref,
                allow_high_conflicts,
                allow_unverified,
                override_reason,
            }),
            Self::Commit { target, git_ref } => {
                ledger.commit(target.actor.agent.as_deref(), &target.id, &git_ref)
            }
            Self::Release { target, reason } => ledger.release_changeset(
                target.actor.agent.as_deref(),
                &target.id,
                reason.as_deref(),
            ),
        }?;
        Report::new(
            Warned { warnings: changeset.warnings(), result: &changeset },
            describe(&changeset),
        )
    }
}

impl Publish {
    fn request(self) -> Result<PublishChangeSet> {
        let test = |written: &String| {
            let (command, status) = written.rsplit_once('=').unwrap_or((written, "REPORTED"));
            ReportedTest { command: command.into(), status: status.into() }
        };
        let rationale = self.decision_rationale.unwrap_or_default();
        Ok(PublishChangeSet {
            agent_id: self.actor.agent,
            intent_id: self.intent,
            summary: self.summary,
            files: self.files,
            symbols: self.symbols,
            contracts: self.contracts,
            dependencies: self.dependencies,
            tests: self.reported_tests.iter().map(test).collect(),
            decisions: self
                .decision
                .map(|title| Decision { title, rationale })
                .into_iter()
                .collect(),
            provenance: json_argument("--provenance-json", self.provenance_json)?,
            git_ref: self.git_ref,
            base_ref: self.base_ref,
            worktree: self.worktree,
        })
    }
}

impl Validate {
    fn run(self, ledger: &Ledger) -> Result<Report> {
        let validation = ledger.validate(&ValidateChangeSet {
            changeset_id: self.target.id,
            agent_id: self.target.actor.agent,
            command: self.command,
            worktree: self.worktree,
            timeout_seconds: self.timeout_seconds,
            stop: stop_on_signal()?,
        })?;
        let mut text = Text::default();
        for line in validation.stdout.lines().chain(validation.stderr.lines()) {
            text.line(line);
        }
        if validation.passed {
            text.labelled(GOOD, &validation.changeset_id, " is VALIDATED");
        }
        Ok(Report::new(&validation, text)?.with_error(validation.error()))
    }
}

fn describe(changeset: &ChangeSet) -> Text {
    let ChangeSet { id, status, summary, intent_id, changes, .. } = changeset;
    let mut text = Text::default();
    text.labelled(GOOD, id, format_args!(" is {status}: {summary}"));
    text.line(format_args!("  {} for {intent_id}", count(changes.len(), "change")));
    for change in changes.iter().take(DEFAULT_LIMIT) {
        text.line(format_args!("  {change}"));
    }
    show::omitted(&mut text, DEFAULT_LIMIT, changes.len());
    text
}
