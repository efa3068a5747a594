//! Records an intent's real diff as a ChangeSet.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ChangeSet, ChangeSetStatus, Changes, Decision, ReportedTest, git};
use crate::ledger::input::{self, invalid};
use crate::ledger::intents::Work;
use crate::ledger::store::{encode, new_id, sha256};
use crate::ledger::{Agent, IntentStatus, Ledger, Scope, ScopeKind};
use crate::{Result, clock};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishChangeSet {
    pub agent_id: String,
    pub intent_id: String,
    pub summary: String,
    /// Files to list besides those in the diff.
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub symbols: Vec<String>,
    #[serde(default)]
    pub contracts: Vec<String>,
    /// Intents that must be accepted first.
    #[serde(default)]
    pub dependencies: Vec<String>,
    #[serde(default)]
    pub tests: Vec<ReportedTest>,
    #[serde(default)]
    pub decisions: Vec<Decision>,
    pub provenance: Option<Value>,
    /// The commit that holds the work. Default: the worktree's files, committed or not.
    pub git_ref: Option<String>,
    /// The commit to compare with. Default: where the work began.
    pub base_ref: Option<String>,
    pub worktree: Option<PathBuf>,
}

/// Where in a Git repository a diff was taken.
#[derive(Default)]
struct Origin {
    worktree: Option<String>,
    branch: Option<String>,
    base: Option<git2::Oid>,
    tip: Option<git2::Oid>,
}

impl ChangeSet {
    /// What its author should know about the diff.
    pub fn warnings(&self) -> Vec<String> {
        const NAMED: usize = 10;
        if let Some(run) = self.undone_by_run {
            return vec![format!("run {run} has undone the merge that committed {}", self.id)];
        }
        let named = self.undeclared[..self.undeclared.len().min(NAMED)].join(", ");
        match self.undeclared.len() {
            0 if self.changes.is_empty() => vec!["the ChangeSet has no changes".into()],
            0 => Vec::new(),
            1..=NAMED => vec![format!("changed outside the declared scopes: {named}")],
            all => vec![format!(
                "changed outside the declared scopes: {named} and {} more",
                all - NAMED
            )],
        }
    }

    fn repeats(&self, earlier: &Self) -> bool {
        let unchanged = Self {
            id: earlier.id.clone(),
            supersedes_changeset_id: earlier.supersedes_changeset_id.clone(),
            status: earlier.status,
            last_validation: earlier.last_validation.clone(),
            created_at: earlier.created_at,
            updated_at: earlier.updated_at,
            ..self.clone()
        };
        unchanged == *earlier
    }
}

impl Ledger {
    /// A new revision supersedes the last. Sending the same one again changes nothing.
    pub fn publish_changeset(&self, request: &PublishChangeSet) -> Result<ChangeSet> {
        let agent_id = &request.agent_id;
        // The diff may be slow, so it is taken before the write lock.
        let draft = self.ready_work(request).and_then(|work| self.draft_changeset(request, &work));
        self.act(agent_id, || {
            let mut changeset = draft?;
            let mut work = self.ready_work(request)?;
            if let Some(mut earlier) = self.open_changeset(&work)? {
                if changeset.repeats(&earlier) {
                    return Ok(earlier);
                }
                let payload = json!({"by": changeset.id});
                self.move_changeset(
                    &mut earlier,
                    ChangeSetStatus::Superseded,
                    Some(agent_id),
                    payload,
                )?;
                changeset.supersedes_changeset_id = Some(earlier.id);
            }
            let payload =
                json!({"intent_id": work.intent.id, "fingerprint": changeset.fingerprint});
            self.save(&changeset, "changeset.published", Some(agent_id), payload)?;
            work.changeset_id = Some(changeset.id.clone());
            self.move_work(&mut work, IntentStatus::Provisional, Some(agent_id))?;
            Ok(changeset)
        })
    }

    fn ready_work(&self, request: &PublishChangeSet) -> Result<Work> {
        let work = self.own_open_work(&request.agent_id, &request.intent_id)?;
        let hint = match work.intent.status {
            IntentStatus::Intent => "run `forkpress work claim` first",
            IntentStatus::Accepted => "run `forkpress changeset release` first",
            _ => return Ok(work),
        };
        Err(work.wrong_state("publish a ChangeSet for", hint))
    }

