//! Where rows hold the IDs of other rows. One walk both lists and rewrites them.

use std::borrow::Cow;

use md5::{Digest, Md5};

use super::TableRules;
use super::site::{Kind, Known};
use crate::content::{self, Node, ReferenceKind, php};
use crate::project::config::Patterns;
use crate::sqlite::{Row, Value};
use Bond::{Needs, Owner, Weak};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bond {
    /// The row is a part of the other, and is deleted with it.
    Owner,
    Needs,
    /// WordPress itself leaves these dangling.
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reference<'r> {
    pub table: &'r str,
    pub id: i64,
    pub bond: Bond,
    /// The column that holds it.
    pub position: usize,
}

/// Returns the ID to put in a reference's place, if any.
type Visitor<'v> = dyn FnMut(Reference<'_>) -> Option<i64> + 'v;

const COLUMNS: &[(Kind, &str, Kind, Bond)] = &[
    (Kind::Posts, "post_author", Kind::Users, Needs),
    (Kind::Posts, "post_parent", Kind::Posts, Needs),
    (Kind::Comments, "comment_post_ID", Kind::Posts, Owner),
    (Kind::Comments, "comment_parent", Kind::Comments, Needs),
    (Kind::Comments, "user_id", Kind::Users, Weak),
    (Kind::TermTaxonomy, "term_id", Kind::Terms, Owner),
    (Kind::TermTaxonomy, "parent", Kind::Terms, Needs),
    (Kind::Relationships, "term_taxonomy_id", Kind::TermTaxonomy, Owner),
    (Kind::Relationships, "object_id", Kind::Posts, Owner),
];

/// By option or meta name, then by path in its serialized value. `*` is any key.
const VALUES: &[(Kind, &str, &str, Kind, Bond)] = &[
    (Kind::PostMeta, "_thumbnail_id", "", Kind::Posts, Needs),
    (Kind::PostMeta, "_menu_item_menu_item_parent", "", Kind::Posts, Needs),
    (Kind::PostMeta, "_edit_last", "", Kind::Users, Weak),
    (Kind::Options, "page_on_front", "", Kind::Posts, Needs),
    (Kind::Options, "page_for_posts", "", Kind::Posts, Needs),
    (Kind::Options, "wp_page_for_privacy_policy", "", Kind::Posts, Needs),
    (Kind::Options, "site_icon", "", Kind::Posts, Needs),
    (Kind::Options, "site_logo", "", Kind::Posts, Needs),
    (Kind::Options, "sticky_posts", "*", Kind::Posts, Needs),
    (Kind::Options, "default_category", "", Kind::Terms, Needs),
    (Kind::Options, "default_email_category", "", Kind::Terms, Needs),
    (Kind::Options, "default_link_category", "", Kind::Terms, Needs),
    (Kind::Options, "default_term_*", "", Kind::Terms, Needs),
    (Kind::Options, "nav_menu_options", "auto_add.*", Kind::Terms, Needs),
    (Kind::Options, "theme_mods_*", "custom_logo", Kind::Posts, Needs),
    (Kind::Options, "theme_mods_*", "header_image_data.attachment_id", Kind::Posts, Needs),
    (Kind::Options, "theme_mods_*", "custom_css_post_id", Kind::Posts, Weak),
    (Kind::Options, "theme_mods_*", "nav_menu_locations.*", Kind::Terms, Needs),
    (Kind::Options, "widget_media_*", "*.attachment_id", Kind::Posts, Needs),
    (Kind::Options, "widget_media_gallery", "*.ids.*", Kind::Posts, Needs),
    (Kind::Options, "widget_nav_menu", "*.nav_menu", Kind::Terms, Needs),
];

/// Their one argument is a post's ID.
const POST_EVENTS: [&str; 3] =
    ["publish_future_post", "importer_scheduled_cleanup", "upgrader_scheduled_cleanup"];

const MARKUP_OPTIONS: [&[u8]; 3] = [b"widget_block", b"widget_text", b"widget_custom_html"];

