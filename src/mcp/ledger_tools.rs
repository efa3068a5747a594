//! The ledger's tools, under foremerge's names.

use serde_json::{Value, json};

use super::{Session, Tool};
use crate::Result;
use crate::ledger::{
    AcceptChangeSet, AgentView, DEFAULT_LIMIT, Page, RegisterAgent, ValidateChangeSet, Validation,
};

arguments! {
    Limit { limit: Option<usize> }
    Actor { agent_id: String }
    IntentId { #[serde(alias = "id")] intent_id: String }
    ChangeSetId { #[serde(alias = "id")] changeset_id: String }
    OwnIntent { agent_id: String, intent_id: String }
    Reasoned { agent_id: String, intent_id: String, reason: String }
    ListConflicts { status: Option<String>, limit: Option<usize> }
    Verify {
        changeset_id: String,
        /// The name of a check that the operator has allowed.
        check: String,
        agent_id: Option<String>
    }
    Accept { changeset_id: String, git_ref: Option<String>, agent_id: Option<String> }
    Commit { changeset_id: String, git_ref: String, agent_id: Option<String> }
}

pub fn all() -> Vec<Tool> {
    [reading(), working(), landing()].into_iter().flatten().collect()
}

fn reading() -> Vec<Tool> {
    let tools = [
        Tool::new("status", "Who is working on what.", |s, a: Limit| {
            s.ledger()?.status(a.limit.unwrap_or(DEFAULT_LIMIT))
        }),
        Tool::new("list_agents", "Agents, the most recently seen first.", |s, a: Limit| {
            Ok(list("agents", s.ledger()?.agents(a.limit.unwrap_or(DEFAULT_LIMIT))?))
        }),
        Tool::new("get_intent", "An intent, its owner and its claims.", |s, a: IntentId| {
            s.ledger()?.intent(&a.intent_id)
        }),
        Tool::new("get_changeset", "A ChangeSet and its last check.", |s, a: ChangeSetId| {
            s.ledger()?.changeset(&a.changeset_id)
        }),
        Tool::new("query_work", "Find work by owner, state or scope.", |s, a| {
            Ok(list("work", s.ledger()?.query(&a)?))
        }),
        Tool::new("check_conflicts", "What an intent or planned work collides with.", |s, a| {
            s.ledger()?.check_conflicts(&a)
        }),
        Tool::new("list_conflicts", "Conflicts, the newest first.", |s, a: ListConflicts| {
            let limit = a.limit.unwrap_or(DEFAULT_LIMIT);
            Ok(list("conflicts", s.ledger()?.conflicts(a.status.as_deref(), limit)?))
        }),
    ];
    tools.map(Tool::read_only).into()
}

fn working() -> Vec<Tool> {
    vec![
        Tool::new("register_agent", "Join the ledger, and get an agent id.", register),
        Tool::new("heartbeat", "Renew leases, and learn what was reaped.", |s, a: Actor| {
            s.ledger()?.heartbeat(&a.agent_id)
        }),
        Tool::new("publish_intent", "Announce work, and see its conflicts.", |s, a| {
            s.ledger()?.publish(&a)
        }),
        Tool::new("claim_work", "Take advisory leases on scopes.", |s, a| s.ledger()?.claim(&a)),
        Tool::new("release_work", "Give claims up, and keep the intent.", |s, a| {
            s.ledger()?.release(&a)
        }),
        Tool::new("start_work", "Mark claimed work as in progress.", |s, a: OwnIntent| {
            s.ledger()?.start(&a.agent_id, &a.intent_id)
        }),
        Tool::new("discard_work", "Give up your own intent.", |s, a: Reasoned| {
            s.ledger()?.discard(&a.agent_id, &a.intent_id, &a.reason)
        }),
        Tool::new("adopt_work", "Take over work whose owner is gone.", |s, a: Reasoned| {
            s.ledger()?.adopt(&a.agent_id, &a.intent_id, &a.reason)
        }),
        Tool::new("restore_work", "Get your reaped intent back.", |s, a: OwnIntent| {
            s.ledger()?.restore(Some(&a.agent_id), &a.intent_id)
        }),
        Tool::new("resolve_conflict", "Record how a conflict of yours was settled.", |s, a| {
            s.ledger()?.resolve(&a)
        }),
    ]
}

fn landing() -> Vec<Tool> {
    vec![
        Tool::new("publish_changeset", "Record your diff, and see what is undeclared.", |s, a| {
            s.ledger()?.publish_changeset(&a)
        }),
        Tool::new("run_verification", "Run a named check; see `passed`.", verify),
        Tool::new("accept_changeset", "Approve a verified ChangeSet.", |s, a: Accept| {
            let Accept { changeset_id, git_ref, agent_id } = a;
            s.ledger()?.accept(&AcceptChangeSet {
                changeset_id,
                agent_id,
                git_ref,
                ..Default::default()
            })
        }),
        Tool::new("record_commit", "Record where accepted work landed.", |s, a: Commit| {
            s.ledger()?.commit(a.agent_id.as_deref(), &a.changeset_id, &a.git_ref)
        }),
    ]
}

fn register(session: &Session, request: RegisterAgent) -> Result<AgentView> {
    let view = session.ledger()?.register(&request)?;
    session.keep_alive(&view.agent.id)?;
    Ok(view)
}

fn verify(
    session: &Session,
    Verify { changeset_id, check, agent_id }: Verify,
) -> Result<Validation> {
    let (command, stop) = (session.check_command(&check)?, session.closed.clone());
    session.ledger()?.validate(&ValidateChangeSet {
        changeset_id,
        agent_id,
        command,
        stop,
        ..Default::default()
    })
}

fn list(name: &str, page: Page<impl serde::Serialize>) -> Value {
    json!({name: page.items, "truncated": page.truncated})
}
