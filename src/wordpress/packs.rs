//! Which packs are on for a site, and which of its tables their rules mean.

use super::WordPress;
use super::site::Kind;
use crate::rules::{Origin, Pack, Patterns, Rule, Sort};
use crate::sqlite::sql::{placeholders, quote};
use crate::sqlite::{Database, Value};

/// A rule's place in the rulebook: that of its pack, and its own in that.
pub type RuleId = (usize, usize);

impl<'a> WordPress<'a> {
    /// The packs whose data one of the states has.
    pub fn packs(&self) -> impl Iterator<Item = &'a Pack> {
        let all = self.setting.rules.packs().zip(self.switches());
        all.filter_map(|(pack, is_on)| is_on.then_some(pack))
    }

    /// The rules of those packs.
    pub fn active_rules(&self) -> impl Iterator<Item = &'a Rule> {
        self.packs().flat_map(|pack| &pack.rules)
    }

    pub(super) fn numbered_rules(&self) -> impl Iterator<Item = (RuleId, &'a Rule)> {
        let packs = self.setting.rules.packs().enumerate().filter(|(at, _)| self.switches()[*at]);
        packs.flat_map(|(at, pack)| (0..).map(move |nth| (at, nth)).zip(&pack.rules))
    }

    fn switches(&self) -> &[bool] {
        self.switches.get_or_init(|| {
            let signs = self.setting.rules.packs().flat_map(|pack| &pack.when);
            let options = signs.filter(|sign| sign.sort == Sort::Option);
            let wanted: Vec<_> = options.map(|sign| Value::text(&sign.name)).collect();
            let found: Vec<_> =
                self.databases().flat_map(|it| self.options_in(it, &wanted)).collect();
            let tables = self.databases().flat_map(|database| database.schema.tables.keys());
            let tables: std::collections::BTreeSet<_> =
                tables.flat_map(|it| self.spellings(it)).collect();
            let is_on = |pack: &Pack| {
                pack.when.is_empty()
                    || pack.when.iter().any(|sign| match sign.sort {
                        Sort::Option => found.iter().any(|name| sign.matches(&name.bytes())),
                        _ => tables.iter().any(|name| sign.matches(name.as_bytes())),
                    })
            };
            self.setting.rules.packs().map(is_on).collect()
        })
    }

    fn options_in(&self, database: &Database, names: &[Value]) -> Vec<Value> {
        let select = |(table, _): (&str, _)| {
            let (table, list) = (quote(table), placeholders(names.len()));
            let select = format!("SELECT option_name FROM {table} WHERE option_name IN ({list})");
            // A state may well lack the table.
            database.query(&select, names).unwrap_or_default().concat()
        };
        self.tables_of(Kind::Options).flat_map(select).collect()
    }

    /// The site prefixes that a table's name has, the longest first.
    fn prefixes_of<'n>(&self, table: &'n str) -> impl Iterator<Item = &'n str> {
        let starts = (0..table.len()).rev().filter_map(|end| table.get(..end));
        starts.filter(|start| self.prefixes.contains(*start))
    }

    /// That of the site that the table belongs to.
    pub(super) fn prefix_of<'n>(&self, table: &'n str) -> &'n str {
        self.prefixes_of(table).next().unwrap_or_default()
    }

    /// A table's name, and that name without each site prefix that it has.
    pub fn spellings<'n>(&self, table: &'n str) -> impl Iterator<Item = &'n str> {
        std::iter::once(table).chain(self.prefixes_of(table).map(|prefix| &table[prefix.len()..]))
    }

    /// A built-in pack means no table that lacks a site's prefix, unless it means all.
    pub(super) fn is_called(&self, table: &str, pattern: &str, origin: Origin) -> bool {
        let needs_prefix = origin != Origin::Project && pattern != "*";
        let mut names = self.spellings(table).skip(needs_prefix.into());
        names.any(|name| Patterns::matches(pattern, name.as_bytes()))
    }

    /// The table that a rule means by `name`, seen from the table `from`.
    pub fn resolve(&self, from: &str, name: &str) -> String {
        let name = name.to_ascii_lowercase();
        let exists = |name: &String| {
            self.databases().any(|database| database.schema.tables.contains_key(name))
        };
        let mut names = self.prefixes_of(from).map(|prefix| format!("{prefix}{name}"));
        let plain = || exists(&name).then(|| name.clone());
        names.find(exists).or_else(plain).unwrap_or(format!("{}{name}", self.prefix_of(from)))
    }
}
