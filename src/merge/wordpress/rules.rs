//! What the rows of one table mean: how they are identified, and what each column is for.

use super::site::{Kind, Known};
use super::{PreviewUrls, WordPress};
use crate::Result;
use crate::plan::Side;
use crate::sqlite::diff::RowDiff;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Layout, ObjectKind, Row, Table, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Data,
    /// An ID that nothing refers to, in a table whose rows are identified otherwise.
    Surrogate,
    /// Follows from other data. It never conflicts, and changing it is not an edit.
    Derived,
    /// The time of the last edit.
    Modified,
    /// Only this side has the column.
    From(Side),
}

pub struct TableRules<'a> {
    /// In lower case.
    pub name: String,
    pub layout: Layout,
    pub roles: Vec<Role>,
    pub(super) wordpress: &'a WordPress<'a>,
    pub(super) known: Option<&'a Known>,
    /// The target has this table, and so has its own environment values in it.
    pub(super) in_target: bool,
    /// The columns that identify a row in place of the primary key.
    naming: Vec<usize>,
    /// New columns that a side filled in for most rows, as a migration does.
    backfilled: Vec<usize>,
    /// From the config.
    pub(super) counters: Vec<usize>,
    pub(super) references: Vec<(usize, String)>,
}

impl<'a> WordPress<'a> {
    pub fn rules(&'a self, table: &Table, target: &Database) -> TableRules<'a> {
        let (name, layout) = (table.name.to_ascii_lowercase(), table.layout());
        let known = self.known.get(&name);
        let kind = known.map(|known| known.kind);
        let naming = kind.and_then(Kind::named_values).map_or(&[][..], |(names, _)| names);
        let naming: Vec<_> = naming.iter().filter_map(|name| layout.position(name)).collect();
        let triggers: Vec<_> = (self.databases.iter())
            .flat_map(|database| {
                database.schema.objects.range((ObjectKind::Trigger, String::new())..)
            })
            .filter(|(_, trigger)| trigger.table == name)
            .map(|((_, trigger), _)| trigger)
            .collect();
        let is_set_on_update = |column: &str| {
            triggers.iter().any(|&trigger| {
                *trigger == format!("_wp_sqlite_{name}_{column}_on_update")
                    || *trigger == format!("__{name}_{column}_on_update__")
            })
        };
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
            (_, column) if is_set_on_update(column) => Role::Modified,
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
        TableRules {
            name,
            layout,
            roles,
            wordpress: self,
            known,
            in_target,
            naming,
            backfilled: Vec::new(),
            counters,
            references,
        }
    }

    /// The table that the config means by `name`, seen from the table `from`.
    pub(super) fn resolve(&self, from: &str, name: &str) -> String {
        let name = name.to_ascii_lowercase();
        let prefixes = self.tables_of(Kind::Options).map(|(_, known)| known.prefix.as_str());
        let mut prefixes: Vec<_> = prefixes.filter(|prefix| from.starts_with(prefix)).collect();
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.len()));
        let exists = |name: &String| {
            self.databases.iter().any(|database| database.schema.tables.contains_key(name))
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

    /// Options are identified by name, in any case; meta by object and key; a row without a key
    /// by all that it holds.
    pub fn identity(&self, row: &Row, urls: &PreviewUrls) -> Vec<Value> {
        if self.naming.is_empty() {
            let whole = || urls.replace_in(std::slice::from_ref(row))[0].cells.to_vec();
            return self.layout.key_of(&row.cells).unwrap_or_else(whole);
        }
        let folds = self.kind() == Some(Kind::Options);
        self.naming
            .iter()
            .map(|&at| if folds { row.cells[at].folded() } else { row.cells[at].clone() })
            .collect()
    }

    /// Whether the primary key names the row, and says nothing about it.
    pub fn is_identified_by_key(&self) -> bool {
        self.naming.is_empty()
            && !self.references.iter().any(|(position, _)| self.layout.key == [*position])
    }

    /// Equal for rows that say the same.
    pub fn meaning<'r>(&self, rows: &'r [Row]) -> Vec<Vec<&'r Value>> {
        let meant = |row: &'r Row| {
            row.cells
                .iter()
                .zip(&self.roles)
                .filter(|(_, role)| **role != Role::Surrogate)
                .map(|(cell, _)| cell)
                .collect()
        };
        let mut meaning: Vec<_> = rows.iter().map(meant).collect();
        meaning.sort();
        meaning
    }

    pub(super) fn differs_in(&self, a: &Row, b: &Row, roles: &[Role]) -> bool {
        a.cells
            .iter()
            .zip(&b.cells)
            .zip(&self.roles)
            .any(|((a, b), role)| a != b && roles.contains(role))
    }

    /// Whether deleting the row would lose what someone did to it.
    pub fn is_edit(&self, base: &Row, changed: &Row) -> bool {
        (0..self.roles.len()).any(|at| {
            self.roles[at] == Role::Data
                && base.cells[at] != changed.cells[at]
                && !self.backfilled.contains(&at)
        })
    }

    /// Notes which of the columns that `base` lacks a side has backfilled. That is no edit of any one row.
    pub fn find_backfills(&mut self, base: &Database, diffs: &[RowDiff; 2]) -> Result<()> {
        let Some(table) = base.schema.table(&self.name) else { return Ok(()) };
        for (at, _) in self.layout.names().enumerate().filter(|it| table.column(it.1).is_none()) {
            let default = &self.layout.defaults()?[at];
            let filled = diffs.iter().map(|RowDiff { removed, added }| {
                added.iter().filter(|row| row.cells[at] != *default).count().min(removed.len())
            });
            // Counting stops as soon as those are known to be no majority.
            let Some(filled @ 2..) = filled.max() else { continue };
            let select = format!("SELECT 1 FROM {} LIMIT 1 OFFSET ?", quote(&self.name));
            if base.value(&select, &[Value::Integer(2 * filled as i64 - 1)])?.is_none() {
                self.backfilled.push(at);
            }
        }
        Ok(())
    }

    /// Two rows that both sides added under one name are about the same thing.
    pub fn merges_without_base(&self) -> bool {
        self.kind().is_some_and(|kind| kind.holds_options() || kind == Kind::Driver)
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
