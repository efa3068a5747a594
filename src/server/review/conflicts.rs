//! Conflicts, each side beside the other, with their choices.

use maud::{Markup, html};

use super::changes::marked;
use super::frame::{empty, form};
use crate::plan::Detail;
use crate::project::StoredConflict;
use crate::workflow::secrets;

const SHOWN: usize = 100;
/// A longer value may have been cut when it was stored.
const LONGEST_EDITABLE: usize = 200 << 10;

pub fn list(conflicts: &[StoredConflict]) -> Markup {
    html! {
        @for conflict in conflicts.iter().take(SHOWN) { (one(conflict)) }
        @if conflicts.len() > SHOWN {
            (empty(&format!("{} more; see `forkpress branch conflicts`.", conflicts.len() - SHOWN)))
        }
    }
}

fn one(conflict: &StoredConflict) -> Markup {
    let StoredConflict { subject, source, target, .. } = conflict;
    let id = conflict.id.unwrap_or_default().to_string();
    let is_chosen = |choice: &str| conflict.choice.as_deref() == Some(choice);
    let label = |choice: &str| match choice {
        "source" => Some(format!("Take {source}")),
        "target" => Some(format!("Keep {target}")),
        "both" => Some("Keep both".into()),
        _ => None,
    };
    let buttons = html! {
        @for (choice, label) in conflict.choices.iter().filter_map(|choice| Some((choice, label(choice)?))) {
            button name="choice" value=(choice) aria-pressed=(is_chosen(choice)) { (label) }
        }
    };
    html! {
        article.conflict {
            div.heading {
                div.grow { h3 { (subject) } div.muted { (conflict.reason) } }
                @match &conflict.choice {
                    Some(choice) => span.badge.good { (label(choice).unwrap_or("Own value".into())) },
                    None => span.badge.warn { "undecided" },
                }
            }
            @for detail in &conflict.details { (sides(conflict, detail)) }
            @for (choice, label) in conflict.choices.iter().filter_map(|choice| Some((choice, label(choice)?))) {
                @if let Some(changes) = conflict.changes.get(choice).filter(|changes| !changes.is_empty()) {
                    div.muted { strong { (label) } ul { @for effect in changes { li { (effect.sentence(target)) } } } }
                }
            }
            (form("resolve", &[("conflict", &id)], &buttons))
            @if conflict.choices.iter().any(|choice| choice == "value") { (editor(conflict, &id)) }
        }
    }
}

fn sides(conflict: &StoredConflict, detail: &Detail<String>) -> Markup {
    let shown = |value: &Option<String>| {
        value.as_deref().map(|value| secrets::detail(&conflict.subject, &detail.what, value))
    };
    let base = shown(&detail.base);
    let side = |name: &str, value: Option<String>| {
        html! {
            div {
                h4 { (name) }
                @match value {
                    Some(value) => pre { (marked(base.as_deref().unwrap_or(&value), &value, false)) },
                    None => pre.muted { em { "absent" } },
                }
            }
        }
    };
    html! {
        code.what { (detail.what) }
        div.sides {
            (side(&conflict.source, shown(&detail.source)))
            (side(&conflict.target, shown(&detail.target)))
            (side("before both", base.clone()))
        }
    }
}

/// It starts from the source's value, unless the page cannot show that exactly.
fn editor(conflict: &StoredConflict, id: &str) -> Markup {
    let start = conflict.details.first().and_then(|detail| {
        detail.source.as_deref().filter(|value| {
            value.len() < LONGEST_EDITABLE
                && !value.contains(['\0', char::REPLACEMENT_CHARACTER])
                && !value.contains(crate::content::REDACTED)
                && secrets::detail(&conflict.subject, &detail.what, value) == *value
        })
    });
    let start = start.unwrap_or_default();
    let fields = [("conflict", id), ("choice", "value")].into_iter();
    let fields: Vec<_> = fields.chain(start.contains("\r\n").then_some(("crlf", ""))).collect();
    let content = html! {
        // A browser drops one line break at the start.
        textarea name="value" rows="6" aria-label="The value to use" { "\n" (start) }
        button { "Use this value" }
    };
    html! { details { summary { "Write another value" } (form("resolve", &fields, &content)) } }
}
