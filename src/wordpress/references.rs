//! Where rows hold the IDs of other rows. One walk both lists and rewrites them.

use std::borrow::Cow;

use md5::{Digest, Md5};

use super::TableRules;
use super::site::{Kind, Known};
use crate::content::{self, Node, ReferenceKind, json, php};
use crate::rules::{self, Rule};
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

    /// Whether it is meta for an ID that holds none, as saving a variation writes for its image.
    pub(super) fn is_empty_reference(&self, row: &Row) -> bool {
        self.value_position().is_some_and(|at| {
            matches!(&row.cells[at].bytes()[..], b"" | b"0")
                && self.is(rules::Kind::Reference, row, at)
        })
    }

    /// The cells that `visit` changes, with their new values.
    pub fn rewritten(&self, row: &Row, visit: &mut Visitor<'_>) -> Vec<(usize, Value)> {
        let is_revision =
            self.kind() == Some(Kind::Posts) && self.layout.text(row, "post_type") == b"revision";
        let mut changed = self.rewritten_by_rules(row, is_revision, visit);
        let Some(known) = self.known else { return changed };
        let (kind, name, value) = (known.kind, self.value_name(row), self.value_position());
        if let Some((object, position)) = kind.object().zip(self.layout.position(kind.id_column()))
        {
            let (table, cell) = (known.table(object), &row.cells[position]);
            let id = cell.as_integer().filter(|id| *id > 0);
            let new = id.and_then(|id| visit(Reference { table, id, bond: Owner, position }));
            changed.extend(new.map(|id| (position, cell.with_integer(id))));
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

    fn rewritten_by_rules(
        &self,
        row: &Row,
        is_revision: bool,
        visit: &mut Visitor<'_>,
    ) -> Vec<(usize, Value)> {
        let (mut changed, mut seen) = (Vec::<(usize, Value)>::new(), Vec::new());
        for hit in
            self.hits(row, |kind| matches!(kind, rules::Kind::Reference | rules::Kind::Ownership))
        {
            let (rule, table) = (hit.rule, self.matcher.target(&hit));
            let position = if rule.in_name { self.naming.last().copied() } else { hit.position };
            // The first rule about a place counts, so that no ID is replaced twice.
            let Some(position) = position.filter(|at| !seen.contains(&(*at, &rule.keys))) else {
                continue;
            };
            seen.push((position, &rule.keys));
            let bond = match rule.kind {
                rules::Kind::Ownership => Owner,
                _ if rule.weak || is_revision => Weak,
                _ => Needs,
            };
            let map = &mut |id| (id > 0).then(|| visit(Reference { table, id, bond, position }))?;
            let earlier = changed.iter().rfind(|(at, _)| *at == position);
            let current = earlier.map_or(&row.cells[position], |(_, value)| value);
            changed.extend(rewrite_value(current, rule, map).map(|value| (position, value)));
        }
        changed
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

type Map<'m> = dyn FnMut(i64) -> Option<i64> + 'm;

fn rewrite_value(value: &Value, rule: &Rule, map: &mut Map<'_>) -> Option<Value> {
    if let Some(id) = value.as_integer().filter(|_| rule.keys.is_empty()) {
        return map(id).map(|id| value.with_integer(id));
    }
    let text = value.as_text()?;
    let is_json = json::looks_like_json(text);
    let new = match &rule.keys[..] {
        _ if rule.in_name => rewrite_between(text, b'_', map),
        [] if is_json || php::looks_serialized(text) => {
            let mut list = if is_json { json::parse(text) } else { php::parse(text) }?;
            rewrite_ids(&mut list, is_json, true, map).then(|| list.to_bytes())
        }
        [] => rewrite_between(text, b',', map),
        paths => paths.iter().fold(None, |done: Option<Vec<u8>>, path| {
            let edit = &mut |node: &mut Node<'_>| rewrite_ids(node, is_json, true, map);
            path.rewrite(done.as_deref().unwrap_or(text), edit).or(done)
        }),
    };
    new.map(Value::text)
}

/// An ID, several between commas, or if it `may_be_list` a list of those. True if any changed.
fn rewrite_ids(node: &mut Node<'_>, is_json: bool, may_be_list: bool, map: &mut Map<'_>) -> bool {
    if let Some(list) = node.as_collection_mut() {
        let members = list.values_mut().filter(|_| may_be_list);
        return members.fold(false, |changed, it| rewrite_ids(it, is_json, false, map) | changed);
    }
    let new = match node.as_bytes() {
        Some(text) => rewrite_between(&text, b',', map).map(|text| match is_json {
            true => json::string(&String::from_utf8_lossy(&text)),
            false => php::string(&text),
        }),
        None => node.as_int().and_then(map).map(if is_json { json::int } else { php::int }),
    };
    new.map(|new| *node = new).is_some()
}

/// The numbers between separators. With commas, there must be nothing else.
fn rewrite_between(text: &[u8], separator: u8, map: &mut Map<'_>) -> Option<Vec<u8>> {
    let parts = || text.split(|byte| *byte == separator);
    let id = |part: &[u8]| str::from_utf8(part).ok()?.trim().parse::<i64>().ok();
    if separator == b',' && !parts().all(|part| part.is_empty() || id(part).is_some()) {
        return None;
    }
    let rewrite = |part: &[u8]| match id(part).and_then(&mut *map) {
        Some(new) => new.to_string().into_bytes(),
        None => part.into(),
    };
    Some(bstr::join([separator], parts().map(rewrite))).filter(|new| new != text)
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
