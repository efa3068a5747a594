//! The first page: what needs attention, the branches, their history, the agents, the last audit.

use maud::{Markup, html};

use super::super::Server;
use super::frame::{ago, branch_link, card, count, empty, form, with_code};
use super::{conflicts, graph};
use crate::Result;
use crate::audit::LastAudit;
use crate::ledger::{DEFAULT_LIMIT, Home, Ledger};
use crate::operation;
use crate::project::{Project, name_of};
use crate::workflow;

const MAX_FINDINGS: usize = 50;

pub fn page(server: &Server, project: &Project) -> Result<Markup> {
    let mut of_undos =
        project.metadata().and_then(|metadata| metadata.open_conflicts()).unwrap_or_default();
    of_undos.retain(|conflict| conflict.source.starts_with("undo:"));
    Ok(html! {
        (crashes(project)?)
        @if !of_undos.is_empty() { (card("Conflicts of an undo", Ok(conflicts::list(&of_undos)))) }
        div.columns {
            div {
                (card("Branches", branches(server, project)))
                (card("History", graph::history(project)))
            }
            div {
                (card("Agents at work", intents(project)))
                (card("Last audit", Ok(audit(project))))
            }
        }
    })
}

pub fn crashes(project: &Project) -> Result<Markup> {
    let buttons = html! {
        button name="way" value="restore" { "Restore" }
        button.primary name="way" value="finish" { "Finish" }
        label { input type="checkbox" name="keep_live"; " Keep later writes that are in the way" }
    };
    Ok(html! {
        @for pending in operation::pending(project)? {
            section.notice.bad.crash {
                h2 { "Run " (pending.run) " was interrupted" }
                p.detail {
                    "The " (name_of(pending.operation))
                    @if let Some(source) = &pending.source { " from " strong { (source) } }
                    " on " strong { (pending.target) } " stopped at " code { (pending.checkpoint) }
                    ". Merges and pushes wait until you restore the state before it, or finish it."
                }
                (form("recover", &[("run", &pending.run.to_string())], &buttons))
            }
        }
    })
}

fn branches(server: &Server, project: &Project) -> Result<Markup> {
    let conflicts = project.metadata()?.open_conflicts()?;
    Ok(html! {
        @for branch in workflow::branches(project)? {
            @let open = conflicts.iter().filter(|conflict| conflict.source == branch.name).count();
            div.row {
                div.grow {
                    (branch_link(&branch.name))
                    div.muted {
                        @if let Some(parent) = &branch.parent { "from " (parent) ", " } @else { "started " }
                        (ago(branch.created_at))
                    }
                }
                @if branch.dirty.is_some() { span.badge.bad { "damaged" } }
                @if open > 0 { span.badge.warn { (count(open, "conflict")) } }
                a.button href=(server.urls(&branch.name).preview_url) target="_blank" rel="noreferrer" { "Preview" }
            }
        }
    })
}

fn intents(project: &Project) -> Result<Markup> {
    let home = Home::site(project.layout.clone(), project.config.clone());
    let status = Ledger::open(&home)?.status(DEFAULT_LIMIT)?;
    let groups: Vec<_> = status.intents.iter().filter(|group| group.status.is_open()).collect();
    Ok(html! {
        @if groups.is_empty() { (empty("No open intents.")) }
        @for group in groups {
            @for intent in &group.intents {
                @let owner = status.agents.iter().find(|owner| owner.agent.id == intent.agent_id);
                div.row {
                    div.grow {
                        div { (intent.summary) }
                        div.muted {
                            (intent.agent_name) " · " (group.status.as_str().to_lowercase().replace('_', " "))
                            @if let Some(branch) = &intent.branch { " · " (branch) }
                            @if let Some(owner) = owner { " · seen " (ago(owner.last_seen_at)) }
                        }
                    }
                    @match owner.map(|owner| owner.stale) {
                        _ if intent.stranded => span.badge.bad { "stranded" },
                        Some(true) => span.badge.warn { "silent" },
                        Some(false) => span.badge.good { "active" },
                        None => {},
                    }
                }
            }
            @if group.count > group.intents.len() {
                (empty(&format!("{} more; see `forkpress work query`.", group.count - group.intents.len())))
            }
        }
    })
}

fn audit(project: &Project) -> Markup {
    let Some(audit) = LastAudit::load(&project.layout) else {
        return empty("None yet. Run `forkpress integrity check`.");
    };
    let errors = audit.findings.iter().filter(|finding| finding.is_error).count();
    html! {
        div.row {
            div.grow {
                (if audit.is_full { "Full check, " } else { "Quick check, " }) (ago(audit.at))
                div.muted { (count(audit.rows as usize, "row")) @if audit.files > 0 { ", " (count(audit.files as usize, "file")) } }
            }
            @if errors == 0 { span.badge.good { "no damage" } } @else { span.badge.bad { (count(errors, "error")) } }
        }
        @for finding in audit.findings.iter().take(MAX_FINDINGS) {
            div.row {
                div.grow { (finding.subject) ": " (finding.message) div.muted { (with_code(&finding.remedy)) } }
                @if finding.is_error { span.badge.bad { "error" } } @else { span.badge.warn { "warning" } }
            }
        }
        @if audit.findings.len() > MAX_FINDINGS { (empty("`forkpress integrity check` lists the rest.")) }
    }
}
