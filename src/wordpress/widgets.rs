//! Widgets are numbered inside an option, where ID bands do not reach.

use std::collections::{BTreeSet, HashSet};

use super::references::rewrite_serialized;
use super::{TableMerge, TableRules, site};
use crate::Result;
use crate::content::{self, Node, OnDispute, SetOrder, php};
use crate::merge::attempt::Findings;
use crate::plan::{Alias, Name, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};

const PREFIX: &[u8] = b"widget_";

/// Gives the yielder's new widget another number where the other side has made a different one.
pub fn renumber(yielder: Side, options: &TableMerge<'_>, findings: &mut Findings) {
    let rules = &options.rules;
    for versions in options.rows.values() {
        let Some(option) = versions
            .rows()
            .next()
            .map(|row| rules.value_name(row))
            .filter(|name| name.starts_with(PREFIX))
        else {
            continue;
        };
        let parsed = [&versions.base, versions.side(yielder), versions.side(yielder.other())]
            .map(|rows| php::parse(rules.value(rows.first()?)));
        let [base, Some(yielding), Some(other)] = &parsed else { continue };
        let numbers = |node: &Node<'_>| {
            node.entries().filter_map(|(key, _)| key.as_int()).collect::<Vec<_>>()
        };
        let mut last = parsed.iter().flatten().flat_map(numbers).max().unwrap_or_default();
        for from in numbers(yielding)
            .into_iter()
            .filter(|&number| base.as_ref().is_none_or(|base| base.get(number).is_none()))
        {
            if other
                .get(from)
                .is_some_and(|ours| Some(ours.encoded()) != yielding.get(from).map(Node::encoded))
            {
                last = last.saturating_add(1);
                findings.aliases.push(Alias::Widget {
                    table: rules.name.clone(),
                    option: option.into(),
                    from,
                    to: last,
                });
            }
        }
    }
}

pub fn exists(database: &Database, table: &str, option: &[u8], number: i64) -> Result<bool> {
    Ok(site::option(database, table, option)?
        .is_some_and(|value| php::parse(&value).is_some_and(|node| node.get(number).is_some())))
}

impl TableRules<'_> {
    pub fn widgets(&self, rows: &[Row]) -> BTreeSet<Name> {
        let mut widgets = BTreeSet::new();
        for row in rows.iter().filter(|_| self.kind() == Some(site::Kind::Options)) {
            let option = self.value_name(row);
            let Some(node) =
                option.starts_with(PREFIX).then(|| php::parse(self.value(row))).flatten()
            else {
                continue;
            };
            let numbers = node.entries().filter_map(|(key, _)| key.as_int());
            widgets.extend(numbers.map(|it| Name::Widget(self.name.clone(), option.into(), it)));
        }
        widgets
    }

    /// The rows in which `aliases` rename widgets. They may read alike on two sides, and mean different ones.
    pub fn widget_rows(&self, database: &Database, aliases: &[Alias]) -> Result<Vec<Row>> {
        let mut options = BTreeSet::new();
        for alias in aliases {
            if let Alias::Widget { table, option, .. } = alias
                && *table == self.name
            {
                options.extend([Value::text(option), Value::text("sidebars_widgets")]);
            }
        }
        let reader = Reader::new(database, &self.name, &self.layout)?;
        let rows = options.into_iter().map(|option| reader.matching("option_name = ?", &[option]));
        Ok(rows.collect::<Result<Vec<_>>>()?.concat())
    }
}

pub fn rename(rules: &TableRules<'_>, row: &mut Row, option: &[u8], from: i64, to: i64) {
    let id = |number: i64| {
        [option.strip_prefix(PREFIX).unwrap_or(option), format!("-{number}").as_bytes()].concat()
    };
    let renamed = match rules.value_name(row) {
        b"sidebars_widgets" => rewrite_serialized(rules.value(row), "*.*", &mut |node| {
            (*node.as_bytes()? == id(from)).then(|| php::string(&id(to)))
        }),
        name if name == option => php::parse(rules.value(row)).and_then(|mut root| {
            let widgets =
                root.as_collection_mut().filter(|widgets| widgets.position(to).is_none())?;
            let (position, widget) = (widgets.position(from)?, widgets.remove(from)?);
            widgets.insert(position, to, widget);
            Some(root.to_bytes())
        }),
        _ => None,
    };
    if let Some((position, value)) = rules.value_position().zip(renamed) {
        row.cells[position] = Value::text(value);
    }
}

/// Each sidebar is a set. A widget that would end up in two of them is a conflict.
pub fn merge_sidebars(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    let (old, mut theirs, mut ours) =
        (base.and_then(php::parse), php::parse(source)?, php::parse(target)?);
    let mut lists = Vec::new();
    for (sidebar, list) in ours.entries().filter(|(_, list)| list.as_collection().is_some()) {
        if let Some(other) = theirs.get(sidebar.clone()) {
            let before = old.as_ref().and_then(|old| old.get(sidebar.clone())).map(Node::encoded);
            lists.push((
                sidebar.clone(),
                content::merge_set(
                    before.as_deref(),
                    &other.encoded(),
                    &list.encoded(),
                    SetOrder::Kept,
                )?,
            ));
        }
    }
    for (sidebar, list) in &lists {
        *theirs.get_mut(sidebar.clone())? = php::parse(list)?;
        *ours.get_mut(sidebar.clone())? = php::parse(list)?;
    }
    let merged = content::merge(base, &theirs.to_bytes(), &ours.to_bytes(), on_dispute)?;
    let (root, mut seen) = (php::parse(&merged)?, HashSet::new());
    let is_sound = root
        .entries()
        .flat_map(|(_, list)| list.entries())
        .all(|(_, widget)| seen.insert(widget.to_bytes()));
    is_sound.then(|| merged.clone())
}
