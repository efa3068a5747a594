//! What every page has, and the pieces that pages share. `maud` escapes every value.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};

use super::ROOT;
pub use crate::wording::count;
use crate::{Error, Result, clock};

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E\
                    %3Cpath d='M7 3v18M7 16c0-6 10-2 10-11' fill='none' stroke='%233b5bdb' stroke-width='4' \
                    stroke-linecap='round'/%3E%3C/svg%3E";

pub struct Notice {
    /// `good`, `warn` or `bad`.
    pub tone: &'static str,
    pub text: String,
    pub details: Vec<String>,
}

impl Notice {
    pub fn of(error: &Error) -> Self {
        Self {
            tone: "bad",
            text: error.message.clone(),
            details: Vec::from_iter(error.hint.clone()),
        }
    }

    fn markup(&self) -> Markup {
        html! {
            div.notice.(self.tone) role="status" {
                p { (with_code(&self.text)) }
                @for detail in &self.details { p.detail { (with_code(detail)) } }
            }
        }
    }
}

pub fn document(title: &str, notice: Option<Notice>, content: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · forkpress" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href={ (ROOT) "style.css" };
            }
            body {
                header { nav { a.brand href=(ROOT) { img src=(ICON) alt=""; "forkpress" } span.muted { (title) } } }
                main {
                    @if let Some(notice) = notice { (notice.markup()) }
                    (content)
                }
            }
        }
    }
}

/// One part that cannot be read must not hide the others, least of all the recovery buttons.
pub fn card(title: &str, content: Result<Markup>) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            (content.unwrap_or_else(|error| html! { div.row { (Notice::of(&error).markup()) } }))
        }
    }
}

/// Sets what is between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! {
        @for (at, part) in text.split('`').enumerate() {
            @if at % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn empty(text: &str) -> Markup {
    html! { p.row.muted { span { (with_code(text)) } } }
}

pub fn branch_path(name: &str) -> String {
    format!("branch/{name}")
}

pub fn branch_link(name: &str) -> Markup {
    html! { a.name href={ (ROOT) (branch_path(name)) } { (name) } }
}

pub fn form(action: &str, fields: &[(&str, &str)], content: &Markup) -> Markup {
    html! {
        form method="post" action={ (ROOT) (action) } {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            (content)
        }
    }
}

pub fn ago(time: Timestamp) -> Markup {
    let seconds = clock::now().duration_since(time).as_secs().max(0) as usize;
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let unit = units.into_iter().find(|(length, _)| seconds >= *length);
    let words =
        unit.map_or("just now".into(), |(length, name)| count(seconds / length, name) + " ago");
    html! { time datetime=(format!("{time:.0}")) title=(format!("{time:.0}")) { (words) } }
}
