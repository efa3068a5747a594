//! Text that several of the ledger's commands share.

use forkpress::Result;
use forkpress::ledger::{AgentView, Claim, Conflict, Intent, Page, Severity};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::Report;
use crate::cli::text::{BAD, DIM, GOOD, NOTICE, Text};

const CELL_WIDTH: usize = 60;

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Users' text, cut so that one long entry does not widen a whole table.
pub fn cell(text: &str) -> String {
    match text.char_indices().nth(CELL_WIDTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub fn state(intent: &Intent) -> Text {
    let mut text = Text::default();
    text.labelled(GOOD, &intent.id, format_args!(" is {}: {}", intent.status, intent.summary));
    text
}

pub fn agents(text: &mut Text, agents: &[AgentView]) {
    let rows = agents.iter().map(|view| {
        [view.agent.id.clone(), cell(&view.agent.name), view.status.into(), time(view.last_seen_at)]
    });
    text.table(["AGENT", "NAME", "STATE", "LAST SEEN"], rows);
}

pub fn claims<'a>(text: &mut Text, claims: impl IntoIterator<Item = &'a Claim>) {
    for Claim { scope, status, lease_expires_at, .. } in claims {
        text.line(format_args!(
            "  claim on {scope}: {status}, lease until {}",
            time(*lease_expires_at)
        ));
    }
}

pub fn conflicts(text: &mut Text, conflicts: &[Conflict]) {
    for conflict in conflicts {
        let Conflict { id, severity, status, explanation, other_owner: owner, .. } = conflict;
        let style = match severity {
            _ if conflict.stranded => DIM,
            Severity::High => BAD,
            Severity::Medium => NOTICE,
        };
        let life = match owner.alive {
            true => "is alive".into(),
            false => format!("has been silent since {}", time(owner.last_seen_at)),
        };
        let name = cell(&owner.name);
        text.labelled(
            style,
            format_args!("{:<7}", severity.as_str()),
            format_args!("{id} {status}: {explanation}; {name} {life}"),
        );
    }
}

pub fn omitted(text: &mut Text, shown: usize, all: usize) {
    if all > shown {
        text.styled(DIM, format_args!("and {} more", all - shown));
    }
}

/// A report whose data is the bare list. That has no room for a flag, so a cut is told on stderr.
pub fn list<T: Serialize>(
    page: Page<T>,
    noun: &str,
    table: impl FnOnce(&mut Text, &[T]),
) -> Result<Report> {
    let mut text = Text::default();
    if page.items.is_empty() {
        text.line(format_args!("No {noun}."));
    } else {
        table(&mut text, &page.items);
    }
    if page.truncated {
        tracing::warn!("there are more {noun} than these {}; raise `--limit`", page.items.len());
    }
    Report::new(page.items, text)
}
