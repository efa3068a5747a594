//! How WordPress's rows are identified, and what each column is for.

use std::ops::{Deref, DerefMut};

use super::WordPress;
use super::site::{Kind, Known};
use crate::Result;
use crate::content::{json, php};
use crate::merge::rules::{Columns, Role};
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, ObjectKind, Row, Table, Value};

pub struct TableRules<'a> {
    pub(super) columns: Columns,
    pub(super) wordpress: &'a WordPress<'a>,
    pub(super) known: Option<&'a Known>,
    /// The target has this table, and so has its own environment values in it.
    pub(super) in_target: bool,
    /// From the config.
    pub(super) counters: Vec<usize>,
    pub(super) references: Vec<(usize, String)>,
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
            (Some(Kind::Posts), "comment_count")
            | (Some(Kind::TermTaxonomy), "count")
            | (Some(Kind::Users), "user_activation_key")
            | (Some(Kind::Driver), "create_time" | "ordinal_position" | "column_key") => {
                Role::Derived
            }
            (Some(Kind::Posts), "post_modified" | "post_modified_gmt")
            | (Some(Kind::Blogs), "last_updated") => Role::Modified,
            (_, column) if stamped.iter().any(|it| it == column) => Role::Modified,
            _ => Role::Data,
        };
        let roles = layout.names().enumerate().map(role).collect();

        let configured = &self.setting.config.rules;
        let column = |qualified: &str| {
            let (table, column) = qualified.rsplit_once('.')?;
            self.spellings(&name)
                .any(|own| own.eq_ignore_ascii_case(table))
                .then(|| layout.position(column))?
        };
        let counters =
            configured.counter_columns.0.iter().filter_map(|name| column(name)).collect();
        let references = configured.references.columns.iter();
        let references = references
            .filter_map(|(from, to)| Some((column(from)?, self.resolve(&name, to))))
            .collect();
        let in_target = target.schema.table(&name).is_some();
        let ignores_case = kind == Some(Kind::Options);
        let columns = Columns { name, layout, roles, naming, ignores_case, backfilled: Vec::new() };
        TableRules { columns, wordpress: self, known, in_target, counters, references }
    }

    /// The table that the config means by `name`, seen from the table `from`.
    pub(super) fn resolve(&self, from: &str, name: &str) -> String {
        let name = name.to_ascii_lowercase();
        let prefixes = self.tables_of(Kind::Options).map(|(_, known)| known.prefix.as_str());
        let mut prefixes: Vec<_> = prefixes.filter(|prefix| from.starts_with(prefix)).collect();
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.len()));
        let exists = |name: &String| {
            self.databases().any(|database| database.schema.tables.contains_key(name))
        };
        prefixes.iter().map(|prefix| format!("{prefix}{name}")).find(exists).unwrap_or(name)
    }
}

impl TableRules<'_> {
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
        self.naming.is_empty()
            && !self.references.iter().any(|(position, _)| self.layout.key == [*position])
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
