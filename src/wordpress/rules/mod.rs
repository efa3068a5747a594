//! How WordPress's rows are identified, and what each column is for.

mod facts;
mod matching;

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::WordPress;
use super::site::{Kind, Known};
use crate::Result;
use crate::content::{json, php};
use crate::merge::rules::{Columns, Role};
use crate::rules::{self, Sort};
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, ObjectKind, Row, Table, Value};
pub use matching::{Hit, Matcher};

pub struct TableRules<'a> {
    pub(super) columns: Columns,
    pub(super) wordpress: &'a WordPress<'a>,
    pub(super) known: Option<&'a Known>,
    /// The target has this table, and so has its own environment values in it.
    pub(super) in_target: bool,
    pub(super) matcher: Rc<Matcher>,
}

impl Deref for TableRules<'_> {
    type Target = Columns;

    fn deref(&self) -> &Columns {
        &self.columns
    }
}

impl DerefMut for TableRules<'_> {
    fn deref_mut(&mut self) -> &mut Columns {
        &mut self.columns
    }
}

impl<'a> WordPress<'a> {
    pub fn rules(&'a self, table: &Table, target: &Database) -> TableRules<'a> {
        let (name, layout) = (table.name.to_ascii_lowercase(), table.layout());
        let known = self.known.get(&name);
        let kind = known.map(|known| known.kind);
        let naming = kind.and_then(Kind::named_values).map_or(&[][..], |(names, _)| names);
        let naming: Vec<_> = naming.iter().filter_map(|name| layout.position(name)).collect();
        let stamped: Vec<_> = self
            .databases()
            .flat_map(|database| {
                database.schema.objects.range((ObjectKind::Trigger, String::new())..)
            })
            .filter(|(_, trigger)| trigger.table == name)
            .flat_map(|(_, trigger)| trigger.stamped_columns())
            .collect();
        let role = |(position, column): (usize, &str)| match (
            kind,
            column.to_ascii_lowercase().as_str(),
        ) {
            _ if !naming.is_empty()
                && table.keyed_by_rowid
                && layout.key == [position]
                && !naming.contains(&position) =>
            {
                Role::Surrogate
            }
            (Some(Kind::Driver), "create_time" | "ordinal_position" | "column_key") => {
                Role::Derived
            }
            (_, column) if stamped.iter().any(|it| it == column) => Role::Modified,
            _ => Role::Data,
        };
        let roles = layout.names().enumerate().map(role).collect();

        let matcher = self.data_matcher(&name, &layout);
        let in_target = target.schema.table(&name).is_some();
        let ignores_case = kind == Some(Kind::Options);
        let columns = Columns { name, layout, roles, naming, ignores_case, backfilled: Vec::new() };
        let mut rules = TableRules { columns, wordpress: self, known, in_target, matcher };
        let is_plain = |hit: &Hit<'_>| hit.sort == Sort::Column && hit.rule.conditions.is_empty();
        let mut hits: Vec<_> = rules.possible_hits().filter(is_plain).collect();
        // The project's rules come first in the rulebook, and have the last word.
        hits.reverse();
        for Hit { rule, position, .. } in hits {
            let role = match rule.kind {
                rules::Kind::Stamp => Role::Modified,
                rules::Kind::Derived | rules::Kind::Bookkeeping => Role::Derived,
                _ => continue,
            };
            let free = position.filter(|at| !rules.layout.key.contains(at));
            free.into_iter().for_each(|at| rules.roles[at] = role);
        }
        rules
    }
}

impl TableRules<'_> {
    /// The same rules, with what a merge has found out about the columns.
    pub(super) fn with(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    pub fn kind(&self) -> Option<Kind> {
        self.known.map(|known| known.kind)
    }

    /// An option's name, or a meta row's key. Empty for any other row.
    pub fn value_name<'r>(&self, row: &'r Row) -> &'r [u8] {
        self.naming.last().and_then(|&position| row.cells[position].as_text()).unwrap_or_default()
    }

    pub fn value_position(&self) -> Option<usize> {
        self.layout.position(self.kind()?.named_values()?.1)
    }

    pub(super) fn value<'r>(&self, row: &'r Row) -> &'r [u8] {
        self.value_position().and_then(|position| row.cells[position].as_text()).unwrap_or_default()
    }

    /// Whether the primary key names the row, and says nothing about it.
    pub fn is_identified_by_key(&self) -> bool {
        let is_key =
            |hit: Hit<'_>| !hit.rule.to.is_empty() && hit.position.as_slice() == self.layout.key;
        self.naming.is_empty() && !self.possible_hits().any(is_key)
    }

    /// Two rows that both sides added under one name are about the same thing.
    /// Meta may have several rows under one name, but hardly if each is a collection.
    pub fn merges_without_base(&self, source: &Row, target: &Row) -> bool {
        let is_collection = |row| {
            let value = self.value(row);
            let node = php::parse(value).or_else(|| json::parse(value));
            node.is_some_and(|node| node.as_collection().is_some())
        };
        self.kind().is_some_and(|kind| kind.holds_options() || kind == Kind::Driver)
            || self.value_position().is_some_and(|at| {
                self.is(rules::Kind::Stamp, target, at) || self.is(rules::Kind::Set, target, at)
            })
            || is_collection(source)
                && is_collection(target)
                && !self.is_user_meta(target, super::companions::ROLES)
                && self
                    .has_several_values(&self.wordpress.base, &self.identity(target))
                    .is_ok_and(|it| !it)
    }

    /// Whether the base already has a value under this meta key, so that the sides added to a list.
    pub fn has_several_values(&self, base: &Database, identity: &[Value]) -> Result<bool> {
        let Some((names, _)) =
            self.kind().filter(|kind| kind.object().is_some()).and_then(Kind::named_values)
        else {
            return Ok(false);
        };
        let select =
            format!("SELECT 1 FROM {} WHERE {} LIMIT 1", quote(&self.name), match_all(names));
        Ok(base.schema.table(&self.name).is_some() && base.value(&select, identity)?.is_some())
    }
}