impl TableRules<'_> {
    pub(super) fn references(&self, row: &Row) -> Vec<(String, i64, Bond, usize)> {
        let mut found = Vec::new();
        self.rewritten(row, &mut |Reference { table, id, bond, position }| {
            found.push((table.to_owned(), id, bond, position));
            None
        });
        found
    }

    /// The cells that `visit` changes, with their new values.
    pub fn rewritten(&self, row: &Row, visit: &mut Visitor<'_>) -> Vec<(usize, Value)> {
        let mut changed = Vec::new();
        let mut at = |position: Option<usize>, path: &str, table: &str, bond: Bond| {
            let Some(position) = position else { return };
            let current = changed
                .iter()
                .rfind(|(at, _)| *at == position)
                .map_or(&row.cells[position], |(_, value)| value);
            let new = rewrite_value(current, path, &mut |id| {
                (id > 0).then(|| visit(Reference { table, id, bond, position }))?
            });
            changed.extend(new.map(|value| (position, value)));
        };
        for (position, table) in &self.references {
            at(Some(*position), "", table, Needs);
        }
        let Some(known) = self.known else { return changed };
        let (kind, name, value) = (known.kind, self.value_name(row), self.value_position());
        let is_revision = kind == Kind::Posts && self.layout.text(row, "post_type") == b"revision";
        for (_, column, to, bond) in COLUMNS.iter().filter(|rule| rule.0 == kind) {
            let of_revision = if *column == "post_parent" { Owner } else { Weak };
            at(
                self.layout.position(column),
                "",
                known.table(*to),
                if is_revision { of_revision } else { *bond },
            );
        }
        if let Some(object) = kind.object() {
            at(self.layout.position(kind.id_column()), "", known.table(object), Owner);
        }
        for (_, _, path, to, bond) in
            VALUES.iter().filter(|rule| rule.0 == kind && Patterns::matches(rule.1, name))
        {
            at(value, path, known.table(*to), *bond);
        }
        if let Some(to) =
            (name == b"_menu_item_object_id").then(|| self.menu_item_kind(known, row)).flatten()
        {
            at(value, "", known.table(to), Needs);
        }
        let configured = &self.wordpress.setting.config.rules.references;
        for (pattern, to) in
            if kind.holds_options() { &configured.options } else { &configured.meta }
        {
            if Patterns::matches(pattern, name) {
                ["", "*"].into_iter().for_each(|path| {
                    at(value, path, &self.wordpress.resolve(&self.name, to), Needs)
                });
            }
        }

        changed.extend(self.rewritten_names(known, row, visit));

        let markup = match kind {
            Kind::Posts => self.layout.position("post_content"),
            _ => value.filter(|_| kind == Kind::Options && MARKUP_OPTIONS.contains(&name)),
        };
        if let Some((position, text)) =
            markup.and_then(|position| Some((position, row.cells[position].as_text()?)))
        {
            let bond = if is_revision { Weak } else { Needs };
            let mut rewrite = |text: &[u8]| {
                let map = |to, id| {
                    visit(Reference { table: known.table(table_kind(to)), id, bond, position })
                };
                if let Cow::Owned(new) = content::rewrite_references(text, map) {
                    Some(new)
                } else {
                    None
                }
            };
            let new = if kind == Kind::Posts {
                rewrite(text)
            } else {
                rewrite_widget_texts(text, &mut rewrite)
            };
            changed.extend(new.map(|new| (position, Value::text(new))));
        }
        changed
    }

    /// Text that is made from a post's ID: a revision's slug, a GUID, and an event's arguments.
    fn rewritten_names(
        &self,
        known: &Known,
        row: &Row,
        visit: &mut Visitor<'_>,
    ) -> Option<(usize, Value)> {
        let mut post = |id, position| {
            visit(Reference { table: known.table(Kind::Posts), id, bond: Weak, position })
        };
        if known.kind == Kind::Options && self.value_name(row) == b"cron" {
            let position = self.value_position()?;
            let cron = rewrite_events(self.value(row), &mut |id| post(id, position))?;
            return Some((position, Value::text(cron)));
        }
        let (column, id) = match self.layout.text(row, "post_type") {
            _ if known.kind != Kind::Posts => return None,
            b"revision" => ("post_name", self.layout.integer(row, "post_parent")?),
            _ => ("guid", self.layout.integer(row, "ID")?),
        };
        let position = self.layout.position(column)?;
        let (new, text) = (post(id, position)?, self.layout.text(row, column));
        let renamed = match text.strip_prefix(format!("{id}-").as_bytes()) {
            Some(rest) => [format!("{new}-").as_bytes(), rest].concat(),
            None => [text.strip_suffix(format!("={id}").as_bytes())?, format!("={new}").as_bytes()]
                .concat(),
        };
        Some((position, Value::text(renamed)))
    }

    /// Whether a menu item points at a post or a term is in another of its meta rows.
    fn menu_item_kind(&self, known: &Known, row: &Row) -> Option<Kind> {
        let select = format!(
            "SELECT meta_value FROM {} WHERE post_id = ? AND meta_key = '_menu_item_type'",
            known.quoted(Kind::PostMeta)
        );
        match self.wordpress.look_up(&select, self.layout.integer(row, "post_id")?)?.as_text()? {
            b"post_type" | b"custom" => Some(Kind::Posts),
            b"taxonomy" => Some(Kind::Terms),
            _ => None,
        }
    }
}

