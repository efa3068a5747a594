//! The ledger's part of `status`.

use forkpress::ledger::Status;

use super::show;
use crate::cli::text::{BOLD, DIM, NOTICE, Text, count};

/// A screen shows only this much of each list; the other commands show the rest.
const ROWS: usize = 20;

pub fn describe(text: &mut Text, status: &Status) {
    if status.agent_count == 0 {
        text.line("No agents; `forkpress agent register --name NAME` adds one.");
        return;
    }
    let more = |list| if status.truncated.contains(&list) { " or more" } else { "" };
    text.styled(BOLD, count(status.agent_count, "agent"));
    show::agents(text, &status.agents[..status.agents.len().min(ROWS)]);
    show::omitted(text, ROWS.min(status.agents.len()), status.agent_count);
    for group in &status.intents {
        text.line("")
            .styled(BOLD, format_args!("{}: {}", group.status, count(group.count, "intent")));
        if group.status.is_open() {
            for intent in group.intents.iter().take(ROWS) {
                let (style, mark) = if intent.stranded { (DIM, " (stranded)") } else { (BOLD, "") };
                let (owner, summary) =
                    (show::cell(&intent.agent_name), show::cell(&intent.summary));
                text.labelled(style, &intent.id, format_args!("  {owner}{mark}: {summary}"));
            }
            show::omitted(text, ROWS.min(group.intents.len()), group.count);
        }
    }
    text.line("")
        .styled(BOLD, format_args!("Live claims: {}{}", status.claims.len(), more("claims")));
    text.styled(
        BOLD,
        format_args!("Open conflicts: {}{}", status.conflicts.len(), more("conflicts")),
    );
    show::conflicts(text, &status.conflicts[..status.conflicts.len().min(ROWS)]);
    for group in &status.changesets {
        text.line(format_args!("{}: {}", group.status, count(group.count, "ChangeSet")));
    }
    if status.intents.iter().flat_map(|group| &group.intents).any(|intent| intent.stranded) {
        text.styled(NOTICE, "Some work is stranded; see `forkpress work reap --dry-run`.");
    }
}