    fn draft_changeset(&self, request: &PublishChangeSet, work: &Work) -> Result<ChangeSet> {
        let intent = &work.intent;
        let named = input::list("a file", &request.files, |file| {
            Scope::checked(ScopeKind::File, file, &self.home)
        })?;
        let (changes, origin) = self.diff(request, work, &named)?;
        let touched: BTreeSet<_> = changes.touched.iter().collect();
        let files = touched.iter().copied().chain(&named).filter(|s| s.kind == ScopeKind::File);
        let is_declared = |scope: &Scope| intent.scopes.iter().any(|own| own.scope.covers(scope));
        let dependencies = self.known_intents(&request.dependencies)?;
        if dependencies.contains(&intent.id) {
            return Err(invalid(
                "a ChangeSet cannot depend on its own intent",
                "leave that one out",
            ));
        }
        let notes = json!({"tests": request.tests, "decisions": request.decisions});
        input::object("list of tests and decisions", Some(&notes))?;
        let now = clock::now();
        Ok(ChangeSet {
            id: new_id("chg")?,
            agent_id: intent.agent_id.clone(),
            task_id: intent.task_id.clone(),
            intent_id: intent.id.clone(),
            summary: input::text("summary", &request.summary)?,
            files: files
                .map(|file| file.key.clone())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            symbols: input::names("symbol", &request.symbols)?,
            contracts: input::names("contract", &request.contracts)?,
            dependencies,
            tests: request.tests.clone(),
            decisions: request.decisions.clone(),
            provenance: input::object("provenance", request.provenance.as_ref())?,
            changes: touched.iter().map(ToString::to_string).collect(),
            undeclared: touched
                .iter()
                .filter(|s| !is_declared(s))
                .map(ToString::to_string)
                .collect(),
            fingerprint: changes.fingerprint.clone(),
            branch: intent.branch_to_merge().cloned(),
            worktree_name: origin.worktree,
            git_branch: origin.branch,
            base_ref: origin.base.map(|id| id.to_string()),
            git_ref: origin.tip.map(|id| id.to_string()),
            of_commit: request.git_ref.is_some(),
            accepted_commit: None,
            integration_commit: None,
            merge_run: None,
            undone_by_run: None,
            supersedes_changeset_id: None,
            status: ChangeSetStatus::Provisional,
            last_validation: None,
            acceptance_verification: None,
            acceptance_reason: None,
            created_at: now,
            updated_at: now,
        })
    }

    fn diff(
        &self,
        request: &PublishChangeSet,
        work: &Work,
        named: &[Scope],
    ) -> Result<(Changes, Origin)> {
        if self.home.layout().is_none() {
            return self.git_diff(request, work);
        }
        if request.git_ref.is_some() || request.base_ref.is_some() || request.worktree.is_some() {
            let message = "in a site, a ChangeSet is the diff of its intent's branch";
            return Err(invalid(message, "leave out `--git-ref`, `--base-ref` and `--worktree`"));
        }
        let changes = match work.intent.branch_to_merge() {
            Some(branch) => self.branch_changes(branch)?,
            None => Changes { touched: named.into(), fingerprint: sha256(&encode(&named)?) },
        };
        Ok((changes, Origin::default()))
    }

    fn git_diff(&self, request: &PublishChangeSet, work: &Work) -> Result<(Changes, Origin)> {
        let registered = self.get::<Agent>(&request.agent_id)?.worktree;
        let worktree = match registered.filter(|_| request.worktree.is_none()) {
            Some(name) => Some(name),
            None => self.home.worktree_name(request.worktree.as_deref())?,
        };
        let checkout = self.checkout(worktree.as_deref())?;
        let resolve = |name: &Option<String>| {
            name.as_deref().map(|name| git::resolve(&checkout, name)).transpose()
        };
        let (commit, head) = (resolve(&request.git_ref)?, git::head(&checkout));
        let (tip, start) = (commit.or(head), git::stored(work.start_commit.as_ref())?);
        let base =
            resolve(&request.base_ref)?.or_else(|| git::fork_point(&checkout, tip?, start)).or(tip);
        let branch = git::branch(&checkout).filter(|_| tip == head);
        Ok((git::changes(&checkout, base, commit)?, Origin { worktree, branch, base, tip }))
    }
}
