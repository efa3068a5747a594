//! Names rows as the people who made them would.

use bstr::{BString, ByteSlice};

use super::references::Bond;
use super::site::{Kind, Known};
use super::{Role, TableRules, WordPress};
use crate::merge::versions::show;
use crate::plan::RowChange;
use crate::rules::{self, Rule};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Row, Value};

const MAX_CHARS: usize = 60;

fn short(text: impl std::fmt::Display) -> String {
    let text = text.to_string();
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// What the dashboard calls a post type or a taxonomy.
fn noun(name: &[u8]) -> String {
    short(match name {
        b"" => "post",
        b"post_tag" => "tag",
        b"nav_menu" => "menu",
        b"nav_menu_item" => "menu item",
        b"custom_css" => "custom CSS",
        b"wp_block" => "pattern",
        b"wp_global_styles" => "styles",
        b"wp_template_part_area" => "template area",
        b"wp_navigation" => "navigation",
        b"wp_template" => "template",
        b"wp_template_part" => "template part",
        _ => return short(name.as_bstr()),
    })
}

/// What a change is about, in the terms in which agents announce their work.
pub enum Topic {
    Post(i64),
    Option(String),
    Table,
}

/// A row that is only a part of something: that thing, and what the row is to it.
#[derive(Debug, serde::Serialize)]
pub struct Part {
    pub whole: String,
    pub role: String,
}

impl WordPress<'_> {
    /// Describes the row with this ID, as the first state that has it has it.
    pub fn describe(&self, name: &str, id: i64) -> String {
        let described = self.databases().find_map(|database| {
            let table = database.schema.table(name).filter(|table| table.keyed_by_rowid)?;
            let rules = self.rules(table, database);
            let reader = Reader::new(database, name, &rules.layout).ok()?;
            let row = reader.matching(&match_all(&table.key), &[Value::Integer(id)]).ok()?.pop()?;
            Some(rules.describe(&row))
        });
        described.unwrap_or_else(|| format!("row {id} of {name}"))
    }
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
        self.kind().map_or_else(
            || self.owner(row).is_some(),
            |kind| match kind {
                Kind::Posts => {
                    self.layout.text(row, "post_type") == b"revision"
                        || self.layout.text(row, "post_status") == b"auto-draft"
                }
                kind => {
                    kind.object().is_some()
                        || matches!(kind, Kind::Relationships | Kind::TermTaxonomy | Kind::Driver)
                }
            },
        )
    }

    fn referent(&self, known: &Known, row: &Row, column: &str, kind: Kind) -> String {
        self.wordpress.describe(known.table(kind), self.layout.integer(row, column).unwrap_or(0))
    }

    /// The row that a row of a plugin's table is a part of, unless it is a thing of its own.
    fn owner(&self, row: &Row) -> Option<(String, i64)> {
        let has_owner = self.possible_hits().any(|hit| hit.rule.kind == rules::Kind::Ownership);
        let references = (has_owner && self.label(row).is_none()).then(|| self.references(row))?;
        let owner = references.into_iter().find(|it| it.2 == Bond::Owner && it.0 != self.name);
        owner.map(|(table, id, ..)| (table, id))
    }

    /// The post of which a meta row's own post is a revision.
    fn revised_post(&self, site: &Known, meta: &Row) -> Option<i64> {
        let posts = site.quoted(Kind::Posts);
        let select =
            format!("SELECT post_parent FROM {posts} WHERE ID = ? AND post_type = 'revision'");
        self.wordpress.look_up(&select, self.layout.integer(meta, "post_id")?)?.as_integer()
    }

    fn label(&self, row: &Row) -> Option<&Rule> {
        self.hits(row, |kind| kind == rules::Kind::Label).next().map(|hit| hit.rule)
    }

    pub fn part(&self, row: &Row) -> Option<Part> {
        let Some(known) = self.known else {
            let (table, id) = self.owner(row)?;
            let role = self.name[self.wordpress.prefix_of(&self.name).len()..].into();
            return Some(Part { whole: self.wordpress.describe(&table, id), role });
        };
        let whole = |column, kind| self.referent(known, row, column, kind);
        let (whole, role) = match known.kind {
            Kind::Posts if self.layout.text(row, "post_type") == b"revision" => {
                (whole("post_parent", Kind::Posts), "revisions".into())
            }
            Kind::Relationships => {
                (whole("object_id", Kind::Posts), whole("term_taxonomy_id", Kind::TermTaxonomy))
            }
            Kind::PostMeta if let Some(post) = self.revised_post(known, row) => {
                (self.wordpress.describe(known.table(Kind::Posts), post), "revisions".into())
            }
            Kind::TermTaxonomy => (whole("term_id", Kind::Terms), "details".into()),
            kind => (
                whole(kind.id_column(), kind.object()?),
                format!("meta {}", short(self.value_name(row).as_bstr())),
            ),
        };
        Some(Part { whole, role })
    }

    /// What to call three versions of a row, and each as text. Of WordPress's own rows, only what
    /// tells the versions apart is shown, so a choice outlasts a new comment count.
    pub fn shown(&self, versions: [&[Row]; 3]) -> (String, [Option<BString>; 3]) {
        let each = |text: &dyn Fn(&Row) -> BString| {
            versions.map(|rows| {
                (!rows.is_empty()).then(|| bstr::join("\n", rows.iter().map(text)).into())
            })
        };
        match (self.kind(), self.value_position()) {
            (None | Some(Kind::Driver), _) => {
                ("row".into(), versions.map(|rows| show(&self.layout, rows)))
            }
            (_, Some(position)) => ("value".into(), each(&|row| row.cells[position].bytes())),
            _ => {
                let rows = versions.concat();
                let is_telling = |at: usize| match &rows[..] {
                    _ if matches!(self.roles[at], Role::Derived | Role::Modified) => false,
                    [row] => !matches!(row.cells[at].bytes().as_slice(), b"" | b"0"),
                    _ => rows.iter().any(|row| row.cells[at] != rows[0].cells[at]),
                };
                let lines = |row: &Row| {
                    let cells = self.layout.names().enumerate().filter(|(at, _)| is_telling(*at));
                    let line = |(at, name): (usize, &str)| {
                        [name.as_bytes(), b": ", &row.cells[at].bytes()].concat()
                    };
                    bstr::join("\n", cells.map(line)).into()
                };
                ("fields".into(), each(&lines))
            }
        }
    }

    /// `page "About" (12)`, `option blogname`, `row 7 of wp_orders`
    pub fn describe(&self, row: &Row) -> String {
        let text = |column| self.layout.text(row, column).as_bstr();
        let label = self.label(row);
        let noun = |name: &[u8]| label.and_then(|it| it.noun.clone()).unwrap_or_else(|| noun(name));
        let (Some(kind), Some(known)) =
            (self.kind().filter(|kind| *kind != Kind::Driver), self.known)
        else {
            let key = self.layout.key_of(&row.cells).unwrap_or_else(|| row.cells.to_vec());
            let key: Vec<_> = key.iter().map(|value| short(value.literal())).collect();
            let key = short(key.join(", "));
            return match label.map(|it| it.title.as_deref().map(text)) {
                Some(Some(title)) if !title.is_empty() => {
                    format!("{} \"{}\" ({key})", noun(b""), short(title))
                }
                Some(_) => format!("{} {key}", noun(b"")),
                None => format!("row {key} of {}", self.name),
            };
        };
        let id = self.layout.cell(row, kind.id_column()).unwrap_or(&Value::Null);
        let name = short(self.value_name(row).as_bstr());
        let described = match kind {
            Kind::Options => format!("option {name}"),
            Kind::SiteMeta => format!("network option {name}"),
            Kind::Posts if text("post_title").is_empty() => {
                format!("{} {id}", noun(text("post_type")))
            }
            Kind::Posts => {
                format!("{} \"{}\" ({id})", noun(text("post_type")), short(text("post_title")))
            }
            Kind::Comments => format!("comment {id} by {}", short(text("comment_author"))),
            Kind::Terms => {
                let taxonomy = id.as_integer().and_then(|id| self.wordpress.taxonomy(known, id));
                let noun = taxonomy.map_or("term".into(), |taxonomy| noun(&taxonomy.bytes()));
                format!("{noun} \"{}\" ({id})", short(text("name")))
            }
            Kind::TermTaxonomy => return self.referent(known, row, "term_id", Kind::Terms),
            Kind::Users => format!("user {} ({id})", short(text("user_login"))),
            Kind::Blogs => format!("site {}{} ({id})", short(text("domain")), short(text("path"))),
            _ => {
                let joint = if kind == Kind::Relationships { "on" } else { "of" };
                return self
                    .part(row)
                    .map_or(name, |part| format!("{} {joint} {}", part.role, part.whole));
            }
        };
        known
            .blog
            .as_ref()
            .map_or_else(|| described.clone(), |blog| format!("{described} on site {blog}"))
    }
}
