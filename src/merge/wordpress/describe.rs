//! Names rows as the people who made them would.

use bstr::ByteSlice;

use super::TableRules;
use super::site::Kind;
use crate::plan::RowChange;
use crate::sqlite::{Row, Value};

const MAX_CHARS: usize = 60;

fn short(text: impl std::fmt::Display) -> String {
    let text = text.to_string();
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// What a change is about, in the terms in which agents announce their work.
pub enum Topic {
    Post(i64),
    Option(String),
    Table,
}

impl TableRules<'_> {
    /// `None` for a change that only follows from another.
    pub fn topic(&self, change: &RowChange) -> Option<Topic> {
        if let (Some(before), Some(after)) = (&change.before, &change.after)
            && !self.is_edit(before, after)
        {
            return None;
        }
        let row = change.rows().last()?;
        let post = |column| self.layout.integer(row, column).map_or(Topic::Table, Topic::Post);
        Some(match self.known.filter(|known| known.blog.is_none()).map(|known| known.kind) {
            Some(Kind::Driver) => return None,
            Some(Kind::Options) => Topic::Option(self.value_name(row).as_bstr().to_string()),
            Some(Kind::Posts) if self.layout.text(row, "post_type") == b"revision" => {
                post("post_parent")
            }
            Some(kind @ (Kind::Posts | Kind::PostMeta | Kind::Relationships)) => {
                post(kind.id_column())
            }
            _ => Topic::Table,
        })
    }

    /// Whether the row is only a part of something, or only bookkeeping.
    pub fn is_minor(&self, row: &Row) -> bool {
        self.kind().is_some_and(|kind| match kind {
            Kind::Posts => {
                self.layout.text(row, "post_type") == b"revision"
                    || self.layout.text(row, "post_status") == b"auto-draft"
            }
            kind => {
                kind.object().is_some()
                    || matches!(kind, Kind::Relationships | Kind::TermTaxonomy | Kind::Driver)
            }
        })
    }

    /// `page "About" (12)`, `option blogname`, `row 7 of wp_orders`
    pub fn describe(&self, row: &Row) -> String {
        let text = |column| self.layout.text(row, column).as_bstr();
        let (Some(kind), Some(known)) =
            (self.kind().filter(|kind| *kind != Kind::Driver), self.known)
        else {
            let key = self.layout.key_of(&row.cells).unwrap_or_else(|| row.cells.clone());
            let key: Vec<_> = key.iter().map(|value| short(value.literal())).collect();
            return format!("row {} of {}", short(key.join(", ")), self.name);
        };
        let id = self.layout.cell(row, kind.id_column()).unwrap_or(&Value::Null);
        let name = short(self.value_name(row).as_bstr());
        let described = match kind {
            Kind::Options => format!("option {name}"),
            Kind::SiteMeta => format!("network option {name}"),
            Kind::Posts => {
                let noun = if text("post_type").is_empty() {
                    "post".into()
                } else {
                    short(text("post_type"))
                };
                format!("{noun} \"{}\" ({id})", short(text("post_title")))
            }
            Kind::Comments => format!("comment {id} by {}", short(text("comment_author"))),
            Kind::Terms => format!("term \"{}\" ({id})", short(text("name"))),
            Kind::TermTaxonomy => format!(
                "{} {}",
                short(text("taxonomy")),
                self.layout.cell(row, "term_id").unwrap_or(id)
            ),
            Kind::Relationships => format!(
                "term {} on post {id}",
                self.layout.cell(row, "term_taxonomy_id").unwrap_or(id)
            ),
            Kind::Users => format!("user {} ({id})", short(text("user_login"))),
            Kind::Blogs => format!("site {}{} ({id})", short(text("domain")), short(text("path"))),
            _ => format!("meta {name} of {} {id}", kind.id_column().trim_end_matches("_id")),
        };
        known
            .blog
            .as_ref()
            .map_or_else(|| described.clone(), |blog| format!("{described} on site {blog}"))
    }
}