fn table_kind(kind: ReferenceKind) -> Kind {
    match kind {
        ReferenceKind::Post => Kind::Posts,
        ReferenceKind::Term => Kind::Terms,
        ReferenceKind::User => Kind::Users,
        ReferenceKind::Comment => Kind::Comments,
    }
}

fn rewrite_value(
    value: &Value,
    path: &str,
    map: &mut dyn FnMut(i64) -> Option<i64>,
) -> Option<Value> {
    if path.is_empty() {
        return map(value.as_integer()?).map(|id| value.with_integer(id));
    }
    rewrite_serialized(value.as_text()?, path, &mut |node| {
        let id = map(node.as_int().or_else(|| Value::text(node.as_bytes()?).as_integer())?)?;
        Some(if node.as_bytes().is_some() {
            php::string(id.to_string().as_bytes())
        } else {
            php::int(id)
        })
    })
    .map(Value::text)
}

/// An event is filed under the MD5 of its arguments, by which WordPress finds and cancels it.
fn rewrite_events(cron: &[u8], map: &mut dyn FnMut(i64) -> Option<i64>) -> Option<Vec<u8>> {
    let mut rewritten: Option<Vec<u8>> = None;
    for hook in POST_EVENTS {
        let new = rewrite_serialized(
            rewritten.as_deref().unwrap_or(cron),
            &format!("*.{hook}"),
            &mut |events| {
                let (mut renamed, mut is_changed) = (php::array(), false);
                for (_, event) in events.entries() {
                    let mut event = event.clone();
                    let id = event.get_mut("args")?.get_mut(0)?;
                    if let Some(new) = id.as_int().and_then(&mut *map) {
                        (*id, is_changed) = (php::int(new), true);
                    }
                    renamed.set(hex::encode(Md5::digest(event.get("args")?.to_bytes())), event);
                }
                is_changed.then(|| php::verbatim(Node::from(renamed).to_bytes()))
            },
        );
        rewritten = new.or(rewritten);
    }
    rewritten
}

fn rewrite_widget_texts(
    value: &[u8],
    rewrite: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    rewrite_serialized(value, "*.*", &mut |node| {
        rewrite(&node.as_bytes()?).map(|new| php::string(&new))
    })
}

type Replace<'r> = dyn FnMut(&Node<'_>) -> Option<Node<'static>> + 'r;

/// The value with the nodes at `path` replaced, if any is.
pub(super) fn rewrite_serialized(
    value: &[u8],
    path: &str,
    replace: &mut Replace<'_>,
) -> Option<Vec<u8>> {
    fn descend(node: &mut Node<'_>, path: &[&str], replace: &mut Replace<'_>) -> bool {
        match path {
            [] => replace(node).map(|new| *node = new).is_some(),
            ["*", rest @ ..] => {
                let children = node
                    .as_collection_mut()
                    .into_iter()
                    .flat_map(|collection| collection.values_mut());
                children.fold(false, |changed, child| descend(child, rest, replace) | changed)
            }
            [key, rest @ ..] => {
                node.get_mut(*key).is_some_and(|child| descend(child, rest, replace))
            }
        }
    }
    let mut root = php::parse(value)?;
    descend(&mut root, &path.split('.').collect::<Vec<_>>(), replace).then(|| root.to_bytes())
}
